#include "codegen/lowering/atomics.h"

#include <cmath>

#include "codegen/lowering/instructions.h"
#include "ir/types/atomics.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

/// Whether a typed value is always one that `narrow`, which is f16 or bf16, holds exactly.
bool is_held_exactly(const Expr& value, Type narrow) {
    constexpr double exact_integers = 256;
    if (value->type == narrow) return true;
    switch (value->op) {
        case Op::Cast:
            return is_float(type_of(value)) && size_of(type_of(value)) > 2 && is_held_exactly(value->args[0], narrow);
        case Op::Negate: return is_float(type_of(value)) && is_held_exactly(value->args[0], narrow);
        case Op::Select: return is_held_exactly(value->args[1], narrow) && is_held_exactly(value->args[2], narrow);
        case Op::Integer: return !is_huge(value) && std::abs(static_cast<double>(value->integer)) <= exact_integers;
        case Op::Float: return std::abs(value->real) <= exact_integers && value->real == std::floor(value->real);
        default: return false;
    }
}

}  // namespace

Expr term_for_vector_atomic(const ir::Kernel& kernel, const Instruction& instruction, Type iname_type) {
    const auto update = atomic_update(kernel, instruction, iname_type);
    if (!update || update->op != Op::Add || update->operand->type != Type::F32) return nullptr;
    const ir::Variable& array = kernel.variable(instruction.targets[0]->name);
    if (array.is_temporary() && array.space != ir::AddressSpace::Global) return nullptr;
    const Type type = known_type(array.type);
    const bool is_exact =
        type == Type::F32 || ((type == Type::F16 || type == Type::BF16) && is_held_exactly(update->operand, type));
    return is_exact ? update->operand : nullptr;
}

std::optional<Block> lower_atomic(const Instruction& instruction, const Scope& scope) {
    FunctionState& state = scope.state();
    const Specialization& specialization = state.program.specialization;
    const auto update = atomic_update(state.kernel, instruction, specialization.iname_type);
    const ir::Variable& array = state.kernel.variable(instruction.targets[0]->name);
    if (!update || (array.is_temporary() && array.space == ir::AddressSpace::Private)) return std::nullopt;
    const Expr target = polish(state.typer.cell(instruction.targets[0]), instruction, scope);
    const Type type = type_of(target);
    const Expr operand = polish(update->operand, instruction, scope);
    if (is_complex(type)) return Block{{Atomic{target, cast(operand, type), "", update->op}}};
    const Type computed = type_of(operand);
    const bool has_instruction = update->op == Op::Add || (!is_float(type) && update->op != Op::Multiply);
    // A GPU adds 16-bit floats only in pairs, so the cells next to this one must be the array's own.
    const bool adds_in_pair = !specialization.target.is_cpu() && !array.is_temporary() && !array.shape.empty() &&
                              array.argument().strides.empty() &&
                              term_for_vector_atomic(state.kernel, instruction, specialization.iname_type);
    if (has_instruction && (computed == type || adds_in_pair)) return Block{{Atomic{target, operand, "", update->op}}};
    const Expr old = local_cell(state.new_name("old"), type);
    const Expr held = local_cell(state.new_name("operand"), computed);
    return Block{{Declare{{held->name, computed}, operand}},
                 {Atomic{target, state.typer.value_as(make(update->op, {old, held}), type), old->name}}};
}

}  // namespace polyc::codegen
