#pragma once

// Proposes a schedule, in the calls that a person would write.

#include "ir/index_math.h"
#include "parse/syntax.h"
#include "target/target.h"

namespace polyc::autoschedule {

/// The calls that one proposal serves.
struct CallClass {
    /// Of the sizes that are known.
    ir::Ranges sizes;
    /// From each input that is passed as the same tensor as an output, to that output.
    std::map<std::string, std::string> aliases;
    Target target;

    /// Equal keys mean equal classes.
    std::string key() const;
};

struct Proposal {
    std::vector<parse::ScheduleLine> lines;
    std::string text;  ///< The same for people, with comments.
};

/// Sizes within an eighth of each other mostly share a class.
ir::Ranges class_of(const ir::Kernel& kernel, const ir::Values& sizes);

/// Whether no transform has yet said where or how anything runs.
bool is_open(const ir::Kernel& kernel);

/// A schedule that has passed the legality check. The kernel's inputs have their types. Refuses one that
/// is not open.
Proposal propose(const ir::Kernel& kernel, const CallClass& calls);

}  // namespace polyc::autoschedule
