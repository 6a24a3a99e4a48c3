#include "runtime/system/deferred_signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

namespace polyc::runtime {
namespace {

std::mutex deferral_mutex;
int deferrals = 0;
std::atomic<int> waiting_signal = 0;

void put_off(int signal) {
    waiting_signal = signal;
}

void replace_handlers(void (*from)(int), void (*to)(int)) {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction action = {};
        if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != from) continue;
        action.sa_handler = to;
        action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
        sigaction(signal, &action, nullptr);
    }
}

}  // namespace

DeferredSignals::DeferredSignals() {
    const std::lock_guard lock(deferral_mutex);
    if (deferrals++ == 0) replace_handlers(SIG_DFL, put_off);
}

DeferredSignals::~DeferredSignals() {
    const std::lock_guard lock(deferral_mutex);
    if (--deferrals > 0) return;
    replace_handlers(put_off, SIG_DFL);
    if (const int signal = waiting_signal.exchange(0)) kill(getpid(), signal);
}

bool DeferredSignals::is_one_waiting() {
    return waiting_signal != 0;
}

}  // namespace polyc::runtime
