#include "runtime/emu/host.h"

#include <cstring>

#include "runtime/emu/async/copies.h"
#include "runtime/emu/async/products.h"
#include "support/diagnostics.h"
#include "support/interruption.h"
#include "support/scalar_types.h"

namespace polyc::runtime::emu {
namespace {

/// The parts of a GPU that work beside the threads.
struct Units final : Observer {
    explicit Units(Scheduler& scheduler)
        : meetings(scheduler), mbarriers(scheduler), copies(scheduler, mbarriers), products(scheduler, meetings) {}

    void touch_stack(const void* address, std::size_t bytes, AccessKind kind) override {
        products.touch(address, bytes, kind);
    }
    void end_thread() override {
        copies.end_thread();
        products.end_thread();
        meetings.end_thread();
    }
    void end_block() override { mbarriers.end_block(); }

    Meetings meetings;
    Mbarriers mbarriers;
    Copies copies;
    Products products;
};

thread_local Scheduler* active_scheduler = nullptr;
thread_local Units* active_units = nullptr;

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

/// Passes a call of the module on to a method of one of the units.
template <auto unit, auto method, class... Arguments>
void forward_to(Arguments... arguments) {
    guarded([&](Scheduler&) { (active_units->*unit.*method)(arguments...); });
}

void access(const void* address, Size bytes, Size alignment, AccessKind kind) {
    guarded([&](Scheduler& scheduler) { scheduler.access(address, bytes, alignment, kind); });
}

void* copy(void* target, const void* source, Size bytes) {
    if (bytes == 0) return target;
    // This is how Clang loads and stores a uint2 or a uint4.
    const Size alignment = bytes == 8 || bytes == 16 ? bytes : 1;
    // It is also how Clang fills a new struct of that size, from a table that is no better aligned than the struct.
    access(source, bytes, active_scheduler->memory().is_table(source) ? 1 : alignment, AccessKind::Read);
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

unsigned shared_address(const void* cell) {
    return guarded([&](Scheduler& scheduler) { return scheduler.memory().shared_address(cell, "a factor"); });
}

void fence_proxy() {
    guarded([](Scheduler& scheduler) { scheduler.timeline().fence_proxy(); });
}

constexpr AsyncHost async_host = {.shared_address = shared_address,
                                  .fence_proxy = fence_proxy,
                                  .sync_warp = forward_to<&Units::meetings, &Meetings::sync_warp>,
                                  .sync_first = forward_to<&Units::meetings, &Meetings::sync_first>,
                                  .initialize = forward_to<&Units::mbarriers, &Mbarriers::initialize>,
                                  .arrive = forward_to<&Units::mbarriers, &Mbarriers::arrive>,
                                  .expect = forward_to<&Units::mbarriers, &Mbarriers::expect>,
                                  .await = forward_to<&Units::mbarriers, &Mbarriers::await>,
                                  .join_cluster = forward_to<&Units::meetings, &Meetings::join_cluster>,
                                  .send = forward_to<&Units::copies, &Copies::send>,
                                  .load_box = forward_to<&Units::copies, &Copies::load_box>,
                                  .store_box = forward_to<&Units::copies, &Copies::store_box>,
                                  .await_box_reads = forward_to<&Units::copies, &Copies::await_box_reads>,
                                  .load_matrices = forward_to<&Units::products, &Products::load_matrices>,
                                  .multiply_in_warp = forward_to<&Units::products, &Products::multiply_in_warp>,
                                  .multiply_in_group = forward_to<&Units::products, &Products::multiply_in_group>,
                                  .begin_products = forward_to<&Units::products, &Products::begin>,
                                  .commit_products = forward_to<&Units::products, &Products::commit>,
                                  .await_products = forward_to<&Units::products, &Products::await>};

constexpr Host host = {.access = access,
                       .copy = copy,
                       .fill = fill,
                       .shared = shared,
                       .barrier = barrier,
                       .shuffle = shuffle,
                       .start_copy = forward_to<&Units::copies, &Copies::start>,
                       .commit_copies = forward_to<&Units::copies, &Copies::commit>,
                       .await_copy_groups = forward_to<&Units::copies, &Copies::await>,
                       .out_of_range = out_of_range,
                       .stop = stop,
                       .bad_division = bad_division,
                       .bad_code = bad_code,
                       .iterate = iterate,
                       .to_half = to_half,
                       .from_f16 = from_f16,
                       .async = &async_host};

}  // namespace

void run_as_host(const Module& module, Scheduler& scheduler) {
    *module.host = &host;
    active_scheduler = &scheduler;
    Units units(scheduler);
    active_units = &units;
    scheduler.run(units);
}

}  // namespace polyc::runtime::emu
