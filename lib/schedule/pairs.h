#pragma once

// Pairs of executions in a plan: which thread runs each, when, and which values pass between them.

#include "schedule/instances.h"
#include "schedule/plan.h"

namespace polyc::schedule {

/// An instance, on the hardware.
class Execution : public Instance {
  public:
    Execution(const Plan& plan, const Instance& instance);

    const Placement& placement() const { return *placement_; }
    /// The instance's set, with the threads that repeat it.
    const Set& points() const { return points_; }
    const std::vector<ir::Expr>& time() const { return time_; }
    /// Its index on each axis from `first` up to `last`.
    std::vector<ir::Expr> ids(std::size_t first, std::size_t last) const;
    /// Tells one launch from another, and one turn of a host loop from the next.
    const std::vector<ir::Expr>& launch() const { return launch_; }
    /// What tells the values that it touches from all others, whatever their storage.
    std::vector<ir::Expr> identity() const;
    /// The cell's subscripts as the user wrote them.
    std::vector<ir::Expr> written_indices() const;

  private:
    const Plan* plan_;
    const Placement* placement_;
    Set points_;
    std::vector<ir::Expr> time_;
    std::vector<ir::Expr> ids_;
    std::vector<ir::Expr> launch_;
};

std::vector<Execution> stamped_executions(const Plan& plan, const ir::Access& access, const std::string& suffix);

/// The axes on which two executions must agree to share a variable's storage: from 0 up to the result.
std::size_t owning_axes(const ir::Variable& variable);

/// Where both execute, under the kernel's assumptions, and `relation` holds.
Set where_both(const Plan& plan, const Execution& a, const Execution& b, const Set& relation);
/// Where both touch the same storage.
Set same_storage(const Plan& plan, const Execution& a, const Execution& b);

/// Visits each pair of accesses of one launch to local or global memory, one of them a write, with where they touch the
/// same storage. A write is also paired with itself. The executions are not stamped.
void for_each_shared_pair(const Plan& plan,
                          const std::function<void(const Execution&, const Execution&, const Set&)>& visitor);

/// Where `first` and then `second` touch the same value in the unscheduled kernel, and one of them writes.
struct Dependence {
    Execution first;
    Execution second;
    Set points;

    bool is_flow() const { return first.access().is_write && !second.access().is_write; }
};

/// With `only_flow`, just those from a write to a read.
std::vector<Dependence> dependences_of(const Plan& plan, const std::string& variable, bool only_flow);

/// Where a flow's write runs only at another index than its read, on an axis from `first` up to `last`.
Set crossings(const Plan& plan, const Dependence& flow, std::size_t first, std::size_t last);

}  // namespace polyc::schedule
