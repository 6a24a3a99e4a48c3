#pragma once

// The instructions of the tensor cores. Each adds the product of two small matrices to sums in registers.

#include "codegen/loop_ir/loop_ir.h"

namespace polyc::codegen {

/// A warp's share of the smallest product.
constexpr std::int64_t product_rows = 16;
constexpr std::int64_t product_columns = 8;

/// What the instructions do with factors of one type.
struct FactorType {
    Type type;
    Type sums;
    std::string_view name;         ///< In PTX.
    std::int64_t terms;            ///< Of each sum, in one instruction.
    std::optional<Feature> needs;  ///< For the form that one warp runs. The prelude has a stand-in if there is none.
    bool has_group_form = true;

    /// How many neighbouring terms a lane holds.
    std::int64_t terms_in_a_register() const { return std::max<std::int64_t>(4 / bytes(), 1); }
    std::int64_t bytes() const { return static_cast<std::int64_t>(size_of(type)); }
    /// Shared memory can only be read across its rows in units of 16 bits.
    bool can_transpose() const { return bytes() == 2; }
};

/// Null if the tensor cores have no such type. `f32` stands for TF32.
const FactorType* find_factor_type(Type type);
std::string factor_type_names();

/// The part of the prelude that holds the instruction for one shape.
std::string definition_of(const MatrixShape& shape);

}  // namespace polyc::codegen
