#include "ir/types/combiners.h"

#include "ir/types/scalars.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::ir {
namespace {

std::vector<Expr> applied(const Combiner& combiner, std::vector<Expr> operands, const std::vector<Expr>& right) {
    append(operands, right);
    Substitution parameters;
    for (std::size_t i = 0; i < operands.size(); ++i) parameters[rule_parameter(combiner.name, i)] = operands[i];
    return mapped(combiner.results, [&](const Expr& result) { return substitute(result, parameters); });
}

}  // namespace

std::shared_ptr<const Combiner> make_combiner(const std::string& name, std::vector<Expr> identity,
                                              const std::vector<Expr>& results, bool is_commutative) {
    const std::size_t count = results.size();
    const auto left = [&](std::size_t i) { return variable(rule_parameter(name, i)); };
    const auto right = [&](std::size_t i) { return left(count + 1 + i); };
    Substitution moved;
    for (std::size_t i = 0; i < count; ++i) moved[rule_parameter(name, count + i)] = right(i);
    Combiner combiner{.name = name, .identity = std::move(identity), .is_commutative = is_commutative};
    for (std::size_t i = 0; i < count; ++i) {
        const Expr with_right = make(Op::Select, {left(count), substitute(results[i], moved), right(i)});
        combiner.results.push_back(make(Op::Select, {right(count), with_right, left(i)}));
    }
    combiner.identity.push_back(integer(0));
    combiner.results.push_back(make(Op::BitOr, {left(count), right(count)}));
    return std::make_shared<const Combiner>(std::move(combiner));
}

std::vector<Expr> combined(const Instruction& instruction, const std::vector<Expr>& left,
                           const std::vector<Expr>& right) {
    if (instruction.step().combiner) return applied(*instruction.step().combiner, left, right);
    const Reduction reduction = instruction.step().reduction;
    if (reduction != Reduction::ArgMin && reduction != Reduction::ArgMax)
        return {make(operator_of(reduction), {left[0], right[0]})};
    const Expr is_better = make(reduction == Reduction::ArgMax ? Op::Greater : Op::Less, {right[0], left[0]});
    const Expr wins_tie = conjunction({make(Op::Equal, {right[0], left[0]}), make(Op::Less, {right[1], left[1]})});
    const Expr wins = make(Op::Or, {is_better, wins_tie});
    return {make(Op::Select, {wins, right[0], left[0]}), make(Op::Select, {wins, right[1], left[1]})};
}

Expr Typer::start_value(const Instruction& instruction, std::size_t accumulator, Type type) const {
    return instruction.step().combiner ? value_as(instruction.step().combiner->identity[accumulator], type)
                                       : identity(instruction.step().reduction, accumulator, type);
}

std::vector<Type> Typer::tuple_types(const Combiner& combiner, const std::vector<Expr>& values) const {
    std::vector<Typed> tuple = mapped(values, [&](const auto& value) { return type(value); });
    const auto widen = [&](const std::vector<Expr>& stored) {
        bool changed = false;
        for (std::size_t i = 0; i < tuple.size(); ++i) {
            const Typed value = type(stored[i]);
            const Typed both{tuple[i].expr, common_type(tuple[i], value), tuple[i].adapts && value.adapts};
            changed = changed || both.type != tuple[i].type || both.adapts != tuple[i].adapts;
            tuple[i] = both;
        }
        return changed;
    };
    // Types only widen, so this ends.
    const auto settle = [&] {
        for (bool changed = true; changed;) {
            const auto operands = mapped(tuple, [&](const auto& part) {
                return part.adapts ? adapting_zero(part.type) : with_type(element("#"), part.type);
            });
            changed = widen(applied(combiner, operands, operands));
        }
    };
    widen(combiner.identity);
    settle();
    // A component that has met only literals, such as a count of 1.0 each, follows the other floats.
    const auto has = [&](Type wanted) {
        return any_of(tuple, [&](const Typed& part) { return !part.adapts && part_of(part.type) == wanted; });
    };
    const Type real = has(Type::F32) && !has(Type::F64) ? Type::F32 : Type::F64;
    for (auto& part : tuple) {
        const Type followed = is_complex(part.type) ? complex_of(real) : real;
        part = {part.expr, part.adapts && is_inexact(part.type) ? followed : part.type};
    }
    settle();
    return mapped(tuple, [](const auto& part) { return part.type; });
}

}  // namespace polyc::ir
