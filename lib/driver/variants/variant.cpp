#include "driver/variants/variant.h"

namespace polyc::driver {

std::int64_t shared_bytes_of(const std::string& arch) {
    static constexpr std::array<std::pair<std::string_view, std::int64_t>, 9> kibibytes = {{{"sm_70", 96},
                                                                                            {"sm_72", 96},
                                                                                            {"sm_75", 64},
                                                                                            {"sm_80", 163},
                                                                                            {"sm_86", 99},
                                                                                            {"sm_87", 163},
                                                                                            {"sm_88", 99},
                                                                                            {"sm_89", 99},
                                                                                            {"sm_12", 99}}};
    for (const auto& [prefix, size] : kibibytes)
        if (arch.starts_with(prefix)) return size << 10U;
    return std::int64_t{227} << 10U;
}

Location where_of(const ir::Kernel& kernel, const std::string& variable) {
    const auto found = kernel.variables.find(variable);
    return found == kernel.variables.end() ? kernel.where : found->second.where;
}

Variant::Variant(Compiled compiled, std::shared_ptr<const ir::Kernel> kernel)
    : compiled_(std::move(compiled)), kernel_(std::move(kernel)) {}

std::vector<runtime::EntryPoint> Variant::entry_points() const {
    std::vector<runtime::EntryPoint> entries;
    entries.reserve(compiled_.functions.size());
    for (const auto& function : compiled_.functions) entries.push_back(function.entry);
    return entries;
}

void Variant::check_shared_memory(const std::string& arch) const {
    const std::int64_t available = shared_bytes_of(arch);
    for (const auto& function : compiled_.functions)
        if (function.shared_bytes > available)
            Refusal(where_of(*kernel_, function.largest_shared),
                    cat("a block needs {} bytes of shared memory, {} of them for '{}', but {} has {}",
                        function.shared_bytes, function.largest_shared_bytes, function.largest_shared, arch, available))
                .help("stage a smaller tile at a time")
                .raise();
}

}  // namespace polyc::driver
