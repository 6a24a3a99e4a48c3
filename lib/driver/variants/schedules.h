#pragma once

// A schedule's `let`, `tune` and `when` lines, and the expressions in its calls, are evaluated for each launch.

#include "driver/variants/layout.h"
#include "parse/syntax.h"
#include "target/target.h"

namespace polyc::driver {

/// The literal that each known scalar argument has.
using Scalars = std::map<std::string, ir::Expr>;

/// The value of each knob, spelt as in a .knl file.
using KnobValues = std::map<std::string, std::string>;

struct Knob {
    std::string name;
    std::string value;
    /// The values that it can have, given the call and the knobs before it. The first is the default.
    std::vector<std::string> options;
};

struct EvaluatedSchedule {
    /// With literals for arguments.
    std::vector<ir::Expr> calls;
    /// Why it does not apply, if it does not: a condition fails, or it needs a value that is not known.
    std::optional<Diagnostic> objection;
    /// In order. With an objection, only those before it.
    std::vector<Knob> knobs;
};

/// `kernel` gives the types. An array that `layouts` lacks is dense and aligned. A knob that `wanted` lacks has its
/// default, and a wanted value that is not among a knob's options is an objection.
EvaluatedSchedule evaluate_schedule(const parse::ScheduleSyntax& schedule, const ir::Kernel& kernel,
                                    const Scalars& scalars, const std::map<std::string, Layout>& layouts,
                                    const KnobValues& wanted = {}, const Target& target = {});

}  // namespace polyc::driver
