#include "runtime/emu/memory.h"

#include <algorithm>
#include <cstring>

#include "support/diagnostics.h"

namespace polyc::runtime::emu {
namespace {

/// All bits set is a NaN in every floating-point type.
constexpr int poison = 0xff;
/// A stray access this near to an array is reported as one to that array.
constexpr std::size_t margin_bytes = 4096;
/// All `extern __shared__` declarations are one array.
constexpr int dynamic_number = -1;

Buffer image_of(const Module& module) {
    return {.name = "the constant tables",
            .data = const_cast<char*>(module.image_begin),
            .bytes = static_cast<std::size_t>(module.image_end - module.image_begin)};
}

std::size_t distance(const Region& region, std::uintptr_t address) {
    if (address < region.begin()) return region.begin() - address;
    return address - std::min(address, region.begin() + region.buffer().bytes);
}

}  // namespace

AddressSpace::AddressSpace(const Module& module, std::span<const Buffer> buffers, std::size_t dynamic_shared_bytes,
                           const Timeline& timeline)
    : timeline_(&timeline),
      tables_(image_of(module), Region::Space::Global, timeline),
      dynamic_shared_bytes_(dynamic_shared_bytes) {
    // Where buffers overlap the first wins, and only a writable one keeps the history that shows a race.
    for (const bool writable : {true, false})
        for (const auto& buffer : buffers)
            if (buffer.writable == writable) regions_.emplace_back(buffer, Region::Space::Global, timeline);
}

void AddressSpace::access(std::uintptr_t address, std::size_t bytes, std::size_t alignment, AccessKind kind) {
    const auto found = std::ranges::find_if(regions_, [&](const Region& r) { return r.contains(address, bytes); });
    if (found == regions_.end() && !tables_.contains(address, bytes)) fail_stray(address, bytes, kind);
    Region& region = found != regions_.end() ? *found : tables_;
    if ((address & (alignment - 1)) != 0)
        fail_internal(cat("{} {} {} bytes at {}: a misaligned access", timeline_->describe(timeline_->now()),
                          verb_for(kind), bytes, region.describe(address)));
    region.access(address, bytes, kind);
}

void AddressSpace::fail_stray(std::uintptr_t address, std::size_t bytes, AccessKind kind) const {
    const auto action = cat("{} {} {} bytes", timeline_->describe(timeline_->now()), verb_for(kind), bytes);
    const auto nearest = std::ranges::min_element(regions_, {}, [&](const Region& r) { return distance(r, address); });
    if (nearest == regions_.end() || distance(*nearest, address) > margin_bytes)
        fail_internal(cat("{} at {:#x}, far from any array: out of bounds", action, address));
    const Buffer& buffer = nearest->buffer();
    fail_internal(cat("{} at {}, which has {} elements: out of bounds", action, nearest->describe(address),
                      buffer.bytes / buffer.element_bytes));
}

void* AddressSpace::shared(const SharedDeclaration& declaration) {
    const int number = declaration.is_dynamic ? dynamic_number : declaration.number;
    for (const auto& array : shared_arrays_)
        if (array.number == number && array.rank == timeline_->rank()) return array.bytes.data();
    return allocate_shared(declaration, number);
}

void* AddressSpace::in_block(const void* cell, unsigned rank) const {
    const SharedArray& own = shared_arrays_[shared_array_of(cell, "a cell to send to")];
    for (const auto& array : shared_arrays_)
        if (array.number == own.number && array.rank == rank)
            return array.bytes.data() + (static_cast<const std::byte*>(cell) - own.bytes.data());
    fail_internal(cat("{} sends to block {} of its cluster, which has not started or does not exist",
                      timeline_->describe(timeline_->now()), rank));
}

void* AddressSpace::allocate_shared(const SharedDeclaration& declaration, int number) {
    const std::size_t alignment = declaration.alignment;
    const auto is_declared = [&](const SharedArray& array) { return array.number == number; };
    if (!declaration.is_dynamic && std::ranges::none_of(shared_arrays_, is_declared))
        static_shared_bytes_ = (static_shared_bytes_ + alignment - 1) / alignment * alignment + declaration.bytes;
    if (std::cmp_greater(static_shared_bytes_, emulated_gpu.most_static_shared_bytes()))
        fail_internal(cat("'{}' brings static shared memory to {} bytes, over the limit of {}", declaration.name,
                          static_shared_bytes_, emulated_gpu.most_static_shared_bytes()));
    if (std::cmp_greater(static_shared_bytes_ + dynamic_shared_bytes_, emulated_gpu.most_shared_bytes()))
        fail_internal(cat("'{}' brings shared memory to {} bytes, over the limit of {}", declaration.name,
                          static_shared_bytes_ + dynamic_shared_bytes_, emulated_gpu.most_shared_bytes()));

    const std::size_t bytes = declaration.is_dynamic ? dynamic_shared_bytes_ : declaration.bytes;
    std::vector<std::byte> storage(bytes + 2 * (margin_bytes + alignment), std::byte{poison});
    // Aligned as declared and no better, so that a wider access cannot pass by luck.
    std::byte* data = storage.data() + margin_bytes;
    while (reinterpret_cast<std::uintptr_t>(data) % (2 * alignment) != alignment) ++data;
    shared_arrays_.push_back({number, timeline_->rank(), std::move(storage), {data, bytes}});
    regions_.emplace_back(Buffer{declaration.name, data, bytes, declaration.element_bytes, true}, Region::Space::Shared,
                          *timeline_);
    return data;
}

std::size_t AddressSpace::shared_array_of(const void* cell, const char* user) const {
    for (std::size_t index = 0; index < shared_arrays_.size(); ++index) {
        const auto bytes = shared_arrays_[index].bytes;
        if (reinterpret_cast<std::uintptr_t>(cell) - reinterpret_cast<std::uintptr_t>(bytes.data()) < bytes.size())
            return index;
    }
    fail_internal(cat("{} has {} at {}, which is not in shared memory: out of bounds",
                      timeline_->describe(timeline_->now()), user, describe(cell)));
}

void AddressSpace::check_shared(const void* cell, std::size_t alignment, const char* user) const {
    shared_array_of(cell, user);
    if (reinterpret_cast<std::uintptr_t>(cell) % alignment != 0)
        fail_internal(cat("{} has {} at {}, which is not at a multiple of {} bytes: a misaligned access",
                          timeline_->describe(timeline_->now()), user, describe(cell), alignment));
}

std::uint32_t AddressSpace::shared_address(const void* cell, const char* user) {
    SharedArray& array = shared_arrays_[shared_array_of(cell, user)];
    if (array.address == 0) {
        // It agrees with the host's address in the bits that alignment and the swizzle look at.
        array.address = next_shared_address_ +
                        (reinterpret_cast<std::uintptr_t>(array.bytes.data()) - next_shared_address_) % swizzle_period;
        next_shared_address_ = array.address + array.bytes.size();
    }
    return array.address + (static_cast<const std::byte*>(cell) - array.bytes.data());
}

std::byte* AddressSpace::shared_cell(std::uint32_t address) const {
    for (const auto& array : shared_arrays_)
        if (array.address != 0 && address - array.address < array.bytes.size())
            return array.bytes.data() + (address - array.address);
    fail_internal(cat("{} uses the shared address {:#x}, which is in no array: out of bounds",
                      timeline_->describe(timeline_->now()), address));
}

std::string AddressSpace::describe(const void* cell) const {
    const auto address = reinterpret_cast<std::uintptr_t>(cell);
    const auto nearest = std::ranges::min_element(regions_, {}, [&](const Region& r) { return distance(r, address); });
    if (nearest == regions_.end() || distance(*nearest, address) > margin_bytes) return cat("{:#x}", address);
    return nearest->describe(address);
}

void AddressSpace::begin_block() {
    for (auto& region : regions_) region.begin_block();
    for (const auto& array : shared_arrays_) std::memset(array.bytes.data(), poison, array.bytes.size());
}

}  // namespace polyc::runtime::emu
