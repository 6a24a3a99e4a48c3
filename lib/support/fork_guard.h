#pragma once

// The child of a fork has only the thread that forked. A lock that another thread held would stay locked there, and
// what it guards half changed. That goes for polyc's locks, for those of static variables, and for NVRTC's. So a fork
// waits until no other thread is where it could hold one.

namespace polyc {

/// While one lives, a fork by another thread waits. They nest. Its thread must not wait for another that has yet to
/// make one, since that would wait for the fork.
class ForkGuard {
  public:
    ForkGuard();
    ~ForkGuard();
    ForkGuard(const ForkGuard&) = delete;
    ForkGuard& operator=(const ForkGuard&) = delete;
};

/// Suspends this thread's guards, for work that may take hours and holds no lock.
class ForkAllowed {
  public:
    ForkAllowed();
    ~ForkAllowed();
    ForkAllowed(const ForkAllowed&) = delete;
    ForkAllowed& operator=(const ForkAllowed&) = delete;

  private:
    int suspended_;
};

}  // namespace polyc
