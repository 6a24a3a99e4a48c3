#include "autoschedule/size_classes.h"

#include <bit>

#include "autoschedule/mappings/online/online_sums.h"
#include "autoschedule/mappings/tensor_products.h"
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
    NameSet divisors = sizes_of_convolutions(kernel);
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

namespace {

using SizeRule = SizeClasses::Rule;

constexpr SizeRule always_exact = {.exact_up_to = std::numeric_limits<std::int64_t>::max()};
/// The rows of an online sum are compiled for their length.
constexpr SizeRule head_size = {.exact_up_to = 512, .classes_per_doubling = 8};
/// How many tokens or sequences there are. While they are few, any plan is soon done.
constexpr SizeRule count_of_results = {.exact_up_to = 2, .doubling_up_to = 512, .classes_per_doubling = 4};
/// Such as the length of a prompt, or a few heads that share their keys.
constexpr SizeRule middle_of_results = {.exact_up_to = 16, .classes_per_doubling = 4};
/// Such as the length of a cache of keys, which bounds no grid and no row.
constexpr SizeRule count_of_terms = {.exact_up_to = 4};
/// A row that is held in registers takes as many as the longest of its class.
constexpr SizeRule any_other_size = {.exact_up_to = 16, .classes_per_doubling = 8};

/// By the axes whose extents have the size in them.
SizeRule rule_for(const ir::Kernel& kernel, const std::string& size) {
    const NameSet written = kernel.written_variables();
    bool is_extent = false;
    bool is_in_results = false;
    bool is_in_middle = false;
    for (const auto& name : kernel.arguments) {
        const std::vector<Expr>& shape = kernel.variable(name).shape;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const NameSet sizes = variables_in(shape[axis]);
            if (!sizes.contains(size)) continue;
            // An extent of several sizes may hide a row.
            if ((axis > 0 && axis + 1 == shape.size()) || sizes.size() > 1) return any_other_size;
            is_extent = true;
            is_in_results = is_in_results || written.contains(name);
            is_in_middle = is_in_middle || axis > 0;
        }
    }
    if (!is_extent) return any_other_size;
    return !is_in_results ? count_of_terms : is_in_middle ? middle_of_results : count_of_results;
}

/// The small extents of the large arrays whose rows are short, and are no whole vectors.
NameSet sizes_of_short_rows(const std::vector<std::vector<Expr>>& shapes, const ir::Values& sizes) {
    constexpr double least_cells = 1 << 22;
    NameSet names;
    for (const auto& shape : shapes) {
        const auto length = [&](const Expr& extent) { return extent ? evaluate(extent, sizes).value_or(0) : 0; };
        if (length(shape.back()) > longest_short_row || length(shape.back()) % 8 == 0) continue;
        double cells = 1;
        for (const auto& extent : shape) cells *= static_cast<double>(length(extent));
        for (const auto& extent : shape)
            if (cells >= least_cells && length(extent) <= longest_short_row) names.merge(variables_in(extent));
    }
    return names;
}

}  // namespace

std::string CallClass::key() const {
    const auto range = [](const auto& entry) {
        return cat("{}<={}<={}", entry.second.low.value_or(0), entry.first, entry.second.high.value_or(0));
    };
    const auto alias = [](const auto& entry) { return cat("{}={}", entry.first, entry.second); };
    return cat("{};{};{}", join(sizes, ",", range), join(aliases, ",", alias), target.key());
}

SizeClasses::SizeClasses(const ir::Kernel& kernel) {
    const NameSet fixed = sizes_to_fix(kernel);
    const NameSet rows = row_lengths(kernel);
    for (const auto& name : kernel.arguments) {
        if (const auto& shape = kernel.variable(name).shape; shape.size() > 1) shapes_.push_back(shape);
        // A flag decides which instructions have work.
        const auto tests_it = [&](const Instruction& one) { return one.domain.involves(name); };
        if (!kernel.variable(name).argument().is_size && !any_of(kernel.instructions, tests_it)) continue;
        rules_[name] = fixed.contains(name) ? always_exact : rows.contains(name) ? head_size : rule_for(kernel, name);
    }
}

ir::Ranges SizeClasses::around(const ir::Values& sizes) const {
    constexpr std::int64_t largest_rounded = std::int64_t{1} << 60;
    const NameSet short_rows = sizes_of_short_rows(shapes_, sizes);
    ir::Ranges ranges;
    for (const auto& [name, rule] : rules_) {
        if (!sizes.contains(name)) continue;
        const std::int64_t value = sizes.at(name);
        ranges[name] = {value, value};
        if (value <= rule.exact_up_to || value > largest_rounded || short_rows.contains(name)) continue;
        const auto below = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(value - 1)));
        const std::int64_t width = value <= rule.doubling_up_to ? below : below / rule.classes_per_doubling;
        const std::int64_t low = (value - 1) / width * width + 1;
        ranges[name] = {low, low + width - 1};
    }
    return ranges;
}

}  // namespace polyc::autoschedule
