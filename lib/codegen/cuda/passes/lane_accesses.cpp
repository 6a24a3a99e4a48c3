#include "codegen/cuda/passes/lane_accesses.h"

#include <numeric>

#include "codegen/lowering/flat_offsets.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "schedule/instances.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

/// An index that has the divisors of an integer value, with a Variable for each part that comes from data.
Expr with_data_unknown(const Expr& value) {
    if (is_index(value)) return value;
    if (value->op != Op::Add && value->op != Op::Subtract && value->op != Op::Multiply)
        return ir::variable("#" + to_string(value));
    return make(value->op, mapped(value->args, with_data_unknown));
}

bool are_same_tests(const std::vector<DataCondition>& a, const std::vector<DataCondition>& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const DataCondition& x, const DataCondition& y) {
        return x.outcome == y.outcome && same(x.condition, y.condition);
    });
}

/// Whether each iteration of `reader` finds what `writer` has just written in the same one.
bool runs_just_before(const Instruction& writer, const Instruction& reader) {
    const std::vector<Expr>& first = writer.stamp.time;
    const std::vector<Expr>& second = reader.stamp.time;
    return !first.empty() && first.size() <= second.size() && writer.stamp.conditions.empty() &&
           std::equal(first.begin(), first.end() - 1, second.begin(), [](auto& a, auto& b) { return same(a, b); }) &&
           first.back()->integer < second[first.size() - 1]->integer &&
           all_of(writer.inames, [&](const std::string& iname) { return reader.has_iname(iname); }) &&
           reader.domain.implies(writer.domain);
}

/// The value of a lane's copy of a scalar, if it follows from inputs that are the same for all lanes. Else the cell.
Expr common_value(const Expr& cell, const Instruction& reader, const std::string& lanes, const FunctionState& state) {
    if (cell->op != Op::Element || !variables_in(cell).contains(lanes)) return cell;
    const ir::Variable& scalar = state.kernel.variable(cell->name);
    const auto rank = state.plan.written_ranks.find(scalar.name);
    if (scalar.role != ir::Variable::Role::Temporary || rank == state.plan.written_ranks.end() || rank->second > 0)
        return cell;
    const auto writes =
        filtered(state.plan.accesses.at(scalar.name), [](const ir::Access& one) { return one.is_write; });
    if (writes.size() != 1) return cell;
    const Instruction& writer = state.kernel.instructions[writes[0].instruction];
    if (writer.kind != Instruction::Kind::Assign || !writer.predicates.empty() || !runs_just_before(writer, reader))
        return cell;
    const Expr value =
        rewrite(writer.values[0], [&](const Expr& node) { return common_value(node, writer, lanes, state); });
    const auto may_change = [&](const Expr& node) { return state.program.written.contains(node->name); };
    if (variables_in(value).contains(lanes) || !has_node(value, Op::Element) || has_node(value, may_change))
        return cell;
    return ir::cast(value, known_type(scalar.type));
}

}  // namespace

Instruction with_common_scalars(Instruction instruction, const std::string& lanes, const FunctionState& state) {
    const Instruction reader = instruction;
    const auto inlined = [&](const Expr& expr) {
        return rewrite(expr, [&](const Expr& node) { return common_value(node, reader, lanes, state); });
    };
    const auto in_subscripts_and_tests = [&](const Expr& node) {
        if (node->op == Op::Select) return with_args(node, {inlined(node->args[0]), node->args[1], node->args[2]});
        return node->op == Op::Element ? with_args(node, mapped(node->args, inlined)) : node;
    };
    instruction.predicates = mapped(instruction.predicates, inlined);
    for (auto* list : {&instruction.targets, &instruction.values})
        for (auto& expr : *list) expr = rewrite(expr, in_subscripts_and_tests);
    return instruction;
}

LaneAccesses::LaneAccesses(const Instruction& instruction, const FixedLoop& lanes, const Scope& scope)
    : state_(scope.state()),
      instruction_(instruction),
      lanes_(lanes),
      scope_(scope),
      divisors_(state_.kernel.parameter_divisors(gpu_vector_bytes)) {}

