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
        : array_(array),
          box_(box),
          cell_bytes_(static_cast<std::int64_t>(size_of(array.type))),
          run_bytes_(cell_bytes_),
          first_(checked_multiply(array.start, cell_bytes_)) {
        for (std::size_t axis = array.pointer_axes; axis < box.size(); ++axis) {
            const std::int64_t stride = checked_multiply(array.strides[axis], cell_bytes_);
            first_ = checked_add(first_, checked_multiply(stride, stride < 0 ? *box[axis].high : *box[axis].low));
            if (box[axis].length() > 1) steps_.push_back({std::abs(stride), *box[axis].length()});
        }
        std::ranges::sort(steps_, std::greater(), &Step::bytes);
        for (; !steps_.empty() && steps_.back().bytes <= run_bytes_; steps_.pop_back())
            run_bytes_ = checked_add(run_bytes_, steps_.back().reach());
        if (first_ < 0) refuse({}, cat("the subscripts of '{}' can reach below its first cell", array.name));
    }

    Runs find() {
        // Wild data can make a box of billions of rows, whose last one is soon found missing.
        std::int64_t last = first_;
        for (const Step& step : steps_) last = checked_add(last, step.reach());
        if (array_.pointer_axes == 0 && !steps_.empty()) require_readable({{array_.data + last, 0, 1}});
        follow_pointers(array_.data, 0, 0);
        require_readable(runs_);
        return united(std::move(runs_), {});
    }

  private:
    /// An axis that picks no pointer, walked upward in memory.
    struct Step {
        std::int64_t bytes = 0;
        std::int64_t count = 0;

        std::int64_t reach() const { return checked_multiply(bytes, count - 1); }
    };

    void require_readable(const Runs& runs) const {
        if (!can_read(runs))
            refuse({}, cat("the subscripts of '{}' can reach memory that the program does not have", array_.name));
    }

    void follow_pointers(std::byte* host, std::size_t offset, std::size_t axis) {
        if (axis == array_.pointer_axes) return add_runs(host + first_, offset + first_, 0);
        const std::size_t first = *box_[axis].low;
        const std::size_t count = *box_[axis].length();
        require_readable({{host + first * sizeof(void*), 0, count * sizeof(void*)}});
        for (std::size_t i = first; i < first + count; ++i)
            follow_pointers(reinterpret_cast<std::byte**>(host)[i], offset + i * array_.strides[axis] * cell_bytes_,
                            axis + 1);
    }

    void add_runs(std::byte* host, std::size_t offset, std::size_t depth) {
        if (depth == steps_.size()) return runs_.push_back({host, offset, static_cast<std::size_t>(run_bytes_)});
        const Step& step = steps_[depth];
        for (std::int64_t i = 0; i < step.count; ++i)
            add_runs(host + i * step.bytes, offset + i * step.bytes, depth + 1);
    }

    const HostArray& array_;
    const std::vector<Interval>& box_;
    std::int64_t cell_bytes_;
    std::int64_t run_bytes_;
    std::int64_t first_;       ///< The lowest offset of a cell, in bytes, from the last pointer.
    std::vector<Step> steps_;  ///< Those that leave gaps, the longest first.
    Runs runs_;
};

void sort_by_address(Runs& runs) {
    if (!std::ranges::is_sorted(runs, {}, start_of)) std::ranges::sort(runs, {}, start_of);
}

}  // namespace

Runs runs_of(const HostArray& array, const Box& box) {
    return box ? RunFinder(array, *box).find() : Runs();
}

Runs united(Runs a, const Runs& b) {
    append(a, b);
    if (!std::ranges::is_sorted(a, {}, &Run::offset)) std::ranges::sort(a, {}, &Run::offset);
    std::size_t kept = 0;
    for (const Run& run : a) {
        if (kept > 0 && run.offset < a[kept - 1].offset + a[kept - 1].bytes) {
            a[kept - 1].bytes = std::max(a[kept - 1].bytes, run.offset + run.bytes - a[kept - 1].offset);
        } else {
            a[kept++] = run;
        }
    }
    a.resize(kept);
    return a;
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
