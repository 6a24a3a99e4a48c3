#pragma once

#include "ir/kernel.h"
#include "support/scalar_types.h"

namespace polyc::codegen {

/// Spells the user's names in CUDA or in C: as they are, unless C++ or CUDA has a use for them.
class Spellings {
  public:
    /// `is_also_reserved` adds the names that another dialect has a use for.
    explicit Spellings(const ir::Kernel& kernel, bool (*is_also_reserved)(const std::string&) = nullptr)
        : kernel_(kernel), is_also_reserved_(is_also_reserved) {}

    const std::string& operator()(const std::string& name);

  private:
    const ir::Kernel& kernel_;
    bool (*is_also_reserved_)(const std::string&);
    std::map<std::string, std::string> spellings_;
    NameSet taken_;
};

inline std::string_view cuda_type(Type type) {
    return facts_of(type).cuda;
}

}  // namespace polyc::codegen
