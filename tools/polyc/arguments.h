#pragma once

// What `run` and `check` need to know about a kernel's arguments.

#include <polyc/function.h>

#include <map>
#include <string>
#include <vector>

#include "files/host_array.h"

namespace polyc::cli {

using HostArrays = std::map<std::string, HostArray>;
using Scalars = std::map<std::string, Scalar>;

/// An array that is read and never written.
bool is_input(const ArgumentInfo& argument);

/// The kernel's arguments once it has these types.
std::vector<ArgumentInfo> typed_arguments(const Kernel& kernel, const TypeNames& types);

/// Adds `f32` to `types` for each of `names`, in turn, whose type is still open. Where a list of types lacks `f32`,
/// it adds the first of that list.
void default_to_f32(const Kernel& kernel, const std::vector<std::string>& names, TypeNames& types);

HostArrays copy_of(const HostArrays& arrays);

/// The tensors point into `arrays`.
Arguments make_arguments(const Scalars& scalars, HostArrays& arrays);

}  // namespace polyc::cli
