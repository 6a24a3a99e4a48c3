#include "offload/transfers.h"

#include <cstring>

#include "runtime/cuda/driver.h"
#include "support/integers.h"

namespace polyc::offload {
namespace {

std::size_t total_bytes(const Runs& runs) {
    std::size_t total = 0;
    for (const Run& run : runs) total += run.bytes;
    return total;
}

}  // namespace

DeviceCopy::DeviceCopy(const HostArray& array, const Cells& cells, bool is_on_gpu)
    : array_(array), cells_(cells), results_(with_gaps_closed(cells.written)) {
    const std::size_t bytes = checked_multiply(array.buffer_cells, static_cast<std::int64_t>(size_of(array.type)));
    if (is_on_gpu) gpu_memory_.emplace(bytes, nullptr);
    if (!is_on_gpu) cpu_memory_ = allocate(bytes);
    if (!cells.is_all_written && !results_.empty()) before_ = allocate(bytes);
    if (is_on_gpu && (before_ || bytes_out() != total_bytes(cells.written)))
        landing_ = allocate(std::ranges::max(results_, {}, &Run::bytes).bytes);
    for (const Run& piece : with_gaps_closed(cells.needed)) {
        const void* source = before_ ? std::memcpy(&before_[piece.offset], piece.host, piece.bytes) : piece.host;
        if (is_on_gpu) {
            runtime::driver::api().copy_to_device(runtime::driver::address_of(data() + piece.offset), source,
                                                  piece.bytes, nullptr);
        } else {
            std::memcpy(data() + piece.offset, source, piece.bytes);
        }
        bytes_in_ += piece.bytes;
    }
}

/// The system provides only the pages that are touched.
DeviceCopy::Bytes DeviceCopy::allocate(std::size_t bytes) const {
    Bytes memory(static_cast<std::byte*>(std::calloc(std::max<std::size_t>(bytes, 1), 1)), std::free);
    if (!memory) fail_environment(cat("out of memory: a copy of '{}' needs {} bytes", array_.name, bytes));
    return memory;
}

std::byte* DeviceCopy::data() const {
    return gpu_memory_ ? static_cast<std::byte*>(gpu_memory_->data()) : cpu_memory_.get();
}

std::size_t DeviceCopy::bytes_out() const {
    return total_bytes(results_);
}

void DeviceCopy::fetch(const Run& piece, std::byte* target) const {
    runtime::driver::api().copy_to_host(target, runtime::driver::address_of(data() + piece.offset), piece.bytes,
                                        nullptr);
    runtime::synchronize(nullptr);
}

void DeviceCopy::store(const Run& run, const std::byte* result) const {
    if (!before_) return static_cast<void>(std::memcpy(run.host, result, run.bytes));
    const auto store_changed = [&]<class Bits>(Bits now) {
        for (std::size_t at = 0; at < run.bytes; at += sizeof now) {
            std::memcpy(&now, result + at, sizeof now);
            if (std::memcmp(&now, &before_[run.offset + at], sizeof now) != 0)
                std::memcpy(run.host + at, &now, sizeof now);
        }
    };
    // Cells need not change as wholes, so those of other sizes can go byte by byte.
    if (size_of(array_.type) == 8) return store_changed(std::uint64_t());
    if (size_of(array_.type) == 4) return store_changed(std::uint32_t());
    store_changed(std::uint8_t());
}

void DeviceCopy::copy_back() const {
    auto run = cells_.written.begin();
    for (const Run& piece : results_) {
        if (gpu_memory_) fetch(piece, landing_ ? landing_.get() : piece.host);
        if (gpu_memory_ && !landing_) continue;
        const std::byte* result = landing_ ? landing_.get() : data() + piece.offset;
        for (; run != cells_.written.end() && run->offset < piece.offset + piece.bytes; ++run)
            store(*run, result + (run->offset - piece.offset));
    }
}

}  // namespace polyc::offload
