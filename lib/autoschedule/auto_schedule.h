#pragma once

// Proposes a schedule, as the lines that a person would write.

#include "ir/index_math.h"
#include "ir/kernel.h"

namespace polyc::autoschedule {

/// The calls that one proposal serves.
struct CallClass {
    /// Of the sizes that are known.
    ir::Ranges sizes;
    /// From each input that is passed as the same tensor as an output, to that output.
    std::map<std::string, std::string> aliases;
    /// What a block may take.
    std::int64_t shared_bytes = 0;
    /// The size of the CPU's SIMD registers, or 0 if the calls run on a GPU.
    std::int64_t simd_bytes = 0;

    /// Equal keys mean equal classes.
    std::string key() const;
};

/// Sizes within an eighth of each other mostly share a class.
ir::Ranges class_of(const ir::Kernel& kernel, const ir::Values& sizes);

/// Whether no transform has yet said where or how anything runs.
bool is_open(const ir::Kernel& kernel);

/// The lines of a schedule that has passed the legality check. The kernel's inputs have their types. Refuses one that
/// is not open.
std::string propose(const ir::Kernel& kernel, const CallClass& calls);

}  // namespace polyc::autoschedule
