#pragma once

// What is behind a `Function`.

#include <polyc/function.h>
#include "driver/calls/call.h"
#include "driver/calls/call_cache.h"

namespace polyc {

struct __attribute__((visibility("hidden"))) Function::State {
    State(std::shared_ptr<const ir::Kernel> unscheduled, std::vector<parse::ScheduleSyntax> all,
          std::vector<parse::ScheduleSyntax> used, bool is_forced, std::string origin_text);

    /// Enough of a choice for its types and its sizes. Refuses arguments that leave a size open.
    driver::Choice choose(const Arguments& arguments, const TypeNames& types);
    std::vector<ResolvedArgument> resolve(const Arguments& arguments, const TypeNames& types);
    std::shared_ptr<const driver::PreparedCall> prepare(const Arguments& arguments, const LaunchOptions& options);

    std::shared_ptr<const ir::Kernel> kernel;
    std::shared_ptr<const ir::Kernel> as_written;  ///< The same, unless the schedule changes its signature.
    std::vector<parse::ScheduleSyntax> all_schedules;
    /// The text that settles `kernel` and its schedules, if there is one.
    std::string origin;
    NameSet free_scalars;

    driver::Variants variants;

    driver::CallCache<driver::PreparedCall> calls;
    driver::CallCache<std::vector<ResolvedArgument>> resolutions;
};

struct FunctionAccess {
    /// `only` is the name of one schedule, or "none", or empty for all of them.
    static Function make(const std::shared_ptr<const ir::Kernel>& kernel, const std::vector<parse::ScheduleSyntax>& all,
                         const std::string& only, const std::string& origin);
    static Function::State& state(const Function& function) { return *function.state_; }
};

struct PlanAccess {
    /// `free_scalars` are those that a launch may change.
    static Plan make(std::shared_ptr<const driver::PreparedCall> call, const Arguments& arguments,
                     std::shared_ptr<const ir::Kernel> kernel, const NameSet& free_scalars);
};

}  // namespace polyc
