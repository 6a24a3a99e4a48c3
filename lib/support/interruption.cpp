#include "support/interruption.h"

#include <pthread.h>

#include <csignal>

namespace polyc {
namespace {

static_assert(sizeof(StopFlag) == sizeof(int) && StopFlag::is_always_lock_free);

constinit const StopFlag never_raised = 0;
StopFlag sigint_has_come = 0;
/// A process has one handler, so one thread watches at a time.
std::atomic<bool> is_any_thread_watching = false;
struct sigaction hosts_action;

thread_local bool wants_to_stop = false;
thread_local bool is_watching = false;

void note_sigint(int signal, siginfo_t* details, void* context) {
    sigint_has_come = 1;
    if ((hosts_action.sa_flags & SA_SIGINFO) != 0) {
        hosts_action.sa_sigaction(signal, details, context);
    } else {
        hosts_action.sa_handler(signal);
    }
}

/// False if the host has no handler, so that the signal ends the process or is ignored.
bool stand_before_hosts_handler() {
    sigaction(SIGINT, nullptr, &hosts_action);
    if (hosts_action.sa_handler == SIG_DFL || hosts_action.sa_handler == SIG_IGN) return false;
    struct sigaction ours = hosts_action;
    ours.sa_sigaction = note_sigint;
    ours.sa_flags |= SA_SIGINFO;
    sigint_has_come = 0;
    return sigaction(SIGINT, &ours, nullptr) == 0;
}

void end_watch() {
    struct sigaction replaced = {};
    sigaction(SIGINT, &hosts_action, &replaced);
    // Another thread has set a handler meanwhile.
    if (replaced.sa_sigaction != note_sigint) sigaction(SIGINT, &replaced, nullptr);
    is_any_thread_watching = false;
}

void end_watch_of_lost_thread() {
    if (is_any_thread_watching && !is_watching) end_watch();
}

[[maybe_unused]] const int watch_registration = pthread_atfork(nullptr, nullptr, end_watch_of_lost_thread);

}  // namespace

void stop_on_sigint(bool is_wanted) {
    wants_to_stop = is_wanted;
}

SigintWatch::SigintWatch() {
    if (!wants_to_stop || is_watching || is_any_thread_watching.exchange(true)) return;
    is_any_thread_watching = is_watching = is_outermost_ = stand_before_hosts_handler();
}

SigintWatch::~SigintWatch() {
    if (!is_outermost_) return;
    is_watching = false;
    end_watch();
}

const StopFlag& stop_flag() {
    return is_watching ? sigint_has_come : never_raised;
}

}  // namespace polyc
