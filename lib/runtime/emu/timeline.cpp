#include "runtime/emu/timeline.h"

#include <algorithm>

#include "support/text.h"

namespace polyc::runtime::emu {
namespace {

void learn(Times& times, const Clock& clock) {
    if (!clock) return;
    if (times.size() < clock->size()) times.resize(clock->size());
    std::transform(clock->begin(), clock->end(), times.begin(), times.begin(),
                   [](Moment a, Moment b) { return std::max(a, b); });
}

void note(Times& times, unsigned agent, Moment moment) {
    if (times.size() <= agent) times.resize(agent + 1);
    times[agent] = moment;
}

const char* noun_for(OperationKind kind) {
    switch (kind) {
        case OperationKind::Copy: return "a copy";
        case OperationKind::BoxLoad: return "a box load";
        case OperationKind::BoxStore: return "a box store";
        case OperationKind::Product: return "a product";
        case OperationKind::Mbarrier: break;
    }
    return "an mbarrier set up";
}

}  // namespace

Index3 position_in(const Dim3& box, std::uint64_t number) {
    return {static_cast<unsigned>(number % box[0]), static_cast<unsigned>(number / box[0] % box[1]),
            static_cast<unsigned>(number / box[0] / box[1])};
}

Timeline::Timeline(const Dim3& block_size, unsigned cluster_blocks, bool has_partial_barriers)
    : block_size_(block_size),
      has_partial_barriers_(has_partial_barriers || cluster_blocks > 1),
      clocks_(std::size_t{cluster_blocks} * block_threads()),
      fences_(has_partial_barriers_ ? clocks_.size() : 0) {}

void Timeline::begin_block(const Index3& block) {
    pass_barrier();
    block_start_ = epoch_start_;
    first_operation_ += operations_.size();
    operations_.clear();
    for (auto& fences : fences_) fences.clear();
    blocks_.push_back({block_start_, first_operation_, block});
}

/// Parts what the threads do next from what they have done.
void Timeline::tick() {
    tick_ += max_agents;
    now_ = tick_ + self_;
}

bool Timeline::is_past(Moment moment) const {
    if (is_operation(moment)) {
        const Operation& operation = operation_at(moment);
        if (operation.ends_to_come > 0) return false;
        if (operation.kind != OperationKind::Product) return is_past(operation.ends[0]);
        return std::ranges::all_of(operation.ends, [&](Moment end) { return is_past_in_some_lane(end); });
    }
    const Moment agent = moment % max_agents;
    if (moment < epoch_start_ || agent == self_) return true;
    const Times* times = self_ == max_agents ? &group_times_ : clocks_[self_].get();
    return times != nullptr && agent < times->size() && moment <= (*times)[agent];
}

bool Timeline::is_past_in_some_lane(Moment first_lane) const {
    for (unsigned lane = 0; lane < warp_size; ++lane)
        if (is_past(first_lane + lane)) return true;
    return false;
}

void Timeline::synchronize(std::span<const unsigned> threads) {
    Times times;
    const Times* learnt = nullptr;
    for (const unsigned thread : threads) {
        if (clocks_[thread].get() != learnt) learn(times, clocks_[thread]);
        learnt = clocks_[thread].get();
        note(times, thread, now_in(thread));
    }
    const Clock clock = std::make_shared<const Times>(std::move(times));
    for (const unsigned thread : threads) clocks_[thread] = clock;
    tick();
}

void Timeline::release(Times& times) {
    learn(times, clocks_[self_]);
    mark(times, static_cast<unsigned>(self_));
}

Moment Timeline::mark(Times& times, unsigned agent) {
    note(times, agent, now_in(agent));
    tick();
    return times[agent];
}

void Timeline::acquire(const Clock& clock) {
    Clock& own = clocks_[self_];
    if (!clock) return;
    if (last_join_.own != own || last_join_.other != clock) {
        Times times = *clock;
        learn(times, own);
        last_join_ = {own, clock, std::make_shared<const Times>(std::move(times))};
    }
    own = last_join_.result;
}

void Timeline::fence_proxy() {
    fences_[self_].push_back(now_);
    tick();
}

bool Timeline::lacks_fence_after(Moment written) const {
    if (!is_a(OperationKind::Product, now_) && !is_a(OperationKind::BoxStore, now_)) return false;
    if (is_a(OperationKind::BoxLoad, written)) return false;
    if (is_operation(written)) written = operation_at(written).ends[0];
    const auto& fences = fences_[written % max_agents];
    const auto fence = std::ranges::lower_bound(fences, written);
    return fence == fences.end() || !is_past(*fence);
}

Moment Timeline::begin_operation(OperationKind kind) {
    operations_.push_back({kind, now_, kind == OperationKind::Product ? unsigned{group_size / warp_size} : 1});
    return first_operation_ + operations_.size() - 1;
}

void Timeline::end_operation(Moment operation, Moment end) {
    Operation& ending = operations_[operation - first_operation_];
    ending.ends[--ending.ends_to_come] = end;
}

bool Timeline::is_in_flight(Moment moment) const {
    return moment >= first_operation_ && operation_at(moment).ends_to_come > 0;
}

bool Timeline::is_a(OperationKind kind, Moment moment) const {
    return moment >= first_operation_ && operation_at(moment).kind == kind;
}

void Timeline::act_for_group(Moment operation, unsigned first_thread) {
    group_times_ = clocks_[first_thread] ? *clocks_[first_thread] : Times();
    for (unsigned thread = first_thread + 1; thread < first_thread + group_size; ++thread) {
        const Clock& clock = clocks_[thread];
        if (clock == clocks_[thread - 1]) continue;
        group_times_.resize(std::min(group_times_.size(), clock ? clock->size() : 0));
        for (std::size_t agent = 0; agent < group_times_.size(); ++agent)
            group_times_[agent] = std::min(group_times_[agent], (*clock)[agent]);
    }
    now_ = operation;
    self_ = max_agents;
}

std::string Timeline::describe(Moment moment) const {
    if (moment >= first_operation_)
        return cat("{} by {}", noun_for(operation_at(moment).kind), describe(operation_at(moment).start));
    const auto key = is_operation(moment) ? &BlockStart::first_operation : &BlockStart::moment;
    const Index3 block = (std::ranges::upper_bound(blocks_, moment, {}, key) - 1)->block;
    if (is_operation(moment)) return cat("a copy by block ({},{},{})", block.x, block.y, block.z);
    const Index3 thread = position_in(block_size_, moment % max_agents % block_threads());
    return cat("thread ({},{},{}) of block ({},{},{})", thread.x, thread.y, thread.z,
               block.x + moment % max_agents / block_threads(), block.y, block.z);
}

}  // namespace polyc::runtime::emu
