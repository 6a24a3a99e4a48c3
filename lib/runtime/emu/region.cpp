#include "runtime/emu/region.h"

#include <algorithm>
#include <cstring>

#include "support/diagnostics.h"

namespace polyc::runtime::emu {
namespace {

template <class Record>
bool are_alike(const Record* history, std::size_t first, std::size_t count) {
    return history == nullptr || std::memcmp(history + first, history + first + 1, (count - 1) * sizeof(Record)) == 0;
}

template <class Record>
void repeat_first(Record* history, std::size_t first, std::size_t count) {
    if (history != nullptr) std::fill_n(history + first + 1, count - 1, history[first]);
}

}  // namespace

const char* verb_for(AccessKind kind) {
    if (kind == AccessKind::Atomic) return "atomically updates";
    if (kind == AccessKind::Prefetch) return "prefetches";
    return kind == AccessKind::Write ? "writes" : "reads";
}

Region::Region(Buffer buffer, Space space, const Timeline& timeline)
    : buffer_(std::move(buffer)), space_(space), timeline_(&timeline) {
    if (buffer_.element_bytes == 0) fail_internal(cat("the elements of '{}' have no size", buffer_.name));
}

std::string Region::describe(std::uintptr_t address) const {
    const auto offset = static_cast<std::int64_t>(address - begin());
    const auto size = static_cast<std::int64_t>(buffer_.element_bytes);
    const std::int64_t element = (offset < 0 ? offset - size + 1 : offset) / size;
    return cat("element {} of {}'{}'", element, space_ == Space::Shared ? "shared " : "", buffer_.name);
}

void Region::access(std::uintptr_t address, std::size_t bytes, AccessKind kind) {
    if (kind == AccessKind::Prefetch) return;
    // Reads alone cannot race, so they need no history.
    if (!buffer_.writable && (kind == AccessKind::Read || kind == AccessKind::CachedRead)) return;
    const std::size_t offset = address - begin();
    const std::size_t first = offset / buffer_.element_bytes;
    if (!buffer_.writable) fail(first, kind, "which is read-only");
    if (offset + bytes <= (first + 1) * buffer_.element_bytes) return access_element(first, kind);
    access_elements(first, (offset + bytes - 1) / buffer_.element_bytes + 1 - first, kind);
}

void Region::begin_block() {
    first_link_ += links_.size();
    links_.clear();
}

/// Neighbours mostly have one history, and then one check does for all.
void Region::access_elements(std::size_t first, std::size_t count, AccessKind kind) {
    if (count == 1) return access_element(first, kind);
    if (!are_alike(writes_.get(), first, count) || !are_alike(reads_.get(), first, count) ||
        !are_alike(atomics_.get(), first, count)) {
        access_elements(first, count / 2, kind);
        return access_elements(first + count / 2, count - count / 2, kind);
    }
    access_element(first, kind);
    if (kind == AccessKind::Write) repeat_first(writes_.get(), first, count);
    if (kind != AccessKind::Write || timeline_->has_partial_barriers()) {
        repeat_first(reads_.get(), first, count);
        repeat_first(atomics_.get(), first, count);
    }
}

template <class Record>
Record& Region::record(History<Record>& history, std::size_t element) {
    if (!history) {
        // Unlike a vector, calloc leaves the pages of a large array untouched until they are used.
        const std::size_t count = buffer_.bytes / buffer_.element_bytes + 1;
        history.reset(static_cast<Record*>(std::calloc(count, sizeof(Record))));
        if (!history) fail_environment(cat("out of memory for following the accesses to '{}'", buffer_.name));
    }
    return history.get()[element];
}

void Region::access_element(std::size_t element, AccessKind kind) {
    const Moment written = writes_ ? writes_.get()[element] : 0;
    check_order(element, kind, written, AccessKind::Write);
    if (atomics_ && kind != AccessKind::Atomic)
        check_witnesses(element, kind, atomics_.get()[element], AccessKind::Atomic);
    if (reads_ && (kind == AccessKind::Write || kind == AccessKind::Atomic))
        check_witnesses(element, kind, reads_.get()[element], AccessKind::Read);

    if (kind == AccessKind::Write) {
        record(writes_, element) = timeline_->now();
    } else {
        check_readable(element, kind, written);
        add_witness(record(kind == AccessKind::Atomic ? atomics_ : reads_, element));
    }
}

void Region::check_readable(std::size_t element, AccessKind kind, Moment written) const {
    if (space_ == Space::Shared && !timeline_->is_in_this_block(written))
        fail(element, kind, "which nothing has written in this block");
    if (kind == AccessKind::CachedRead && (written != 0 || (atomics_ && atomics_.get()[element].first != 0)))
        fail(element, kind,
             cat("{} may miss what this launch wrote there",
                 Timeline::is_operation(timeline_->now()) ? "and" : "with __ldg, which"));
    if (Timeline::is_operation(timeline_->now()) && timeline_->lacks_fence_after(written))
        fail(element, kind,
             cat("which {} writes with no fence_proxy() in that thread between: a missing fence",
                 timeline_->describe(written)));
}

bool Region::is_unordered(Moment earlier) const {
    if (timeline_->is_in_this_block(earlier)) return timeline_->is_unordered_in_block(earlier);
    // Each block has shared memory of its own.
    return earlier != 0 && space_ == Space::Global;
}

void Region::add_witness(Witnesses& witnesses) {
    const Moment now = timeline_->now();
    // An access that is ordered before this one can be forgotten, as what races with it later races with this too.
    if (!is_unordered(witnesses.first)) {
        witnesses.first = now;
    } else if (!timeline_->has_partial_barriers()) {
        witnesses.second = now;
    } else if (timeline_->is_in_this_block(witnesses.first)) {
        std::uint64_t rest = witnesses.second;
        while (link_at(rest) != nullptr && !is_unordered(link_at(rest)->moment)) rest = link_at(rest)->next;
        if (links_.empty() || links_.back().moment != now || links_.back().next != rest) links_.push_back({now, rest});
        witnesses.second = first_link_ + links_.size() - 1;
    }
}

void Region::check_witnesses(std::size_t element, AccessKind kind, Witnesses& witnesses, AccessKind earlier_kind) {
    check_order(element, kind, witnesses.first, earlier_kind);
    if (!timeline_->has_partial_barriers()) return check_order(element, kind, witnesses.second, earlier_kind);
    for (const Link* link = link_at(witnesses.second); link != nullptr; link = link_at(link->next))
        check_order(element, kind, link->moment, earlier_kind);
    if (kind == AccessKind::Write) witnesses.second = 0;
}

void Region::check_order(std::size_t element, AccessKind kind, Moment earlier, AccessKind earlier_kind) const {
    if (!is_unordered(earlier)) return;
    if (timeline_->is_a(OperationKind::Mbarrier, earlier))
        fail(element, kind, "which holds " + timeline_->describe(earlier));
    if (timeline_->is_in_flight(earlier))
        fail(element, kind,
             cat("which {} still {}: an operation in flight", timeline_->describe(earlier), verb_for(earlier_kind)));
    if (buffer_.is_promised_distinct)
        refuse({}, cat("assume_distinct does not hold for this data: {} {} {}, which {} {}",
                       timeline_->describe(timeline_->now()), verb_for(kind),
                       describe(begin() + element * buffer_.element_bytes), timeline_->describe(earlier),
                       verb_for(earlier_kind)));
    fail(element, kind,
         cat("which {} {} {}: a data race", timeline_->describe(earlier), verb_for(earlier_kind),
             timeline_->is_in_this_block(earlier) ? "with no barrier between" : "in the same launch"));
}

void Region::fail(std::size_t element, AccessKind kind, const std::string& fault) const {
    fail_internal(cat("{} {} {}, {}", timeline_->describe(timeline_->now()), verb_for(kind),
                      describe(begin() + element * buffer_.element_bytes), fault));
}

}  // namespace polyc::runtime::emu
