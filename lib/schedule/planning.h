#pragma once

// The steps of `make_plan`, in their order.

#include "schedule/plan.h"

namespace polyc::schedule {

/// Cuts the loop tree into launches at its global barriers, places each instruction, and sizes grids and blocks.
void plan_launches(Plan& plan);

/// Gives each temporary the nearest address space that all of its values can reach their readers through, a copy for
/// each lane or thread that needs its own, and only the cells that one owner touches. So a private array that is
/// swept over threads is spread over their registers. The legality check verifies all of it.
void plan_storage(Plan& plan);

/// Nothing if its shape is not constant.
std::optional<std::int64_t> storage_bytes(const ir::Variable& variable);

/// Finds each pair of statements in which two threads of a block touch the same storage at different times, and puts
/// a barrier between them if there is none.
void place_barriers(Plan& plan);

/// Whether every way from the hazard's first statement to its second passes a barrier. One in a loop that holds neither
/// of them does not count, as that loop may not run.
bool is_covered(const Plan& plan, const Hazard& hazard);

}  // namespace polyc::schedule
