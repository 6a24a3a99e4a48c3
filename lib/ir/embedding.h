#pragma once

// Moving one kernel's contents into another.

#include "ir/kernel.h"

namespace polyc::ir {

using Renaming = std::map<std::string, std::string>;

struct Embedding {
    std::string prefix;  ///< Of each name and id that is the guest's own.
    std::string suffix;  ///< The same, except for inames.
    /// What the guest's arguments are called in the result. It also gets the new names of all the rest.
    Renaming names;
};

/// Gives `host` the guest's inames, temporaries, tables, rules and preambles, under names that it does not have yet.
/// Returns the guest's instructions in those names, with ids that it adds to `ids`, and with no stamps or versions.
std::vector<Instruction> embed(Kernel& host, const Kernel& guest, Embedding& embedding, NameSet& ids);

/// Refuses a kernel that a transform has changed in more than its types, its assumptions and its parameters' values.
void require_as_written(const Kernel& kernel);

/// The arguments as a call lists them: those that are declared in their order, and then the others by name.
std::vector<std::string> arguments_in_call_order(const Kernel& kernel);

}  // namespace polyc::ir
