#pragma once

// What a test can see and set in the mock driver.

#include <atomic>

namespace polyc::runtime::test {

struct MockContext {
    unsigned long long id;
    int device;
};

struct MockAllocation {
    MockContext* owner;
    int device;
};

/// What the mock's cuTensorMapEncodeTiled leaves in a map: its arguments.
struct MockTensorMap {
    void* data;
    unsigned long long extents[5], strides[4];
    unsigned box[5];
    int type, rank, swizzle, promotion;
};

struct MockDriver {
    MockContext primary[2] = {{1, 0}, {2, 1}};
    /// A pointer to one of these is device memory.
    MockAllocation allocations[3] = {{&primary[0], 0}, {&primary[1], 1}, {nullptr, 1}};

    /// All of `memory_bytes` from here is memory of GPU 0, and as much again of GPU 1. The host cannot touch it.
    static constexpr unsigned long long memory_start = 1ULL << 56U;
    static constexpr unsigned long long memory_bytes = 1ULL << 40U;

    std::atomic<int> stack_depth = 0;   ///< Of all threads together.
    std::atomic<int> capture_mode = 0;  ///< The last that any thread set.
    bool is_capturing = false;
    int next_launch_result = 0;

    std::atomic<int> loads = 0;
    std::atomic<int> live_modules = 0;
    std::atomic<int> launches = 0;
    std::atomic<int> live_allocations = 0;
    std::atomic<int> pointer_queries = 0;
    std::atomic<unsigned long long> launch_context = 0;
    std::atomic<unsigned> launch_grid_y = 0;
    std::atomic<unsigned> launch_block_z = 0;
    std::atomic<void*> launch_stream = nullptr;
};

}  // namespace polyc::runtime::test
