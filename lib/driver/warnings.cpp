#include "driver/warnings.h"

#include <cstdio>
#include <mutex>

#include "support/containers.h"
#include "support/fork_guard.h"

namespace polyc {
namespace {

/// It is never destroyed, since a thread may compile while the process exits.
struct GivenWarnings {
    std::mutex mutex;
    WarningHandler handler;
    NameSet texts;
};

GivenWarnings& given_warnings() {
    static auto* const only = new GivenWarnings;
    return *only;
}

}  // namespace

void set_warning_handler(WarningHandler handler) {
    const ForkGuard guard;
    const std::lock_guard lock(given_warnings().mutex);
    given_warnings().handler = std::move(handler);
}

void driver::warn_once(const std::vector<Diagnostic>& warning) {
    const std::string text = render(warning);
    std::unique_lock lock(given_warnings().mutex);
    if (!given_warnings().texts.insert(text).second) return;
    const WarningHandler handler = given_warnings().handler;
    lock.unlock();
    if (handler) return handler(warning);
    static_cast<void>(std::fputs(text.c_str(), stderr));
}

}  // namespace polyc
