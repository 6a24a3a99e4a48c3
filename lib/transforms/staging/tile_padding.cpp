// pad_tiles: blocks on the edge of a domain reduce whole tiles, as all others do, and drop the results that are
// surplus.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "transforms/calls.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

using ir::Expr;
using ir::Instruction;
using ir::Op;

/// The one instruction that fills a tile, while its loops are still the tile's subscripts.
const Instruction& plain_fill(const ir::Kernel& kernel, const std::string& tile) {
    require_tile(kernel, tile);
    const Instruction* found = nullptr;
    for (const auto& fill : kernel.instructions) {
        if (!fill.writes(tile)) continue;
        const bool is_plain = fill.bounds.empty() && all_of(fill.targets[0]->args, [](const Expr& index) {
                                  return index->op == Op::Variable;
                              });
        if (found != nullptr || !is_plain)
            Refusal({}, cat("'{}' cannot be padded: it needs a single copy, whose loops are its subscripts", tile))
                .help("call pad_tiles once, before those loops are split or the tile is double-buffered")
                .raise();
        found = &fill;
    }
    if (found == nullptr) refuse({}, cat("nothing fills '{}' any more", tile));
    return *found;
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

/// Runs a reduction for all values of the loops that are around it, but inside the copies.
void widen(ir::Kernel& kernel, Instruction& update, const NameSet& copy_loops) {
    const std::string& accumulator = update.targets[0]->name;
    Instruction& start = *std::find_if(kernel.instructions.begin(), kernel.instructions.end(),
                                       [&](const Instruction& one) { return one.writes(accumulator); });
    NameSet inner;
    Set box;
    for (const auto& iname : start.inames) {
        if (copy_loops.contains(iname)) continue;
        const Interval range = (start.domain & kernel.context()).range(Affine::name(iname));
        if (!range.low || !range.high) continue;
        inner.insert(iname);
        box = box & between(*range.low, Affine::name(iname), *range.high);
    }
    update.domain = (update.domain.given(start.domain) & update.domain.without(inner) & box).simplified();
    start.domain = (start.domain.without(inner) & box).simplified();
}

/// Sets the cells to zero that are read and not filled.
Instruction padding_for(const ir::Kernel& kernel, const Instruction& fill) {
    const Expr& target = fill.targets[0];
    Set read = Set::empty();
    for (const auto& reader : kernel.instructions) {
        visit_occurrences(reader, [&](const ir::Occurrence& place) {
            if (place.expr->op != Op::Element || place.expr->name != target->name) return;
            Set cells = place.domain;
            for (std::size_t axis = 0; axis < target->args.size(); ++axis)
                cells = cells & may_be(make(Op::Equal, {target->args[axis], place.expr->args[axis]}), true);
            read = (read | projected(kernel, cells, fill.inames)).simplified();
        });
    }
    Instruction padding = fill;
    padding.id = kernel.fresh_id(target->name + "_padding");
    padding.values = {ir::integer(0)};
    if (fill.values[0]->op == Op::Element)
        padding.values = {ir::make({.op = Op::Cast, .name = fill.values[0]->name, .args = padding.values})};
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
            widen(kernel, reader, copy_loops);
        } else {
            kernel.warn(reader.where, "pad_tiles leaves this reduction its guards, since it could fail on padding",
                        "only a reduction with no integer division, and no subscript from data, runs on whole tiles");
        }
    }
    for (const auto& tile : to_name_set(tiles.names)) {
        const Instruction& fill = plain_fill(kernel, tile);
        const Instruction padding = padding_for(kernel, fill);
        if ((padding.domain & kernel.context()).is_empty()) continue;
        for (auto& later : kernel.instructions)
            if (contains(later.depends_on, fill.id)) later.depends_on.push_back(padding.id);
        kernel.instructions.insert(kernel.instructions.begin() + (&fill - kernel.instructions.data()) + 1, padding);
    }
}

const Declaration declared_pad_tiles(
    "pad_tiles(tiles: names)", pad_tiles,
    "Fills tiles up with zeros where the domain ends, so that reductions over them need no guards.");

}  // namespace
}  // namespace polyc::transforms
