#include "arguments.h"

#include <polyc/transforms.h>

#include "driver/api/kernel_access.h"

namespace polyc::cli {
namespace {

Type default_type(const Kernel& kernel, const std::string& argument) {
    const ir::Kernel& inner = *KernelAccess::unwrap(kernel);
    const auto variable = inner.type_variables.find(inner.variable(argument).type_variable);
    if (variable == inner.type_variables.end()) return Type::F32;
    const auto& allowed = variable->second.allowed;
    return allowed.empty() || contains(allowed, Type::F32) ? Type::F32 : allowed[0];
}

}  // namespace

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
            if (argument.name == name && !argument.type) types.emplace(name, type_name(default_type(kernel, name)));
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
