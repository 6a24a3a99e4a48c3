#pragma once

// What the printers of expressions share: C's operators, and where they need brackets.

#include "ir/index_math.h"

namespace polyc::codegen {

class InfixPrinter {
  public:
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

        /// Bracketed unless it binds at least so tightly.
        std::string within(int least) const { return precedence < least ? "(" + text + ")" : text; }
    };

    explicit InfixPrinter(ir::Ranges known) : ranges(std::move(known)) {}
    virtual ~InfixPrinter() = default;

    /// What is known of the Variables in scope, which spares divisions and shifts their handling of signs.
    ir::Ranges ranges;

    virtual Text print(const ir::Expr& expr) = 0;
    std::string operator()(const ir::Expr& expr) { return print(expr).text; }
    /// Bracketed unless it binds as tightly as a call.
    std::string atom(const ir::Expr& expr) { return operand(expr, Tightest); }

  protected:
    std::string operand(const ir::Expr& expr, int least) { return print(expr).within(least); }
    Text binary(const ir::Expr& expr, std::string_view symbol, Precedence precedence);
    Text call(const std::string& function, const std::vector<ir::Expr>& args);

    /// For the operators that always mean in C what they mean in a kernel.
    Text plain_operator(const ir::Expr& expr);
    /// `//` or `%` of integers, if C's operators are sure to round it down and never to trap.
    std::optional<Text> plain_division(const ir::Expr& expr);
    /// Whether a shift's count is sure to be one that C defines for `type`.
    bool has_plain_count(const ir::Expr& shift, Type type) const;

    static Text integer_literal(const ir::Expr& expr);
    static std::string finite_literal(double value, Type type);
    /// Of a power of floats that is better done by multiplying.
    static std::optional<int> small_exponent(const ir::Expr& power);
    /// `f32(a * b)`, which must not be fused with an addition.
    static bool is_rounded_product(const ir::Expr& cast);
    /// Whether it computes with a complex number, or makes one of parts.
    static bool is_complex_operation(const ir::Expr& expr);
    static bool has_float_type(const ir::Expr& expr);
    /// As the C library calls it for the operand's type.
    static std::string math_function(const std::string& name, const ir::Expr& operand);
};

/// The last part of a `for` statement's head.
inline std::string advance(const std::string& counter, std::int64_t step) {
    return step == 1 ? "++" + counter : cat("{} += {}", counter, step);
}

}  // namespace polyc::codegen
