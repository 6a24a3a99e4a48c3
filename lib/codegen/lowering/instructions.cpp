#include "codegen/lowering/instructions.h"

#include "codegen/cuda/matrices/tensor_cores.h"
#include "codegen/cuda/pipelines/bulk_stores.h"
#include "codegen/lowering/atomics.h"
#include "codegen/lowering/scans.h"
#include "ir/affine_conversion.h"
#include "ir/types/origins.h"
#include "schedule/block_scans.h"
#include "schedule/copies.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

using ir::Reduction;

Expr typed(Op op, std::vector<Expr> args, Type type) {
    return ir::make({.op = op, .type = type, .args = std::move(args)});
}

/// Splits leave `(8 * outer + lane) % 2` in values too.
Expr simplify_quotients(const Expr& value, const Scope& scope) {
    const FunctionState& state = scope.state();
    const Type iname_type = state.program.specialization.iname_type;
    return rewrite(value, [&](const Expr& node) {
        if ((node->op != Op::FloorDivide && node->op != Op::Modulo) || !is_index(node) || !to_affine(node)) return node;
        bool has_iname_type = has_node(node, Op::Variable);
        Expr model;
        visit(node, [&](const Expr& part) {
            if (part->op == Op::Variable && state.kernel.is_parameter(part->name)) has_iname_type = false;
            if (part->op == Op::Integer && (!fits(part->integer, Type::I32) || type_of(part) != Type::I32))
                has_iname_type = false;
            if (part->origin.typed_like) model = part->origin.typed_like;
            if (model && model->type != iname_type) has_iname_type = false;
        });
        if (!has_iname_type) return node;
        const Expr simple = simplify(node, scope.ranges());
        return simple->op == Op::Integer ? with_type(simple, iname_type) : typed_like(simple, model);
    });
}

Expr polished_cell(const Expr& target, const Instruction& instruction, const Scope& scope) {
    return polish(scope.state().typer.cell(target), instruction, scope);
}

std::vector<Expr> polished_targets(const Instruction& instruction, const Scope& scope) {
    return mapped(instruction.targets, [&](const Expr& cell) { return polished_cell(cell, instruction, scope); });
}

Block lower_tuple_update(const Instruction& instruction, const Scope& scope) {
    FunctionState& state = scope.state();
    const std::vector<Expr> so_far = polished_targets(instruction, scope);
    std::vector<Expr> next;
    Block block;
    for (const auto& value : instruction.values) {
        const Storage storage{state.new_name("next"), type_of(so_far[next.size()])};
        block.push_back({Declare{storage, polish(state.typer.value_as(value, storage.type), instruction, scope)}});
        next.push_back(local_cell(storage.name, storage.type));
    }
    append(block, combine(instruction, so_far, so_far, next, state));
    return block;
}

Block lower_argument_update(const Instruction& instruction, const Scope& scope) {
    FunctionState& state = scope.state();
    const Expr best = polished_cell(instruction.targets[0], instruction, scope);
    const Expr best_index = polished_cell(instruction.targets[1], instruction, scope);
    const Expr candidate = local_cell(state.new_name("candidate"), type_of(best));
    const Expr index = polish(state.typer.value_as(instruction.values[1], type_of(best_index)), instruction, scope);
    // Of equal values the lowest index wins, so that the order of updates does not matter.
    const Expr is_better = typed(instruction.step().reduction == Reduction::ArgMax ? Op::Greater : Op::Less,
                                 {candidate, best}, Type::Bool);
    const Expr wins_tie = ir::conjunction(
        {typed(Op::Equal, {candidate, best}, Type::Bool), typed(Op::Less, {index, best_index}, Type::Bool)});
    return {{Declare{{candidate->name, type_of(best)}, stored_value(instruction, scope)}},
            {If{typed(Op::Or, {is_better, wins_tie}, Type::Bool),
                {{Assign{best, candidate}}, {Assign{best_index, index}}}}}};
}

std::optional<AsyncCopy> lower_async_copy(const Instruction& instruction, const Scope& scope) {
    FunctionState& state = scope.state();
    if (!state.plan.is_asynchronous(instruction) || state.program.specialization.target.is_cpu()) return std::nullopt;
    const Expr target = polished_cell(instruction.targets[0], instruction, scope);
    const auto width = static_cast<std::int64_t>(size_of(type_of(target)));
    if (width < AsyncCopy::least_width) return std::nullopt;
    state.function.has_async_copies = true;
    const schedule::PlainCopy copy = schedule::as_plain_copy(instruction).value_or(schedule::PlainCopy());
    const Set is_read = copy.condition ? may_be(copy.condition, true) : Set();
    return AsyncCopy{target, polished_cell(copy.source, instruction, scope), 1, width,
                     scope.is_certain(is_read) ? nullptr : scope.test(is_read)};
}

Block lower_finish(const Instruction& instruction, const Scope& scope) {
    FunctionState& state = scope.state();
    const std::vector<Expr> cells = polished_targets(instruction, scope);
    if (instruction.step().is_scan) return lower_scan(instruction, cells, scope);
    AllReduce reduce{cells, instruction.step(), thread_group(state, cells[0]->name)};
    if (state.plan.reduces_across_cluster(cells[0]->name)) reduce.blocks = state.function.launch.cluster_blocks();
    if (instruction.step().combiner) {
        Block block = lower_scan(instruction, cells, scope);
        if (reduce.blocks > 1) block.push_back({reduce});
        return block;
    }
    const bool is_direct = reduce.is_within_warp() || state.program.specialization.target.is_cpu();
    return is_direct ? one_value_at_a_time(reduce, state) : Block{{reduce}};
}

