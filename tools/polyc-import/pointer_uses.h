#pragma once

// Whether a pointer to a struct means one struct or an array of them shows only in how the whole file uses it.

#include <clang/AST/ExprCXX.h>

#include "openmp.h"

namespace polyc::import {

class PointerUses {
  public:
    /// Also reads the functions that these call.
    explicit PointerUses(const std::vector<const clang::FunctionDecl*>& functions)
        : pending_(functions), seen_(functions.begin(), functions.end()) {
        while (!pending_.empty()) {
            const clang::Stmt* body = pending_.back()->getBody();
            pending_.pop_back();
            visit_all(body, [&](const clang::Stmt* node) { note(node); });
        }
        for (std::size_t count = 0; count != walked_.size();) {
            count = walked_.size();
            for (const auto& [a, b] : copies_)
                if (walked_.contains(a) || walked_.contains(b)) walked_.insert({a, b});
        }
    }

    /// Whether it points into an array.
    bool is_walked(const clang::Decl* pointer) const { return walked_.contains(pointer->getCanonicalDecl()); }
    bool is_changed(const clang::Decl* pointer) const { return changed_.contains(pointer->getCanonicalDecl()); }

  private:
    /// The variable or the member that it is. Else null.
    static const clang::Decl* named_by(const clang::Expr* value) {
        value = value->IgnoreParenCasts();
        if (const auto* use = llvm::dyn_cast<clang::DeclRefExpr>(value)) return use->getDecl()->getCanonicalDecl();
        const auto* member = llvm::dyn_cast<clang::MemberExpr>(value);
        return member != nullptr ? member->getMemberDecl()->getCanonicalDecl() : nullptr;
    }

    void note_copy(const clang::Decl* target, const clang::Expr* source) {
        const auto* declared = llvm::dyn_cast_or_null<clang::ValueDecl>(target);
        const clang::QualType pointee = declared != nullptr ? declared->getType()->getPointeeType() : clang::QualType();
        if (source == nullptr || pointee.isNull() || !pointee->isRecordType()) return;
        source = source->IgnoreParenCasts();
        const auto* op = llvm::dyn_cast<clang::UnaryOperator>(source);
        if (op != nullptr) source = op->getSubExpr()->IgnoreParenCasts();
        const clang::Decl* origin = named_by(source);
        if (llvm::isa<clang::ArraySubscriptExpr, clang::BinaryOperator>(source) || source->getType()->isArrayType()) {
            walked_.insert(target->getCanonicalDecl());
        } else if (origin != nullptr && !llvm::cast<clang::ValueDecl>(origin)->getType()->isRecordType()) {
            copies_.emplace_back(target->getCanonicalDecl(), origin);
        }
    }

    void note(const clang::Stmt* node) {
        using llvm::dyn_cast;
        if (const auto* cell = dyn_cast<clang::ArraySubscriptExpr>(node)) walked_.insert(named_by(cell->getBase()));
        if (const auto* op = dyn_cast<clang::UnaryOperator>(node)) {
            if (op->isIncrementDecrementOp()) walked_.insert(named_by(op->getSubExpr()));
            if (op->getOpcode() == clang::UO_AddrOf) changed_.insert(named_by(op->getSubExpr()));
        }
        if (const auto* op = dyn_cast<clang::BinaryOperator>(node)) {
            if (op->isAdditiveOp() || op->isCompoundAssignmentOp())
                walked_.insert({named_by(op->getLHS()), named_by(op->getRHS())});
            if (op->isAssignmentOp()) changed_.insert(named_by(op->getLHS()));
            if (op->getOpcode() == clang::BO_Assign) note_copy(named_by(op->getLHS()), op->getRHS());
        }
        if (const auto* line = dyn_cast<clang::DeclStmt>(node))
            for (const auto* declaration : line->decls())
                if (const auto* declared = dyn_cast<clang::VarDecl>(declaration))
                    note_copy(declared, declared->getInit());
        const auto* call = dyn_cast<clang::CallExpr>(node);
        const auto* callee = call != nullptr ? call->getDirectCallee() : nullptr;
        if (callee == nullptr) return;
        for (const clang::Expr* argument : call->arguments())
            if (argument->isLValue()) changed_.insert(named_by(argument));
        callee = callee->getDefinition();
        if (callee == nullptr || callee->getNumParams() != call->getNumArgs()) return;
        for (unsigned i = 0; i < call->getNumArgs(); ++i) note_copy(callee->getParamDecl(i), call->getArg(i));
        if (seen_.insert(callee).second) pending_.push_back(callee);
    }

    std::vector<const clang::FunctionDecl*> pending_;
    std::set<const clang::FunctionDecl*> seen_;
    std::set<const clang::Decl*> walked_;
    std::set<const clang::Decl*> changed_;
    std::vector<std::pair<const clang::Decl*, const clang::Decl*>> copies_;
};

}  // namespace polyc::import
