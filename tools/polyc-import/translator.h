#pragma once

// From Clang's tree to polyc's. Nothing is refused here, since only what is imported in the end has to be modelled.
// It is a header so that Clang's own headers are compiled once.

#include <clang/AST/ASTContext.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/StmtCXX.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Lex/Lexer.h>

#include <bit>
#include <map>

#include "import/c_tree.h"
#include "support/limits.h"
#include "support/scalar_types.h"

namespace polyc::import {

class Translator {
  public:
    /// `regions` are those of the `#pragma scop`s. Each is removed once its statements are found.
    Translator(clang::ASTContext& context, std::vector<clang::SourceRange>& regions, CTree& tree)
        : context_(context), sources_(context.getSourceManager()), regions_(regions), tree_(tree) {}

    /// Adds these definitions, and those that they call.
    void add_candidates(const std::vector<const clang::FunctionDecl*>& candidates) {
        for (const auto* candidate : candidates) {
            const Id id = function(candidate);
            tree_.functions[id].is_candidate = true;
        }
        // The list grows as calls are found.
        for (std::size_t done = 0; done < tree_.functions.size(); ++done) {
            const Id body = statement(definitions_[done]->getBody());
            tree_.functions[done].body = body;
        }
    }

    const std::vector<std::pair<const clang::Stmt*, Id>>& statements() const { return statements_; }
    const std::map<const clang::VarDecl*, Id>& variables() const { return variables_; }

  private:
    using Kind = CNode::Kind;

    CRange range(clang::SourceRange tokens) {
        const auto [file, begin] = sources_.getDecomposedLoc(sources_.getFileLoc(tokens.getBegin()));
        if (file.isInvalid()) return {};
        const auto [entry, is_new] = files_.try_emplace(file, tree_.files.size());
        if (is_new)
            tree_.files.push_back({sources_.getBufferName(sources_.getLocForStartOfFile(file)).str(),
                                   sources_.getBufferData(file).str()});
        const clang::SourceLocation last = sources_.getFileLoc(tokens.getEnd());
        const auto [last_file, last_begin] = sources_.getDecomposedLoc(last);
        if (last_file != file || last_begin < begin) return {entry->second, begin, begin + 1};
        return {entry->second, begin,
                last_begin + clang::Lexer::MeasureTokenLength(last, sources_, context_.getLangOpts())};
    }

    std::optional<Type> number_type(clang::QualType type) const {
        if (type->isBooleanType()) return Type::Bool;
        if (type->isSpecificBuiltinType(clang::BuiltinType::Float)) return Type::F32;
        if (type->isSpecificBuiltinType(clang::BuiltinType::Double)) return Type::F64;
        if (!type->isIntegralOrEnumerationType() || type->isBitIntType() || type->isIncompleteType()) return {};
        const bool is_signed = type->isSignedIntegerOrEnumerationType();
        switch (context_.getTypeSize(type)) {
            case 8: return is_signed ? Type::I8 : Type::U8;
            case 16: return is_signed ? Type::I16 : Type::U16;
            case 32: return is_signed ? Type::I32 : Type::U32;
            case 64: return is_signed ? Type::I64 : Type::U64;
            default: return {};
        }
    }

    /// A parameter that is a reference to a constant number might as well be a copy.
    bool is_pointer_in_disguise(const clang::VarDecl* declared) const {
        const clang::QualType target = declared->getType().getNonReferenceType();
        return declared->getType()->isReferenceType() &&
               !(llvm::isa<clang::ParmVarDecl>(declared) && target.isConstQualified() && number_type(target));
    }

    Id function(const clang::FunctionDecl* definition) {
        const auto known = std::find(definitions_.begin(), definitions_.end(), definition);
        if (known != definitions_.end()) return known - definitions_.begin();
        CFunction result{.name = definition->getNameAsString(),
                         .result = number_type(definition->getReturnType().getNonReferenceType()),
                         .range = range(definition->getLocation())};
        const Id id = std::ssize(definitions_);
        definitions_.push_back(definition);
        tree_.functions.emplace_back();
        for (const auto* parameter : definition->parameters()) result.parameters.push_back(variable(parameter));
        tree_.functions[id] = std::move(result);
        return id;
    }

