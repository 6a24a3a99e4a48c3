#include "codegen/c/passes/passes.h"

#include "codegen/loop_ir/effects.h"
#include "codegen/lowering/instructions.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

/// This many registers of partial results hide the latency of their operation.
constexpr std::int64_t enough_registers = 4;
constexpr std::int64_t most_registers = 32;

bool reads(const Expr& expr, const std::string& name) {
    return has_node(expr, [&](const Expr& node) { return node->op == Op::Element && node->name == name; });
}

/// Whether all that a statement does with an accumulator is to update it.
bool only_updates(const Statement& outer, const std::string& accumulator) {
    bool result = true;
    visit_statements(outer, [&](const Statement& statement) {
        const auto* assign = std::get_if<Assign>(&statement.action);
        if (assign != nullptr && assign->target->name == accumulator && reduction_step(*assign)) return;
        visit_expressions(statement, [&](const Expr& expr) { result = result && !reads(expr, accumulator); });
    });
    return result;
}

std::int64_t length_of(const For& loop) {
    return loop.end->integer - loop.low->integer;
}

Block in_copies_of(const std::vector<const For*>& loops, Block body) {
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop)
        body = {{For{(*loop)->iname, (*loop)->low, (*loop)->end, true, std::move(body), (*loop)->is_simd}}};
    return body;
}

class PartialResults {
  public:
    explicit PartialResults(FunctionState& state) : state_(state), ranges_(Scope(state).ranges()) {}

    void run(Block& block) {
        Block result;
        for (auto& statement : block) {
            Frame frame{.outermost = &statement};
            if (const auto* loop = std::get_if<For>(&statement.action); loop != nullptr && !loop->is_simd) {
                find_steps(statement, frame);
                note_range(*loop);
            }
            for (Block* inner : inner_blocks(statement)) run(*inner);
            append(result, frame.before);
            result.push_back(std::move(statement));
            append(result, frame.after);
        }
        block = std::move(result);
    }

  private:
    /// A loop that partial results may live through.
    struct Frame {
        const Statement* outermost;
        std::vector<const For*> loops;  ///< From it to the statement at hand.
        /// By accumulator cell and loops, so that the copies of an instruction share them.
        std::map<std::string, Expr> partials;
        Block before;
        Block after;
    };

    void note_range(const For& loop) {
        ranges_[loop.iname] = {range_of(loop.low, ranges_).low, range_of(loop.end - ir::integer(1), ranges_).high};
    }

    void find_steps(Statement& statement, Frame& frame) {
        auto* loop = std::get_if<For>(&statement.action);
        if (loop != nullptr && loop->is_simd) return redirect(*loop, frame);
        if (loop != nullptr) frame.loops.push_back(loop);
        for (Block* inner : inner_blocks(statement))
            for (auto& child : *inner) find_steps(child, frame);
        if (loop != nullptr) frame.loops.pop_back();
    }

    /// The loops whose iterations each get a register. Nothing if the cell cannot be named outside the frame.
    std::optional<std::vector<const For*>> loops_to_keep_apart(const Expr& cell, const Frame& frame) {
        NameSet subscripts = variables_in(cell);
        std::vector<const For*> apart;
        std::int64_t registers = 1;
        for (auto loop = frame.loops.rbegin(); loop != frame.loops.rend(); ++loop) {
            const For& each = **loop;
            const bool is_fixed = each.is_unrolled && each.low->op == Op::Integer && each.end->op == Op::Integer;
            const bool picks_cell = subscripts.contains(each.iname);
            if (picks_cell && !is_fixed) return std::nullopt;
            if (!picks_cell && (!is_fixed || registers * length_of(each) > enough_registers)) continue;
            registers *= length_of(each);
            if (registers > most_registers) return std::nullopt;
            apart.insert(apart.begin(), &each);
            note_range(each);
        }
        // Outside the frame, its guards no longer keep the subscripts in range.
        const ir::Variable& accumulator = state_.kernel.variable(cell->name);
        for (std::size_t axis = 0; axis < cell->args.size(); ++axis)
            if (!range_of(cell->args[axis], ranges_).within(0, accumulator.shape[axis]->integer - 1))
                return std::nullopt;
        const bool has_bounds =
            any_of(subscripts, [&](const std::string& name) { return state_.kernel.variables.contains(name); });
        return has_bounds ? std::nullopt : std::optional(apart);
    }

