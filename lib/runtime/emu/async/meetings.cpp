#include "runtime/emu/async/meetings.h"

#include <algorithm>

#include "support/diagnostics.h"

namespace polyc::runtime::emu {

bool Meetings::meet(std::string_view instruction, unsigned size, const void* site, const void* offer) {
    return attend({instruction, scheduler_->running_thread() / size * size, size}, {site, offer}, false);
}

void Meetings::sync_warp(unsigned mask) {
    const unsigned thread = scheduler_->running_thread();
    if (((mask >> (thread % warp_size)) & 1U) == 0)
        scheduler_->fail(cat("calls __syncwarp with the mask {:#010x}, which lacks its own lane", mask));
    attend({"__syncwarp", static_cast<unsigned>(thread / warp_size * warp_size), warp_size, mask}, {}, true);
}

void Meetings::join_cluster(const void* site) {
    attend({"join_cluster", 0, scheduler_->timeline().thread_count()}, {site, nullptr}, true);
}

void Meetings::sync_first(const void* site, unsigned threads) {
    constexpr std::string_view instruction = "sync_first";
    if (scheduler_->running_thread() >= threads)
        scheduler_->fail(cat("calls sync_first<{}>, but is not among those threads: a divergent barrier", threads));
    // They are all the same barrier of the hardware.
    for (const auto& [meeting, present, expected] : gatherings_)
        if (meeting.instruction == instruction && meeting.size != threads)
            scheduler_->fail(cat("calls sync_first<{}>, but {} waits at sync_first<{}>: a divergent barrier", threads,
                                 scheduler_->describe(present.front()), meeting.size));
    attend({instruction, 0, threads}, {site, nullptr}, true);
}

void Meetings::end_thread() {
    const unsigned thread = scheduler_->running_thread();
    for (std::size_t index = gatherings_.size(); index-- > 0;) {
        auto& [meeting, present, expected] = gatherings_[index];
        const unsigned lane = thread - meeting.first;
        if (lane < warp_size && ((meeting.mask >> lane) & 1U) != 0 && --expected == present.size()) close(index, true);
    }
}

bool Meetings::expects(const Meeting& meeting, unsigned thread) const {
    return meeting.mask == 0 || (((meeting.mask >> (thread - meeting.first)) & 1U) != 0 && thread < visits_.size() &&
                                 !scheduler_->has_exited(thread));
}

std::size_t Meetings::gathering_for(const Meeting& meeting) {
    for (std::size_t index = gatherings_.size(); index-- > 0;)
        if (gatherings_[index].meeting == meeting) return index;
    visits_.resize(scheduler_->timeline().thread_count());
    if (meeting.mask == 0 && meeting.first + meeting.size > visits_.size())
        scheduler_->fail(cat("calls {}, which needs threads {} to {}, but the block has {}", meeting.instruction,
                             meeting.first, meeting.first + meeting.size - 1, visits_.size()));
    std::size_t expected = 0;
    for (unsigned member = 0; member < meeting.size; ++member)
        expected += expects(meeting, meeting.first + member) ? 1 : 0;
    gatherings_.push_back({meeting, {}, expected});
    return gatherings_.size() - 1;
}

bool Meetings::attend(const Meeting& meeting, const Visit& visit, bool orders_memory) {
    const std::size_t index = gathering_for(meeting);
    Gathering& gathering = gatherings_[index];
    visits_[scheduler_->running_thread()] = visit;
    gathering.present.push_back(scheduler_->running_thread());
    if (gathering.present.size() < gathering.expected) {
        scheduler_->sleep([this, &meeting] { return describe_wait(meeting); });
        return false;
    }
    for (const unsigned thread : gathering.present) {
        const unsigned first_lane = thread / warp_size * warp_size;
        if (meeting.mask == 0 && visits_[thread].site != visits_[first_lane].site)
            fail_internal(cat("{} and {} call {} from different places: a divergent warp",
                              scheduler_->describe(first_lane), scheduler_->describe(thread), meeting.instruction));
    }
    close(index, orders_memory);
    return true;
}

void Meetings::close(std::size_t index, bool orders_memory) {
    const auto& present = gatherings_[index].present;
    if (orders_memory) scheduler_->timeline().synchronize(present);
    for (const unsigned thread : present)
        if (thread != scheduler_->running_thread()) scheduler_->wake(thread);
    gatherings_.erase(gatherings_.begin() + static_cast<std::ptrdiff_t>(index));
}

std::string Meetings::describe_wait(const Meeting& meeting) const {
    const auto& present = std::ranges::find(gatherings_, meeting, &Gathering::meeting)->present;
    unsigned absent = meeting.first;
    while (!expects(meeting, absent) || std::ranges::find(present, absent) != present.end()) ++absent;
    return cat("waits at {} for {}", meeting.instruction, scheduler_->describe(absent));
}

}  // namespace polyc::runtime::emu
