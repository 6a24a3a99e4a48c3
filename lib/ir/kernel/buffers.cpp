#include "ir/kernel/buffers.h"

namespace polyc::ir {
namespace {

Expr has_no_cells(const Variable& array) {
    const auto is_empty = [](const Expr& extent) { return make(Op::LessEqual, {extent, integer(0)}); };
    return array.shape.empty() ? boolean(false) : fold(Op::Or, mapped(array.shape, is_empty));
}

/// From the array's first cell to the one that is farthest up, or farthest down.
Expr reach_of(const Variable& array, Op side) {
    Expr reach = array.argument().start ? array.argument().start : integer(0);
    for (std::size_t axis = 0; axis < array.shape.size(); ++axis)
        reach = reach + make(side, {array.argument().strides[axis], integer(0)}) * (array.shape[axis] - integer(1));
    return reach;
}

/// Whether a step along an axis goes past all that the axes with shorter steps cover.
Expr steps_clear(const Variable& array, std::size_t axis) {
    const auto step = [&](std::size_t along) {
        const Expr& stride = array.argument().strides[along];
        return make(Op::Maximum, {stride, make(Op::Negate, {stride})});
    };
    Expr covered = integer(0);
    for (std::size_t other = 0; other < array.shape.size(); ++other)
        if (other != axis)
            covered = covered + make(Op::Select, {make(Op::LessEqual, {step(other), step(axis)}),
                                                  step(other) * (array.shape[other] - integer(1)), integer(0)});
    return make(Op::Or,
                {make(Op::LessEqual, {array.shape[axis], integer(1)}), make(Op::Greater, {step(axis), covered})});
}

}  // namespace

Expr buffer_cells(const Variable& array) {
    if (array.argument().has_declared_strides)
        return make(Op::Select, {has_no_cells(array), integer(0), reach_of(array, Op::Maximum) + integer(1)});
    return array.shape.empty() ? integer(1) : fold(Op::Multiply, array.shape);
}

std::vector<Demand> demands_on_strides(const Variable& array, bool is_written) {
    if (!array.argument().has_declared_strides) return {};
    const auto unless_empty = [&](const Expr& condition) { return make(Op::Or, {has_no_cells(array), condition}); };
    std::vector<Demand> demands = {{unless_empty(make(Op::GreaterEqual, {reach_of(array, Op::Minimum), integer(0)})),
                                    cat("'{}' would reach below the start of its buffer", array.name)}};
    for (std::size_t axis = 0; is_written && axis < array.shape.size(); ++axis)
        demands.push_back({unless_empty(steps_clear(array, axis)),
                           cat("'{}' must not overlap itself, since the kernel writes it", array.name)});
    return demands;
}

std::string array_asked_for(const Variable& size) {
    const Expr& formula = size.argument().formula;
    return formula && formula->op == Op::Element ? formula->name : "";
}

std::string presence_of(const Kernel& kernel, const std::string& array) {
    for (const auto& name : kernel.arguments)
        if (array_asked_for(kernel.variable(name)) == array) return name;
    return "";
}

}  // namespace polyc::ir
