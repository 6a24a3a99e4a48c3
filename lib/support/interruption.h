#pragma once

// Ctrl-C, for a host such as Python, whose handler only notes the signal and acts on it once polyc returns.

#include <atomic>
#include <exception>

namespace polyc {

/// It is no `Error`, so that nothing takes it for a refusal and tries another way.
struct Interrupted : std::exception {
    const char* what() const noexcept override { return "polyc: interrupted"; }
};

/// Whether this thread's watches do anything. At first they do not.
void stop_on_sigint(bool is_wanted);

/// While one lives, a SIGINT raises this thread's flag, and then goes on to the host's handler. They nest.
class SigintWatch {
  public:
    SigintWatch();
    ~SigintWatch();
    SigintWatch(const SigintWatch&) = delete;
    SigintWatch& operator=(const SigintWatch&) = delete;

  private:
    bool is_outermost_ = false;
};

/// Generated C reads it as an int.
using StopFlag = std::atomic<int>;

/// This thread's. The threads that work for it may read it too.
const StopFlag& stop_flag();

inline void check_interruption(const StopFlag& flag = stop_flag()) {
    if (flag.load(std::memory_order_relaxed) != 0) throw Interrupted();
}

}  // namespace polyc
