#include "python/warnings.h"

#include "python/package.h"

#include <atomic>
#include <memory>
#include <string>

namespace polyc::python {
namespace {

/// A list with no lock, which a fork could leave taken.
struct Collected {
    std::string text;
    Collected* earlier;
};

std::atomic<Collected*> latest_collected = nullptr;

void collect(const char* text, void* /*context*/) {
    auto* const added = new Collected{text, latest_collected.load()};
    while (!latest_collected.compare_exchange_weak(added->earlier, added)) {
    }
}

}  // namespace

void collect_warnings() {
    polyc_set_warning_handler(collect, nullptr);
}

void issue_collected_warnings() {
    // Past the package's own method.
    constexpr Py_ssize_t stack_level = 2;
    // Only the holder of the GIL takes any.
    while (Collected* next = latest_collected.load()) {
        if (!latest_collected.compare_exchange_strong(next, next->earlier)) continue;
        const std::unique_ptr<Collected> taken(next);
        taken->text.erase(taken->text.find_last_not_of('\n') + 1);
        const Object category = package().errors.attribute(Object::text("KernelWarning"));
        Object::checked(PyErr_WarnFormat(category.get(), stack_level, "%s", taken->text.c_str()));
    }
}

}  // namespace polyc::python
