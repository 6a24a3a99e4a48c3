#pragma once

#include <polyc/kernel.h>

#include <string>

namespace polyc {

/// A kernel that reads `y_grad` for each float output `y`, and writes `x_grad` for each float input array `x`. It takes
/// the inputs and outputs that it needs under their own names. An array `x` that is updated in place is passed as it
/// was before the call, and `x_grad` is read and then overwritten. The result has no schedule.
POLYC_API Kernel gradient(const Kernel& kernel);

/// The same kernel, as the text of a .knl file.
POLYC_API std::string gradient_text(const Kernel& kernel);

}  // namespace polyc
