#pragma once

// What code is made for: an architecture, with its limits and its instructions. target/cards.h has the rates.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace polyc {

// These are the same on every GPU.
constexpr std::int64_t warp_size = 32;
/// The most that a thread loads or stores at once.
constexpr std::int64_t gpu_vector_bytes = 16;
/// Every GPU that has clusters allows this many blocks in one.
constexpr std::int64_t most_cluster_blocks = 8;

/// Instructions that only some targets have. The table in target.cpp says which.
enum class Feature {
    Threads,               ///< Blocks of threads that run side by side, in warps.
    AsyncCopy,             ///< `cp.async`, from global to shared memory.
    MemoryBarrier,         ///< `mbarrier`.
    WarpProduct,           ///< `mma`, a product of matrices by one warp.
    EightBitFloatProduct,  ///< The same for 8-bit floats.
    BoxCopy,               ///< `cp.async.bulk.tensor`, through a tensor map.
    GroupProduct,          ///< `wgmma`, a product of matrices by four warps.
    EarlyStart,            ///< `griddepcontrol`, with which a launch may start before the previous one has ended.
    Cluster,               ///< Blocks that run side by side, and write to each other's shared memory.
};

/// 90 for "sm_90" and for "sm_90a".
std::optional<int> architecture_number(std::string_view name);
int first_architecture_with(Feature feature);

class Target {
  public:
    /// sm_90, which `emu` imitates, and for which code is made when no GPU is named or at hand.
    constexpr Target() = default;
    /// Refuses a name that is not like "sm_80" or "sm_90a". NVRTC need not know it.
    static Target gpu(std::string_view name);
    /// It has the limits of sm_90, so that both accept the same schedules.
    static Target cpu(std::int64_t vector_bytes);

    /// For source text that its user compiles. Unless the name has a suffix, as "sm_90a" does, that may be for any GPU.
    static Target ahead_of_time(std::string_view name);

    /// Such as "sm_90", or "cpu".
    std::string name() const;
    /// Equal keys mean equal targets.
    std::string key() const;
    bool operator==(const Target&) const = default;

    constexpr bool is_cpu() const { return number_ == 0; }
    /// 90 for sm_90, and 0 for a CPU.
    constexpr int number() const { return number_; }
    bool has(Feature feature) const;
    /// Whether code should keep to what every GPU has, unless its schedule asks for more.
    constexpr bool is_portable() const { return is_portable_; }
    /// Of a thread's widest access on a GPU, and of a SIMD register on a CPU.
    constexpr std::int64_t vector_bytes() const { return vector_bytes_; }

    /// Of a block.
    constexpr std::int64_t most_threads() const { return threads_[0]; }
    constexpr std::int64_t most_threads(std::size_t axis) const { return threads_.at(axis); }
    /// Of a grid.
    constexpr std::int64_t most_blocks(std::size_t axis) const { return blocks_.at(axis); }
    /// Of a block.
    std::int64_t most_shared_bytes() const;
    /// A block that needs more has to ask for it at its launch.
    constexpr std::int64_t most_static_shared_bytes() const { return static_shared_bytes_; }
    /// Of one array of a thread.
    constexpr std::int64_t most_private_bytes() const { return private_bytes_; }
    /// Of all of a kernel's tables in constant memory.
    constexpr std::int64_t most_constant_bytes() const { return constant_bytes_; }

  private:
    int number_ = 90;
    /// The 'a' of "sm_90a", if there is one.
    int suffix_ = 0;
    bool is_portable_ = false;
    std::int64_t vector_bytes_ = gpu_vector_bytes;
    std::array<std::int64_t, 3> threads_ = {1024, 1024, 64};
    std::array<std::int64_t, 3> blocks_ = {2'147'483'647, 65'535, 65'535};
    std::int64_t static_shared_bytes_ = 48 << 10;
    std::int64_t private_bytes_ = 256 << 10;
    std::int64_t constant_bytes_ = 48 << 10;
};

constexpr Target emulated_gpu;

}  // namespace polyc
