#include "transforms/nests/stencil.h"

#include "ir/accesses.h"
#include "ir/affine_conversion.h"

namespace polyc::transforms {
namespace {

using Reach = std::vector<Interval>;

Reach no_reach(const Stencil& stencil) {
    for (const auto& sweep : stencil.sweeps)
        if (const std::size_t rank = sweep.instruction.targets[0]->args.size(); rank > 0) return Reach(rank, {0, 0});
    return {};
}

void extend(Reach& reach, const Reach& other, const std::vector<std::int64_t>& distance = {}) {
    for (std::size_t axis = 0; axis < reach.size(); ++axis) {
        const std::int64_t shift = distance.empty() ? 0 : distance[axis];
        reach[axis] = reach[axis].joined({other[axis].low.value_or(0) + shift, other[axis].high.value_or(0) + shift});
    }
}

std::vector<Stencil::Read> stencil_reads(const CellNest& nest, std::size_t index) {
    const Instruction& member = nest.members()[index];
    if (member.is_step()) nest.refuse_member(member, "it holds a reduction");
    // Around a tile's own cells, sweeps run on values that mean nothing.
    const auto may_fault = [&](const Expr& node) {
        if (node->op == Op::FloorDivide || node->op == Op::Modulo) return has_node(node->args[1], Op::Element);
        return node->op == Op::Element && !all_of(node->args, ir::is_affine);
    };
    if (has_node(member.values[0], may_fault) ||
        any_of(member.predicates, [&](const Expr& one) { return has_node(one, may_fault); }))
        nest.refuse_member(member, "it has a subscript that is not affine, or divides by data with // or %");
    std::vector<Stencil::Read> reads;
    const auto add = [&](const Stencil::Read& read) {
        if (!any_of(reads,
                    [&](const auto& one) { return one.variable == read.variable && one.distance == read.distance; }))
            reads.push_back(read);
    };
    for (const auto& cell : nest.reads_of(member)) add({cell->name, nest.distance_of(index, cell)});
    const std::vector<std::int64_t> here(nest.rank());
    for (const auto& name : variables_read(member))
        if (nest.scalars().contains(name)) add({name, here});
    // What a condition on data leaves alone keeps its value.
    if (!member.predicates.empty()) add({member.targets[0]->name, here});
    return reads;
}

void find_steps(const CellNest& nest, Stencil& stencil) {
    const Set context = nest.kernel().context();
    const Instruction& model = stencil.sweeps[0].instruction;
    const ir::Bounds ends =
        ir::bounds_of(projected(nest.kernel(), model.domain, inserted(nest.outer(), 0, nest_step)), nest_step);
    const auto first = ends.low ? to_affine(ends.low) : std::nullopt;
    const auto last = ends.high ? to_affine(ends.high) : std::nullopt;
    if (!first || !last) nest.refuse_member(model, "its first and last steps are not affine");
    stencil.first_step = *first;
    stencil.last_step = *last;
    const Set steps = {at_most(*first, Affine::name(nest_step)), at_most(Affine::name(nest_step), *last)};
    for (const auto& sweep : stencil.sweeps) {
        const Set& domain = sweep.instruction.domain;
        if (!(domain & context).implies(steps) || !(domain.without({nest_step}) & steps & context).implies(domain))
            nest.refuse_member(sweep.instruction, "the cells that it writes change from step to step");
    }
}

void check_sweeps_are_parallel(const CellNest& nest, const Stencil& stencil) {
    Set same_cell;
    for (std::size_t axis = 0; axis < nest.rank(); ++axis)
        same_cell = same_cell & CellNest::alike_in(cell_coordinate(axis));
    const Set same_step = CellNest::alike_in(nest_step);
    for (const auto& [first, second, variable, pairs] : nest.dependences(stencil.instructions())) {
        const bool is_kept = nest.scalars().contains(variable) ? first <= second && pairs.implies(same_cell & same_step)
                             : first == second                 ? (pairs & same_step).implies(same_cell)
                                                               : first < second || (pairs & same_step).is_empty();
        if (!is_kept)
            nest.refuse_member(stencil.sweeps[second].instruction,
                               cat("the cells of one sweep depend on each other through '{}'", variable));
    }
}

Set shifted_cells(Set cells, const std::vector<std::int64_t>& distance) {
    for (std::size_t axis = 0; axis < distance.size(); ++axis) {
        const std::string name = cell_coordinate(axis);
        if (distance[axis] == 0) continue;
        cells = cells.substituted(name, Affine::name("#moved") + -distance[axis]).renamed([&](const std::string& any) {
            return any == "#moved" ? name : any;
        });
    }
    return cells;
}

void find_carried_arrays(const CellNest& nest, Stencil& stencil) {
    std::map<std::string, Set> fresh;
    for (const auto& array : nest.arrays()) {
        fresh[array] = Set::empty();
        stencil.written[array] = CellNest::written_cells(array, stencil.instructions());
    }
    for (const auto& [instruction, reads] : stencil.sweeps) {
        for (const auto& [name, distance] : reads)
            if (nest.arrays().contains(name) && !stencil.carried.contains(name) &&
                !(shifted_cells(instruction.domain, distance) & stencil.written.at(name)).implies(fresh.at(name)))
                stencil.carried.insert(name);
        if (const auto entry = fresh.find(instruction.targets[0]->name); entry != fresh.end())
            entry->second = entry->second | instruction.domain.without({nest_step});
    }
}

}  // namespace

std::vector<Interval> Stencil::halo(std::int64_t steps) const {
    const Reach none = no_reach(*this);
    Reach widest = none;
    // From the last sweep back, where each variable has to be right.
    std::map<std::string, Reach> needed;
    for (std::int64_t step = 0; step < steps; ++step) {
        for (auto sweep = sweeps.rbegin(); sweep != sweeps.rend(); ++sweep) {
            const Reach computed = needed.try_emplace(sweep->instruction.targets[0]->name, none).first->second;
            extend(widest, computed);
            for (const auto& read : sweep->reads)
                extend(needed.try_emplace(read.variable, none).first->second, computed, read.distance);
        }
    }
    return widest;
}

std::vector<Interval> Stencil::margins() const {
    const Reach none = no_reach(*this);
    Reach widest = none;
    for (const auto& sweep : sweeps)
        for (const auto& read : sweep.reads) extend(widest, none, read.distance);
    return widest;
}

Stencil find_stencil(const CellNest& nest) {
    const auto& members = nest.members();
    if (nest.rank() > 3) nest.refuse_member(members[0], "its arrays have more than three axes");
    Stencil stencil;
    for (std::size_t i = 0; i < members.size(); ++i) {
        if (any_of(nest.cell_of(i), [&](const Expr& index) { return variables_in(index).contains(nest.loop()); }))
            nest.refuse_member(members[i], "the cells that it writes change from step to step");
        stencil.sweeps.push_back({{}, stencil_reads(nest, i)});
    }
    for (std::size_t i = 0; i < members.size(); ++i) {
        auto restated = nest.restated(i, ir::variable(nest.loop()));
        if (!restated) nest.refuse_member(members[i], "it writes a cell several times in one step");
        stencil.sweeps[i].instruction = std::move(*restated);
    }
    find_steps(nest, stencil);
    check_sweeps_are_parallel(nest, stencil);
    find_carried_arrays(nest, stencil);
    return stencil;
}

}  // namespace polyc::transforms
