#include "driver/variants/variant.h"

namespace polyc::driver {

Location where_of(const ir::Kernel& kernel, const std::string& variable) {
    const auto found = kernel.variables.find(variable);
    return found == kernel.variables.end() ? kernel.where : found->second.where;
}

Variant::Variant(Compiled compiled, std::shared_ptr<const ir::Kernel> kernel)
    : compiled_(std::move(compiled)), kernel_(std::move(kernel)) {}

void Variant::check_shared_memory(const Target& target) const {
    // A CPU has no such memory, and takes the limit of a GPU.
    const Target& limiting = target.is_cpu() ? emulated_gpu : target;
    const std::int64_t available = limiting.most_shared_bytes();
    for (const auto& function : compiled_.functions)
        if (function.shared_bytes > available)
            Refusal(where_of(*kernel_, function.largest_shared),
                    cat("a block needs {} bytes of shared memory, {} of them for '{}', but {} has {}",
                        function.shared_bytes, function.largest_shared_bytes, function.largest_shared, limiting.name(),
                        available))
                .help("stage a smaller tile at a time")
                .raise();
}

}  // namespace polyc::driver
