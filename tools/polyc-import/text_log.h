#pragma once

// Ties the tree to the preprocessor's tokens, by which `polyc cc` finds a statement in another compiler's output.

#include <clang/Lex/Preprocessor.h>
#include <llvm/Support/Path.h>

#include "translator.h"

namespace polyc::import {

class TextLog {
  public:
    TextLog(clang::Preprocessor& preprocessor, CText& text)
        : preprocessor_(preprocessor), sources_(preprocessor.getSourceManager()), text_(text) {
        preprocessor.setTokenWatcher([this](const clang::Token& token) { add_token(token); });
    }

    void add_places(const Translator& translator, const std::vector<const clang::FunctionDecl*>& functions) {
        for (const auto& [statement, node] : translator.statements())
            if (!llvm::isa<clang::LabelStmt, clang::AttributedStmt, clang::SwitchCase>(statement))
                text_.spans.push_back({node, position(statement->getBeginLoc()), position(statement->getEndLoc())});
        for (const auto& [declared, id] : translator.variables()) {
            ids_[declared] = id;
            if (!declared->isLocalVarDeclOrParm())
                text_.names.push_back({declared->getNameAsString(), id, qualified_name(declared)});
        }
        for (const auto& [id, scope] : translator.private_copies())
            text_.names.push_back(
                {translator.name_of(id), id, "", position(scope->getBeginLoc()), position(scope->getEndLoc())});
        for (const auto* function : functions) {
            for (const auto* parameter : function->parameters()) add_local(parameter, function->getBody());
            add_locals(function->getBody());
        }
    }

  private:
    void add_token(const clang::Token& token) {
        if (token.isOneOf(clang::tok::annot_pragma_openmp, clang::tok::annot_pragma_openmp_end))
            is_in_pragma_ = token.is(clang::tok::annot_pragma_openmp);
        const clang::SourceLocation use = sources_.getExpansionLoc(token.getLocation());
        if (is_in_pragma_ || token.isAnnotation() || token.is(clang::tok::eof) || sources_.isInSystemHeader(use))
            return;
        const clang::PresumedLoc place = sources_.getPresumedLoc(use);
        if (place.isInvalid()) return;
        const clang::SourceLocation spelling = sources_.getSpellingLoc(token.getLocation());
        positions_[token.getLocation()] = std::ssize(text_.tokens);
        text_.tokens.push_back(
            {preprocessor_.getSpelling(token),
             llvm::sys::path::filename(place.getFilename()).str() + ":" + std::to_string(place.getLine()),
             sources_.isInSystemHeader(spelling) || sources_.isWrittenInBuiltinFile(spelling) ||
                 sources_.isWrittenInScratchSpace(spelling)});
    }

    Id position(clang::SourceLocation place) const {
        const auto found = positions_.find(place);
        return found == positions_.end() ? no_id : found->second;
    }

    std::string qualified_name(const clang::VarDecl* declared) const {
        if (!preprocessor_.getLangOpts().CPlusPlus) return "";
        clang::PrintingPolicy policy(preprocessor_.getLangOpts());
        policy.SuppressUnwrittenScope = true;
        std::string name = "::";
        llvm::raw_string_ostream stream(name);
        declared->printQualifiedName(stream, policy);
        return name;
    }

    void add_local(const clang::Decl* declaration, const clang::Stmt* scope) {
        const auto* named = llvm::dyn_cast<clang::NamedDecl>(declaration);
        if (named == nullptr) return;
        const auto known = ids_.find(named->getCanonicalDecl());
        text_.names.push_back({named->getNameAsString(), known == ids_.end() ? no_id : known->second, "",
                               position(named->getLocation()), position(scope->getEndLoc())});
    }

    void add_locals(const clang::Stmt* body) {
        for (std::vector pending = {body}; !pending.empty();) {
            const clang::Stmt* scope = pending.back();
            pending.pop_back();
            for (const clang::Stmt* child : scope->children()) {
                if (child != nullptr) pending.push_back(child);
                if (const auto* line = llvm::dyn_cast_or_null<clang::DeclStmt>(child))
                    for (const auto* declaration : line->decls()) add_local(declaration, scope);
            }
        }
    }

    clang::Preprocessor& preprocessor_;
    const clang::SourceManager& sources_;
    CText& text_;
    std::map<clang::SourceLocation, Id> positions_;
    std::map<const clang::Decl*, Id> ids_;
    bool is_in_pragma_ = false;
};

}  // namespace polyc::import