    void redirect(For& simd, Frame& frame) {
        auto& step = std::get<Assign>(simd.body[0].action);
        const Expr cell = step.target;
        const auto variable = state_.kernel.variables.find(cell->name);
        const auto reduction = reduction_step(step);
        if (!reduction || variable == state_.kernel.variables.end() ||
            variable->second.role != ir::Variable::Role::Accumulator ||
            variable->second.space != ir::AddressSpace::Private || variables_in(cell).contains(simd.iname) ||
            !only_updates(*frame.outermost, cell->name))
            return;
        auto loops = loops_to_keep_apart(cell, frame);
        if (!loops) return;
        loops->push_back(&simd);

        const std::string key = to_string(cell) + join(*loops, "", [](const For* loop) {
                                    return cat(";{},{},{}", loop->iname, loop->low->integer, loop->end->integer);
                                });
        Expr& partial = frame.partials[key];
        if (!partial) partial = add_partial(step, *reduction, *loops, frame);
        step = {partial, with_args(step.value, {partial, step.value->args[1]})};
    }

    Expr add_partial(const Assign& step, ir::Reduction reduction, const std::vector<const For*>& loops, Frame& frame) {
        Storage storage{state_.new_name(step.target->name + "_lanes"), known_type(step.target->type)};
        std::vector<Expr> indices;
        for (const For* loop : loops) {
            storage.extents.push_back(length_of(*loop));
            indices.push_back(ir::variable(loop->iname) - loop->low);
        }
        Expr partial = local_cell(storage.name, storage.type, std::move(indices));
        const Expr nothing = identity(reduction, 0, storage.type);
        frame.before.push_back({Declare{storage}});
        append(frame.before, in_copies_of(loops, {{Assign{partial, nothing}}}));

        // Combining registers is cheap, and combining the lanes of one is not, so that comes last.
        const For* simd = loops.back();
        std::vector<const For*> of_cells;
        std::vector<const For*> of_one_cell;
        for (const For* loop : loops)
            (variables_in(step.target).contains(loop->iname) ? of_cells : of_one_cell).push_back(loop);
        const auto fold = [&](const Expr& into, const Expr& value) {
            return Block{{Assign{into, with_args(step.value, {into, value})}}};
        };
        Block block;
        Expr merged = partial;
        if (of_one_cell.size() > 1) {
            const Storage one{state_.new_name(step.target->name + "_merged"), storage.type, {length_of(*simd)}};
            merged = local_cell(one.name, one.type, {ir::variable(simd->iname)});
            block = {{Declare{one}}};
            append(block, in_copies_of({simd}, {{Assign{merged, nothing}}}));
            append(block, in_copies_of(of_one_cell, fold(merged, partial)));
        }
        append(block, in_copies_of({simd}, fold(step.target, merged)));
        append(frame.after, in_copies_of(of_cells, std::move(block)));
        return partial;
    }

    FunctionState& state_;
    ir::Ranges ranges_;
};

}  // namespace

std::optional<ir::Reduction> reduction_step(const Assign& assign) {
    static const std::map<Op, ir::Reduction> reductions = {{Op::Add, ir::Reduction::Sum},
                                                           {Op::Multiply, ir::Reduction::Product},
                                                           {Op::Minimum, ir::Reduction::Min},
                                                           {Op::Maximum, ir::Reduction::Max}};
    const Expr& value = assign.value;
    if (!reductions.contains(value->op) || !same(value->args[0], assign.target) ||
        reads(value->args[1], assign.target->name))
        return std::nullopt;
    return reductions.at(value->op);
}

void keep_partial_results(FunctionState& state) {
    PartialResults(state).run(state.function.body);
}

}  // namespace polyc::codegen
