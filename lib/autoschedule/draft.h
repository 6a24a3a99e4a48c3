#pragma once

// A schedule as it is being written: its lines, and the kernel that they give.

#include "autoschedule/auto_schedule.h"
#include "target/cards.h"
#include "transforms/literals.h"

namespace polyc::autoschedule {

using transforms::list_of;
using transforms::Literal;
using transforms::named;

using Inames = std::vector<std::string>;

/// Instructions, from `first` up to `end`.
struct Span {
    std::size_t first = 0;
    std::size_t end = 0;

    bool has(std::size_t instruction) const { return instruction >= first && instruction < end; }
};

/// Of `distribute`.
using Levels = std::vector<Literal>;
inline Literal level(const Literal& length, const char* tag) {
    return transforms::pair_of(length, tag);
}
/// One that is as long as is needed.
inline Literal open_level(const char* tag) {
    return level(Literal(), tag);
}

/// A match expression for the statements of some instructions.
std::string match_of(const ir::Kernel& kernel, Span span);

class Draft {
  public:
    Draft(ir::Kernel kernel, CallClass calls);

    const ir::Kernel& kernel() const { return kernel_; }
    /// As it would be compiled.
    ir::Kernel typed() const;
    const CallClass& calls() const { return calls_; }
    const Card& card() const { return card_like(calls_.target); }
    const Proposal& proposal() const { return proposal_; }

    /// Holds for the sizes of every call that the schedule is for.
    Set size_bounds() const;
    /// The largest of them, or else a guess.
    const ir::Values& typical_sizes() const { return typical_sizes_; }
    /// 0 unless all calls have the same.
    std::int64_t exact_size(const std::string& parameter) const;

    /// Adds a line and applies it, with each knob at its default.
    void call(const std::string& transform, const std::vector<Literal>& arguments);
    /// The same, and returns the loops that it has added.
    Inames call_for_loops(const std::string& transform, const std::vector<Literal>& arguments);
    /// `outer` and `inner` are the levels, outermost first.
    void distribute(const std::string& inames, Levels outer, const Levels& inner,
                    const std::vector<Literal>& options = {});
    void comment(const std::string& remark);
    /// As comments, so that it stays with the text.
    void warn(const Warning& warning);
    /// Says in a comment why `what` has been given up. Throws an error that is none of the schedule's making.
    void note_setback(const std::string& what, const Error& error);
    /// Refuses the kernel as compiling it would.
    void check() const;
    /// Adds a knob with a name like `base`, and returns it as a variable. The first option is the default.
    ir::Expr knob(const std::string& base, const std::vector<std::int64_t>& options);
    /// Gives the instructions of a match their own copy of each of these loops that others are in too. Returns the
    /// names that the loops then have there.
    Inames detach(const Inames& loops, const std::string& match);

  private:
    ir::Kernel kernel_;
    CallClass calls_;
    ir::Values typical_sizes_;
    ir::Substitution values_;  ///< Of the names that lines may use.
    Proposal proposal_;
};

}  // namespace polyc::autoschedule
