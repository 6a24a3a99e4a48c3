#pragma once

// From Clang's tree to polyc's. Nothing is refused here, since only what is imported in the end has to be modelled.
// The definitions are in headers too, so that Clang's own headers are compiled once.

#include <clang/AST/ASTContext.h>
#include <clang/AST/Attr.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/StmtCXX.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Lex/Lexer.h>

#include <map>

#include "import/c_tree.h"
#include "pointer_uses.h"

namespace polyc::import {

class Translator {
  public:
    /// `regions` are those of the `#pragma scop`s. Each is removed once its statements are found. `takes_whole` says
    /// that a function will be imported with all of its statements, or not at all.
    Translator(clang::ASTContext& context, std::vector<clang::SourceRange>& regions, const OpenMpPragmas& openmp,
               const std::vector<const clang::FunctionDecl*>& candidates, bool takes_whole, CTree& tree)
        : context_(context),
          sources_(context.getSourceManager()),
          regions_(regions),
          openmp_(openmp),
          uses_(candidates),
          takes_whole_(takes_whole),
          tree_(tree) {
        for (const auto* candidate : candidates) {
            const Id id = function(candidate, {});
            tree_.functions[id].is_candidate = true;
        }
        // The list grows as calls are found.
        for (std::size_t done = 0; done < tree_.functions.size(); ++done) define(static_cast<Id>(done));
    }

    const std::vector<std::pair<const clang::Stmt*, Id>>& statements() const { return statements_; }
    const std::string& name_of(Id variable) const { return tree_.variables[variable].name; }
    /// Each has its original's name within a statement.
    const std::vector<std::pair<Id, const clang::Stmt*>>& private_copies() const { return private_copies_; }
    const std::map<const clang::VarDecl*, Id>& variables() const { return variables_; }

  private:
    using Kind = CNode::Kind;
    using Ids = std::vector<Id>;

    /// A variable or a member of one. Each member that is no struct becomes a variable of its own.
    struct Object {
        Id root = no_id;  ///< The variable that C reaches it from.
        clang::QualType type;
        std::string name;
        std::string spelling;
        std::string guard;        ///< C that says that the pointers on the way are not null.
        bool is_pointee = false;  ///< `spelling` is that of a pointer to it.
        bool outlives = false;    ///< It is there before and after a call.
        bool is_steady = true;    ///< `spelling` means the same object throughout the function.
    };
    /// What the pointers and references to single structs stand for.
    using Aliases = std::map<const clang::VarDecl*, Object>;
    /// A function has a copy for each set of structs that it is given pointers to.
    struct Instance {
        const clang::FunctionDecl* definition = nullptr;
        Aliases aliases;
        std::optional<Object> result;  ///< Holds a struct or a pointer that it returns.
    };
    /// A number, a pointer or a cell of an array in a struct.
    struct Leaf {
        std::vector<const clang::FieldDecl*> path;
        Id cell = no_id;
        clang::QualType type;
    };
    /// Where a `break` or a `continue` goes. The label is made when one does.
    struct Jumps {
        Id* to_end = nullptr;
        Id* to_next_turn = nullptr;
    };

    // translate_variables.h
    CRange range(clang::SourceRange tokens);
    std::optional<Type> number_type(clang::QualType type) const;
    bool is_pointer_in_disguise(const clang::VarDecl* declared) const;
    Id function(const clang::FunctionDecl* definition, const Aliases& aliases);
    void find_outdated_extents(const clang::Stmt* body);
    void define(Id function);
    Id extent(const clang::ArrayType* array);
    void describe_type(clang::QualType type, bool is_walked, CVariable& variable);
    Id variable(const clang::VarDecl* declared);
    Object new_object(const std::string& name, clang::QualType type, clang::SourceRange place);
    void add_items(const clang::Expr* value, std::int64_t first, bool folds_floats, Ids& items);
    Id list(const clang::Expr* initializer, bool folds_floats);
    Id initial_value(const clang::VarDecl* declared, const clang::Expr* value);

