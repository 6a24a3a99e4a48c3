#include "runtime/emu/host.h"

#include <cstring>

#include "support/diagnostics.h"
#include "support/interruption.h"
#include "support/scalar_types.h"

namespace polyc::runtime::emu {
namespace {

thread_local Scheduler* active_scheduler = nullptr;

/// An exception cannot pass through the module's frames, so it is carried to the scheduler and the thread ends here.
template <class Work>
auto guarded(Work work) {
    Scheduler& scheduler = *active_scheduler;
    try {
        return work(scheduler);
    } catch (...) {
        scheduler.set_fault(std::current_exception());
    }
    scheduler.stop_thread();
}

void access(const void* address, Size bytes, Size alignment, AccessKind kind) {
    guarded([&](Scheduler& scheduler) { scheduler.access(address, bytes, alignment, kind); });
}

void* copy(void* target, const void* source, Size bytes) {
    if (bytes == 0) return target;
    // This is how Clang loads and stores a uint2 or a uint4.
    const Size alignment = bytes == 8 || bytes == 16 ? bytes : 1;
    access(source, bytes, alignment, AccessKind::Read);
    access(target, bytes, alignment, AccessKind::Write);
    return std::memmove(target, source, bytes);
}

void* fill(void* target, int value, Size bytes) {
    if (bytes == 0) return target;
    access(target, bytes, 1, AccessKind::Write);
    return std::memset(target, value, bytes);
}

void* shared(const SharedDeclaration* declaration) {
    return guarded([&](Scheduler& scheduler) { return scheduler.shared(*declaration); });
}

void barrier(const void* call_site, int line) {
    active_scheduler->barrier(call_site, line);
}

unsigned long long shuffle(unsigned mask, unsigned long long value, unsigned source_lane) {
    return guarded([&](Scheduler& scheduler) { return scheduler.shuffle(mask, value, source_lane); });
}

std::string to_text(AnyInteger value) {
    return value < 0 ? std::to_string(static_cast<std::int64_t>(value))
                     : std::to_string(static_cast<std::uint64_t>(value));
}

void out_of_range(AnyInteger index, AnyInteger extent, const char* array) {
    guarded([&](Scheduler&) {
        refuse({}, cat("a subscript of '{}' is out of range: the index is {}, and the extent is {}", array,
                       to_text(index), to_text(extent)));
    });
}

void stop(const char* message) {
    guarded([&](Scheduler&) { refuse({}, message); });
}

void bad_division(bool by_zero) {
    guarded([&](Scheduler&) {
        refuse({}, by_zero ? "integer division by zero" : "integer division overflows: the lowest integer over -1");
    });
}

void bad_code(const char* fault, int line) {
    guarded([&](Scheduler& scheduler) { scheduler.fail_at_line(fault, line); });
}

void iterate() {
    guarded([](Scheduler&) { check_interruption(); });
}

unsigned short to_half(double value, bool is_bfloat) {
    return to_narrow_bits(value, is_bfloat ? Type::BF16 : Type::F16);
}

float from_f16(unsigned short bits) {
    return from_narrow_bits(bits, Type::F16);
}

constexpr Host host = {.access = access,
                       .copy = copy,
                       .fill = fill,
                       .shared = shared,
                       .barrier = barrier,
                       .shuffle = shuffle,
                       .out_of_range = out_of_range,
                       .stop = stop,
                       .bad_division = bad_division,
                       .bad_code = bad_code,
                       .iterate = iterate,
                       .to_half = to_half,
                       .from_f16 = from_f16};

}  // namespace

void run_as_host(const Module& module, Scheduler& scheduler) {
    *module.host = &host;
    active_scheduler = &scheduler;
    scheduler.run();
}

}  // namespace polyc::runtime::emu