Block lower_action(const Instruction& instruction, const Scope& scope) {
    const FunctionState& state = scope.state();
    switch (instruction.kind) {
        case Instruction::Kind::Assign:
            if (auto copy = lower_async_copy(instruction, scope)) return {{std::move(*copy)}};
            if (auto update = lower_atomic(instruction, scope)) return std::move(*update);
            return {
                {Assign{polished_cell(instruction.targets[0], instruction, scope), stored_value(instruction, scope)}}};
        case Instruction::Kind::Start: {
            Block block;
            for (std::size_t i = 0; i < instruction.targets.size(); ++i) {
                const Expr accumulator = polished_cell(instruction.targets[i], instruction, scope);
                block.push_back({Assign{accumulator, state.typer.start_value(instruction, i, type_of(accumulator))}});
            }
            return block;
        }
        case Instruction::Kind::Update: {
            if (instruction.step().combiner) return lower_tuple_update(instruction, scope);
            if (instruction.targets.size() > 1) return lower_argument_update(instruction, scope);
            const Expr folded = state.typer.fold(instruction.step().reduction, instruction.targets[0],
                                                 simplify_quotients(instruction.values[0], scope));
            return {{Assign{polished_cell(instruction.targets[0], instruction, scope),
                            polish(folded, instruction, scope)}}};
        }
        case Instruction::Kind::Finish: return lower_finish(instruction, scope);
        case Instruction::Kind::LocalBarrier: return {{Barrier{}}};
        default: return {};
    }
}

}  // namespace

bool is_collective(const schedule::Plan& plan, std::size_t index) {
    const Instruction& instruction = plan.kernel.instructions[index];
    if (instruction.kind == Instruction::Kind::LocalBarrier || !tensor_core_iname(plan.kernel, instruction).empty() ||
        stores_in_bulk(plan, instruction))
        return true;
    // The Start is with it, so that the threads outside the domain bring the identity.
    const bool frames_reduction =
        instruction.kind == Instruction::Kind::Start || instruction.kind == Instruction::Kind::Finish;
    return frames_reduction && (plan.is_all_reduce(instruction.targets[0]->name) ||
                                !schedule::scanned_grid_axes(plan, instruction.targets[0]->name).empty());
}

Block one_value_at_a_time(const AllReduce& reduce, FunctionState& state) {
    if (reduce.group.threads == 1) return {};
    if (reduce.cells.size() == 1) return {{reduce}};
    const Reduction reduction = reduce.step.reduction;
    const Expr& value = reduce.cells[0];
    const Expr& index = reduce.cells[1];
    const Expr own = local_cell(state.new_name("own_best"), type_of(value));
    return {
        {Declare{{own->name, type_of(own)}, value}},
        {AllReduce{{value}, {reduction == Reduction::ArgMax ? Reduction::Max : Reduction::Min}, reduce.group}},
        {If{typed(Op::NotEqual, {own, value}, Type::Bool), {{Assign{index, identity(reduction, 1, type_of(index))}}}}},
        {AllReduce{{index}, {Reduction::Min}, reduce.group}}};
}

Expr local_cell(const std::string& name, Type type, std::vector<Expr> indices) {
    return with_type(element(name, std::move(indices)), type);
}

Expr polish(const Expr& typed, const Instruction& instruction, const Scope& scope) {
    const ir::Kernel& kernel = scope.state().kernel;
    std::vector<Expr> args = typed->args;
    if (typed->op == Op::Select && !args[0]->type) {
        const Set holds = may_be(args[0], true);
        if (scope.is_certain(holds)) return polish(args[1], instruction, scope);
        if (!scope.is_possible(holds)) return polish(args[2], instruction, scope);
    }
    for (std::size_t i = 0; i < args.size(); ++i) {
        const bool is_subscript = typed->op == Op::Element && kernel.variables.contains(typed->name);
        const Expr extent = is_subscript ? kernel.variable(typed->name).shape[i] : nullptr;
        const bool is_masked_into_range =
            extent && extent->op == Op::Integer && range_of(args[i], scope.ranges()).within(0, extent->integer - 1);
        const bool needs_check =
            extent && !is_masked_into_range && (args[i]->type || !is_provable(kernel, instruction, args[i], extent));
        args[i] = args[i]->type ? polish(args[i], instruction, scope) : scope.tidy(args[i]);
        if (needs_check) args[i] = ir::make({.op = Op::InRange, .name = typed->name, .args = {args[i], extent}});
    }
    return with_args(typed, std::move(args));
}

Expr stored_value(const Instruction& instruction, const Scope& scope) {
    const FunctionState& state = scope.state();
    const ir::Variable& target = state.kernel.variable(instruction.targets[0]->name);
    const Type type = known_type(target.type);
    // A derived bound is part of subscripts, so it is index arithmetic too.
    if (target.role == ir::Variable::Role::Derived && scope.ranges().contains(target.name))
        return cast(instruction.values[0], type);
    return polish(state.typer.value_as(simplify_quotients(instruction.values[0], scope), type), instruction, scope);
}

Block lower_instruction(const Instruction& instruction, const Scope& scope) {
    scope.state().count_statements(scope.copies(), instruction.where);
    Block block = lower_action(instruction, scope);
    if (instruction.kind == Instruction::Kind::LocalBarrier) return block;
    const auto conditions = mapped(instruction.predicates, [&](const auto& predicate) {
        return polish(scope.state().typer.condition(predicate), instruction, scope);
    });
    return branch(ir::conjunction(conditions), std::move(block));
}

}  // namespace polyc::codegen
