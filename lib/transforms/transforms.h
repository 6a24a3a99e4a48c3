#pragma once

// What the driver does to a kernel besides the calls of calls.h.

#include <polyc/transforms.h>

#include "ir/kernel.h"

namespace polyc::transforms {

/// Gives each `l.auto` iname a thread axis, once the schedule has settled the block's shape.
void assign_automatic_axes(ir::Kernel& kernel);
/// The text of a later transform may name a fixed parameter again, which the generated code does not have.
void put_fixed_values(ir::Kernel& kernel);
/// Settles which lane holds each value that goes from one product on the tensor cores to the next.
void keep_tiles_in_registers(ir::Kernel& kernel);
/// Decides what has to wait for the last transform, such as those axes.
void finish_schedule(ir::Kernel& kernel);

/// For `map_instructions`. Each change comes with its instruction's id.
void change_instructions(ir::Kernel& kernel, const std::vector<std::pair<std::string, InstructionChange>>& changes);

}  // namespace polyc::transforms
