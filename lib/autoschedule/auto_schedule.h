#pragma once

// Proposes a schedule, in the calls that a person would write.

#include "autoschedule/size_classes.h"
#include "parse/syntax.h"

namespace polyc::autoschedule {

/// Why a proposal is much slower than its kernel's author would expect.
struct Warning {
    std::string statement;  ///< Its id, or empty for the whole kernel.
    std::string message;
    std::string remedy;
};

struct Proposal {
    std::vector<parse::ScheduleLine> lines;
    std::string text;  ///< The same for people, with comments.
    /// If so, the text says which, and the proposal is slower than it should be.
    bool has_met_bug = false;
};

/// Those that a proposal's text gives in its comments, each with its place in the kernel.
std::vector<std::vector<Diagnostic>> warnings_in(const std::string& text, const ir::Kernel& kernel);

/// Whether no transform has yet said where or how anything runs.
bool is_open(const ir::Kernel& kernel);

/// A schedule that has passed the legality check. The kernel's inputs have their types. Refuses one that
/// is not open. The launch that takes longest gets the mapping that is `auto_rank`th by the estimates, or else the
/// last.
Proposal propose(const ir::Kernel& kernel, const CallClass& calls);

}  // namespace polyc::autoschedule
