#pragma once

// Timing by CUDA events. All of this needs a ContextScope alive.

#include <cstddef>
#include <functional>
#include <vector>

namespace polyc::runtime {

/// A stream of its own, which waits for no other.
class TimedStream {
  public:
    TimedStream();
    ~TimedStream();
    TimedStream(const TimedStream&) = delete;
    TimedStream& operator=(const TimedStream&) = delete;

    void* handle() const { return handle_; }

    /// Captures what `work` queues in a graph, and gives the microseconds of each of `count` replays, so that the
    /// host's time is in none. What `between` queues runs before each replay, and is not timed.
    std::vector<double> time_replays(const std::function<void()>& work, std::size_t count,
                                     const std::function<void()>& between = {}) const;

  private:
    void* handle_ = nullptr;
};

void copy_on_device(void* target, const void* source, std::size_t bytes, void* stream);

}  // namespace polyc::runtime
