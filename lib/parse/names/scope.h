#pragma once

// What each name of a kernel stands for: an iname, a variable, a type variable, a rule, a reduction or a function.

#include "parse/syntax.h"

namespace polyc::parse {

/// Whether it is one of the language's own reductions.
bool is_reduction(const std::string& name);

/// `a[[i]]`
bool is_linear(const Expr& cell);

/// The targets and the values of the statements, and the conditions around them.
void for_each_expression(KernelSyntax& syntax, const std::function<void(Expr&)>& action);

/// Enters names into a kernel, and refuses a name with two meanings.
class Scope {
  public:
    /// The variables that `kernel` has already keep their numbers of axes.
    Scope(KernelSyntax& syntax, ir::Kernel& kernel);

    /// Enters all that the syntax declares, except the arguments that get their shapes from their uses.
    void declare_names();
    /// Gives those arguments their declared types, once all uses have been seen.
    void type_shapeless_arrays();

    ir::Variable& add_variable(const Name& name, ir::Variable::Role role);
    /// An unknown name becomes an argument. The first access settles the number of axes, if no declaration has.
    const ir::Variable& variable_accessed_by(const Expr& access);
    std::size_t rank_of(const std::string& name) const;

    const Location& where_declared(const std::string& name) const { return claimed_.at(name); }
    const std::map<std::string, const RuleSyntax*>& rules() const { return rules_; }
    const std::map<std::string, const ReductionSyntax*>& reductions() const { return reductions_; }
    const std::map<std::string, const FunctionSyntax*>& functions() const { return functions_; }

  private:
    const std::string& claim(const Name& name);
    const std::string& claim_callable(const Name& name);
    void declare_type_variable(const TypeConstraint& constraint);
    void set_type(ir::Variable& variable, const Name& type);
    std::vector<Declaration> order_arguments();
    void type_shapeless_array(const Declaration& declaration);
    void note_ranks();
    bool is_assigned(const std::string& name) const;
    void declare(Declaration& declaration);
    void declare_temporary(const Target& target);

    KernelSyntax& syntax_;
    ir::Kernel& kernel_;
    std::map<std::string, Location> claimed_;
    NameSet ranked_;                            ///< The variables whose number of axes is settled.
    std::map<std::string, std::size_t> ranks_;  ///< As the first subscripts in the statements have it.
    std::map<std::string, const RuleSyntax*> rules_;
    std::map<std::string, const ReductionSyntax*> reductions_;
    std::map<std::string, const FunctionSyntax*> functions_;
    std::vector<Declaration> shapeless_;  ///< Of the arrays that have a type, but no shape.
};

}  // namespace polyc::parse