    // translate_structs.h
    static const clang::RecordDecl* struct_of(clang::QualType type);
    std::vector<Leaf> leaves_of(clang::QualType type) const;
    std::optional<Type> uniform_type(clang::QualType type) const;
    Object member_of(Object whole, const clang::FieldDecl* field) const;
    std::optional<Object> object(const clang::Expr* value);
    std::optional<Object> pointee(const clang::Expr* pointer);
    std::optional<Object> referent(const clang::VarDecl* declared, const clang::Expr* value);
    Id variable(const Object& object, bool is_walked = false);
    Id use_of(const Object& object, const Leaf& leaf, const clang::Stmt* origin);
    Id member_in_array(const clang::Expr* value, std::int64_t cells);
    std::optional<Id> in_column(const clang::Expr* value, Leaf leaf);
    Id member(const clang::MemberExpr* use);
    void skip_initializer(const clang::Expr* value, Ids& before);
    void add_parts(const clang::Expr* value, clang::QualType type, Ids& before, Ids& parts);
    Ids held_parts(const clang::Expr* value, Ids& before);
    Ids declare_members(const Object& whole, const Ids& parts, const clang::Stmt* origin);
    Id assign_struct(const clang::Expr* target, const clang::Expr* value, const clang::Stmt* origin);

    // translate_expressions.h
    Id add(CNode node, const clang::Stmt* origin);
    Id add(Kind kind, Ids children, const clang::Stmt* origin, llvm::StringRef text = "");
    Id typed(Id id, std::optional<Type> type);
    Id integer(std::int64_t value, Type type = Type::I64);
    Id cell_at(Id address, Id offset, clang::QualType type, const clang::Stmt* origin);
    Ids mentions(const clang::Stmt* origin);
    Id unsupported(const clang::Stmt* origin, const std::string& reason);
    Id left_out(const clang::Stmt* origin);
    static std::string obstacle_of(const clang::Stmt* node);
    std::optional<Id> constant(const clang::Expr* value, bool folds_floats);
    Id name(const clang::DeclRefExpr* use);
    Id reshape(Id pointer, const clang::Expr* origin);
    Id conversion(const clang::CastExpr* cast);
    Id truth(const clang::Expr* value);
    static bool is_temporary(const clang::Expr* value);
    Id address_of(const clang::Expr* value);
    std::optional<Type> wrapping_type(clang::QualType type) const;
    Id unary(const clang::UnaryOperator* op);
    Id binary(const clang::BinaryOperator* op);
    Id exchange(const clang::CallExpr* use);
    Id own_call(const clang::CallExpr* use, const clang::FunctionDecl* definition);
    Id call(const clang::CallExpr* use);
    Id allocation(const clang::CXXNewExpr* made);
    Id expression(const clang::Expr* value) { return statement(value); }
    Id translate_expression(const clang::Expr* value);

    // translate_statements.h
    bool precedes(clang::SourceLocation a, clang::SourceLocation b) const;
    Id declaration(const clang::VarDecl* declared, const clang::Stmt* line);
    Id block(const clang::CompoundStmt* braces);
    Id label_for(const void* key);
    Id jump(Id* label, const clang::Stmt* origin);
    Id followed_by(Id label, Id first, const clang::Stmt* origin);
    Id loop(const clang::Stmt* whole, const clang::Stmt* start, const clang::Expr* test, const clang::Expr* step,
            const clang::Stmt* body);
    Id multiway(const clang::SwitchStmt* choice);
    Id leave(const clang::ReturnStmt* exit);
    Id translate_jump(const clang::Stmt* node);
    bool has_effect(const clang::Expr* value) const;
    Id assertion(const clang::Expr* whole);
    Id declarations(const clang::DeclStmt* line);
    Id enclosure(const clang::Stmt* whole, const clang::Stmt* body);
    Id translate_statement(const clang::Stmt* node);
    Id with_private_copies(const clang::Stmt* node);
    Id statement(const clang::Stmt* node);

    clang::ASTContext& context_;
    const clang::SourceManager& sources_;
    std::vector<clang::SourceRange>& regions_;
    const OpenMpPragmas& openmp_;
    const PointerUses uses_;
    bool takes_whole_;
    CTree& tree_;
    std::map<clang::FileID, Id> files_;
    std::map<const clang::VarDecl*, Id> variables_;
    std::map<std::pair<Id, std::string>, Id> members_;
    std::vector<Instance> instances_;
    std::vector<std::pair<Id, const clang::Stmt*>> private_copies_;
    std::set<const clang::Stmt*> outdated_extents_;
    std::vector<std::pair<const clang::Stmt*, Id>> statements_;

    Instance current_;
    std::map<const void*, Id> labels_;
    Id label_count_ = 0;
    Jumps jumps_;
    clang::SourceLocation previous_;  ///< No statement lies between this and the current one.
    int promised_loops_ = 0;
    std::uint32_t depth_ = 0;
};

}  // namespace polyc::import
