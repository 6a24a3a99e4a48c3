#pragma once

// A few transforms change what a call passes. Arguments are bound before a schedule is chosen, so a schedule that has
// one of them must be a function's only one, and is applied up to that line when the function is made.

#include "parse/syntax.h"

namespace polyc::driver {

/// Applies the calls up to the last that changes the signature, and takes them out of the schedule. Returns `kernel`
/// itself if there is none.
std::shared_ptr<const ir::Kernel> settle_signature(const std::shared_ptr<const ir::Kernel>& kernel,
                                                   parse::ScheduleSyntax& schedule);

}  // namespace polyc::driver
