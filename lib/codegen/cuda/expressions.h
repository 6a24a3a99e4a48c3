#pragma once

#include "codegen/loop_ir/loop_ir.h"
#include "codegen/text/infix.h"
#include "codegen/text/names.h"

namespace polyc::codegen {

class CudaExpressions : public InfixPrinter {
  public:
    CudaExpressions(const Program& program, Spellings& names)
        : InfixPrinter(program.parameter_ranges), program_(program), names_(names) {}

    Text print(const ir::Expr& expr) override;
    /// The type that index arithmetic is computed in.
    std::string_view index_type_of(const ir::Expr& index) const;
    /// The first value of a loop, and its `test`. They let ptxas see no two extrema that it could fuse wrongly.
    std::pair<std::string, std::string> start_and_test(const For& loop, const ir::Expr& test);

    /// The tables that hold their floats' bits, since NVRTC 12.0 has no constant expression for an infinity or a NaN.
    NameSet tables_of_bits;
    // Of the function at hand.
    NameSet swizzled;
    bool folds_grid = false;
    std::int64_t first_layer = 0;  ///< Where the running threads' l.2 starts in the block.

  private:
    static Text converted(const Text& value, Type type);

    static Text literal(const ir::Expr& expr);
    Text variable(const std::string& name, Type wanted);
    Text cell(const ir::Expr& expr);
    Text conversion(const ir::Expr& expr);
    Text function(const ir::Expr& expr);
    Text complex_operation(const ir::Expr& expr);
    Text division(const ir::Expr& expr);
    Text shift(const ir::Expr& expr);
    Text power(const ir::Expr& expr);
    Text extremum(const ir::Expr& expr);
    static Text opaque(const Text& value);

    const Program& program_;
    Spellings& names_;
    /// Which extrema of indices could end up as operands of another, where they are now being printed.
    enum class Chaining { None, AllButAMinimum, All } chaining_ = Chaining::None;
};

}  // namespace polyc::codegen
