#pragma once

#include <memory>

namespace polyc {

/// While one lives, the sets that its thread works on have `limits::analysis_time` of its processor time in all. After
/// that, the query in progress and every later one is refused. An inner budget shares the outer one's time.
class AnalysisBudget {
  public:
    AnalysisBudget();
    ~AnalysisBudget();
    AnalysisBudget(const AnalysisBudget&) = delete;
    AnalysisBudget& operator=(const AnalysisBudget&) = delete;

    /// For long work that asks isl nothing: refuses if the time is up.
    static void check();

    struct Watchdog;

  private:
    std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace polyc
