#pragma once

// The GPU, through the driver API. libcuda is opened on first use.

#include <memory>
#include <string>
#include <vector>

#include "runtime/launch.h"

namespace polyc::runtime {

namespace driver {
struct OpaqueContext;
}

/// Whether the driver loads and has a device. Never throws.
bool gpu_available();

struct ContextHandle {
    driver::OpaqueContext* context = nullptr;
    unsigned long long id = 0;  ///< Unlike the pointer, it is never used again for another context.
    int device = 0;
};

/// Makes a context current for its lifetime, and then restores the caller's. It is the context that owns
/// `device_pointer`; for a null pointer, the current one or else the primary context of device 0.
/// Refuses a pointer that the GPU cannot reach. The rest of this header needs one of these alive.
class ContextScope {
  public:
    explicit ContextScope(const void* device_pointer);
    /// That of an earlier scope. Refuses one that has been destroyed since.
    explicit ContextScope(const ContextHandle& handle);
    ~ContextScope();
    ContextScope(const ContextScope&) = delete;
    ContextScope& operator=(const ContextScope&) = delete;

    const ContextHandle& handle() const { return handle_; }
    /// Such as "sm_90".
    const std::string& arch() const;
    /// Refuses a pointer that this context's kernels cannot use. Messages call it `name`.
    void check_reachable(const void* device_pointer, const std::string& name) const;

  private:
    const void* first_pointer_ = nullptr;
    ContextHandle handle_;
    bool pushed_ = false;
};

/// CUDA text, compiled for and loaded into each context that launches it. Safe to use from several threads.
class CudaModule {
  public:
    CudaModule(std::string source, std::vector<EntryPoint> entries);
    ~CudaModule();

    bool is_loaded(const ContextScope& scope) const;
    void load(const ContextScope& scope) const;
    /// Loads it if need be, and only queues the launch. Once it is loaded this neither allocates, locks nor waits.
    void launch(const ContextScope& scope, const Launch& launch, void* stream) const;

  private:
    struct State;
    std::unique_ptr<State> state_;
};

/// Waits for the context, and unloads from it the code that no CudaModule holds.
void unload_unused_modules(const ContextScope& scope);

/// Device memory that is allocated and freed in the order of a stream, so both can be captured in a graph.
/// On a GPU without memory pools, both wait for the stream instead.
class DeviceMemory {
  public:
    DeviceMemory(std::size_t bytes, void* stream);
    ~DeviceMemory();
    DeviceMemory(const DeviceMemory&) = delete;
    DeviceMemory& operator=(const DeviceMemory&) = delete;

    /// Null if it has no bytes.
    void* data() const;
    void upload(const void* host);
    /// Waits for the stream.
    void download(void* host) const;

  private:
    void* data_ = nullptr;
    std::size_t bytes_;
    void* stream_;
    bool is_pooled_ = true;
};

/// Waits for the stream, and reports a fault of any kernel on it.
void synchronize(void* stream);

}  // namespace polyc::runtime
