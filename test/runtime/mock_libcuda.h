#pragma once

// What a test can see and set in the mock driver.

namespace polyc::runtime::test {

struct MockContext {
    unsigned long long id;
    int device;
};

struct MockAllocation {
    MockContext* owner;
    int device;
};

struct MockDriver {
    MockContext primary[2] = {{1, 0}, {2, 1}};
    /// A pointer to one of these is device memory.
    MockAllocation allocations[3] = {{&primary[0], 0}, {&primary[1], 1}, {nullptr, 1}};

    int stack_depth = 0;
    int capture_mode = 0;
    bool is_capturing = false;
    int next_launch_result = 0;

    int loads = 0;
    int launches = 0;
    int live_allocations = 0;
    unsigned long long launch_context = 0;
    unsigned launch_grid_y = 0;
    unsigned launch_block_z = 0;
    void* launch_stream = nullptr;
};

}  // namespace polyc::runtime::test
