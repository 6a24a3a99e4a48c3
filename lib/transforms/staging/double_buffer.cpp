// double_buffer: each iteration of a loop fills a tile for the next one, while it uses the tile's other copy.

#include "ir/affine_conversion.h"
#include "schedule/copies.h"
#include "transforms/calls.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

void require_tile_in_loop(const ir::Kernel& kernel, const std::string& tile, const std::string& iname) {
    require_tile(kernel, tile);
    for (const auto& instruction : kernel.instructions) {
        if (instruction.has_bound(tile)) refuse({}, cat("'{}' bounds a loop, so it cannot be filled ahead", tile));
        if (!touches(instruction, tile)) continue;
        if (!instruction.has_iname(iname))
            Refusal({}, cat("'{}' is not filled anew in each iteration of '{}'", tile, iname))
                .help("name the innermost sequential loop around its copy")
                .raise();
        if (instruction.writes(tile) && instruction.assignment().runs_ahead)
            refuse({}, cat("'{}' is double-buffered already", tile));
        const auto sets_its_bound = [&](const Instruction& other) {
            return other.has_iname(iname) && !other.targets.empty() && instruction.has_bound(other.targets[0]->name);
        };
        if (instruction.writes(tile) && any_of(kernel.instructions, sets_its_bound))
            refuse({}, cat("'{}' cannot be filled ahead, since each iteration sets a bound of its copy anew", tile));
    }
}

/// Where the loop starts for a tile's fills, in terms of the parameters.
Affine first_iteration(const ir::Kernel& kernel, const std::string& tile, const std::string& iname) {
    Set values = Set::empty();
    for (const auto& fill : kernel.instructions)
        if (fill.writes(tile)) values = values | projected(kernel, fill.domain & kernel.context(), {iname});
    if (const auto low = values.range(Affine::name(iname)).low) return Affine::number(*low);
    const Expr low = ir::bounds_of(values, iname).low;
    const auto first = low ? to_affine(low) : std::nullopt;
    if (!first) refuse({}, cat("the loop over '{}' has no first iteration that is known before the launch", iname));
    return *first;
}

/// Makes an instruction do what it did in the iteration `value`, which may involve `iname`.
void take_iteration(Instruction& instruction, const std::string& iname, const Affine& value) {
    const std::string old = "#iteration";
    instruction.rewrite([&](const Expr& expr) { return substitute(expr, {{iname, ir::to_expr(value)}}); });
    instruction.domain = instruction.domain.renamed([&](const std::string& name) { return name == iname ? old : name; })
                             .substituted(old, value);
}

/// Gives the reductions among some instructions accumulators of their own.
void renew_accumulators(ir::Kernel& kernel, std::vector<Instruction>& steps) {
    std::map<std::string, std::string> names;
    for (const auto& step : steps) {
        for (const auto& target : step.targets) {
            ir::Variable variable = kernel.variable(target->name);
            if (variable.role != ir::Variable::Role::Accumulator || names.contains(target->name)) continue;
            variable.name = names[target->name] = kernel.fresh_name(target->name + "_first");
            kernel.variables[variable.name] = variable;
        }
    }
    for (auto& step : steps)
        for (const auto& entry : names)
            rewrite_cells(step, entry.first,
                          [&](const Expr& cell) { return with(cell, &ir::Node::name, entry.second); });
}

/// A fill and its reductions for the first iteration, which run before the loop.
std::vector<Instruction> first_fill(ir::Kernel& kernel, const std::vector<std::size_t>& members,
                                    const std::string& iname, const Affine& first) {
    std::vector<Instruction> steps;
    std::map<std::string, std::string> ids;
    for (const std::size_t member : members) {
        Instruction& step = steps.emplace_back(kernel.instructions[member]);
        take_iteration(step, iname, first);
        std::erase(step.inames, iname);
        for (auto& earlier : step.depends_on)
            if (ids.contains(earlier)) earlier = ids.at(earlier);
        for (const auto& other : kernel.instructions)
            if (other.has_iname(iname)) std::erase(step.depends_on, other.id);
        step.id = ids[kernel.instructions[member].id] = kernel.fresh_id(step.id + "_first");
    }
    renew_accumulators(kernel, steps);
    return steps;
}

