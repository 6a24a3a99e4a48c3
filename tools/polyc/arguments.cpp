#include "arguments.h"

#include <polyc/transforms.h>

namespace polyc::cli {

bool is_input(const ArgumentInfo& argument) {
    return argument.is_array && argument.is_read && !argument.is_written;
}

std::vector<ArgumentInfo> typed_arguments(const Kernel& kernel, const TypeNames& types) {
    return types.empty() ? kernel.arguments() : add_dtypes(kernel, types).arguments();
}

void default_to_f32(const Kernel& kernel, const std::vector<std::string>& names, TypeNames& types) {
    // One at a time, since each may settle others through a type variable or by inference.
    for (const auto& name : names)
        for (const auto& argument : typed_arguments(kernel, types))
            if (argument.name == name && !argument.type) types.emplace(name, "f32");
}

HostArrays copy_of(const HostArrays& arrays) {
    HostArrays copies;
    for (const auto& [name, array] : arrays) copies.emplace(name, array.copy(name));
    return copies;
}

Arguments make_arguments(const Scalars& scalars, HostArrays& arrays) {
    Arguments arguments;
    for (const auto& [name, scalar] : scalars)
        arguments[name] = std::visit([](auto value) { return Argument(value); }, scalar);
    for (auto& [name, array] : arrays) arguments[name] = array.view();
    return arguments;
}

}  // namespace polyc::cli
