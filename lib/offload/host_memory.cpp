#include "offload/host_memory.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <array>
#include <limits>

#include "interp/arithmetic.h"
#include "runtime/system/descriptor.h"
#include "support/integers.h"

namespace polyc::offload {
namespace {

/// No system has smaller ones.
constexpr std::uintptr_t page_bytes = 4096;

std::uintptr_t start_of(const Run& run) {
    return reinterpret_cast<std::uintptr_t>(run.host);
}

std::uintptr_t end_of(const Run& run) {
    return start_of(run) + run.bytes;
}

/// Has the system copy a byte of each page into a pipe, which fails where a read would crash.
bool can_read(const Runs& runs) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_environment("cannot create a pipe");
    const runtime::Descriptor reading(ends[0]);
    const runtime::Descriptor writing(ends[1]);
    std::array<char, UIO_MAXIOV> sink{};
    std::vector<iovec> bytes;
    const auto pass_bytes = [&] {
        const auto batch = std::exchange(bytes, {});
        return writev(writing.number(), batch.data(), static_cast<int>(batch.size())) == std::ssize(batch) &&
               read(reading.number(), sink.data(), batch.size()) == std::ssize(batch);
    };
    std::optional<std::uintptr_t> last_page;
    for (const Run& run : runs) {
        if (end_of(run) < start_of(run)) return false;
        for (std::uintptr_t at = start_of(run); at < end_of(run); at = (at / page_bytes + 1) * page_bytes) {
            if (std::exchange(last_page, at / page_bytes) == at / page_bytes) continue;
            bytes.push_back({reinterpret_cast<void*>(at), 1});
            if (bytes.size() == sink.size() && !pass_bytes()) return false;
        }
    }
    return pass_bytes();
}

class RunFinder {
  public:
    RunFinder(const HostArray& array, const std::vector<Interval>& box)
        : array_(array), box_(box), strides_(box.size() + 1, static_cast<std::int64_t>(size_of(array.type))), whole_from_(box.size()) {
        for (std::size_t axis = box.size(); axis-- > 0;)
            strides_[axis] = checked_multiply(strides_[axis + 1], array.shape[axis]);
        while (whole_from_ > array.pointer_axes + 1 && box[whole_from_ - 1].length() == array.shape[whole_from_ - 1])
            --whole_from_;
    }

    Runs find() {
        // Wild data can make a box of billions of rows, whose last one is soon found missing.
        std::size_t last = 0;
        for (std::size_t axis = 0; axis < box_.size(); ++axis) last += *box_[axis].high * strides_[axis + 1];
        if (array_.pointer_axes == 0 && whole_from_ > 1) require_readable({{array_.data + last, 0, 1}});
        add(array_.data, 0, 0);
        require_readable(runs_);
        return std::move(runs_);
    }

  private:
    void require_readable(const Runs& runs) const {
        if (!can_read(runs))
            refuse({}, cat("the subscripts of '{}' can reach memory that the program does not have", array_.name));
    }

    void add(std::byte* host, std::size_t offset, std::size_t axis) {
        if (axis == box_.size()) return runs_.push_back({host, offset, size_of(array_.type)});
        const std::size_t first = *box_[axis].low;
        const std::size_t count = *box_[axis].length();
        const std::size_t stride = strides_[axis + 1];
        if (axis + 1 == whole_from_)
            return runs_.push_back({host + first * stride, offset + first * stride, count * stride});
        const bool picks_pointer = axis < array_.pointer_axes;
        if (picks_pointer) require_readable({{host + first * sizeof(void*), 0, count * sizeof(void*)}});
        for (std::size_t i = first; i < first + count; ++i)
            add(picks_pointer ? reinterpret_cast<std::byte**>(host)[i] : host + i * stride, offset + i * stride,
                axis + 1);
    }

    const HostArray& array_;
    const std::vector<Interval>& box_;
    std::vector<std::int64_t> strides_;  ///< The bytes of all axes from each on.
    std::size_t whole_from_;             ///< The box has all of each axis from this one on.
    Runs runs_;
};

void sort_by_address(Runs& runs) {
    if (!std::ranges::is_sorted(runs, {}, start_of)) std::ranges::sort(runs, {}, start_of);
}

}  // namespace

Runs runs_of(const HostArray& array, const Box& box) {
    return box ? RunFinder(array, *box).find() : Runs();
}

Runs with_gaps_closed(const Runs& runs) {
    Runs pieces;
    for (const Run& run : runs) {
        Run* const last = pieces.empty() ? nullptr : &pieces.back();
        if (last != nullptr && start_of(run) - start_of(*last) == run.offset - last->offset &&
            start_of(run) - end_of(*last) < page_bytes) {
            last->bytes = end_of(run) - start_of(*last);
        } else {
            pieces.push_back(run);
        }
    }
    return pieces;
}

Interval values_in(const Runs& runs, Type type) {
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    std::int64_t greatest = std::numeric_limits<std::int64_t>::min();
    for (const Run& run : runs) {
        const auto cells = static_cast<std::int64_t>(run.bytes / size_of(type));
        for (std::int64_t cell = 0; cell < cells; ++cell) {
            // Nearly all indices have this type, and the compiler can then use SIMD.
            const std::int64_t value = type == Type::I32 ? reinterpret_cast<const std::int32_t*>(run.host)[cell]
                                                         : interp::load(run.host, cell, type).integer;
            least = std::min(least, value);
            greatest = std::max(greatest, value);
        }
    }
    return least <= greatest ? Interval{least, greatest} : Interval();
}

bool overlap(const Runs& a, const Runs& b) {
    const auto starts_after_all = [](const Runs& later, const Runs& earlier) {
        return start_of(std::ranges::min(later, {}, start_of)) >= end_of(std::ranges::max(earlier, {}, end_of));
    };
    if (a.empty() || b.empty() || starts_after_all(a, b) || starts_after_all(b, a)) return false;
    Runs left = a;
    Runs right = b;
    sort_by_address(left);
    sort_by_address(right);
    for (auto x = left.begin(), y = right.begin(); x != left.end() && y != right.end();) {
        if (start_of(*x) < end_of(*y) && start_of(*y) < end_of(*x)) return true;
        ++(end_of(*x) <= start_of(*y) ? x : y);
    }
    return false;
}

bool overlaps_itself(Runs runs) {
    sort_by_address(runs);
    const auto meet = [](const Run& a, const Run& b) { return end_of(a) > start_of(b); };
    return std::ranges::adjacent_find(runs, meet) != runs.end();
}

}  // namespace polyc::offload