    Id extent(const clang::ArrayType* array) {
        if (const auto* fixed = llvm::dyn_cast<clang::ConstantArrayType>(array))
            return add({.kind = Kind::Integer, .number = fixed->getSExtSize(), .type = Type::I64}, nullptr);
        const auto* varying = llvm::dyn_cast<clang::VariableArrayType>(array);
        return varying != nullptr && varying->getSizeExpr() != nullptr ? expression(varying->getSizeExpr()) : no_id;
    }

    Id variable(const clang::VarDecl* declared) {
        const auto [entry, is_new] = variables_.try_emplace(declared->getCanonicalDecl(), tree_.variables.size());
        if (!is_new) return entry->second;
        tree_.variables.emplace_back();
        CVariable result{.name = declared->getNameAsString(),
                         .is_pointer = declared->getType()->isPointerType() || is_pointer_in_disguise(declared),
                         .is_static = declared->hasGlobalStorage(),
                         .range = range(declared->getLocation())};
        const auto* parameter = llvm::dyn_cast<clang::ParmVarDecl>(declared);
        clang::QualType type = parameter != nullptr ? parameter->getOriginalType() : declared->getType();
        if (is_pointer_in_disguise(declared) && !type->getPointeeType()->isArrayType()) result.extents = {no_id};
        if (type->isPointerType()) result.extents = {no_id};
        if (type->isPointerType() || type->isReferenceType()) type = type->getPointeeType();
        for (; const auto* array = context_.getAsArrayType(type); type = array->getElementType())
            result.extents.push_back(extent(array));
        result.type = number_type(type).value_or(plain_integer);
        if (!number_type(type))
            result.obstacle = type->isPointerType()
                                  ? "it holds pointers, and pointer chasing cannot be modelled"
                                  : "a kernel has no type like '" + type.getUnqualifiedType().getAsString() + "'";
        if (type.isVolatileQualified()) result.obstacle = "it is volatile";
        const clang::Expr* initializer = parameter != nullptr ? nullptr : declared->getAnyInitializer();
        if (initializer != nullptr && type.isConstQualified() && !result.is_pointer && !result.extents.empty() &&
            initializer->isConstantInitializer(context_, false))
            result.table = list(initializer, true);
        tree_.variables[entry->second] = std::move(result);
        return entry->second;
    }

    Id add(CNode node, const clang::Stmt* origin) {
        if (origin != nullptr) node.range = range(origin->getSourceRange());
        if (const auto* value = llvm::dyn_cast_or_null<clang::Expr>(origin)) node.type = number_type(value->getType());
        tree_.nodes.push_back(std::move(node));
        return std::ssize(tree_.nodes) - 1;
    }

    Id add(Kind kind, std::vector<Id> children, const clang::Stmt* origin, llvm::StringRef text = "") {
        return add({.kind = kind, .text = text.str(), .children = std::move(children)}, origin);
    }

    Id untyped(Id id) {
        tree_.nodes[id].type.reset();
        return id;
    }

    Id unsupported(const clang::Stmt* origin, const std::string& reason) {
        std::vector<Id> mentions;
        for (std::vector pending = {origin}; !pending.empty();) {
            const clang::Stmt* next = pending.back();
            pending.pop_back();
            if (next == nullptr) continue;
            pending.insert(pending.end(), next->child_begin(), next->child_end());
            if (const auto* name = llvm::dyn_cast<clang::DeclRefExpr>(next))
                if (const auto* declared = llvm::dyn_cast<clang::VarDecl>(name->getDecl()))
                    mentions.push_back(add({.kind = Kind::Variable, .number = variable(declared)}, name));
        }
        return add(Kind::Unsupported, std::move(mentions), origin, reason);
    }

