#pragma once

#include "codegen/cuda/prelude.h"

namespace polyc::runtime::test {

/// Puts before `code` all of the prelude for tensor cores and pipelines.
inline std::string with_async_prelude(const std::string& code) {
    return codegen::prelude_for(
               "polyc::f16 polyc::bf16 polyc::f8e4m3 polyc::f8e5m2 polyc::pack polyc::Vector polyc::Swizzled "
               "polyc::uniform polyc::Ring "
               "polyc::load_box polyc::store_box polyc::strip polyc::multiply_in_warp polyc::factor "
               "polyc::multiply_in_group") +
           code;
}

}  // namespace polyc::runtime::test
