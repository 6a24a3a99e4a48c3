#include "ir/types/atomics.h"

#include "ir/accesses.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::ir {
namespace {

Expr typed(Op op, std::vector<Expr> args) {
    const std::optional<Type> type = args[0]->type;
    return make({.op = op, .type = type, .args = std::move(args)});
}

/// What a typed chain of `op` combines `target` with. Null if `target` is not one of its links.
Expr other_links(const Expr& chain, Op op, const Expr& target) {
    const bool subtracts = op == Op::Add && chain->op == Op::Subtract;
    if (chain->op != op && !subtracts) return nullptr;
    for (std::size_t side = 0; side < (subtracts ? 1 : 2); ++side) {
        const Expr& link = chain->args[side];
        Expr other = subtracts ? typed(Op::Negate, {chain->args[1]}) : chain->args[1 - side];
        const bool is_widened = link->op == Op::Cast && link->type != link->args[0]->type &&
                                size_of(known_type(link->type)) >= size_of(known_type(target->type)) &&
                                is_inexact(known_type(link->type)) == is_inexact(known_type(target->type));
        if (same(is_widened ? link->args[0] : link, target)) return other;
        if (const Expr rest = other_links(link, op, target)) return typed(op, {rest, other});
    }
    return nullptr;
}

}  // namespace

std::optional<AtomicUpdate> atomic_update(const Kernel& kernel, const Instruction& instruction, Type iname_type) {
    if (!instruction.assignment().is_atomic || instruction.kind != Instruction::Kind::Assign) return std::nullopt;
    const Typer typer(kernel, iname_type);
    const Expr target = typer.cell(instruction.targets[0]);
    const Type type = known_type(target->type);
    // A GPU has no atomic access to a single byte.
    if (size_of(type) == 1) return std::nullopt;
    const Expr stored = typer.value_as(instruction.values[0], type);
    const Expr value = stored->op == Op::Cast ? stored->args[0] : stored;
    const Op op = value->op == Op::Subtract ? Op::Add : value->op;
    // The parts of a complex number are updated one by one, which only a sum allows.
    if (is_complex(type) && op != Op::Add) return std::nullopt;
    // Sums, products and bits wrap alike in any order, but which of two values is less changes as they wrap.
    const bool compares = op == Op::Minimum || op == Op::Maximum;
    const bool commutes = compares ? value == stored || is_float(type)
                                   : contains(std::array{Op::Add, Op::Multiply, Op::BitAnd, Op::BitOr, Op::BitXor}, op);
    const Expr operand = commutes ? other_links(value, op, target) : nullptr;
    if (!operand) return std::nullopt;
    Instruction rest = instruction;
    rest.values = {operand};
    return variables_read(rest).contains(target->name) ? std::nullopt : std::optional(AtomicUpdate{op, operand});
}

bool updates_commute(const Kernel& kernel, const std::string& array, const Instruction& a, const Instruction& b) {
    if (!a.assignment().is_atomic || !b.assignment().is_atomic || !a.writes(array) || !b.writes(array)) return false;
    const auto first = atomic_update(kernel, a, Type::I32);
    const auto second = atomic_update(kernel, b, Type::I32);
    return first && second && first->op == second->op;
}

}  // namespace polyc::ir
