#pragma once

// Tensor maps tell the copy engine of sm_90 the shape of an array, and that of the boxes in which it is copied.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace polyc::runtime {

/// The lists run from the array's last axis to its first, and have `rank` entries.
struct TensorMapSpec {
    static constexpr unsigned max_rank = 5;

    void* data = nullptr;
    std::size_t cell_bytes = 0;
    unsigned rank = 0;
    std::array<std::uint64_t, max_rank> extents{};
    std::array<std::uint64_t, max_rank> strides{};  ///< In bytes. The first is `cell_bytes`.
    std::array<std::uint32_t, max_rank> box{};
    bool is_swizzled = false;  ///< In shared memory, with rows of 128 bytes.
};

/// A kernel takes it by value.
struct alignas(64) TensorMap {
    std::array<unsigned char, 128> opaque{};
};

std::size_t box_bytes(const TensorMapSpec& spec);

/// Why the hardware cannot take it, if it cannot. The encoders fail for such a one.
std::optional<std::string> tensor_map_obstacle(const TensorMapSpec& spec);

/// Needs a ContextScope alive.
TensorMap encode_for_gpu(const TensorMapSpec& spec);
TensorMap encode_for_emulator(const TensorMapSpec& spec);
/// Nothing unless `encode_for_emulator` made these bytes.
std::optional<TensorMapSpec> decode_for_emulator(const void* map);

}  // namespace polyc::runtime
