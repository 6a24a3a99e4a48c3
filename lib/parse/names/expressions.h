#pragma once

// Makes scalars Elements, and calls rule uses, casts, reductions or functions.

#include "parse/names/scope.h"

namespace polyc::parse {

/// Refuses `call` unless `args`, its arguments before or after they are resolved, are that many. Returns them.
const std::vector<Expr>& expect_arguments(const Expr& call, const std::vector<Expr>& args, std::size_t count);

/// `parameters` are those of the rule or the reduction that an expression is in, with what stands for each.
class ExpressionResolver {
  public:
    ExpressionResolver(KernelSyntax& syntax, ir::Kernel& kernel, Scope& scope, NameSet callees = {})
        : syntax_(syntax), kernel_(kernel), scope_(scope), callees_(std::move(callees)) {}

    Expr resolve(const Expr& expr, const ir::Substitution& parameters);
    /// Of a scalar or a cell. Only what is passed to a kernel can have ranges among its subscripts.
    Expr resolve_access(const Expr& expr, const ir::Substitution& parameters, bool takes_ranges = false);

  private:
    std::vector<Expr> resolve_all(const std::vector<Expr>& exprs, const ir::Substitution& parameters);
    Expr resolve_indexof(const Expr& call, const ir::Substitution& parameters);
    Expr resolve_call(const Expr& call, const ir::Substitution& parameters);
    bool names_type(const std::string& name) const;
    std::string reduction_named(const Expr& operation);
    void define_combiner(const ReductionSyntax& reduction);
    Expr resolve_reduction(const Expr& call, const ir::Substitution& parameters);
    void warn_if_meant_as_scalar(const Expr& call, const std::vector<Expr>& inames, const Expr& value);
    Expr use_rule(const Expr& use, const std::vector<Expr>& arguments);

    KernelSyntax& syntax_;
    ir::Kernel& kernel_;
    Scope& scope_;
    NameSet callees_;
    std::map<std::string, Expr> rule_bodies_;
    std::vector<std::string> expanding_;
    std::uint32_t expanding_depth_ = 0;
};

}  // namespace polyc::parse
