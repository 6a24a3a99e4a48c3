#include "runtime/emu/async/mbarriers.h"

#include "support/diagnostics.h"

namespace polyc::runtime::emu {
namespace {

constexpr std::size_t mbarrier_bytes = 8;
/// Of arrivals, and of expected bytes.
constexpr std::size_t max_mbarrier_count = (std::size_t{1} << 20U) - 1;

}  // namespace

void Mbarriers::initialize(void* cell, unsigned arrivals) {
    Timeline& timeline = scheduler_->timeline();
    scheduler_->memory().check_shared(cell, mbarrier_bytes, "an mbarrier");
    if (arrivals == 0 || arrivals > max_mbarrier_count)
        scheduler_->fail(cat("sets up {} for {} arrivals, which no GPU allows", name_of(cell), arrivals));
    const auto agent = static_cast<unsigned>(timeline.thread_count() + barriers_.size());
    barriers_[cell] = {cell, agent, timeline.now(), arrivals};
    timeline.act_for(timeline.begin_operation(OperationKind::Mbarrier));
    scheduler_->access(cell, mbarrier_bytes, mbarrier_bytes, AccessKind::Write);
    timeline.switch_to(scheduler_->running_thread());
}

Mbarriers::Mbarrier& Mbarriers::find(const void* cell, const char* verb) {
    const auto found = barriers_.find(cell);
    if (found == barriers_.end())
        scheduler_->fail(cat("{} {}, which nothing has set up in this block", verb, name_of(cell)));
    const Timeline& timeline = scheduler_->timeline();
    if (timeline.is_unordered_in_block(found->second.initialized))
        scheduler_->fail(cat("{} {}, which {} sets up with no barrier between: a data race", verb, name_of(cell),
                             timeline.describe(found->second.initialized)));
    return found->second;
}

void Mbarriers::arrive(void* cell) {
    Mbarrier& barrier = find(cell, "arrives at");
    if (barrier.arrived == barrier.arrivals)
        scheduler_->fail(
            cat("arrives at {}, whose phase has all of its arrivals but may not have ended: a missing wait",
                name_of(cell)));
    ++barrier.arrived;
    scheduler_->timeline().release(barrier.released);
    end_phase_if_due(barrier);
}

void Mbarriers::expect(void* cell, unsigned bytes) {
    Mbarrier& barrier = find(cell, "expects bytes at");
    if (barrier.arrived == barrier.arrivals)
        scheduler_->fail(
            cat("expects bytes at {}, whose phase has all of its arrivals and may have ended", name_of(cell)));
    barrier.expected_bytes += bytes;
    if (barrier.expected_bytes > max_mbarrier_count)
        scheduler_->fail(cat("expects {} bytes at {}, which no GPU allows", barrier.expected_bytes, name_of(cell)));
}

void Mbarriers::add_load(void* cell, Moment operation, std::size_t bytes) {
    Mbarrier& barrier = find(cell, "loads a box with");
    barrier.loads.push_back(operation);
    barrier.loading_bytes += bytes;
    end_phase_if_due(barrier);
}

void Mbarriers::add_sent(void* cell, Moment operation, std::size_t bytes) {
    scheduler_->timeline().release(find(cell, "sends to").released);
    add_load(cell, operation, bytes);
}

void Mbarriers::await(void* cell, unsigned parity) {
    Mbarrier& barrier = find(cell, "waits for");
    if (parity > 1) scheduler_->fail(cat("waits for {} with a parity of {}", name_of(cell), parity));
    while (barrier.phase % 2 == parity) {
        barrier.waiters.push_back(scheduler_->running_thread());
        end_phase_if_due(barrier);
        if (barrier.phase % 2 == parity) scheduler_->sleep([this, &barrier] { return describe_wait(barrier); });
    }
    Timeline& timeline = scheduler_->timeline();
    // Had it come sooner, an earlier phase of this parity would have let it pass.
    if (timeline.is_unordered_in_block(barrier.end_before_last))
        scheduler_->fail(cat("waits for phase {} of {}, but has not seen phase {} end: a missing wait",
                             barrier.phase - 1, name_of(cell), barrier.phase - 2));
    timeline.acquire(barrier.at_last_end);
}

void Mbarriers::end_phase_if_due(Mbarrier& barrier) {
    if (barrier.arrived < barrier.arrivals) return;
    if (barrier.loading_bytes > barrier.expected_bytes)
        fail_internal(cat("{} brings the bytes of {} to {}, but it expects {}",
                          scheduler_->timeline().describe(barrier.loads.back()), name_of(barrier.cell),
                          barrier.loading_bytes, barrier.expected_bytes));
    if (barrier.loading_bytes < barrier.expected_bytes || (!barrier.loads.empty() && barrier.waiters.empty())) return;

    Timeline& timeline = scheduler_->timeline();
    barrier.end_before_last = barrier.last_end;
    barrier.last_end = timeline.mark(barrier.released, barrier.agent);
    barrier.at_last_end = std::make_shared<const Times>(barrier.released);
    for (const Moment load : barrier.loads) timeline.end_operation(load, barrier.last_end);
    for (const unsigned thread : barrier.waiters)
        if (thread != scheduler_->running_thread()) scheduler_->wake(thread);
    ++barrier.phase;
    barrier.arrived = 0;
    barrier.expected_bytes = barrier.loading_bytes = 0;
    barrier.loads.clear();
    barrier.waiters.clear();
}

void Mbarriers::end_block() {
    for (const auto& [cell, barrier] : barriers_)
        if (!barrier.loads.empty())
            fail_internal(cat("no thread waits for {} at {} before the block ends: an operation in flight",
                              scheduler_->timeline().describe(barrier.loads.front()), name_of(cell)));
    barriers_.clear();
}

std::string Mbarriers::name_of(const void* cell) const {
    return "the mbarrier at " + scheduler_->memory().describe(cell);
}

std::string Mbarriers::describe_wait(const Mbarrier& barrier) const {
    return cat("waits for phase {} of {}, which has {} of {} arrivals and {} of {} bytes", barrier.phase,
               name_of(barrier.cell), barrier.arrived, barrier.arrivals, barrier.loading_bytes, barrier.expected_bytes);
}

}  // namespace polyc::runtime::emu
