#include "runtime/emu/region.h"

#include "support/diagnostics.h"

namespace polyc::runtime::emu {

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
    for (std::size_t element = first; element * buffer_.element_bytes < offset + bytes; ++element)
        access_element(element, kind);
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
    const auto check_against = [&](const History<Witnesses>& history, AccessKind earlier_kind) {
        if (!history) return;
        check_order(element, kind, history.get()[element].first, earlier_kind);
        check_order(element, kind, history.get()[element].second, earlier_kind);
    };
    const Moment written = writes_ ? writes_.get()[element] : 0;
    check_order(element, kind, written, AccessKind::Write);
    if (kind != AccessKind::Atomic) check_against(atomics_, AccessKind::Atomic);
    if (kind == AccessKind::Write || kind == AccessKind::Atomic) check_against(reads_, AccessKind::Read);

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
        fail(element, kind, "with __ldg, which may miss what this launch wrote there");
}

bool Region::is_unordered(Moment earlier) const {
    if (timeline_->is_in_this_block(earlier)) return timeline_->is_unordered_in_block(earlier);
    // Each block has shared memory of its own.
    return earlier != 0 && space_ == Space::Global;
}

void Region::add_witness(Witnesses& witnesses) const {
    // An access that is ordered before this one can be forgotten, as what races with it later races with this too.
    (is_unordered(witnesses.first) ? witnesses.second : witnesses.first) = timeline_->now();
}

void Region::check_order(std::size_t element, AccessKind kind, Moment earlier, AccessKind earlier_kind) const {
    if (!is_unordered(earlier)) return;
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