    static std::string obstacle_of(const clang::Stmt* node) {
        using Class = clang::Stmt::StmtClass;
        switch (node->getStmtClass()) {
            case Class::WhileStmtClass: return "a 'while' loop cannot be modelled, since its trip count is not known";
            case Class::DoStmtClass: return "a 'do'-'while' loop cannot be modelled, since its trip count is not known";
            case Class::GotoStmtClass:
            case Class::IndirectGotoStmtClass: return "'goto' cannot be modelled";
            case Class::BreakStmtClass: return "'break' cannot be modelled, since it changes a loop's trip count";
            case Class::SwitchStmtClass: return "'switch' cannot be imported; write it with 'if'";
            case Class::CXXForRangeStmtClass: return "a range-based 'for' cannot be imported; give it a counter";
            case Class::GCCAsmStmtClass: return "assembly code cannot be modelled";
            case Class::MemberExprClass:
                return "a member of a struct cannot be modelled, nor can pointer chasing; pass it as an argument";
            default: return std::string("this cannot be modelled: Clang calls it a ") + node->getStmtClassName();
        }
    }

    std::optional<Id> constant(const clang::Expr* value, bool folds_floats) {
        const auto type = number_type(value->getType());
        const bool is_real = value->getType()->isFloatingType();
        clang::Expr::EvalResult result;
        if (!type || (is_real && !folds_floats) || !value->EvaluateAsRValue(result, context_) ||
            result.HasSideEffects || !(is_real ? result.Val.isFloat() : result.Val.isInt()))
            return std::nullopt;
        const std::uint64_t bits = is_real ? std::bit_cast<std::uint64_t>(result.Val.getFloat().convertToDouble())
                                           : result.Val.getInt().extOrTrunc(64).getZExtValue();
        return add({.kind = is_real ? Kind::Real : Kind::Integer, .number = static_cast<std::int64_t>(bits)}, value);
    }

    void add_items(const clang::Expr* value, std::int64_t first, bool folds_floats, std::vector<Id>& items) {
        if (llvm::isa<clang::ImplicitValueInitExpr>(value)) return;
        const auto* braces = llvm::dyn_cast<clang::InitListExpr>(value);
        const auto* array = context_.getAsConstantArrayType(value->getType());
        if (braces == nullptr || array == nullptr) {
            const auto folded = constant(value, folds_floats);
            items.push_back(
                add({.kind = Kind::Item, .number = first, .children = {folded ? *folded : expression(value)}}, value));
            return;
        }
        const auto* row = context_.getAsConstantArrayType(array->getElementType());
        const auto step = static_cast<std::int64_t>(row != nullptr ? context_.getConstantArrayElementCount(row) : 1);
        for (unsigned i = 0; i < braces->getNumInits(); ++i)
            add_items(braces->getInit(i), first + i * step, folds_floats, items);
    }

    Id list(const clang::Expr* initializer, bool folds_floats) {
        std::vector<Id> items;
        add_items(initializer, 0, folds_floats, items);
        return add(Kind::List, std::move(items), initializer);
    }

    /// What a parameter or a new variable gets from `value`.
    Id initial_value(const clang::VarDecl* declared, const clang::Expr* value) {
        if (declared->getType()->isArrayType()) return list(value, false);
        if (!is_pointer_in_disguise(declared)) return expression(value);
        return untyped(add(value->getType()->isArrayType() ? Kind::Decay : Kind::Address, {expression(value)}, value));
    }

    Id name(const clang::DeclRefExpr* use) {
        const auto* declared = llvm::dyn_cast<clang::VarDecl>(use->getDecl());
        if (declared == nullptr) return unsupported(use, "a pointer to a function cannot be modelled");
        if (const auto folded = constant(use, declared->hasGlobalStorage())) return *folded;
        const Id id = add({.kind = Kind::Variable, .number = variable(declared)}, use);
        if (!is_pointer_in_disguise(declared)) return id;
        // A reference to an array stands for the address of its first element.
        return use->getType()->isArrayType() ? id : add(Kind::Dereference, {untyped(id)}, use);
    }

