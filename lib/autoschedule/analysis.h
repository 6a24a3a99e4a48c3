#pragma once

// What the planner asks about a kernel: its exact dependences, and estimates of its loops and accesses.

#include "autoschedule/data_flow.h"
#include "autoschedule/draft.h"
#include "ir/accesses.h"

namespace polyc::autoschedule {

/// Where `first` and then `second` touch the same value, and one of them writes. Their inames end in 'a and 'b.
struct Dependence {
    std::size_t first;
    std::size_t second;
    std::string variable;
    bool is_flow;
    Set pairs;
    /// What has been asked of it so far.
    std::shared_ptr<std::map<std::string, bool>> answers = std::make_shared<std::map<std::string, bool>>();
};

/// How an access moves from one iteration of a loop to the next.
enum class Stride { None, Unit, Scattered };

class Analysis {
  public:
    Analysis(const Draft& draft, Span span);
    /// The same for some of its instructions.
    Analysis within(Span span) const;
    /// The estimates once the loops `followers` take one step for each of `loop`, as those of a scan do.
    Analysis with_followers(const std::string& loop, const Inames& followers) const;

    const ir::Kernel& kernel() const { return *kernel_; }
    const ir::Instruction& instruction(std::size_t index) const { return kernel_->instructions[index]; }
    const CallClass& calls() const { return calls_; }
    const Card& card() const { return card_like(calls_.target); }
    const ir::Values& typical_sizes() const { return sizes_; }
    /// An instruction's iterations at those sizes.
    Set typical_points(std::size_t instruction) const;
    /// What holds in every call that the schedule is for.
    Set context() const { return kernel_->context() & size_bounds_; }
    Span span() const { return span_; }
    const std::vector<Dependence>& dependences() const { return dependences_; }
    /// The loops of some instructions, other than `outer`.
    Inames loops_in(Span span, const Inames& outer) const;

    /// Whether a dependence holds within one iteration of the loops `outer`.
    bool holds_within(const Dependence& dependence, const Inames& outer) const;
    /// Whether it then leads from one value of `from` to another of `to`.
    bool crosses(const Dependence& dependence, const Inames& outer, const std::string& from,
                 const std::string& to) const;
    /// Whether a dependence leads from one iteration of a loop to another, within one of the loops around it.
    bool carries(const std::string& loop, const Dependence& dependence) const;
    /// Whether any does.
    bool carries(const std::string& loop) const;
    /// Whether a variable can go to global memory, with one copy for all that runs inside the loops `outer`.
    bool can_outlive_launch(const std::string& variable, const Inames& outer) const;

    /// Whether it is a loop that `close_gaps` has made, and that has to stay one.
    bool finds_one_value(const std::string& iname) const { return kernel_->tag(iname).kind == ir::Tag::Kind::For; }
    /// Null unless only data limit the loop's length, or they move both of its ends.
    const RaggedLoop* as_ragged(const std::string& iname) const;
    /// How often a loop typically runs, each time that it starts.
    double trips(std::size_t instruction, const std::string& iname) const { return trips_.at(instruction).at(iname); }
    /// The most of any of the instructions.
    double trips(Span span, const std::string& iname) const;
    /// How often an instruction runs in one iteration of the loops `outer`.
    double points(std::size_t instruction, const Inames& outer = {}) const;
    /// Roughly how many machine instructions its arithmetic takes.
    double operations(std::size_t instruction) const { return operations_.at(instruction); }
    /// Infinite where the shape is not known.
    double array_bytes(const std::string& array) const;
    /// An instruction's accesses to arrays other than tables, each once.
    const std::vector<ir::Access>& array_accesses(std::size_t instruction) const { return arrays_.at(instruction); }
    Stride stride(const ir::Access& access, const std::string& iname) const;
    /// The same in cells, on average. It is infinite where data decide.
    double step(const ir::Access& access, const std::string& iname) const;
    /// The largest power of two up to `limit` that divides an index in every call.
    std::int64_t divisor(const Expr& index, std::int64_t limit) const;
    std::int64_t cell_bytes(const ir::Access& access) const;

  private:
    Analysis() = default;
    struct Movement {
        Stride stride = Stride::None;
        double cells = 0;
    };

    const Movement& movement(const ir::Access& access, const std::string& iname) const;
    Movement find_movement(const ir::Access& access, const std::string& iname) const;
    void find_dependences(const std::string& variable);
    void estimate_trips(std::size_t index);

    std::shared_ptr<const ir::Kernel> kernel_;
    Span span_;
    CallClass calls_;
    ir::Values sizes_;
    Set size_bounds_;
    std::map<std::string, std::int64_t> divisors_;
    std::shared_ptr<const ir::AccessesByVariable> accesses_;
    std::vector<Dependence> dependences_;
    std::map<std::size_t, std::map<std::string, double>> trips_;
    std::map<std::string, RaggedLoop> ragged_loops_;
    std::map<std::size_t, std::vector<ir::Access>> arrays_;
    std::map<std::size_t, double> operations_;
    mutable std::map<std::tuple<Expr, std::size_t, std::string>, Movement> movements_;
};

/// Roughly how many machine instructions it takes, without its operands.
double cost_of_operation(const Expr& node);

/// The points at which an iname is in the middle of its range, if that has ends.
Set around_middle(const Set& points, const std::string& iname, const Interval& range);

/// Where a dependence stays within one iteration of some loops.
Set in_same_iteration(const Inames& loops);

}  // namespace polyc::autoschedule