/// Its subscript comes last, but each copy keeps the layout that the tile had.
void add_outermost_axis(ir::Variable& tile) {
    tile.axes.resize(tile.shape.size());
    int level = 0;
    for (const auto& axis : tile.axes) level = std::max(level, axis.level.value_or(-1) + 1);
    for (auto axis = tile.axes.rbegin(); axis != tile.axes.rend(); ++axis)
        if (!axis->level) axis->level = level++;
    tile.axes.emplace_back();
    tile.shape.push_back(ir::integer(2));
    ++tile.edit_temporary().copy_axes;
}

/// A copy and the zeros around it become one instruction, since one copy in the background can do either.
void merge_padding(ir::Kernel& kernel, const std::string& tile) {
    std::vector<Instruction*> fills;
    for (auto& instruction : kernel.instructions)
        if (instruction.writes(tile)) fills.push_back(&instruction);
    if (fills.size() != 2) return;
    Instruction& copy = *fills[0];
    const Instruction& zeros = *fills[1];
    const Expr source = copy.values[0];
    const Expr& zero = zeros.values[0];
    if (source->op != Op::Element || !all_of(source->args, ir::is_affine) || zero->op != Op::Cast ||
        !is_integer(zero->args[0], 0) || copy.inames != zeros.inames || !same(copy.targets, zeros.targets) ||
        !copy.bounds.empty() || !copy.predicates.empty())
        return;
    const Set both = (copy.domain | zeros.domain).simplified();
    const Expr is_copied = ir::to_expr(copy.domain.given(both & kernel.context()));
    copy.values = {with_args(zero, {make(Op::Select, {is_copied, source, ir::integer(0)})})};
    copy.domain = both;
    remove_instruction(kernel, std::string(zeros.id));
}

void fill_ahead(ir::Kernel& kernel, const std::string& tile, const std::string& iname) {
    require_tile_in_loop(kernel, tile, iname);
    merge_padding(kernel, tile);
    const Affine first = first_iteration(kernel, tile, iname);
    const Affine current = Affine::name(iname);
    const Expr copy = make(Op::Modulo, {ir::to_expr(current - first), ir::integer(2)});
    rewrite_all_cells(kernel, tile,
                      [&](const Expr& cell) { return with_args(cell, inserted(cell->args, cell->args.size(), copy)); });
    add_outermost_axis(kernel.variables.at(tile));

    std::vector<Instruction> first_fills;
    for (std::size_t fill = 0; fill < kernel.instructions.size(); ++fill) {
        if (!kernel.instructions[fill].writes(tile)) continue;
        kernel.instructions[fill].edit_assignment().runs_ahead = true;
        const std::vector<std::size_t> members = schedule::copy_with_its_reductions(kernel, fill);
        append(first_fills, first_fill(kernel, members, iname, first));
        for (const std::size_t member : members) {
            Instruction& step = kernel.instructions[member];
            take_iteration(step, iname, current + 1);
            step.domain = step.domain & Set{at_most(first, current)};
            step.depends_on.push_back(first_fills.back().id);
        }
    }
    append(kernel.instructions, first_fills);
    sort_instructions(kernel);
}

void double_buffer(ir::Kernel& kernel, const Call& call) {
    const std::string iname = call.text("iname");
    kernel.require_iname(iname);
    for (const auto& tile : call.names("tiles").names) fill_ahead(kernel, tile, iname);
}

const Declaration declared_double_buffer("double_buffer(tiles: names, iname: text)", double_buffer,
                                         "Gives each tile a second copy, which one iteration fills for the next.");

}  // namespace
}  // namespace polyc::transforms
