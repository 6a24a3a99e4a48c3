#pragma once

// What OpenMP's pragmas promise. Clang parses with OpenMP off, so that the code means what it does on one thread.

#include <clang/AST/Expr.h>
#include <clang/Lex/Preprocessor.h>
#include <llvm/ADT/MapVector.h>

#include <optional>
#include <set>

namespace polyc::import {

/// Clang's own header comes only with its runtime library, and it cannot read GCC's.
constexpr const char* openmp_header = R"(
#pragma once
#ifdef __cplusplus
extern "C" {
#endif
typedef struct { void* unused; } omp_lock_t;
void omp_set_num_threads(int), omp_set_dynamic(int), omp_set_nested(int);
int omp_get_num_threads(void), omp_get_max_threads(void), omp_get_thread_num(void), omp_get_num_procs(void);
int omp_in_parallel(void), omp_get_dynamic(void), omp_test_lock(omp_lock_t*);
void omp_init_lock(omp_lock_t*), omp_destroy_lock(omp_lock_t*), omp_set_lock(omp_lock_t*), omp_unset_lock(omp_lock_t*);
double omp_get_wtime(void), omp_get_wtick(void);
#ifdef __cplusplus
}
#endif
)";

/// Each statement of a tree, before those in it.
template <class Visitor>
void visit_all(const clang::Stmt* root, Visitor visitor) {
    for (std::vector pending = {root}; !pending.empty();) {
        const clang::Stmt* next = pending.back();
        pending.pop_back();
        if (next == nullptr) continue;
        pending.insert(pending.end(), next->child_begin(), next->child_end());
        visitor(next);
    }
}

/// What an assignment, `++` or `--` changes. Null for anything else.
inline const clang::Expr* target_of(const clang::Stmt* node) {
    if (const auto* op = llvm::dyn_cast<clang::BinaryOperator>(node); op != nullptr && op->isAssignmentOp())
        return op->getLHS()->IgnoreParens();
    const auto* op = llvm::dyn_cast<clang::UnaryOperator>(node);
    return op != nullptr && op->isIncrementDecrementOp() ? op->getSubExpr()->IgnoreParens() : nullptr;
}

class OpenMpPragmas : public clang::PPCallbacks {
  public:
    explicit OpenMpPragmas(clang::Preprocessor& preprocessor)
        : preprocessor_(preprocessor),
          sources_(preprocessor.getSourceManager()),
          language_(preprocessor.getLangOpts()) {}

    void PragmaDirective(clang::SourceLocation place, clang::PragmaIntroducerKind kind) override {
        // One that a macro makes is not read, and so might be anything.
        Pragma pragma{.place = sources_.getExpansionLoc(place), .restricts = kind != clang::PIK_HashPragma};
        const std::vector<std::string> words = pragma.restricts ? std::vector<std::string>() : words_at(place);
        if (!pragma.restricts && (words.size() < 4 || words[2] != "omp")) return;
        std::string clause;
        for (std::size_t i = 3; i < words.size(); ++i) {
            const std::string& word = words[i];
            if (word == "(" && clause.empty()) clause = words[i - 1];
            if (word == ")") clause.clear();
            if (clause.empty() && (word == "for" || word == "distribute")) pragma.loops = std::max(pragma.loops, 1);
            if (clause == "collapse" && word.size() == 1 && word > "1" && word <= "9") pragma.loops = word[0] - '0';
            if (clause.ends_with("private")) pragma.privatized.insert(word);
            if (clause == "lastprivate" || clause == "linear") pragma.handed_back.insert(word);
            if (clause == "firstprivate") pragma.handed_in.insert(word);
            pragma.is_simd |= clause.empty() && word == "simd";
            if (clause.ends_with("reduction")) pragma.reduced.insert(word);
            pragma.restricts |= word == "atomic" || word == "critical" || word == "ordered";
        }
        pragmas_.push_back(std::move(pragma));
    }

