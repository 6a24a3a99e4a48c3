#include "support/fork_guard.h"

#include <pthread.h>

#include <utility>

namespace polyc {
namespace {

/// Guards read and a fork writes. The fork goes first, or two busy threads could keep it waiting for ever.
constexpr pthread_rwlock_t open_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t fork_gate = open_gate;
thread_local int fork_guards = 0;

// A fork under a guard is a library's, such as the CUDA driver's, on its way to start a program.

void close_gate() {
    if (fork_guards == 0) pthread_rwlock_wrlock(&fork_gate);
}

void open_gate_in_parent() {
    if (fork_guards == 0) pthread_rwlock_unlock(&fork_gate);
}

void open_gate_in_child() {
    fork_gate = open_gate;
    if (fork_guards > 0) pthread_rwlock_rdlock(&fork_gate);
}

[[maybe_unused]] const int gate_registration = pthread_atfork(close_gate, open_gate_in_parent, open_gate_in_child);

}  // namespace

ForkGuard::ForkGuard() {
    if (fork_guards++ == 0) pthread_rwlock_rdlock(&fork_gate);
}

ForkGuard::~ForkGuard() {
    if (--fork_guards == 0) pthread_rwlock_unlock(&fork_gate);
}

ForkAllowed::ForkAllowed() : suspended_(std::exchange(fork_guards, 0)) {
    if (suspended_ > 0) pthread_rwlock_unlock(&fork_gate);
}

ForkAllowed::~ForkAllowed() {
    fork_guards = suspended_;
    if (suspended_ > 0) pthread_rwlock_rdlock(&fork_gate);
}

}  // namespace polyc
