#include "autoschedule/size_classes.h"

#include <bit>

#include "autoschedule/mappings/online/online_sums.h"
#include "ir/accesses.h"

namespace polyc::autoschedule {

NameSet divisors_in(const ir::Kernel& kernel) {
    NameSet divisors;
    const auto add_from = [&](const Expr& node) {
        if ((node->op == Op::FloorDivide || node->op == Op::Modulo) && node->args[1]->op == Op::Variable &&
            kernel.is_parameter(node->args[1]->name))
            divisors.insert(node->args[1]->name);
    };
    for (const auto& entry : accesses_by_variable(kernel))
        for (const auto& access : entry.second)
            for (const auto& index : access.expr->args) visit(inline_rules(index), add_from);
    return divisors;
}

std::string CallClass::key() const {
    const auto range = [](const auto& entry) { return cat("{}<={}", entry.first, entry.second.high.value_or(0)); };
    const auto alias = [](const auto& entry) { return cat("{}={}", entry.first, entry.second); };
    return cat("{};{};{}", join(sizes, ",", range), join(aliases, ",", alias), target.key());
}

ir::Ranges class_of(const ir::Kernel& kernel, const ir::Values& sizes) {
    constexpr int kept_bits = 4;
    constexpr std::int64_t largest_rounded = std::int64_t{1} << 60;
    constexpr std::int64_t longest_exact_row = 512;
    const NameSet divisors = divisors_in(kernel);
    const NameSet rows = row_lengths(kernel);
    ir::Ranges ranges;
    for (const auto& [name, value] : sizes) {
        // A flag decides which instructions have work.
        const auto tests_it = [&, &flag = name](const Instruction& one) { return one.domain.involves(flag); };
        if (!contains(kernel.arguments, name) ||
            (!kernel.variable(name).argument().is_size && !any_of(kernel.instructions, tests_it)))
            continue;
        const bool is_exact = value <= 1 << kept_bits || value > largest_rounded || divisors.contains(name) ||
                              (rows.contains(name) && value <= longest_exact_row);
        const int dropped =
            is_exact ? 0 : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value - 1))) - kept_bits;
        const std::int64_t low = is_exact ? value : ((value - 1) >> dropped << dropped) + 1;
        ranges[name] = {low, low - 1 + (std::int64_t{1} << dropped)};
    }
    return ranges;
}

}  // namespace polyc::autoschedule
