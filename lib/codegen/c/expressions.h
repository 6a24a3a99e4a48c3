#pragma once

#include "codegen/loop_ir/loop_ir.h"
#include "codegen/text/infix.h"
#include "codegen/text/names.h"
#include "support/scalar_types.h"

namespace polyc::codegen {

/// On a CPU, index arithmetic is at least 64 bits wide.
inline Type type_in_c(const ir::Expr& typed) {
    return typed->type.value_or(exact_index);
}

std::string c_type(Type type);
/// The type that index arithmetic is computed in.
std::string c_index_type(const ir::Expr& index);
/// The prelude's function for an operation whose result has the type of `expr`.
std::string c_function_for(const ir::Expr& expr, std::string_view operation);

/// Scalar expressions in C. A subscript or a divisor that is not proved safe makes the function around it return.
class CExpressions : public InfixPrinter {
  public:
    CExpressions(const Program& program, Spellings& names);

    /// How each `axis_index` reads here.
    std::map<std::string, std::string> axes;
    /// For each variable with a copy for each thread, the axes that pick the copy.
    std::map<std::string, std::vector<std::string>> copies;
    /// The Variables and the Elements that have been printed.
    NameSet mentioned;

    Text print(const ir::Expr& expr) override;
    const ir::Kernel& kernel() const { return program_.kernel; }
    /// Without its subscripts.
    std::string name(const std::string& variable);

    NameSet user_functions;  ///< Those that it has printed a call of.

  private:
    static Text converted(const Text& value, Type type);
    static Text literal(const ir::Expr& expr);
    /// A function of the prelude, for the type of the first operand.
    Text helper(std::string_view function, const std::vector<ir::Expr>& args);
    Text variable(const std::string& variable, Type wanted);
    Text cell(const ir::Expr& expr);
    Text conversion(const ir::Expr& expr);
    Text function(const ir::Expr& expr);
    Text complex_operation(const ir::Expr& expr);
    Text division(const ir::Expr& expr);
    Text power(const ir::Expr& expr);

    const Program& program_;
    Spellings& names_;
    /// Then scalars get the same `exp` as vectors, so that a value does not depend on being in a tail.
    bool has_vectors_;
};

/// What a function of the preamble is called in C.
inline std::string c_user_function(const std::string& name) {
    return "POLYC_user_" + name;
}

/// A SIMD loop as one statement on the vector types of GCC and Clang. Any part of its value that has no such form is
/// computed lane by lane, into a vector. Nothing if that is all of it.
std::optional<std::string> print_simd_loop(const For& loop, CExpressions& scalars);

}  // namespace polyc::codegen
