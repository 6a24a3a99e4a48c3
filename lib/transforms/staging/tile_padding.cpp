// pad_tiles: blocks on the edge of a domain reduce whole tiles, as all others do, and drop the results that are
// surplus.

#include "transforms/staging/tile_padding.h"

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "schedule/instances.h"
#include "transforms/calls.h"
#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {
namespace {

using ir::Expr;
using ir::Instruction;
using ir::Op;

const Instruction& plain_fill(const ir::Kernel& kernel, const std::string& tile) {
    require_tile(kernel, tile);
    if (const Instruction* fill = find_plain_fill(kernel, tile)) return *fill;
    if (!any_of(kernel.instructions, [&](const Instruction& one) { return one.writes(tile); }))
        refuse({}, cat("nothing fills '{}' any more", tile));
    Refusal({}, cat("'{}' cannot be padded: it needs a single copy, whose loops are its subscripts", tile))
        .help("call pad_tiles once, before those loops are split or the tile is double-buffered")
        .raise();
}

/// Whether it reads no array but the tiles, at cells that are known.
bool reads_only_tiles(const ir::Kernel& kernel, const Expr& value, const Names& tiles) {
    if (value->op == Op::Element)
        return contains(tiles.names, value->name) ? all_of(value->args, ir::is_affine)
                                                  : value->args.empty() && !kernel.variable(value->name).is_temporary();
    return all_of(value->args, [&](const Expr& arg) { return reads_only_tiles(kernel, arg, tiles); });
}

/// Whether a reduction can be evaluated for any values: zeros could become a divisor, or stray in a subscript.
bool is_total(const Instruction& update) {
    std::vector<Expr> parts = update.values;
    if (update.step().combiner) append(parts, update.step().combiner->results);
    bool can_fault = false;
    for (const auto& part : parts) {
        visit(inline_rules(part), [&](const Expr& node) {
            const bool divides =
                (node->op == Op::FloorDivide || node->op == Op::Modulo) && node->args[1]->op != Op::Integer;
            can_fault = can_fault || divides || (node->op == Op::Element && !all_of(node->args, ir::is_affine));
        });
    }
    return !can_fault;
}

/// Sets the cells to zero that are read and not filled.
Instruction padding_for(const ir::Kernel& kernel, const Instruction& fill) {
    const Expr& target = fill.targets[0];
    Inames known = fill.inames;
    append(known, mapped(fill.bounds, &ir::Node::name));
    Set read = Set::empty();
    for (const auto& reader : kernel.instructions) {
        visit_occurrences(reader, [&](const ir::Occurrence& place) {
            if (place.expr->op != Op::Element || place.expr->name != target->name) return;
            Set cells = place.domain;
            for (std::size_t axis = 0; axis < target->args.size(); ++axis)
                cells = cells & may_be(make(Op::Equal, {target->args[axis], place.expr->args[axis]}), true);
            read = (read | projected(kernel, cells, known)).simplified();
        });
    }
    Instruction padding = fill;
    padding.id = kernel.fresh_id(target->name + "_padding");
    padding.values = {ir::integer(0)};
    if (fill.values[0]->op == Op::Element)
        padding.values = {ir::make({.op = Op::Cast, .name = fill.values[0]->name, .args = padding.values})};
    if (fill.values[0]->op == Op::Cast) padding.values = {with_args(fill.values[0], {ir::integer(0)})};
    padding.domain = (read - fill.domain).simplified();
    padding.depends_on.push_back(fill.id);
    return padding;
}

void pad_tiles(ir::Kernel& kernel, const Call& call) {
    const Names tiles = call.names("tiles");
    NameSet copy_loops;
    for (const auto& tile : tiles.names) copy_loops.merge(to_name_set(plain_fill(kernel, tile).inames));
    for (auto& reader : kernel.instructions) {
        const NameSet read = variables_read(reader);
        if (!any_of(tiles.names, [&](const std::string& tile) { return read.contains(tile); })) continue;
        if (reader.kind != Instruction::Kind::Update || !reader.predicates.empty() || !reader.bounds.empty() ||
            !all_of(reader.values,
                    [&](const Expr& value) { return reads_only_tiles(kernel, inline_rules(value), tiles); }))
            Refusal({},
                    "padded tiles can only be read by reductions of their cells and of scalar arguments, with no "
                    "condition on data")
                .note(reader.where, "this reads one of them")
                .raise();
        if (is_total(reader)) {
            const Instruction& start = start_of(kernel, reader);
            ir::Ranges inner;
            for (const auto& iname : start.inames)
                if (!copy_loops.contains(iname))
                    inner[iname] = (start.domain & kernel.context()).range(Affine::name(iname));
            widen(kernel, reader, inner);
        } else {
            kernel.warn(reader.where, "pad_tiles leaves this reduction its guards, since it could fail on padding",
                        "only a reduction with no integer division, and no subscript from data, runs on whole tiles");
        }
    }
    for (const auto& tile : to_name_set(tiles.names)) pad_tile(kernel, tile);
}

const Declaration declared_pad_tiles(
    "pad_tiles(tiles: names)", pad_tiles,
    "Fills tiles up with zeros where the domain ends, so that reductions over them need no guards.");

}  // namespace

