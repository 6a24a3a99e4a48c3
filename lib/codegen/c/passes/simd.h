#pragma once

#include "codegen/lowering/fixed_loops.h"

namespace polyc::codegen {

/// What `vectorize` is to a GPU, for a CPU. It cuts the `vec` loop into SIMD loops of one register each. A register on
/// the domain's edge is peeled off, and goes lane by lane. Nothing if the lanes have to take turns everywhere.
std::optional<Block> lower_simd(std::size_t instruction, const std::vector<FixedLoop>& steps, const FixedLoop& lanes,
                                const Scope& scope);

/// How many cells past the first lane's each lane of a SIMD loop finds `cell`. Nothing unless those are constants.
std::optional<std::vector<std::int64_t>> lane_distances(const ir::Kernel& kernel, const ir::Expr& cell,
                                                        const std::string& lane, std::int64_t lanes,
                                                        const ir::Ranges& ranges);

/// Whether those distances are 0, `step`, `2 * step`...
bool are_spaced_by(const std::optional<std::vector<std::int64_t>>& distances, std::int64_t step);

/// Whether generated code reaches a variable by one offset, and not as an array of C.
bool is_flat(const ir::Kernel& kernel, const std::string& name);

}  // namespace polyc::codegen
