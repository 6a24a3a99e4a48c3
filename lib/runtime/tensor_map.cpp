#include "runtime/tensor_map.h"

#include <cstring>

#include "runtime/cuda/driver.h"
#include "support/diagnostics.h"

namespace polyc::runtime {
namespace {

struct EmulatedMap {
    static constexpr std::uint32_t expected_tag = 0x70616d74;

    std::uint32_t tag;
    std::uint8_t cell_bytes, rank, is_swizzled;
    void* data;
    std::array<std::uint64_t, TensorMapSpec::max_rank> extents, strides;
    std::array<std::uint32_t, TensorMapSpec::max_rank> box;
};
static_assert(sizeof(EmulatedMap) <= sizeof(TensorMap));

std::optional<driver::TensorType> tensor_type_of(std::size_t cell_bytes) {
    switch (cell_bytes) {
        case 1: return driver::TensorType::U8;
        case 2: return driver::TensorType::U16;
        case 4: return driver::TensorType::U32;
        case 8: return driver::TensorType::U64;
        default: return std::nullopt;
    }
}

std::optional<std::string> axis_obstacle(const TensorMapSpec& spec, unsigned axis) {
    const std::uint64_t extent = spec.extents[axis];
    const std::uint64_t stride = spec.strides[axis];
    if (extent == 0 || extent > std::uint64_t{1} << 32U) return cat("an extent of {} is not from 1 to 2^32", extent);
    if (spec.box[axis] == 0 || spec.box[axis] > 256)
        return cat("a box's side of {} is not from 1 to 256", spec.box[axis]);
    if (axis == 0 && stride != spec.cell_bytes)
        return cat("the last axis has a stride of {} bytes, and not of one cell", stride);
    if (axis > 0 && (stride % 16 != 0 || stride >= std::uint64_t{1} << 40U))
        return cat("a stride of {} bytes is not a multiple of 16 below 2^40", stride);
    return std::nullopt;
}

void check_tensor_map(const TensorMapSpec& spec) {
    if (const auto obstacle = tensor_map_obstacle(spec)) fail_internal("no tensor map can be made: " + *obstacle);
}

}  // namespace

std::size_t box_bytes(const TensorMapSpec& spec) {
    std::size_t bytes = spec.cell_bytes;
    for (unsigned axis = 0; axis < spec.rank; ++axis) bytes *= spec.box[axis];
    return bytes;
}

std::optional<std::string> tensor_map_obstacle(const TensorMapSpec& spec) {
    if (spec.rank == 0 || spec.rank > TensorMapSpec::max_rank) return cat("a rank of {} is not from 1 to 5", spec.rank);
    if (!tensor_type_of(spec.cell_bytes)) return cat("a cell has {} bytes, and not 1, 2, 4 or 8", spec.cell_bytes);
    if (spec.data == nullptr || reinterpret_cast<std::uintptr_t>(spec.data) % 16 != 0)
        return "the array's address is null, or not a multiple of 16";
    for (unsigned axis = 0; axis < spec.rank; ++axis)
        if (auto obstacle = axis_obstacle(spec, axis)) return obstacle;
    const std::size_t row_bytes = spec.box[0] * spec.cell_bytes;
    if (row_bytes % 16 != 0) return cat("a box's row has {} bytes, which is not a multiple of 16", row_bytes);
    // The driver also takes shorter rows, but those would not fill the rows of a swizzled tile.
    if (spec.is_swizzled && row_bytes != 128) return cat("a swizzled box's row has {} bytes, and not 128", row_bytes);
    return std::nullopt;
}

TensorMap encode_for_gpu(const TensorMapSpec& spec) {
    check_tensor_map(spec);
    constexpr std::array<std::uint32_t, TensorMapSpec::max_rank> steps = {1, 1, 1, 1, 1};
    TensorMap map;
    driver::tensor_map_api().encode(&map, *tensor_type_of(spec.cell_bytes), spec.rank, spec.data, spec.extents.data(),
                                    spec.strides.data() + 1, spec.box.data(), steps.data(), driver::Interleave::None,
                                    spec.is_swizzled ? driver::Swizzle::Of128Bytes : driver::Swizzle::None,
                                    driver::Promotion::Of256Bytes, driver::Fill::Zeros);
    return map;
}

TensorMap encode_for_emulator(const TensorMapSpec& spec) {
    check_tensor_map(spec);
    const EmulatedMap fields = {EmulatedMap::expected_tag,
                                static_cast<std::uint8_t>(spec.cell_bytes),
                                static_cast<std::uint8_t>(spec.rank),
                                spec.is_swizzled,
                                spec.data,
                                spec.extents,
                                spec.strides,
                                spec.box};
    TensorMap map;
    std::memcpy(map.opaque.data(), &fields, sizeof fields);
    return map;
}

std::optional<TensorMapSpec> decode_for_emulator(const void* map) {
    EmulatedMap fields{};
    std::memcpy(&fields, map, sizeof fields);
    if (fields.tag != EmulatedMap::expected_tag) return std::nullopt;
    return TensorMapSpec{fields.data, fields.cell_bytes,      fields.rank, fields.extents, fields.strides,
                         fields.box,  fields.is_swizzled != 0};
}

}  // namespace polyc::runtime