const Instruction* find_plain_fill(const ir::Kernel& kernel, const std::string& tile) {
    if (kernel.variable(tile).role != ir::Variable::Role::Derived) return nullptr;
    const Instruction* found = nullptr;
    for (const auto& fill : kernel.instructions) {
        if (!fill.writes(tile)) continue;
        if (found != nullptr ||
            !all_of(fill.targets[0]->args, [](const Expr& index) { return index->op == Op::Variable; }))
            return nullptr;
        found = &fill;
    }
    return found;
}

Instruction& start_of(ir::Kernel& kernel, const Instruction& update) {
    return *std::find_if(kernel.instructions.begin(), kernel.instructions.end(),
                         [&](const Instruction& one) { return one.writes(update.targets[0]->name); });
}

void widen(ir::Kernel& kernel, Instruction& update, const ir::Ranges& loops) {
    Instruction& start = start_of(kernel, update);
    NameSet inner;
    Set box;
    for (const auto& [iname, range] : loops) {
        if (!range.low || !range.high) continue;
        inner.insert(iname);
        box = box & between(*range.low, Affine::name(iname), *range.high);
    }
    update.domain = (update.domain.given(start.domain) & update.domain.without(inner) & box).simplified();
    start.domain = (start.domain.without(inner) & box).simplified();
}

void fill_all_that_is_read(ir::Kernel& kernel, const std::string& tile, CellsToFill cells) {
    const Instruction* fill = find_plain_fill(kernel, tile);
    if (fill == nullptr || !fill->predicates.empty()) return;
    const Expr& source = fill->values[0];
    // Of what the kernel writes, it can only count on the cells that it reads anyway, and on one lifetime.
    if (source->op != Op::Element || source->version.size() > 1 ||
        (cells == CellsToFill::OfTheArray && kernel.written_variables().contains(source->name)))
        return;
    Set more = padding_for(kernel, *fill).domain;
    for (std::size_t axis = 0; axis < source->args.size(); ++axis) {
        const Expr& index = source->args[axis];
        const Expr& extent = kernel.variable(source->name).shape[axis];
        const auto inside =
            extent
                ? to_set(make(Op::And, {make(Op::LessEqual, {ir::integer(0), index}), make(Op::Less, {index, extent})}))
                : std::nullopt;
        if (!inside) return;
        more = more & *inside;
    }
    if (cells == CellsToFill::ThatTheKernelReads) {
        // A bound from data has another value in another iteration.
        if (!fill->bounds.empty()) return;
        const Inames elsewhere = mapped(fill->inames, [](const std::string& iname) { return iname + "'"; });
        const Set same_cell = schedule::may_agree(source->args, primed(source->args, fill->inames));
        more = more & (same_cell & primed(fill->domain, fill->inames)).without(to_name_set(elsewhere));
    }
    if (!(more & kernel.context()).is_empty())
        kernel.instructions[fill - kernel.instructions.data()].domain = (fill->domain | more).simplified();
}

void pad_tile(ir::Kernel& kernel, const std::string& tile) {
    const Instruction& fill = plain_fill(kernel, tile);
    const Instruction padding = padding_for(kernel, fill);
    if ((padding.domain & kernel.context()).is_empty()) return;
    for (auto& later : kernel.instructions)
        if (contains(later.depends_on, fill.id)) later.depends_on.push_back(padding.id);
    kernel.instructions.insert(kernel.instructions.begin() + (&fill - kernel.instructions.data()) + 1, padding);
}

}  // namespace polyc::transforms
