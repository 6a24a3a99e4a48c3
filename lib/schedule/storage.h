#pragma once

#include "schedule/plan.h"

namespace polyc::schedule {

/// Gives each temporary the nearest address space that all of its values can reach their readers through, a copy for
/// each lane or thread that needs its own, and only the cells that one owner touches. So a private array that is
/// swept over threads is spread over their registers. The legality check verifies all of it.
void plan_storage(Plan& plan);

/// Nothing if its shape is not constant.
std::optional<std::int64_t> storage_bytes(const ir::Variable& variable);

}  // namespace polyc::schedule
