#pragma once

// Runs and times one call on the GPU, in any configuration.

#include <polyc/function.h>

#include <list>

#include "runtime/cuda/cuda.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/timing.h"

namespace polyc::performance {

/// Of one call, in microseconds.
struct Timing {
    double median = 0;
    double fastest = 0;
    double slowest = 0;
};

/// It holds so many copies of the arrays that a call finds none of its data in the L2 cache.
class Testbed {
  public:
    /// The tensors are dense and in host memory, and outlive it. A call touches `touched_bytes` of them.
    Testbed(Arguments arguments, TypeNames types, double touched_bytes);

    const runtime::Gpu& gpu() const { return gpu_; }

    /// Compiles and loads the call. Other threads may do so at the same time.
    Plan plan(const Function& function) const;
    /// Runs it once. Each array in `results` starts as it was passed, and is then copied to the host memory there.
    void run(const Plan& plan, const std::map<std::string, void*>& results);
    /// Replays a CUDA graph of calls that rotate through the copies.
    Timing time(const Plan& plan) const;

  private:
    struct Array {
        Array(std::string array_name, const Tensor& tensor, std::size_t copies, void* stream);
        void* copy(std::size_t number) const;

        std::string name;
        const void* host;
        std::size_t bytes;
        runtime::DeviceMemory first;
        runtime::DeviceMemory others;
    };

    runtime::ContextScope context_{nullptr};
    runtime::Gpu gpu_ = runtime::current_gpu();
    runtime::TimedStream stream_;
    Arguments arguments_;  ///< With the first copy of each array.
    TypeNames types_;
    double touched_bytes_;
    std::size_t copies_ = 1;
    std::list<Array> arrays_;
};

}  // namespace polyc::performance
