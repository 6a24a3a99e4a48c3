#pragma once

#include "call_data.h"
#include "performance/testbed.h"
#include "performance/work.h"

namespace polyc::cli {

/// What `bench` and `tune` start from: the call that the command line describes, counted and on the GPU.
/// Every array that no file gives is random, outputs too, so that a missing store shows.
struct TimedCall {
    TimedCall(const Function& function, const Options& options);

    /// First, so that a missing GPU is reported before any data is made.
    runtime::ContextScope context{nullptr};
    CallData data;
    performance::Work work;
    performance::Testbed testbed;
};

}  // namespace polyc::cli
