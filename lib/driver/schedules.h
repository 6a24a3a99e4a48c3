#pragma once

// A schedule's `let` and `when` lines, and the expressions in its calls, are evaluated for each launch.

#include "parse/syntax.h"

namespace polyc::driver {

/// The literal that each known scalar argument has.
using Scalars = std::map<std::string, ir::Expr>;

struct EvaluatedSchedule {
    /// With literals for arguments.
    std::vector<ir::Expr> calls;
    /// Why it does not apply, if it does not: a condition fails, or it needs a value that is not known.
    std::optional<Diagnostic> objection;
};

/// `kernel` gives the types.
EvaluatedSchedule evaluate_schedule(const parse::ScheduleSyntax& schedule, const ir::Kernel& kernel,
                                    const Scalars& scalars);

}  // namespace polyc::driver
