#pragma once

#include "codegen/cuda_names.h"
#include "codegen/loop_ir.h"

namespace polyc::codegen {

class CudaExpressions {
  public:
    CudaExpressions(const Program& program, CudaNames& names)
        : ranges(program.parameter_ranges), program_(program), names_(names) {}

    /// What is known of the Variables in scope, which spares divisions and shifts their handling of signs.
    ir::Ranges ranges;

    std::string operator()(const ir::Expr& expr) { return print(expr).text; }
    /// Bracketed unless it binds as tightly as a call.
    std::string atom(const ir::Expr& expr) { return operand(expr, Tightest); }

  private:
    /// Higher binds tighter.
    enum Precedence {
        Conditional,
        LogicalOr,
        LogicalAnd,
        Bitwise,
        Comparison,
        Additive,
        Multiplicative,
        Unary,
        Tightest
    };

    struct Text {
        std::string text;
        Precedence precedence = Tightest;
    };

    Text print(const ir::Expr& expr);
    std::string operand(const ir::Expr& expr, int least);
    Text binary(const ir::Expr& expr, std::string_view symbol, Precedence precedence);
    Text call(const std::string& function, const std::vector<ir::Expr>& args);
    static Text converted(const Text& value, Type type);

    static Text literal(const ir::Expr& expr);
    Text variable(const std::string& name, Type wanted);
    Text cell(const ir::Expr& expr);
    Text conversion(const ir::Expr& expr);
    Text function(const ir::Expr& expr);
    Text division(const ir::Expr& expr);
    Text shift(const ir::Expr& expr);
    Text power(const ir::Expr& expr);

    const Program& program_;
    CudaNames& names_;
};

}  // namespace polyc::codegen
