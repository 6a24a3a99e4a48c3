#pragma once

#include <polyc/types.h>

#include <initializer_list>
#include <memory>
#include <span>

namespace polyc {

/// For one launch of a plan: another address for an array, or another value for a scalar. A complex scalar also
/// takes the address of a number of its own type, in host memory.
struct Update {
    std::string_view name;
    std::variant<void*, std::int64_t, std::uint64_t, double, bool> value;
};

/// A call that is checked, compiled and loaded, from `Function::plan`. It does not need that `Function` any more.
/// It is immutable, cheap to copy and safe to launch from several threads.
class POLYC_API Plan {
  public:
    /// Queues the call on `stream`, in the context that the plan was made in. With arrays in device memory it takes no
    /// lock, allocates nothing and does not wait, and a CUDA graph can capture it.
    ///
    /// An argument that `updates` lacks is as it was planned. A new array must have the type, shape, strides and GPU
    /// of the planned one. It is refused if it is less aligned than that one, up to 16 bytes, or if it overlaps what
    /// it must not. Sizes, integers that are compared with indices, and scalars that a schedule names cannot change.
    ///
    /// `workspace` has `workspace_bytes()` of device memory for this launch alone. If they are needed and it is null,
    /// they come from the stream's memory pool.
    void launch(std::span<const Update> updates = {}, void* stream = nullptr, void* workspace = nullptr) const;
    void launch(std::initializer_list<Update> updates, void* stream = nullptr, void* workspace = nullptr) const {
        launch(std::span(updates.begin(), updates.size()), stream, workspace);
    }

    /// What the kernel's temporaries in global memory take. Most kernels have none.
    std::size_t workspace_bytes() const;

  private:
    struct State;
    friend struct PlanAccess;
    explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}
    std::shared_ptr<const State> state_;
};

}  // namespace polyc
