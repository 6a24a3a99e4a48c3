#include "transforms/nests/cell_nest.h"

#include "ir/affine_conversion.h"
#include "schedule/bundles.h"
#include "schedule/instances.h"

namespace polyc::transforms {
namespace {

bool has_plain_subscripts(const Expr& cell) {
    return all_of(cell->args, [](const Expr& index) {
        const auto value = to_affine(index);
        return value && value->floors.empty();
    });
}

/// Of the loop that is `depth` deep, and of those around it.
std::vector<Expr> positions_of(const std::vector<Expr>& time, std::size_t depth) {
    std::vector<Expr> positions;
    for (std::size_t level = 0; level <= depth && 2 * level < time.size(); ++level)
        positions.push_back(time[2 * level]);
    return positions;
}

}  // namespace

std::string cell_coordinate(std::size_t axis) {
    return cat("#at{}", axis);
}

CellNest::CellNest(ir::Kernel kernel, const std::string& loop, const NameSet& ids)
    : kernel_(std::move(kernel)), loop_(loop) {
    kernel_.require_iname(loop);
    const auto& all = kernel_.instructions;
    for (std::size_t i = 0; i < all.size(); ++i) {
        if (!all[i].has_iname(loop) || (!ids.empty() && !ids.contains(all[i].id))) continue;
        if (members_.empty()) {
            position_ = i;
            outer_.assign(all[i].inames.begin(), std::ranges::find(all[i].inames, loop));
        }
        if (i != position_ + members_.size()) refuse_member(all[i], "other instructions run between its parts");
        members_.push_back(all[i]);
        members_.back().rewrite(ir::inline_rules);
        check_member(members_.back());
    }
    if (arrays_.empty()) refuse({}, cat("the loop over '{}' writes no array", loop));
    part_from_neighbours();
    for (const auto& member : std::vector(members_))
        if (!member.is_step() && member.targets[0]->args.empty()) spread_scalar(member);
    for (std::size_t i = 0; i < members_.size(); ++i) {
        cells_.push_back(find_cell(i));
        if (!all_of(reads_of(members_[i]), has_plain_subscripts))
            refuse_member(members_[i], "it reads an array that it writes at a subscript that is not affine");
        for (const auto& cell : inserted(reads_of(members_[i]), 0, members_[i].targets[0]))
            if (arrays_.contains(cell->name) && !same(cell->version, array_cell(cell->name, {})->version))
                refuse_member(members_[i], cat("it uses '{}' for two things", cell->name));
    }
}

void CellNest::refuse_member(const Instruction& member, const std::string& reason) const {
    Refusal({}, cat("the loop over '{}' cannot be tiled: {}", loop_, reason)).note(member.where, "here").raise();
}

void CellNest::check_member(const Instruction& member) {
    const std::size_t depth = outer_.size();
    const auto is_plain = [&](const std::string& iname) { return kernel_.tag(iname) == ir::Tag{}; };
    const auto& time = member.stamp.time;
    if (member.targets.size() != 1 || member.assignment().is_atomic || !member.bounds.empty())
        refuse_member(member, "it holds a barrier, an atomic, a tuple or a bound that comes from data");
    if (time.size() != 2 * member.inames.size() + 1 || !member.turn.empty() || !member.stamp.conditions.empty() ||
        !all_of(member.inames, is_plain) || member.inames.size() <= depth || member.inames[depth] != loop_ ||
        !std::equal(outer_.begin(), outer_.end(), member.inames.begin()) ||
        !same(positions_of(time, depth), positions_of(members_[0].stamp.time, depth)))
        refuse_member(member, "an earlier call has split, tagged, fused or staged a part of it");
    for (std::size_t level = 0; level <= depth; ++level)
        if (!same(time[2 * level + 1], ir::variable(member.inames[level])))
            refuse_member(member, "an earlier call has reordered its loops");

    const Expr& target = member.targets[0];
    const ir::Variable& variable = kernel_.variable(target->name);
    if (target->args.empty()) {
        if (!variable.is_temporary() || target->version.size() <= depth + 1)
            refuse_member(member, cat("the scalar '{}' outlives an iteration", target->name));
        scalars_.insert(target->name);
        return;
    }
    if (!has_plain_subscripts(target)) refuse_member(member, "it writes at a subscript that is not affine");
    if (target->version.size() > (variable.is_temporary() ? depth + 2 : 0) || !variable.argument().may_alias.empty())
        refuse_member(member, cat("'{}' is private to an inner loop, promised distinct or aliased", target->name));
    if (!arrays_.empty() && target->args.size() != rank_) refuse_member(member, "it writes arrays of different ranks");
    rank_ = target->args.size();
    arrays_.insert(target->name);
}

/// The new stamps will not interleave with those of instructions that shared the loop in the kernel as it was written.
/// So each of those must be free to run wholly before the nest, or wholly after it.
void CellNest::part_from_neighbours() {
    const std::size_t depth = outer_.size();
    const std::vector<Expr> place = positions_of(members_[0].stamp.time, depth);
    const auto side_of = [&](std::size_t index) {
        return index < position_ ? 0 : index < position_ + members_.size() ? 1 : 2;
    };
    const auto shared_the_loop = [&](const std::vector<Expr>& time) { return same(positions_of(time, depth), place); };
    if (std::ranges::count_if(kernel_.instructions, [&](const auto& one) { return shared_the_loop(one.stamp.time); }) ==
        std::ssize(members_))
        return;

    const ir::AccessesByVariable all = schedule::bundled(accesses_by_variable(kernel_));
    const auto check_pair = [&](const schedule::Instance& a, const schedule::Instance& b) {
        if (!shared_the_loop(a.stamp()) || !shared_the_loop(b.stamp())) return;
        const std::vector<Expr> outer_time(a.stamp().begin(), a.stamp().begin() + 2 * static_cast<int>(depth));
        const Set pairs = schedule::may_agree(outer_time, b.stamp()) & schedule::may_agree(a.version(), b.version()) &
                          schedule::may_agree(a.indices(), b.indices()) & a.set() & b.set() & kernel_.context();
        const bool is_private =
            kernel_.variable(a.access().expr->name).is_temporary() && a.version().size() > depth + 1;
        if (!(is_private ? pairs : pairs & comes_first(a, b)).is_empty())
            refuse_member(a.source(), cat("it has to take turns with instructions outside it, because of '{}'",
                                          a.access().expr->name));
    };
    for (const auto& [name, accesses] : all)
        for (const auto& first : accesses)
            for (const auto& second : accesses)
                if (side_of(first.instruction) > side_of(second.instruction) && (first.is_write || second.is_write))
                    for (const auto& a : schedule::Instance::stamped(kernel_, all, first, "'a"))
                        for (const auto& b : schedule::Instance::stamped(kernel_, all, second, "'b")) check_pair(a, b);

    const std::vector<Expr> around(place.begin(), place.end() - 1);
    for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
        std::vector<Expr>& time = kernel_.instructions[i].stamp.time;
        std::vector<Expr> own = positions_of(time, depth);
        if (own.size() < place.size()) continue;
        const std::int64_t distance = own.back()->integer - place.back()->integer;
        own.pop_back();
        if (distance >= 0 && same(own, around))
            time[2 * depth] = time[2 * depth] + ir::integer(distance > 0 ? 2 : side_of(i));
    }
    for (auto& member : members_) member.stamp.time[2 * depth] = place.back() + ir::integer(1);
}

