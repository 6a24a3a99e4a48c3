#pragma once

// GCC's OpenMP library ends the process if a thread does not start, and after a fork it waits for ever for the threads
// of the parent. So a kernel is given no more threads than it can have.

#include <string_view>

#include "runtime/system/shared_library.h"

namespace polyc::runtime {

/// The functions of the OpenMP library that a kernel is bound to, which may be a copy that the host brought.
struct OpenMp {
    int (*max_threads)();
    void (*set_threads)(int);
};

/// To follow the text of a kernel with parallel loops, so that `openmp_of` can answer.
extern const std::string_view openmp_epilogue;

/// Null for a kernel that starts no threads. The library stays loaded, since its threads outlive the kernel.
const OpenMp* openmp_of(const SharedLibrary& kernel);

/// While it lives, this thread's parallel loops ask only for threads that they will get.
class ThreadLimit {
  public:
    explicit ThreadLimit(const OpenMp* openmp);
    ~ThreadLimit();
    ThreadLimit(const ThreadLimit&) = delete;
    ThreadLimit& operator=(const ThreadLimit&) = delete;

  private:
    const OpenMp* openmp_;
    int setting_to_restore_ = 0;
};

}  // namespace polyc::runtime
