#include "driver/index_width.h"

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

}  // namespace polyc::driver