    /// How many loops, from this one inward, are promised to have iterations that do not conflict in any array.
    /// `previous` is where the statement before it ends, or where the one around it starts.
    int promised_loops(const clang::Stmt* loop, clang::SourceLocation previous) const {
        int loops = 0;
        std::set<std::string> privatized;
        std::set<std::string> reduced;
        for (const Pragma& pragma : pragmas_) {
            if (!precedes(pragma.place, loop->getEndLoc())) break;
            const bool is_near = precedes(previous, pragma.place);
            if (is_near && pragma.restricts) return 0;
            if (is_near && precedes(pragma.place, loop->getBeginLoc())) loops = pragma.loops;
            // A clause may be on a `parallel` further out.
            privatized.insert(pragma.privatized.begin(), pragma.privatized.end());
            reduced.insert(pragma.reduced.begin(), pragma.reduced.end());
        }
        if (loops == 0) return 0;
        bool has_copies = false;
        visit_all(loop, [&](const clang::Stmt* node) {
            const auto* use = llvm::dyn_cast<clang::DeclRefExpr>(node);
            if (use == nullptr) return;
            const std::string name = use->getDecl()->getNameAsString();
            const clang::QualType type = use->getType();
            has_copies |= (reduced.contains(name) && !type->isArithmeticType()) ||
                          (privatized.contains(name) && (type->isArrayType() || type->isRecordType()));
            if (const auto* callee = llvm::dyn_cast<clang::FunctionDecl>(use->getDecl()))
                has_copies |= callee->hasBody() && has_restriction();
        });
        return has_copies ? 0 : loops;
    }

    /// If the program is built with OpenMP, the scalars that a statement changes only in its own copy, and for each,
    /// whether that starts with the scalar's value.
    llvm::MapVector<const clang::VarDecl*, bool> copies_in(const clang::Stmt* whole,
                                                           clang::SourceLocation previous) const {
        llvm::MapVector<const clang::VarDecl*, bool> copies;
        for (const Pragma& pragma : pragmas_) {
            if (!precedes(previous, pragma.place) || !precedes(pragma.place, whole->getBeginLoc()) ||
                !preprocessor_.isMacroDefined("_OPENMP"))
                continue;
            const auto* loop = pragma.loops > 0 && !pragma.is_simd ? llvm::dyn_cast<clang::ForStmt>(whole) : nullptr;
            visit_all(whole, [&](const clang::Stmt* node) {
                const auto* use = llvm::dyn_cast_or_null<clang::DeclRefExpr>(target_of(node));
                const auto* declared = use != nullptr ? llvm::dyn_cast<clang::VarDecl>(use->getDecl()) : nullptr;
                if (declared == nullptr || !precedes(declared->getLocation(), pragma.place)) return;
                const std::string name = declared->getNameAsString();
                const bool is_counter = loop != nullptr && node == loop->getInit();
                if ((is_counter || pragma.privatized.contains(name)) && !pragma.handed_back.contains(name) &&
                    declared->getType()->isScalarType())
                    copies[declared->getCanonicalDecl()] = pragma.handed_in.contains(name);
            });
        }
        return copies;
    }

  private:
    struct Pragma {
        clang::SourceLocation place;
        bool restricts = false;  ///< It lets iterations conflict.
        int loops = 0;
        std::set<std::string> privatized;
        bool is_simd = false;
        std::set<std::string> handed_in;
        std::set<std::string> handed_back;
        std::set<std::string> reduced;
    };

    bool precedes(clang::SourceLocation a, clang::SourceLocation b) const {
        return sources_.isBeforeInTranslationUnit(sources_.getExpansionLoc(a), sources_.getExpansionLoc(b));
    }

    bool has_restriction() const {
        return llvm::any_of(pragmas_,
                            [&](const Pragma& one) { return one.restricts && !sources_.isInSystemHeader(one.place); });
    }

    /// The tokens of a directive's line.
    std::vector<std::string> words_at(clang::SourceLocation place) const {
        const auto [file, offset] = sources_.getDecomposedLoc(place);
        const llvm::StringRef text = sources_.getBufferData(file);
        clang::Lexer lexer(sources_.getLocForStartOfFile(file), language_, text.begin(), text.begin() + offset,
                           text.end());
        std::vector<std::string> words;
        for (clang::Token token;;) {
            lexer.LexFromRawLexer(token);
            if (token.is(clang::tok::eof) || (token.isAtStartOfLine() && !words.empty())) return words;
            words.push_back(clang::Lexer::getSpelling(token, sources_, language_));
        }
    }

    clang::Preprocessor& preprocessor_;
    const clang::SourceManager& sources_;
    const clang::LangOptions& language_;
    std::vector<Pragma> pragmas_;
};

}  // namespace polyc::import
