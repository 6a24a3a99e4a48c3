#include "driver/launch/index_width.h"

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "support/scalar_types.h"

namespace polyc::driver {
namespace {

using ir::Expr;
using ir::Op;

Expr larger_of(const Expr& a, const Expr& b) {
    return is_integer(a, 1) ? b : is_integer(b, 1) ? a : make(Op::Maximum, {a, b});
}

Expr absolute(const Expr& value) {
    return ir::make({.op = Op::Call, .name = "abs", .args = {value}});
}

/// At least the absolute value, if each Variable stands for its magnitude. Its leaves are at least 1, so only a
/// division can have a part that is larger than itself. Those parts are added to `parts`.
Expr magnitude(const Expr& expr, std::vector<Expr>& parts) {
    if (expr->op == Op::Variable) return ir::variable(expr->name);
    if (expr->op == Op::Integer)
        return ir::integer(std::max({expr->integer, -std::max(expr->integer, -INT64_MAX), std::int64_t{1}}));
    std::vector<Expr> args = expr->args;
    for (auto& arg : args) arg = magnitude(arg, parts);
    if (expr->op == Op::Add || expr->op == Op::Subtract) return make(Op::Add, args);
    if (expr->op == Op::Multiply && is_integer(args[0], 1)) return args[1];
    if (expr->op == Op::Multiply || expr->op == Op::ShiftLeft) return make(expr->op, args);
    if (expr->op == Op::Modulo || (expr->op == Op::FloorDivide && expr->args[1]->op == Op::Integer)) {
        append(parts, args);
        return expr->op == Op::Modulo ? args[1] : quotient_rounded_up(args[0], args[1]);
    }
    Expr largest = ir::integer(1);
    for (const auto& arg : args) largest = larger_of(largest, arg);
    return largest;
}

struct Indices {
    std::vector<Expr> all;
    /// The first and last values of each iname, in terms of the sizes.
    std::map<std::string, std::vector<Expr>> iname_ends;
};

Indices indices_of(const ir::Kernel& kernel) {
    Indices indices;
    const std::function<void(const Expr&, bool)> collect = [&](const Expr& expr, bool is_index_position) {
        if (is_index_position && !has_node(expr, Op::Element) && !has_node(expr, Op::Float))
            return indices.all.push_back(expr);
        for (const auto& arg : expr->args) {
            const bool is_test = (expr->op == Op::Select && &arg == expr->args.data()) || expr->op == Op::And ||
                                 expr->op == Op::Or || expr->op == Op::Not;
            collect(arg, expr->op == Op::Element || is_test);
        }
    };
    const Set* last = nullptr;
    for (const auto& instruction : kernel.instructions) {
        for (const auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
            for (const auto& expr : *list) collect(inline_rules(expr), false);
        if (last != nullptr && last->is_plainly_same(instruction.domain)) continue;
        last = &instruction.domain;
        indices.all.push_back(ir::to_expr(instruction.domain));
        for (const auto& iname : instruction.inames) {
            const Set own = instruction.domain.onto(
                [&](const std::string& name) { return name == iname || kernel.is_parameter(name); });
            const ir::Bounds bounds = ir::bounds_of(own, iname);
            auto& ends = indices.iname_ends[iname];
            for (const auto& end : {bounds.low, bounds.high})
                if (end && !any_of(ends, [&](const Expr& known) { return same(known, end); })) ends.push_back(end);
        }
    }
    for (const auto& name : kernel.arguments) {
        Expr cells = ir::integer(1);
        for (const auto& extent : kernel.variable(name).shape) cells = make(Op::Multiply, {cells, extent});
        indices.all.push_back(cells);
        if (const ir::Variable& array = kernel.variable(name); array.argument().has_declared_strides)
            indices.all.push_back(array.offset(array.shape));
    }
    return indices;
}

/// Nothing if it overflows.
std::optional<std::int64_t> exact_value(const Expr& formula, const ir::Values& values) {
    try {
        return evaluate(formula, values);
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
        return std::nullopt;
    }
}

}  // namespace

Expr is_narrow(const Expr& count) {
    return make(Op::Less, {count, ir::integer(narrow_limit)});
}

Expr quotient_rounded_up(const Expr& count, const Expr& divisor) {
    return make(Op::FloorDivide, {count - ir::integer(1), divisor}) + ir::integer(1);
}

IndexWidth::IndexWidth(const ir::Kernel& kernel) {
    const AnalysisBudget budget;
    Indices indices = indices_of(kernel);
    for (const auto& [iname, ends] : indices.iname_ends) {
        append(indices.all, ends);
        Expr& largest = magnitudes[iname] = ir::integer(1);
        for (const Expr& end : ends)
            if (!is_integer(end, 0)) largest = make(Op::Maximum, {largest, absolute(end)});
        narrow_inames.push_back(make(Op::LessEqual, {ir::variable(iname), ir::integer(highest_integer(Type::I32))}));
    }
    std::vector<Expr> bounds;
    for (const Expr& index : indices.all) bounds.push_back(magnitude(index, bounds));
    NameSet seen;
    while (!bounds.empty()) {
        const Expr bound = bounds.back();
        bounds.pop_back();
        // Each side of a condition is tested by itself.
        if (bound->op == Op::Maximum) {
            append(bounds, bound->args);
        } else if ((bound->op != Op::Integer || bound->integer >= narrow_limit) &&
                   seen.insert(to_string(bound)).second) {
            narrow_indices.push_back(is_narrow(bound));
            for (const auto& name : variables_in(bound))
                if (!magnitudes.contains(name))
                    magnitudes[name] = make(Op::Maximum, {ir::integer(1), absolute(ir::variable(name))});
        }
    }
}

IndexWidth::Needs IndexWidth::needs(const ir::Values& sizes) const {
    ir::Values given = sizes;
    ir::Values largest;
    for (const auto& [name, formula] : magnitudes) {
        for (const auto& size : variables_in(formula)) given.try_emplace(size, 1);
        if (const auto value = exact_value(formula, given)) largest[name] = *value;
    }
    const auto holds = [&](const Expr& condition) { return exact_value(condition, largest) == 1; };
    return {.wide_inames = !all_of(narrow_inames, holds), .wide_indices = !all_of(narrow_indices, holds)};
}

std::optional<IndexWidth> width_after_schedule(const ir::Kernel& scheduled) {
    return scheduled.is_remapped ? std::optional(IndexWidth(scheduled)) : std::nullopt;
}

}  // namespace polyc::driver
