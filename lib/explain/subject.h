#pragma once

// The call that is explained, at each stage of the compiler.

#include "driver/variants/variants.h"
#include "performance/work.h"

namespace polyc::explanation {

struct Subject {
    driver::Choice choice;
    ir::Values sizes;
    /// The sizes that the call did not give.
    std::vector<std::string> assumed;
    /// The schedule's calls with their arguments evaluated, and the kernel before the first.
    std::vector<ir::Expr> calls;
    ir::Kernel before_calls;
    schedule::Plan plan;
    codegen::Program program;
    driver::Compiled compiled;
    performance::Work work;

    driver::Configuration configuration() const;
    /// The sizes, and 0 for each bound of the instruction that a transform derived, such as a row's shift.
    ir::Values known_values(const ir::Instruction& instruction) const;
};

/// Refuses what compiling that call for `target` would.
Subject make_subject(const Function& function, const Arguments& arguments, const TypeNames& types,
                     const Target& target);

}  // namespace polyc::explanation