    Id conversion(const clang::CastExpr* cast) {
        const clang::Expr* operand = cast->getSubExpr();
        switch (cast->getCastKind()) {
            case clang::CK_NoOp:
            case clang::CK_ToVoid:
            case clang::CK_LValueToRValue: return expression(operand);
            case clang::CK_ArrayToPointerDecay: return add(Kind::Decay, {expression(operand)}, cast);
            case clang::CK_PointerToBoolean: return unsupported(cast, "a test of a pointer cannot be modelled");
            default: break;
        }
        if (number_type(cast->getType()) && number_type(operand->getType()))
            return add(Kind::Cast, {expression(operand)}, cast);
        if (cast->getType()->isPointerType() && operand->getType()->isPointerType() &&
            llvm::isa<clang::ImplicitCastExpr>(cast))
            return expression(operand);  // Where it is used, its cells and axes are compared.
        return unsupported(cast, "a conversion from '" + operand->getType().getAsString() + "' to '" +
                                     cast->getType().getAsString() + "' cannot be modelled");
    }

    Id unary(const clang::UnaryOperator* op) {
        const Id operand = expression(op->getSubExpr());
        if (op->isIncrementDecrementOp())
            return add({.kind = Kind::Step,
                        .text = op->isPostfix() ? "post" : "",
                        .number = op->isIncrementOp() ? 1 : -1,
                        .children = {operand}},
                       op);
        switch (op->getOpcode()) {
            case clang::UO_Deref: return add(Kind::Dereference, {operand}, op);
            case clang::UO_AddrOf: return add(Kind::Address, {operand}, op);
            case clang::UO_Plus:
            case clang::UO_Extension: return operand;
            default: return add(Kind::Unary, {operand}, op, clang::UnaryOperator::getOpcodeStr(op->getOpcode()));
        }
    }

    Id binary(const clang::BinaryOperator* op) {
        const bool starts_with_pointer = op->getLHS()->getType()->isPointerType();
        const bool ends_with_pointer = op->getRHS()->getType()->isPointerType();
        const bool is_offset = op->isAdditiveOp() && starts_with_pointer != ends_with_pointer;
        if ((starts_with_pointer || ends_with_pointer) && !is_offset && !op->isAssignmentOp() && !op->isCommaOp())
            return unsupported(op, "pointers cannot be compared or subtracted; use an integer index");
        const Id left = expression(op->getLHS());
        const Id right = expression(op->getRHS());
        if (op->isCommaOp()) return add(Kind::Comma, {left, right}, op);
        if (is_offset)
            return add(Kind::Offset, {starts_with_pointer ? left : right, starts_with_pointer ? right : left}, op,
                       op->getOpcodeStr());
        if (!op->isAssignmentOp()) return add(Kind::Binary, {left, right}, op, op->getOpcodeStr());
        const auto* compound = llvm::dyn_cast<clang::CompoundAssignOperator>(op);
        return add({.kind = Kind::Assign,
                    .text = op->getOpcodeStr().drop_back().str(),
                    .computed = compound != nullptr ? number_type(compound->getComputationResultType()) : std::nullopt,
                    .children = {left, right}},
                   op);
    }

    Id call(const clang::CallExpr* use) {
        if (const auto folded = constant(use, true)) return *folded;
        const clang::FunctionDecl* callee = use->getDirectCallee();
        if (callee == nullptr) return unsupported(use, "a call through a pointer cannot be modelled");
        const clang::FunctionDecl* definition = callee->getDefinition();
        const std::string called = callee->getNameAsString();
        if (llvm::isa<clang::CXXMethodDecl>(callee))
            return unsupported(use, "a call of the method '" + called + "' cannot be modelled");
        const bool is_own = definition != nullptr && definition->hasBody() && !definition->isVariadic() &&
                            definition->getNumParams() == use->getNumArgs() &&
                            !sources_.isInSystemHeader(definition->getLocation());
        if (!is_own && callee->getBuiltinID() == 0 && !sources_.isInSystemHeader(callee->getLocation()))
            return unsupported(use, "the call of '" + called + "' cannot be modelled: its definition is not in sight");
        std::vector<Id> arguments;
        for (unsigned i = 0; i < use->getNumArgs(); ++i)
            arguments.push_back(is_own ? initial_value(definition->getParamDecl(i), use->getArg(i))
                                       : expression(use->getArg(i)));
        return add({.kind = Kind::Call,
                    .text = called,
                    .number = is_own ? function(definition) : no_id,
                    .children = std::move(arguments)},
                   use);
    }