/// A multiplier that is worked out once for a row serves other cells. It gets the cell of a read that it comes from.
void CellNest::spread_scalar(const Instruction& writer) {
    const std::string& name = writer.targets[0]->name;
    const auto reads_it_further_in = [&](const Instruction& one) {
        return one.inames != writer.inames && touches(one, name);
    };
    const auto is_in_its_way = [&](const Instruction& other) {
        return other.id != writer.id && touches(other, name) &&
               (other.writes(name) || !is_inside(other, writer.inames));
    };
    const auto tells_loops_apart = [&](const Expr& read) {
        return all_of(writer.inames,
                      [&](const auto& iname) { return contains(outer_, iname) || variables_in(read).contains(iname); });
    };
    if (!any_of(members_, reads_it_further_in) || any_of(kernel_.instructions, is_in_its_way) ||
        writer.targets[0]->version.size() != writer.inames.size() + 1)
        return;
    const std::vector<Expr> reads = filtered(reads_of(writer), tells_loops_apart);
    if (reads.empty()) return;
    for (auto& member : members_)
        rewrite_cells(member, name, [&](const Expr& use) {
            return with_version(with_args(use, reads[0]->args), version_of(outer_));
        });
    ir::Variable& variable = kernel_.variables.at(name);
    variable.is_array = true;
    variable.shape.resize(rank_);
    variable.space = ir::AddressSpace::Global;
    scalars_.erase(name);
    arrays_.insert(name);
}

