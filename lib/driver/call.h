#pragma once

#include "driver/variants.h"

namespace polyc::driver {

/// All the work of a call that does not depend on where its arrays are: done once, and reused for every call with the
/// same types, shapes, scalars and alignments.
class PreparedCall {
  public:
    /// `device` is not Auto.
    PreparedCall(Variants& variants, const ir::Kernel& kernel, const Arguments& arguments, const TypeNames& types,
                 Device device);

    /// Equal for calls that can share one of these.
    static std::string key(const Arguments& arguments, const TypeNames& types, Device device);

    void run(const Arguments& arguments, void* stream) const;

  private:
    /// A parameter of the generated functions.
    struct Slot {
        const ir::Variable* variable;
        bool is_array = false;
        bool is_written = false;
        std::size_t bytes = 0;        ///< From its lowest address to its highest.
        std::size_t bytes_below = 0;  ///< How many of them lie below its first cell.
        std::uint64_t bits = 0;       ///< Of a scalar.
    };
    using Launcher = std::function<void(const runtime::Launch&)>;

    void add_slot(const ir::Variable& variable, Type passed_type, const Binding& binding, const NameSet& written);
    /// The lowest address of each array argument.
    std::vector<void*> addresses(const Arguments& arguments) const;
    runtime::Dim3 grid_for(std::size_t function, const ir::Values& sizes) const;
    void launch_all(const std::vector<void*>& addresses, const Launcher& launcher) const;
    void run_on_gpu(const Arguments& arguments, std::vector<void*> addresses, void* stream) const;
    void run_on_emulator(std::vector<void*> addresses) const;
    void interpret(const std::vector<void*>& addresses) const;

    Device device_;
    std::shared_ptr<const Variant> variant_;
    ir::Kernel reference_;  ///< Only for Ref.
    Type iname_type_ = Type::I32;
    Scalars scalars_;
    ir::Values sizes_;
    std::vector<Slot> slots_;
    std::optional<runtime::Dim3> only_grid_;  ///< If there is one launch.
};

}  // namespace polyc::driver