    Id expression(const clang::Expr* value) { return statement(value); }

    Id translate_expression(const clang::Expr* value) {
        using llvm::dyn_cast;
        value = value->IgnoreParens();
        if (const auto folded = constant(value, llvm::isa<clang::FloatingLiteral>(value))) return *folded;
        if (value->getType()->isArithmeticType() && !number_type(value->getType()))
            return unsupported(value, "a kernel has no type like '" + value->getType().getAsString() + "'");
        if (const auto* use = dyn_cast<clang::DeclRefExpr>(value)) return name(use);
        if (const auto* cast = dyn_cast<clang::CastExpr>(value)) return conversion(cast);
        if (const auto* op = dyn_cast<clang::UnaryOperator>(value)) return unary(op);
        if (const auto* op = dyn_cast<clang::BinaryOperator>(value)) return binary(op);
        if (const auto* use = dyn_cast<clang::CallExpr>(value)) return call(use);
        if (const auto* cell = dyn_cast<clang::ArraySubscriptExpr>(value)) {
            const Id address = add(Kind::Offset, {expression(cell->getBase()), expression(cell->getIdx())}, cell, "+");
            return add(Kind::Dereference, {untyped(address)}, cell);
        }
        if (const auto* op = dyn_cast<clang::ConditionalOperator>(value))
            return add(Kind::Conditional,
                       {expression(op->getCond()), expression(op->getTrueExpr()), expression(op->getFalseExpr())}, op);
        if (const auto* full = dyn_cast<clang::FullExpr>(value)) return expression(full->getSubExpr());
        if (const auto* held = dyn_cast<clang::MaterializeTemporaryExpr>(value)) return expression(held->getSubExpr());
        if (const auto* omitted = dyn_cast<clang::CXXDefaultArgExpr>(value)) return expression(omitted->getExpr());
        if (const auto* braces = dyn_cast<clang::InitListExpr>(value); braces != nullptr && braces->getNumInits() == 1)
            return expression(braces->getInit(0));
        if (const auto folded = constant(value, true)) return *folded;
        return unsupported(value, obstacle_of(value));
    }

    Id declarations(const clang::DeclStmt* line) {
        std::vector<Id> all;
        for (const auto* declaration : line->decls()) {
            const auto* declared = llvm::dyn_cast<clang::VarDecl>(declaration);
            if (declared == nullptr || declared->hasGlobalStorage()) continue;
            CNode node{.kind = Kind::Declare, .number = variable(declared), .range = range(declared->getSourceRange())};
            if (tree_.variables[node.number].table != no_id) continue;
            if (declared->hasInit()) node.children = {initial_value(declared, declared->getInit())};
            all.push_back(add(std::move(node), nullptr));
        }
        return all.size() == 1 ? all[0] : add(Kind::Block, std::move(all), line);
    }

    bool precedes(clang::SourceLocation a, clang::SourceLocation b) const {
        return sources_.isBeforeInTranslationUnit(sources_.getExpansionLoc(a), sources_.getExpansionLoc(b));
    }

    bool holds(const clang::Stmt* outer, clang::SourceLocation place) const {
        return precedes(outer->getBeginLoc(), place) && precedes(place, outer->getEndLoc());
    }

