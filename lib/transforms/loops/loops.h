#pragma once

// What the transforms of loops offer to other transforms.

#include <polyc/transforms.h>

#include "ir/kernel.h"

namespace polyc::transforms {

/// Refuses an iname that does not exist, or whose tag would be lost if other inames replaced it.
void require_replaceable(const ir::Kernel& kernel, const std::string& iname);

/// Refuses an iname that has another tag. An empty one changes nothing.
void tag_iname(ir::Kernel& kernel, const std::string& iname, const std::string& text, const Location& at);

/// Gives the loops one name, and so fuses them.
void rename_loops(ir::Kernel& kernel, const Names& old_inames, const std::string& new_iname,
                  const RenameOptions& options, const Location& at);

/// As `map_domain`, for one instruction. It joins the loops of new inames that exist.
void map_instruction(ir::Kernel& kernel, const std::string& id, const std::string& map);

/// Pairs of an outer and an inner iname.
using Nestings = std::vector<std::pair<std::string, std::string>>;
/// Reorders each instruction's inames to obey the kernel's priorities, and as many of `wishes` as they allow.
void nest_loops(ir::Kernel& kernel, const Nestings& wishes);

}  // namespace polyc::transforms