std::vector<Expr> CellNest::find_cell(std::size_t member) const {
    // The steps of a reduction go with the instruction that takes its result.
    std::size_t next = member;
    while (next + 1 < members_.size() && members_[next].kind == Instruction::Kind::Update) ++next;
    for (const Inames& loops = members_[next].inames; next < members_.size(); ++next)
        if (members_[next].inames == loops && !members_[next].targets[0]->args.empty())
            return members_[next].targets[0]->args;
    refuse_member(members_[member], cat("'{}' belongs to no cell of an array", members_[member].targets[0]->name));
}

std::vector<Expr> CellNest::reads_of(const Instruction& member) const {
    std::vector<Expr> reads;
    for (const auto* list : {&member.predicates, &member.values})
        for (const auto& expr : *list)
            visit(expr, [&](const Expr& node) {
                if (node->op == Op::Element && arrays_.contains(node->name)) reads.push_back(node);
            });
    return reads;
}

std::vector<std::int64_t> CellNest::distance_of(std::size_t member, const Expr& read) const {
    std::vector<std::int64_t> distances;
    for (std::size_t axis = 0; axis < rank_; ++axis) {
        const auto distance = to_affine(read->args[axis] - cells_[member][axis]);
        if (!distance || !distance->is_constant())
            refuse_member(members_[member],
                          cat("'{}' is not at a constant distance from the cell that is written", to_string(read)));
        distances.push_back(distance->constant);
    }
    return distances;
}

Expr CellNest::array_cell(const std::string& array, std::vector<Expr> subscripts) const {
    const auto writer = std::ranges::find_if(members_, [&](const Instruction& one) { return one.writes(array); });
    return with_origin(with_args(writer->targets[0], std::move(subscripts)), {});
}

bool CellNest::lives_for_one_step(const std::string& array) const {
    return array_cell(array, {})->version.size() > outer_.size() + 1;
}

void CellNest::require_lasting_arrays() const {
    for (const auto& array : arrays_)
        if (lives_for_one_step(array))
            refuse_member(members_[0], cat("'{}' starts anew in each of its iterations", array));
}

Set CellNest::written_cells(const std::string& array, const std::vector<Instruction>& restated) {
    Set cells = Set::empty();
    for (const auto& instruction : restated)
        if (instruction.writes(array)) cells = (cells | instruction.domain.without({nest_step})).simplified();
    return cells;
}

Set CellNest::usable_cells(const std::string& array, const std::vector<Instruction>& restated) const {
    const ir::Variable& variable = kernel_.variable(array);
    if (!variable.is_temporary() && all_of(variable.shape, ir::is_affine)) {
        Set inside;
        for (std::size_t axis = 0; axis < rank_; ++axis)
            inside = inside & may_be(is_within(ir::variable(cell_coordinate(axis)), variable.shape[axis]), true);
        return inside;
    }
    std::vector<Expr> other_cell;
    for (std::size_t axis = 0; axis < rank_; ++axis) other_cell.push_back(ir::variable(cell_coordinate(axis) + "'"));
    Set cells = written_cells(array, restated);
    for (const auto& instruction : restated) {
        visit_occurrences(instruction, [&](const ir::Occurrence& place) {
            if (place.expr->op != Op::Element || place.expr->name != array) return;
            const Set read =
                (place.domain & schedule::may_agree(other_cell, place.expr->args)).onto([](const std::string& name) {
                    return name[0] != '#' || name.back() == '\'';
                });
            cells = (cells | read.renamed([](const std::string& name) {
                        return name.substr(0, name.find('\''));
                    })).simplified();
        });
    }
    return cells;
}

