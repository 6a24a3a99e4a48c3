#pragma once

namespace polyc::runtime {

/// A hash of the library's sources and of the compiler that built them. The build writes its definition.
const char* build_id();

}  // namespace polyc::runtime
