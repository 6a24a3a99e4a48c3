// What a program calls: it finds the device, runs the region there if it can, and says so if it cannot.

#include <cerrno>
#include <cfenv>
#include <cstdio>

#include "driver/devices/devices.h"
#include "driver/warnings.h"
#include "offload/region.h"
#include "runtime/system/environment.h"
#include "support/guest.h"

namespace polyc::offload {
namespace {

using Severity = Diagnostic::Severity;

/// All that is kept between calls. It is never destroyed, since a program may run a region while it exits.
struct Registry {
    std::mutex mutex;
    std::map<std::string, std::unique_ptr<Region>> regions;
    NameSet places_warned_of;
};

Registry& registry() {
    static auto* const only = new Registry;
    return *only;
}

bool reports(std::string_view level) {
    return runtime::environment_variable("POLYC_REPORT") == level;
}

Region& region_for(const char* source, const char* arguments) {
    const std::lock_guard lock(registry().mutex);
    auto& region = registry().regions[cat("{}\n{}", arguments, source)];
    // Standard error is the program's own.
    if (!region && !reports("all")) set_warning_handler([](const auto& /*warning*/) {});
    if (!region) region = std::make_unique<Region>(source, arguments);
    return *region;
}

/// Null if the user wants the program's own code.
const driver::Backend* choose_backend() {
    const std::string wanted = runtime::environment_variable("POLYC_DEVICE");
    if (wanted == "none") return nullptr;
    if (wanted.empty() || wanted == "auto") {
        const driver::Backend& found = driver::backend_for(Device::Auto, {});
        if (found.device == Device::Ref) fail_environment("there is no GPU, and no C compiler for the device 'cpu'");
        return &found;
    }
    for (const driver::Backend* backend : driver::backends())
        if (backend->name == wanted) return backend;
    refuse({}, cat("POLYC_DEVICE must be auto, cuda, cpu, emu, ref or none, not '{}'", wanted));
}

void say(const char* place, Severity severity, const std::string& message) {
    std::fputs(render({{.severity = severity, .message = message, .file = place}}).c_str(), stderr);
}

void report_fallback(const char* place, const std::string& reason) {
    const std::lock_guard lock(registry().mutex);
    if (reports("all") || (!reports("none") && registry().places_warned_of.insert(place).second))
        say(place, Severity::Warning, "the original C runs: " + reason);
}

/// The program sees nothing of the library's own arithmetic and system calls.
class CallersState {
  public:
    CallersState() {
        std::fegetenv(&floats_);
        std::fesetenv(FE_DFL_ENV);
    }
    ~CallersState() {
        std::fesetenv(&floats_);
        errno = error_number_;
    }

  private:
    int error_number_ = errno;
    std::fenv_t floats_{};
};

}  // namespace
}  // namespace polyc::offload

using namespace polyc;
using namespace polyc::offload;

int polyc_cc_launch(const char* place, const char* source, const char* arguments, void* const* addresses,
                    const unsigned long* sizes) noexcept {
    const bool rounds_to_nearest = std::fegetround() == FE_TONEAREST;
    const CallersState kept;
    try {
        return as_guest([&] {
            const driver::Backend* backend = choose_backend();
            if (backend == nullptr) return 0;
            if (!rounds_to_nearest) refuse({}, "the program has set a rounding mode, and a kernel rounds to nearest");
            const Traffic traffic = region_for(source, arguments).run(addresses, sizes, backend->device);
            if (reports("all"))
                say(place, Severity::Note,
                    cat("ran on {}, with {} bytes copied in and {} out", backend->name, traffic.bytes_in,
                        traffic.bytes_out));
            return 1;
        });
    } catch (const LostResults& error) {
        say(place, Severity::Error, cat("the results of the kernel are lost: {}", error.what()));
        std::abort();
    } catch (const Error& error) {
        report_fallback(place, error.diagnostics().front().message);
    } catch (const std::exception& error) {
        report_fallback(place, error.what());
    }
    return 0;
}

void polyc_cc_decline(const char* place, const char* check) noexcept {
    const CallersState kept;
    if (runtime::environment_variable("POLYC_DEVICE") != "none")
        report_fallback(place, cat("'{}' does not hold", check));
}
