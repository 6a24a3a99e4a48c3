#pragma once

#include "ir/kernel.h"

namespace polyc::ir {

enum class Stage {
    Open,      ///< More transforms may follow. They may name a fixed parameter again.
    Finished,  ///< It is about to be planned.
};

/// Checks what every pass may assume of a stamped kernel, and fails with an internal error that names what is broken.
/// It says nothing of whether a schedule is legal.
void verify(const Kernel& kernel, Stage stage = Stage::Open);

/// Does so if the environment variable POLYC_VERIFY is 1, as it is in the tests.
void verify_if_asked(const Kernel& kernel, Stage stage = Stage::Open);

}  // namespace polyc::ir
