#pragma once

#include "runtime/emu/scheduler.h"

namespace polyc::runtime::emu {

/// Runs a launch, and answers the calls that the module makes meanwhile.
void run_as_host(const Module& module, Scheduler& scheduler);

}  // namespace polyc::runtime::emu
