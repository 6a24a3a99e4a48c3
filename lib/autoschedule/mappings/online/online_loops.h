#pragma once

// What `make_online` makes of a maximum, and how that gets a launch of its own.

#include "autoschedule/analysis.h"

namespace polyc::autoschedule {

struct OnlineLoops {
    Inames rows;  ///< Around the maximum.
    /// The longest of those whose iterations all read the same `streamed` and `weighted` cells, within the same bounds.
    /// It may be empty.
    std::string shared;
    std::string span, outer, inner, term;
    std::string depth;    ///< Of the sum within each compared value, if there is one.
    std::string columns;  ///< Of the sums.
    /// Of the sum over `depth`: the cell that is the same for all compared values, and the other one.
    ir::Expr resident, streamed;
    std::vector<ir::Expr> weighted;  ///< The cells that the weights multiply.
    /// Whether the sum over `depth`, and those over `term`, are plain products of 16-bit floats.
    bool has_narrow_scores = false;
    bool has_narrow_weights = false;
};

class OnlineLaunch {
  public:
    /// Nothing unless `make_online` takes the variable, and its sums have one short loop of columns between them.
    static std::optional<OnlineLaunch> of(Draft& draft, const std::string& peak, const Inames& rows);

    Draft& draft() const { return *draft_; }
    /// Before `fuse`, those of a trial.
    const OnlineLoops& loops() const { return loops_; }
    std::int64_t width() const { return width_; }
    std::int64_t depth() const { return depth_; }
    /// How many values a maximum typically has.
    double values() const { return values_; }
    bool has_bound_from_data() const { return has_bound_from_data_; }
    double trips(const std::string& row) const { return trips_.at(row); }
    /// The 16-bit argument whose rows are those of the sums, if the kernel writes all of them.
    const std::string& output() const { return output_; }
    /// Matches for the statements that run before it and after it, where there are any.
    const std::vector<std::string>& others() const { return others_; }

    /// Calls `make_online`, and parts its loops from all others. With spans, it also schedules their merging.
    void fuse(std::int64_t tile, std::int64_t span = 0);
    /// Splits a row loop into an outer part, which it returns, and `length` iterations with a tag.
    std::string split_row(const std::string& row, std::int64_t length, const Literal& tag);
    /// Puts the longest of some loops on the grid's axes from `first`.
    void tag_grid(const Inames& loops, std::size_t first);

  private:
    OnlineLaunch(Draft& draft, std::string peak, OnlineLoops loops, const Analysis& trial);
    std::array<Inames, 4> matches_of_launches(const OnlineLoops& made) const;
    Inames detach(const Inames& loops, const std::string& match);

    Draft* draft_;
    std::string peak_;
    OnlineLoops loops_;
    std::map<std::string, double> trips_;
    std::int64_t width_ = 0;
    std::int64_t depth_ = 0;
    double values_ = 0;
    bool has_bound_from_data_ = false;
    std::string output_;
    std::vector<std::string> others_;
};

inline bool uses_iname(const ir::Expr& cell, const std::string& iname) {
    return cell && variables_in(cell).contains(iname);
}

}  // namespace polyc::autoschedule
