#pragma once

// Compiles, checks and times the configurations of one call.

#include "performance/configurations.h"
#include "timed_call.h"

namespace polyc::cli {

struct Candidate {
    enum class Status { NotTried, RuledOut, Refused, Wrong, Timed };

    performance::Configuration configuration;
    Status status = Status::NotTried;
    double microseconds = 0;
    std::string reason;  ///< Why it is refused or wrong.
};

struct Tuning {
    /// The first is what the call gets with no tuning.
    std::vector<Candidate> candidates;
    /// The first again, unless another is clearly faster. Absent if none was right.
    std::optional<std::size_t> winner;
    /// Whether they were compared with `ref`. A call that is too large for it is compared with the first.
    bool is_checked_by_ref = false;
};

/// Tries the first configuration, and others while the budget lasts. Refuses what the first is refused for.
Tuning tune(const Function& function, std::vector<performance::Configuration> configurations, TimedCall& call,
            const Options& options);

}  // namespace polyc::cli