std::optional<Instruction> CellNest::restated(std::size_t member, const Expr& step) const {
    Instruction result = members_[member];
    const std::vector<Expr>& cell = cells_[member];
    Inames names = outer_;
    std::vector<Expr> own_cell;
    for (std::size_t axis = 0; axis < rank_; ++axis)
        own_cell.push_back(ir::variable(names.emplace_back(cell_coordinate(axis))));
    Set relation = schedule::may_agree(own_cell, cell);
    if (step) relation = relation & schedule::may_agree({ir::variable(names.emplace_back(nest_step))}, {step});

    const Inames inner(result.inames.begin() + static_cast<int>(outer_.size()), result.inames.end());
    ir::Substitution values;
    for (const auto& iname : inner) {
        const Set settled = projected(kernel_, relation, inserted(names, 0, iname));
        const auto value = settled.involves(iname) ? settled.solved_for(iname) : std::nullopt;
        if (!value || !value->floors.empty()) return std::nullopt;
        values[iname] = ir::to_expr(*value);
    }
    // On a diagonal there are two ways to spell its own cell.
    result.rewrite_nodes([&](const Expr& node) {
        return node->op == Op::Element && same(node->args, cell) ? with_args(node, own_cell) : node;
    });
    result.rewrite([&](const Expr& expr) { return substitute(expr, values); });
    result.domain = (result.domain & relation).without(to_name_set(inner)).simplified();
    result.inames = names;
    return result;
}

Set CellNest::alike_in(const std::string& coordinate) {
    return {equal(Affine::name(coordinate + "'a"), Affine::name(coordinate + "'b"))};
}

std::vector<CellDependence> CellNest::dependences(const std::vector<Instruction>& restated) const {
    ir::Kernel alone = kernel_;
    alone.instructions = restated;
    Set context = kernel_.context();
    for (const auto& iname : outer_) context = context & alike_in(iname);
    std::vector<CellDependence> found;
    for (const auto& [name, accesses] : schedule::bundled(accesses_by_variable(alone))) {
        for (const auto& first : accesses) {
            for (const auto& second : accesses) {
                // A reduction's updates may come in any order.
                const bool is_update =
                    restated[second.instruction].is_step() && restated[second.instruction].writes(name);
                if ((!first.is_write && !second.is_write) || is_update) continue;
                const schedule::Instance a(alone, first, "'a");
                const schedule::Instance b(alone, second, "'b");
                const Set pairs = schedule::may_agree(a.version(), b.version()) &
                                  schedule::may_agree(a.indices(), b.indices()) & a.set() & b.set() & context &
                                  comes_first(a, b);
                if (!pairs.is_empty()) found.push_back({first.instruction, second.instruction, name, pairs});
            }
        }
    }
    return found;
}

Instruction with_values(Instruction instruction, const std::map<std::string, Affine>& values) {
    ir::Substitution substitution;
    Conjunction ties;
    for (const auto& [name, value] : values) {
        substitution[name] = ir::to_expr(value);
        ties.push_back(equal(Affine::name(name), value));
    }
    instruction.rewrite([&](const Expr& expr) { return substitute(expr, substitution); });
    instruction.domain = (instruction.domain & Set(ties)).without(to_name_set(keys(values)));
    return instruction;
}

std::map<std::string, Affine> as_coordinates(const std::vector<Affine>& cell) {
    std::map<std::string, Affine> values;
    for (std::size_t axis = 0; axis < cell.size(); ++axis) values[cell_coordinate(axis)] = cell[axis];
    return values;
}

Set holding(const Set& cells, const std::vector<Affine>& cell) {
    return with_values({.domain = cells}, as_coordinates(cell)).domain;
}

}  // namespace polyc::transforms
