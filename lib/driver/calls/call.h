#pragma once

#include <bit>

#include "driver/calls/byte_pattern.h"
#include "driver/calls/short_list.h"
#include "driver/variants/variants.h"
#include "runtime/cuda/cuda.h"

namespace polyc::driver {

inline void* pointer_at(std::uint64_t address) {
    return reinterpret_cast<void*>(address);
}

inline std::uint64_t address_of(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
}

inline std::int64_t alignment_of(const void* pointer) {
    return std::int64_t{1} << std::countr_zero(address_of(pointer) | widest_alignment);
}

/// A call whose schedule is chosen and whose arrays are checked, as a device gets it to prepare.
struct CallRequest {
    Variants& variants;
    const Arguments& arguments;
    Choice choice;
    std::map<std::string, std::int64_t> misaligned;  ///< As in a Specialization.

    /// The code of `choice`. Refuses blocks that need too much shared memory.
    std::shared_ptr<const Variant> variant() const;
};

/// Where one run of a call goes.
struct Queue {
    void* stream = nullptr;
    /// If it is null, the device finds memory for the temporaries.
    void* workspace = nullptr;
    /// What `load` returned, if it has been called.
    std::optional<runtime::ContextHandle> context;
};

/// All the work of a call that does not depend on where its arrays are: done once, and reused for every call with the
/// same types, shapes, sizes and alignments. Each device derives its own.
class PreparedCall {
  public:
    /// The address of an array's first cell, or a scalar's bits.
    using Bits = __uint128_t;
    /// One for each parameter of the generated functions.
    using Values = std::span<Bits>;

    virtual ~PreparedCall() = default;

    std::size_t value_count() const { return slots_.size(); }
    /// `arguments` must be like those that it was prepared for.
    void read(const Arguments& arguments, Values values) const;
    /// False if it has no such parameter.
    bool update(const Update& update, Values values) const;
    /// Refuses addresses that the code is wrong for.
    void check(Values values) const;

    /// Builds the code now, and not in the first run. On a GPU it returns the context that the call belongs in, and
    /// refuses an array that this context cannot reach.
    virtual std::optional<runtime::ContextHandle> load(Values /*values*/) const { return std::nullopt; }
    /// What the global temporaries take.
    std::size_t workspace_bytes() const { return workspace_bytes_; }

    /// `values` are checked, and are used up.
    void run(Values values, const Queue& queue) const;

  protected:
    struct Slot : Parameter {
        Location where;
        std::optional<std::size_t> position;  ///< Among the arguments, if it is one of them.
        std::size_t bytes = 0;                ///< From its lowest address to its highest.
        std::size_t bytes_below = 0;          ///< How many of them lie below its first cell.
        Bits bits = 0;                        ///< Of a scalar. Of a temporary, its offset in the workspace.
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

    PreparedCall(const CallRequest& request, const std::vector<Parameter>& parameters);

    /// One for each value.
    const std::vector<Slot>& slots() const { return slots_; }
    /// Turns the values of the temporaries from offsets into addresses.
    void place_temporaries(Values values, const void* workspace) const;

  private:
    virtual void execute(Values values, const Queue& queue) const = 0;

    void add_slot(const Parameter& parameter, const Arguments& arguments, const Choice& choice);
    void check_apart(std::size_t earlier, std::size_t later, Values values) const;
    void check_workspace(Values values, const void* workspace) const;

    Location where_;
    std::vector<Slot> slots_;
    std::size_t workspace_bytes_ = 0;
};

}  // namespace polyc::driver
