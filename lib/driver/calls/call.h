#pragma once

#include <bit>

#include "driver/calls/byte_pattern.h"
#include "driver/calls/short_list.h"
#include "driver/variants/variants.h"

namespace polyc::driver {

/// No generated access needs more.
constexpr std::int64_t widest_alignment = 16;
/// Temporaries in one workspace start on cache lines of their own.
constexpr std::int64_t temporary_alignment = 256;

inline std::int64_t alignment_of(const void* pointer) {
    return std::int64_t{1} << std::countr_zero(reinterpret_cast<std::uintptr_t>(pointer) | widest_alignment);
}

inline Target target_of(Device device) {
    return device == Device::Cpu ? Target::Cpu : Target::Cuda;
}

/// All the work of a call that does not depend on where its arrays are: done once, and reused for every call with the
/// same types, shapes, sizes and alignments.
class PreparedCall {
  public:
    /// One for each parameter of the generated functions: the address of an array's first cell, or a scalar's bits.
    using Values = std::span<std::uint64_t>;

    /// `device` is not Auto.
    PreparedCall(Variants& variants, const ir::Kernel& kernel, const Arguments& arguments, const TypeNames& types,
                 Device device);

    std::size_t value_count() const { return slots_.size(); }
    /// `arguments` must be like those that it was prepared for.
    void read(const Arguments& arguments, Values values) const;
    /// False if it has no such parameter.
    bool update(const Update& update, Values values) const;
    /// Refuses addresses that the code is wrong for.
    void check(Values values) const;

    /// For a call on the GPU: the context that it belongs in, with the code now loaded there. Refuses an array that
    /// this context cannot reach.
    std::optional<runtime::ContextHandle> load(Values values) const;
    /// What the global temporaries take.
    std::size_t workspace_bytes() const { return workspace_bytes_; }

    /// `values` are checked, and are used up. With no `context` it does what `load` does first.
    void run(Values values, void* stream, void* workspace, const std::optional<runtime::ContextHandle>& context) const;

  private:
    struct Slot : Parameter {
        Location where;
        std::optional<std::size_t> position;  ///< Among the arguments, if it is one of them.
        std::size_t bytes = 0;                ///< From its lowest address to its highest.
        std::size_t bytes_below = 0;          ///< How many of them lie below its first cell.
        std::uint64_t bits = 0;               ///< Of a scalar. Of a temporary, its offset in the workspace.
        BytePattern pattern;                  ///< Which of `bytes` are its own.
        std::uint64_t alignment = 1;
        bool is_on_device = false;
        std::string alias;  ///< The output that this input is the same tensor as, and is only ever reached as.

        bool is_passed_memory() const { return bytes > 0 && !is_temporary; }
        /// With memory whose lowest address is `other`.
        BytePattern::Sharing sharing(std::uint64_t first_cell, std::uint64_t other,
                                     const BytePattern& other_pattern) const {
            return pattern.sharing(other_pattern, static_cast<std::int64_t>(other - (first_cell - bytes_below)));
        }
    };
    struct Step {
        std::size_t function;
        runtime::Dim3 grid;
        std::vector<std::int64_t> host_values;
    };

    void prepare_reference(Variants& variants, const Choice& choice);
    void add_slot(const Parameter& parameter, const Arguments& arguments, const Choice& choice);
    runtime::Dim3 grid_for(std::size_t function, const ir::Values& sizes) const;
    void for_each_step(const std::function<void(const Step&)>& visitor) const;
    template <class Launcher>
    void launch_all(Values values, const Launcher& launcher) const;
    const void* first_device_array(Values values) const;
    void load_into(const runtime::ContextScope& context, Values values) const;
    void check_apart(std::size_t earlier, std::size_t later, Values values) const;
    void check_workspace(Values values, const void* workspace) const;
    void place_temporaries(Values values, const void* workspace) const;
    void run_on_gpu(const runtime::ContextScope& context, Values values, void* stream, void* workspace) const;
    void run_on_cpu(Values values, void* workspace) const;
    void run_on_emulator(Values values) const;
    void interpret(Values values) const;

    Device device_;
    Location where_;
    std::shared_ptr<const Variant> variant_;
    ir::Kernel reference_;  ///< Only for Ref.
    Type iname_type_ = Type::I32;
    ir::Values sizes_;
    std::vector<Slot> slots_;
    std::size_t workspace_bytes_ = 0;
    std::size_t most_host_values_ = 0;
    std::optional<std::vector<Step>> steps_;  ///< Unless they are too many to keep.
};

}  // namespace polyc::driver