Expr LaneAccesses::at_lane(const Expr& expr, std::int64_t lane) const {
    return substitute(expr, {{lanes_.iname, ir::integer(lane)}});
}

/// A derived bound such as a row's shift says how offsets are aligned only through its definition.
Expr LaneAccesses::with_definitions(const Expr& offset) const {
    ir::Substitution definitions;
    for (const auto& bound : instruction_.bounds)
        if (state_.kernel.variable(bound->name).role == ir::Variable::Role::Derived)
            definitions[bound->name] =
                state_.kernel.instructions[state_.plan.accesses.at(bound->name)[0].instruction].values[0];
    return substitute(offset, definitions);
}

bool LaneAccesses::is_same_for_all_lanes(const Expr& expr) const {
    return !variables_in(expr).contains(lanes_.iname) && !has_node(expr, [&](const Expr& node) {
        return node->op == Op::Element && instruction_.writes(node->name);
    });
}

/// A subscript as index arithmetic. Null unless data only say where the lanes start.
Expr LaneAccesses::as_index(const Expr& cell, std::size_t axis) const {
    const Expr& subscript = cell->args[axis];
    if (is_index(subscript) || is_same_for_all_lanes(subscript)) return with_data_unknown(subscript);
    // A signed sum that wrapped between two lanes would be out of range, but an unsigned one need not be.
    const bool is_start_plus_index =
        subscript->op == Op::Add && !is_unsigned(type_of(state_.typer.cell(cell)->args[axis])) &&
        all_of(subscript->args, [&](const Expr& term) { return is_index(term) || is_same_for_all_lanes(term); });
    return is_start_plus_index ? with_data_unknown(subscript) : nullptr;
}

std::optional<Footprint> LaneAccesses::footprint_of(const Expr& cell) const {
    const ir::Variable& array = state_.kernel.variable(cell->name);
    const bool is_memory =
        array.is_temporary() ? array.space != ir::AddressSpace::Private : array.role == ir::Variable::Role::Argument;
    if (!is_memory || cell->args.empty()) return std::nullopt;
    std::vector<Expr> indices;
    bool is_gathered = false;
    for (std::size_t axis = 0; axis < cell->args.size(); ++axis) {
        indices.push_back(as_index(cell, axis));
        if (!indices.back()) return std::nullopt;
        is_gathered = is_gathered || !is_index(cell->args[axis]) ||
                      !is_provable(state_.kernel, instruction_, cell->args[axis], array.shape[axis]);
    }

    const Expr joined = joined_offset(array, indices);
    const Expr offset = joined ? joined : array.offset(indices);
    std::map<std::int64_t, std::int64_t> lane_by_distance;
    for (std::int64_t lane = lanes_.first; lane <= lanes_.last; ++lane) {
        const Expr distance = simplify(at_lane(offset, lane) - at_lane(offset, lanes_.first), scope_.ranges());
        if (distance->op != Op::Integer) return std::nullopt;
        lane_by_distance.try_emplace(distance->integer, lane);
    }
    const auto [lowest, first_lane] = *lane_by_distance.begin();
    Footprint footprint{.cell = cell,
                        .first_cell = at_lane(cell, first_lane),
                        .cells = std::ssize(lane_by_distance),
                        .type = known_type(array.type),
                        .is_gathered = is_gathered};
    if (is_gathered && footprint.cells == 1) return std::nullopt;
    const Expr start = at_lane(offset, first_lane);
    footprint.lane_index = simplify(offset - start, inside(scope_, {lanes_}).ranges());
    if (lane_by_distance.rbegin()->first - lowest + 1 != footprint.cells ||
        any_of(variables_in(footprint.lane_index), [](const std::string& name) { return name.starts_with('#'); }))
        return std::nullopt;

    const auto size = static_cast<std::int64_t>(size_of(footprint.type));
    const auto& misaligned = state_.program.specialization.misaligned;
    const std::int64_t base_alignment = misaligned.contains(array.name) ? misaligned.at(array.name) : gpu_vector_bytes;
    const std::int64_t offset_alignment =
        size * known_divisor(with_definitions(simplify(start, scope_.ranges())), gpu_vector_bytes / size, divisors_);
    footprint.width = std::gcd(std::gcd(footprint.cells * size, base_alignment), offset_alignment);
    const bool is_wide = footprint.width > size && (footprint.width >= 4 || footprint.width == footprint.cells * size);
    return is_wide || footprint.cells == 1 ? std::optional(footprint) : std::nullopt;
}

