#pragma once

// All that a report says, before it is put into words.

#include "explain/structure.h"
#include "explain/tracing/accesses.h"
#include "performance/roofline.h"
#include "runtime/cuda/nvrtc.h"
#include "target/cost.h"

namespace polyc::explanation {

struct LaunchReport {
    std::string name;
    std::array<std::int64_t, 3> block = {};
    Trace trace;
    std::vector<AccessReport> accesses;
    std::optional<runtime::Resources> resources;  ///< Nothing without NVRTC.
    std::int64_t shared_bytes = 0;
    Occupancy occupancy;
    Estimate estimate;

    std::int64_t threads() const { return block[0] * block[1] * block[2]; }
    /// Sums of its accesses.
    double sectors() const;
    double bank_conflicts() const;
};

/// What the lanes of all launches ask of one array.
struct Traffic {
    std::string array;
    Level level = Level::Global;
    double bytes_read = 0;
    double bytes_written = 0;
    double sectors = 0;
};

struct Problem {
    std::string kind;  ///< docs/explain.md lists them.
    Location where;
    std::string message;
    std::string advice;
    /// A line for the end of the schedule, where one line is all that the advice takes.
    std::string transform;
};

struct Explanation {
    Subject subject;
    const Card* card = nullptr;
    std::vector<TreeNode> tree;
    std::vector<InstructionReport> instructions;
    std::vector<LaunchReport> launches;
    std::vector<Traffic> traffic;
    /// The likeliest to matter first.
    std::vector<Problem> problems;

    performance::Roofline roofline() const { return {card->rates}; }
};

Estimate estimate_launch(const LaunchReport& launch, const performance::Work& work, const Card& card);
std::vector<Problem> find_problems(const Explanation& explanation);

std::string to_text(const Explanation& explanation);
std::string to_json(const Explanation& explanation);
std::string to_html(const Explanation& explanation);

/// From 1, or 0 for no place in the user's text.
inline int line_of(const Location& where) {
    return where && where.source->name != "<auto_schedule>" ? diagnose(Diagnostic::Severity::Note, where, "").line : 0;
}

}  // namespace polyc::explanation
