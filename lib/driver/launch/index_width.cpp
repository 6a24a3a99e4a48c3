#include "driver/launch/index_width.h"

#include <cmath>

#include "ir/accesses.h"
#include "ir/affine_conversion.h"

namespace polyc::driver {
namespace {

using ir::Expr;
using ir::Op;
using Magnitudes = std::map<std::string, double>;

/// At least the absolute value. Raises `largest` to that of each part.
double magnitude(const Expr& expr, const Magnitudes& known, double& largest) {
    const double a = expr->args.empty() ? 0 : magnitude(expr->args[0], known, largest);
    const double b = expr->args.size() < 2 ? 0 : magnitude(expr->args[1], known, largest);
    const double c = expr->args.size() < 3 ? 0 : magnitude(expr->args[2], known, largest);
    double result = std::max({a, b, c});
    if (expr->op == Op::Integer) result = std::fabs(static_cast<double>(expr->integer));
    if (expr->op == Op::Variable) result = known.contains(expr->name) ? known.at(expr->name) : 1;
    if (expr->op == Op::Add || expr->op == Op::Subtract) result = a + b;
    if (expr->op == Op::Multiply) result = a * b;
    if (expr->op == Op::ShiftLeft) result = a * std::exp2(b);
    if (expr->op == Op::FloorDivide && expr->args[1]->op == Op::Integer) result = std::ceil(a / std::max(b, 1.0));
    if (expr->op == Op::Modulo) result = b;
    largest = std::max(largest, result);
    return result;
}

/// `magnitude` as a formula. Its leaves are at least 1, so only a division can have a part that is larger than itself.
/// Those parts are added to `parts`.
Expr magnitude_formula(const Expr& expr, std::vector<Expr>& parts) {
    if (expr->op == Op::Variable) return expr;
    if (expr->op == Op::Integer)
        return ir::integer(std::max({expr->integer, -std::max(expr->integer, -INT64_MAX), std::int64_t{1}}));
    std::vector<Expr> args = expr->args;
    for (auto& arg : args) arg = magnitude_formula(arg, parts);
    if (expr->op == Op::Add || expr->op == Op::Subtract) return args[0] + args[1];
    if (expr->op == Op::Multiply) return args[0] * args[1];
    if (expr->op == Op::ShiftLeft) return make(Op::ShiftLeft, args);
    if (expr->op == Op::Modulo || (expr->op == Op::FloorDivide && expr->args[1]->op == Op::Integer)) {
        append(parts, args);
        return expr->op == Op::Modulo ? args[1] : make(Op::FloorDivide, args) + ir::integer(1);
    }
    Expr largest = ir::integer(1);
    for (const auto& arg : args)
        if (!is_integer(arg, 1)) largest = is_integer(largest, 1) ? arg : make(Op::Maximum, {largest, arg});
    return largest;
}

}  // namespace

IndexWidth::IndexWidth(const ir::Kernel& kernel) {
    const std::function<void(const Expr&, bool)> collect = [&](const Expr& expr, bool is_index_position) {
        if (is_index_position && !has_node(expr, Op::Element) && !has_node(expr, Op::Float))
            return indices_.push_back(expr);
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
        indices_.push_back(ir::to_expr(instruction.domain));
        for (const auto& iname : instruction.inames) {
            const Set own = instruction.domain.onto(
                [&](const std::string& name) { return name == iname || kernel.is_parameter(name); });
            const ir::Bounds bounds = ir::bounds_of(own, iname);
            for (const auto& end : {bounds.low, bounds.high})
                if (end) iname_ends_.emplace_back(iname, end);
        }
    }
    for (const auto& name : kernel.arguments) {
        Expr cells = ir::integer(1);
        for (const auto& extent : kernel.variable(name).shape) cells = make(Op::Multiply, {cells, extent});
        indices_.push_back(cells);
    }
}

IndexWidth::Reach IndexWidth::reach(const ir::Values& sizes) const {
    Reach result;
    Magnitudes known;
    for (const auto& [name, value] : sizes) known[name] = std::fabs(static_cast<double>(value));
    for (const auto& [iname, end] : iname_ends_) {
        const double bound = magnitude(end, known, result.arithmetic);
        const auto exact = evaluate(end, sizes);
        double& largest = known[iname];
        largest = std::max(largest, exact ? std::fabs(static_cast<double>(*exact)) : bound);
        result.inames = std::max(result.inames, largest);
    }
    for (const auto& index : indices_) magnitude(index, known, result.arithmetic);
    return result;
}

IndexWidth::Formulas IndexWidth::formulas() const {
    Formulas result;
    std::vector<Expr> indices = indices_;
    NameSet seen;
    for (const auto& [iname, end] : iname_ends_) {
        if (!seen.insert(cat("{} {}", iname, to_string(end))).second) continue;
        indices.push_back(end);
        const Expr absolute = ir::make({.op = Op::Call, .name = "abs", .args = {end}});
        Expr& largest = result.inames[iname];
        largest = largest ? make(Op::Maximum, {largest, absolute}) : absolute;
    }
    for (const auto& index : indices) {
        // Each side of a condition has a line of its own.
        std::vector<Expr> pending = {magnitude_formula(index, result.arithmetic)};
        while (!pending.empty()) {
            const Expr bound = pending.back();
            pending.pop_back();
            if (bound->op == Op::Maximum) append(pending, bound->args);
            if (bound->op != Op::Maximum) result.arithmetic.push_back(bound);
        }
    }
    return result;
}

}  // namespace polyc::driver