    Id block(const clang::CompoundStmt* braces) {
        const auto is_directly_inside = [&](clang::SourceLocation place) {
            return holds(braces, place) &&
                   llvm::none_of(braces->body(), [&](const clang::Stmt* line) { return holds(line, place); });
        };
        std::vector<Id> lines;
        const auto* next = braces->body_begin();
        const auto take_until = [&](clang::SourceLocation end, std::vector<Id>& taken) {
            for (; next != braces->body_end() && precedes((*next)->getBeginLoc(), end); ++next)
                taken.push_back(statement(*next));
        };
        for (const auto& region : std::vector(regions_)) {
            if (!is_directly_inside(region.getBegin()) || !is_directly_inside(region.getEnd())) continue;
            std::erase(regions_, region);
            take_until(region.getBegin(), lines);
            CNode node{.kind = Kind::Region, .range = range(region.getBegin())};
            take_until(region.getEnd(), node.children);
            lines.push_back(add(std::move(node), nullptr));
        }
        for (; next != braces->body_end(); ++next) lines.push_back(statement(*next));
        return add(Kind::Block, std::move(lines), braces);
    }

    bool is_assertion(const clang::Stmt* node) const {
        const auto* value = llvm::dyn_cast<clang::Expr>(node);
        return value != nullptr && value->getType()->isVoidType() && value->getBeginLoc().isMacroID() &&
               clang::Lexer::getImmediateMacroName(value->getBeginLoc(), sources_, context_.getLangOpts()) == "assert";
    }

    Id translate_statement(const clang::Stmt* node) {
        using llvm::dyn_cast;
        if (is_assertion(node)) return add(Kind::Block, {}, node);
        if (const auto* value = dyn_cast<clang::Expr>(node)) return translate_expression(value);
        if (const auto* braces = dyn_cast<clang::CompoundStmt>(node)) return block(braces);
        if (const auto* line = dyn_cast<clang::DeclStmt>(node)) return declarations(line);
        if (const auto* loop = dyn_cast<clang::ForStmt>(node); loop != nullptr && !loop->getConditionVariable())
            return add(Kind::For,
                       {statement(loop->getInit()), statement(loop->getCond()), statement(loop->getInc()),
                        statement(loop->getBody())},
                       loop);
        if (const auto* test = dyn_cast<clang::IfStmt>(node); test != nullptr && !test->getConditionVariable()) {
            const Id branching = add(
                Kind::If, {statement(test->getCond()), statement(test->getThen()), statement(test->getElse())}, test);
            return test->hasInitStorage() ? add(Kind::Block, {statement(test->getInit()), branching}, test) : branching;
        }
        if (const auto* exit = dyn_cast<clang::ReturnStmt>(node))
            return add(
                Kind::Return,
                exit->getRetValue() != nullptr ? std::vector{expression(exit->getRetValue())} : std::vector<Id>(),
                exit);
        if (llvm::isa<clang::ContinueStmt>(node)) return add(Kind::Continue, {}, node);
        if (llvm::isa<clang::NullStmt>(node)) return add(Kind::Block, {}, node);
        if (const auto* label = dyn_cast<clang::LabelStmt>(node)) return statement(label->getSubStmt());
        if (const auto* hinted = dyn_cast<clang::AttributedStmt>(node)) return statement(hinted->getSubStmt());
        if (const auto* loop = dyn_cast<clang::DoStmt>(node)) {
            // Macros are wrapped in `do { ... } while (0)`.
            bool repeats = true;
            if (!loop->getCond()->HasSideEffects(context_) &&
                loop->getCond()->EvaluateAsBooleanCondition(repeats, context_) && !repeats)
                return add(Kind::Block, {statement(loop->getBody())}, loop, "once");
        }
        return unsupported(node, obstacle_of(node));
    }

    Id statement(const clang::Stmt* node) {
        if (node == nullptr) return add(Kind::Block, {}, nullptr);
        if (depth_ == limits::expression_depth / 2) return unsupported(node, "this nests too deeply to be imported");
        ++depth_;
        const Id id = translate_statement(node);
        --depth_;
        statements_.emplace_back(node, id);
        return id;
    }

    clang::ASTContext& context_;
    const clang::SourceManager& sources_;
    std::vector<clang::SourceRange>& regions_;
    CTree& tree_;
    std::map<clang::FileID, Id> files_;
    std::map<const clang::VarDecl*, Id> variables_;
    std::vector<const clang::FunctionDecl*> definitions_;
    std::vector<std::pair<const clang::Stmt*, Id>> statements_;
    std::uint32_t depth_ = 0;
};

}  // namespace polyc::import
