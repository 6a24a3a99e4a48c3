#pragma once

#include <mutex>
#include <typeindex>

#include "driver/launch/compiled.h"

namespace polyc::driver {

/// Where the variable is declared, or else where the kernel is.
Location where_of(const ir::Kernel& kernel, const std::string& variable);

/// CUDA or C text, and what each device has made of it.
class Variant {
  public:
    /// `kernel` gives messages their places.
    Variant(Compiled compiled, std::shared_ptr<const ir::Kernel> kernel);

    const Compiled& compiled() const { return compiled_; }
    const std::string& text() const { return compiled_.text; }

    /// The text as a device has built it: one Module, made of the text and `arguments` when it is first asked for.
    template <class Module, class... Arguments>
    const Module& module(const Arguments&... arguments) const {
        const std::lock_guard lock(mutex_);
        for (const auto& [type, made] : modules_)
            if (type == typeid(Module)) return *static_cast<const Module*>(made.get());
        const auto made = std::make_shared<const Module>(text(), arguments...);
        modules_.emplace_back(typeid(Module), made);
        return *made;
    }

    /// Refuses blocks that need more shared memory than `target` has.
    void check_shared_memory(const Target& target) const;

  private:
    Compiled compiled_;
    std::shared_ptr<const ir::Kernel> kernel_;
    mutable std::mutex mutex_;
    mutable std::vector<std::pair<std::type_index, std::shared_ptr<const void>>> modules_;
};

}  // namespace polyc::driver
