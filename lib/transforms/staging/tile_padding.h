#pragma once

#include "ir/index_math.h"
#include "ir/kernel.h"

namespace polyc::transforms {

/// The one instruction that fills a tile, while its loops are still the tile's subscripts. Null if there is none.
const ir::Instruction* find_plain_fill(const ir::Kernel& kernel, const std::string& tile);

/// The instruction that starts an update's reduction.
ir::Instruction& start_of(ir::Kernel& kernel, const ir::Instruction& update);

/// Runs a reduction all through these ranges of loops around it, where they have ends.
void widen(ir::Kernel& kernel, ir::Instruction& update, const ir::Ranges& loops);

/// A cell that the kernel never reads may hold anything, even NaN.
enum class CellsToFill { OfTheArray, ThatTheKernelReads };

/// If it is a tile with a plain copy of an array, has that copy all such cells that are read of the tile.
void fill_all_that_is_read(ir::Kernel& kernel, const std::string& tile, CellsToFill cells);

/// Sets the cells of a tile with a plain fill to zero that are read and not filled.
void pad_tile(ir::Kernel& kernel, const std::string& tile);

}  // namespace polyc::transforms