std::optional<Footprint> LaneAccesses::own_cells() const {
    const Expr& target = instruction_.targets[0];
    bool apart = true;
    visit_occurrences(instruction_, [&](const ir::Occurrence& place) {
        if (place.expr->op == Op::Element && place.expr->name == target->name && !same(place.expr->args, target->args))
            apart = false;
    });
    const auto footprint = apart ? footprint_of(target) : std::nullopt;
    return footprint && footprint->cells == lanes_.length() ? footprint : std::nullopt;
}

std::vector<DataCondition> LaneAccesses::common_predicates() const {
    std::vector<DataCondition> common;
    for (const auto& predicate : instruction_.predicates) {
        if (!is_same_for_all_lanes(predicate)) break;
        common.push_back({predicate});
    }
    return common;
}

/// Affine conditions are left out, since the domain of a read has them.
std::optional<std::vector<DataCondition>> LaneAccesses::under(std::optional<std::vector<DataCondition>> outer,
                                                              const Expr& condition, bool outcome) const {
    if (!outer || is_affine_condition(condition)) return outer;
    if (is_same_for_all_lanes(condition)) {
        outer->push_back({condition, outcome});
        return outer;
    }
    if (condition->op != (outcome ? Op::And : Op::Or)) return std::nullopt;
    return under(under(std::move(outer), condition->args[0], outcome), condition->args[1], outcome);
}

std::optional<std::vector<DataCondition>> LaneAccesses::conditions_of(const Expr& cell) const {
    using Conditions = std::optional<std::vector<DataCondition>>;
    std::vector<Conditions> reads;
    const std::function<void(const Expr&, const Conditions&)> walk = [&](const Expr& expr, const Conditions& outer) {
        if (same(expr, cell)) return reads.push_back(outer);
        const bool is_lazy = expr->op == Op::Select || expr->op == Op::And || expr->op == Op::Or;
        for (std::size_t i = 0; i < expr->args.size(); ++i) {
            if (!has_node(expr->args[i], Op::Element)) continue;
            const bool outcome = expr->op == Op::Select ? i == 1 : expr->op == Op::And;
            walk(expr->args[i], is_lazy && i > 0 ? under(outer, expr->args[0], outcome) : outer);
        }
    };
    Conditions passed = std::vector<DataCondition>();
    for (const auto& predicate : mapped(instruction_.predicates, ir::inline_rules)) {
        walk(predicate, passed);
        passed = under(passed, predicate, true);
    }
    for (const auto& value : instruction_.values) walk(inline_rules(value), passed);
    for (const auto& target : instruction_.targets)
        for (const auto& index : target->args) walk(inline_rules(index), passed);
    const auto is_as_first = [&](const Conditions& read) { return read && are_same_tests(*read, *reads[0]); };
    return !reads.empty() && all_of(reads, is_as_first) ? reads[0] : std::nullopt;
}

bool can_pass_stores(const ir::Kernel& kernel, const Instruction& instruction, const Set& domain,
                     const FixedLoops& loops, const ir::Occurrence& read) {
    const Expr& target = instruction.targets[0];
    if (read.expr->name != target->name || kernel.variable(target->name).is_temporary() || !read.is_certain ||
        instruction.assignment().is_atomic)
        return false;
    ir::Substitution earlier;
    std::vector<Expr> own;
    std::vector<Expr> other;
    for (const auto& loop : loops) {
        own.push_back(ir::variable(loop.iname));
        other.push_back(earlier[loop.iname] = ir::variable(loop.iname + "'"));
    }
    const Set stores =
        domain.renamed([&](const std::string& name) { return earlier.contains(name) ? name + "'" : name; });
    const Set same_cell = schedule::may_agree(read.expr->args, substitute(target, earlier)->args);
    return (same_cell & read.domain & stores & schedule::precedes(other, own)).is_empty();
}

}  // namespace polyc::codegen
