#include "autoschedule/size_classes.h"

#include <bit>

#include "autoschedule/mappings/online/online_sums.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

/// The parameters that multiply loops in the subscripts of an array, if all would be affine without them.
NameSet flat_strides(const ir::Kernel& kernel, const std::vector<ir::Access>& accesses) {
    const auto is_loop = [&](const std::string& name) { return !kernel.is_parameter(name); };
    std::vector<Expr> subscripts;
    for (const auto& access : accesses) append(subscripts, access.expr->args);
    ir::Substitution strides;
    for (const auto& subscript : subscripts) {
        if (!is_index(subscript)) return {};
        visit(subscript, [&](const Expr& node) {
            if (node->op != Op::Multiply || is_affine(node) || !any_of(variables_in(node), is_loop)) return;
            for (const auto& name : variables_in(node))
                if (!is_loop(name)) strides[name] = ir::integer(2);
        });
    }
    const auto becomes_affine = [&](const Expr& subscript) { return is_affine(substitute(subscript, strides)); };
    return all_of(subscripts, becomes_affine) ? to_name_set(keys(strides)) : NameSet();
}

}  // namespace

NameSet sizes_to_fix(const ir::Kernel& kernel) {
    NameSet divisors;
    const auto add_from = [&](const Expr& node) {
        if ((node->op == Op::FloorDivide || node->op == Op::Modulo) && node->args[1]->op == Op::Variable &&
            kernel.is_parameter(node->args[1]->name))
            divisors.insert(node->args[1]->name);
    };
    const auto is_plain_write = [&](const ir::Access& access) {
        return access.is_write && !kernel.instructions[access.instruction].assignment().is_atomic;
    };
    for (const auto& entry : accesses_by_variable(kernel)) {
        for (const auto& access : entry.second)
            for (const auto& index : access.expr->args) visit(inline_rules(index), add_from);
        if (any_of(entry.second, is_plain_write)) divisors.merge(flat_strides(kernel, entry.second));
    }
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
    const NameSet fixed = sizes_to_fix(kernel);
    const NameSet rows = row_lengths(kernel);
    ir::Ranges ranges;
    for (const auto& [name, value] : sizes) {
        // A flag decides which instructions have work.
        const auto tests_it = [&, &flag = name](const Instruction& one) { return one.domain.involves(flag); };
        if (!contains(kernel.arguments, name) ||
            (!kernel.variable(name).argument().is_size && !any_of(kernel.instructions, tests_it)))
            continue;
        const bool is_exact = value <= 1 << kept_bits || value > largest_rounded || fixed.contains(name) ||
                              (rows.contains(name) && value <= longest_exact_row);
        const int dropped =
            is_exact ? 0 : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value - 1))) - kept_bits;
        const std::int64_t low = is_exact ? value : ((value - 1) >> dropped << dropped) + 1;
        ranges[name] = {low, low - 1 + (std::int64_t{1} << dropped)};
    }
    return ranges;
}

}  // namespace polyc::autoschedule
