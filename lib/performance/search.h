#pragma once

// The order in which to try configurations, so that a search that runs out of time has spent it well.

#include "driver/variants/knobs.h"

namespace polyc::performance {

class Search {
  public:
    /// The first of each schedule should have its defaults.
    explicit Search(std::vector<driver::Configuration> candidates);

    const std::vector<driver::Configuration>& candidates() const { return candidates_; }

    /// Up to `count` candidates that were not handed out before: the first of each schedule, and then those that differ
    /// least from the fastest so far of the faster schedules.
    std::vector<std::size_t> next(std::size_t count);
    void report(std::size_t candidate, double microseconds);
    /// Those that were reported, from the fastest.
    std::vector<std::size_t> ranking() const;

  private:
    std::vector<driver::Configuration> candidates_;
    std::vector<std::size_t> waiting_;
    std::map<std::size_t, double> times_;
};

}  // namespace polyc::performance
