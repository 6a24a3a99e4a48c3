#pragma once

#include "ir/kernel.h"

namespace polyc::codegen {

/// Spells the user's names in CUDA: as they are, unless C++ or CUDA has a use for them.
class CudaNames {
  public:
    explicit CudaNames(const ir::Kernel& kernel) : kernel_(kernel) {}

    const std::string& operator()(const std::string& name);

  private:
    const ir::Kernel& kernel_;
    std::map<std::string, std::string> spellings_;
    NameSet taken_;
};

std::string_view cuda_type(Type type);

}  // namespace polyc::codegen
