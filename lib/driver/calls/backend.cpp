#include "driver/calls/backend.h"

#include <numeric>

#include "support/scalar_types.h"

namespace polyc::driver {
namespace {

const Tensor& tensor_of(const Arguments& arguments, const ir::Variable& array) {
    const auto found = arguments.find(array.name);
    if (found == arguments.end()) refuse(array.where, cat("the array '{}' was not passed", array.name));
    return std::get<Tensor>(found->second);
}

/// The arrays that the generated code must not take to be aligned to 16 bytes, and to how many they are.
std::map<std::string, std::int64_t> check_arrays(const ir::Kernel& kernel, const Arguments& arguments,
                                                 const Binding& binding, bool is_gpu) {
    std::map<std::string, std::int64_t> misaligned;
    for (const auto& name : kernel.arguments) {
        const ir::Variable& array = kernel.variable(name);
        if (!array.is_array) continue;
        const Tensor& tensor = tensor_of(arguments, array);
        const bool is_empty = cell_count(tensor_shape(kernel, array, binding)) == 0;

        if (tensor.memory == Memory::Device && !is_gpu)
            refuse(array.where, cat("'{}' is in GPU memory, but the call runs on the CPU", name));
        const std::int64_t alignment = is_empty ? widest_alignment : alignment_of(tensor.data);
        if (alignment < static_cast<std::int64_t>(size_of(tensor.type)))
            refuse(array.where, cat("'{}' starts at an address that is not a multiple of its element size, {}", name,
                                    size_of(tensor.type)));
        // A host tensor's copy on the GPU has its lowest address aligned, and that need not be its first cell's.
        const std::int64_t below =
            binding.layouts.at(name).lowest_offset() * static_cast<std::int64_t>(size_of(tensor.type));
        const bool is_copied = is_gpu && tensor.memory == Memory::Host;
        const std::int64_t usable = is_copied ? std::gcd(below, widest_alignment) : alignment;
        if (usable < widest_alignment) misaligned[name] = usable;
    }
    return misaligned;
}

}  // namespace

Binding bind_on(const Backend& backend, const ir::Kernel& kernel, const Arguments& arguments, const TypeNames& types) {
    Binding binding = bind(kernel, arguments, types, backend.target != nullptr ? backend.target() : Target());
    if (backend.describe_hardware != nullptr) backend.describe_hardware(arguments, binding);
    return binding;
}

Choice choose_on(const Backend& backend, Variants& variants, Binding binding) {
    if (backend.target == nullptr) return variants.choose_for_either(binding);
    // The binding may know better which GPU it is.
    if (!backend.is_gpu) binding.target = backend.target();
    return variants.choose(binding);
}

std::shared_ptr<const PreparedCall> prepare_call(const Backend& backend, Variants& variants, const Arguments& arguments,
                                                 const TypeNames& types) {
    const ir::Kernel& kernel = variants.kernel();
    Choice choice = choose_on(backend, variants, bind_on(backend, kernel, arguments, types));
    require_scalars(kernel, choice.binding, true);
    auto misaligned = check_arrays(kernel, arguments, choice.binding, backend.is_gpu);
    return backend.prepare({variants, arguments, std::move(choice), std::move(misaligned)});
}

}  // namespace polyc::driver
