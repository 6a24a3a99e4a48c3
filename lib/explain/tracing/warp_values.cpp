// The expressions of a warp, and its accesses to memory.

#include <bit>

#include "codegen/cuda/swizzles.h"
#include "explain/tracing/warp.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::explanation {
namespace {

using ir::Expr;
using ir::Op;

// In statements: the loops that NVRTC 13 unrolls unasked, as its machine code for tiled products shows.
constexpr double longest_unrolled_loop = 256;
constexpr double longest_partly_unrolled_turn = 16;

bool has_float_type(const Expr& expr) {
    return expr->type && is_inexact(*expr->type);
}

std::uint64_t source_of(const std::string& name) {
    return std::hash<std::string>()(name);
}

/// In cells.
Expr offset_in(const codegen::Storage& storage, std::vector<Expr> indices) {
    if (storage.is_swizzled) codegen::swizzle::apply(storage, indices);
    Expr offset = ir::integer(0);
    for (std::size_t axis = 0; axis < indices.size(); ++axis)
        offset = offset * ir::integer(storage.extents[axis]) + indices[axis];
    return offset;
}

/// As a value of the node's type.
LaneValues fitted(LaneValues values, const Expr& node) {
    if (!node->type || is_inexact(*node->type)) return values;
    for (std::int64_t& lane : values.lanes)
        lane = node->type == Type::Bool ? (lane != 0 ? 1 : 0) : wrap(lane, *node->type);
    return values;
}

}  // namespace

LaneValues WarpTracer::evaluate(const Expr& expr) {
    effort_ = {effort_.steps + 1, effort_.full_steps + turn_weight_};
    const auto& args = expr->args;
    switch (expr->op) {
        case Op::Integer:
        case Op::Boolean: return uniform(expr->integer);
        case Op::Variable:
        case Op::Element: return read(expr);
        case Op::Lane: return fitted(data_from(read(args[0]), evaluate(args[1])), expr);
        case Op::Resized:
        case Op::Checked: return evaluate(args[0]);
        case Op::InRange: return apply(Op::Modulo, evaluate(args[0]), evaluate(args[1]));
        case Op::Cast: return has_float_type(expr) ? data_at(0, evaluate(args[0])) : fitted(evaluate(args[0]), expr);
        case Op::Select:
        case Op::And:
        case Op::Or: return evaluate_lazily(expr);
        default: break;
    }
    if (expr->op == Op::Call && expr->name == "abs") {
        const LaneValues value = evaluate(args[0]);
        return apply(Op::Maximum, value, apply(Op::Negate, value, value));
    }
    if (args.empty() || expr->op == Op::Call || has_float_type(expr) || has_float_type(args[0])) {
        LaneValues value{.from_data = all_lanes};
        for (const auto& arg : args) value = data_from(value, evaluate(arg));
        return value;
    }
    const LaneValues first = evaluate(args[0]);
    return fitted(apply(expr->op, first, args.size() > 1 ? evaluate(args[1]) : first), expr);
}

LaneValues WarpTracer::evaluate_lazily(const Expr& expr) {
    const auto& args = expr->args;
    const LaneValues condition = evaluate(args[0]);
    LaneValues yes = uniform(1);
    LaneValues no = uniform(0);
    if (expr->op != Op::Or) where(condition, true, [&] { yes = evaluate(args[1]); });
    if (expr->op != Op::And) where(condition, false, [&] { no = evaluate(args.back()); });
    // Where both arms agree, it does not matter what the data say.
    const Mask open = condition.from_data & apply(Op::NotEqual, yes, no).may_be(true);
    no.take(yes, LaneValues{condition.lanes}.may_be(true));
    no.from_data |= open;
    return no;
}

std::optional<std::int64_t> WarpTracer::private_slot(const Expr& cell) {
    constexpr std::int64_t longest_axis = 1 << 18;
    if (cell->args.empty()) return 0;
    // Arrays of floats hold no index, and are most of the work.
    if (has_float_type(cell)) {
        for (const auto& index : cell->args)
            if (has_node(index, Op::Element)) evaluate(index);
        return std::nullopt;
    }
    LaneValues slots;
    for (const auto& index : cell->args)
        slots = apply(Op::Add, apply(Op::Multiply, slots, uniform(longest_axis)), evaluate(index));
    const std::int64_t slot = slots.lanes[std::countr_zero(active_)];
    return (apply(Op::NotEqual, slots, uniform(slot)).may_be(true) & active_) == 0 ? std::optional(slot) : std::nullopt;
}

LaneValues WarpTracer::read(const Expr& cell) {
    const std::string& name = cell->name;
    if (arrays_.contains(name)) return fitted(data_at(source_of(name), touch(cell, AccessKind::Load)), cell);
    const auto slot = private_slot(cell);
    if (const auto held = registers_.find(name); slot && held != registers_.end())
        if (const auto value = held->second.find(*slot); value != held->second.end()) return value->second;
    const auto variable = program_.kernel.variables.find(name);
    const bool is_argument = variable != program_.kernel.variables.end() && !variable->second.is_temporary();
    return fitted(data_at(source_of(name), is_argument ? uniform(0) : data_from(thread_, uniform(slot.value_or(0)))),
                  cell);
}

void WarpTracer::write(const Expr& cell, LaneValues value) {
    if (cell->op == Op::Lane) {
        registers_.erase(cell->args[0]->name);
    } else if (arrays_.contains(cell->name)) {
        touch(cell, AccessKind::Store);
    } else if (const auto slot = private_slot(cell)) {
        if (is_under_data_) value.from_data = all_lanes;
        registers_[cell->name]
            .try_emplace(*slot, LaneValues{.from_data = all_lanes})
            .first->second.take(value, active_);
    } else {
        registers_.erase(cell->name);
    }
}

std::int64_t WarpTracer::merged_turns(const std::string& array, const Expr& offset) {
    const std::int64_t most = widest_access / arrays_.at(array).cell_bytes;
    for (const codegen::For* loop : straight_loops_) {
        const Changes& changes = changes_in(*loop);
        if (changes.has_barrier || changes.names.contains(array) || !is_index(offset) || !is_index(loop->low) ||
            loop->step > 1)
            continue;
        const Expr first = ir::simplify(substitute(offset, {{loop->iname, loop->low}}));
        if (!is_integer(ir::simplify(offset - first - (ir::variable(loop->iname) - loop->low)), 0)) continue;
        const auto turns = ir::evaluate(loop->end - loop->low, {});
        const bool gets_unrolled = loop->is_unrolled || changes.statements <= longest_partly_unrolled_turn ||
                                   (turns && changes.statements * static_cast<double>(*turns) <= longest_unrolled_loop);
        const auto length = static_cast<std::uint64_t>(std::max<std::int64_t>(turns.value_or(most), 1));
        if (gets_unrolled)
            return std::min(known_divisor(first, most, {}), static_cast<std::int64_t>(std::bit_floor(length)));
    }
    return 1;
}

const WarpTracer::Site& WarpTracer::site_of(const Expr& cell, AccessKind kind) {
    const auto [entry, is_new] = sites_.try_emplace({statement_, cell.get(), kind});
    Site& site = entry->second;
    if (!is_new) return site;

    const Level level = arrays_.at(cell->name).level;
    site.offset = level == Level::Shared ? ir::integer(0) : program_.kernel.variable(cell->name).offset(cell->args);
    for (const auto& storage : function_.shared)
        if (storage.name == cell->name) site.offset = offset_in(storage, cell->args);

    if (level == Level::Shared && kind == AccessKind::Load) site.merged_turns = merged_turns(cell->name, site.offset);
    for (auto loop = loops_.rbegin(); kind == AccessKind::Load && loop != loops_.rend(); ++loop, ++site.idle_loops) {
        bool may_change = false;
        visit(cell, [&](const Expr& node) {
            const bool is_exchanged = loop->changes->has_barrier && program_.exchanged.contains(node->name);
            may_change = may_change || is_exchanged || loop->changes->names.contains(node->name);
        });
        if (may_change) break;
    }

    auto& accesses = trace_.accesses;
    const auto known = std::find_if(accesses.begin(), accesses.end(), [&](const AccessTrace& access) {
        const Location& where = access.cell->where;
        return access.kind == kind && access.cell->name == cell->name && where.source == cell->where.source &&
               where.begin == cell->where.begin;
    });
    site.access = known - accesses.begin();
    if (known == accesses.end()) accesses.push_back({cell, kind, level});
    return site;
}

bool WarpTracer::is_repeated(const std::string& array, const Request& request) {
    auto digest = static_cast<std::uint64_t>(request.width);
    for (const std::int64_t address : request.addresses)
        digest = digest * 0x100000001b3U + static_cast<std::uint64_t>(address);
    Mask& loaded = loaded_[array][digest];
    const bool is_held = (request.active & ~loaded) == 0;
    loaded |= request.active;
    return is_held;
}

LaneValues WarpTracer::touch(const Expr& first_cell, AccessKind kind, std::int64_t cells, std::int64_t width) {
    const Array& array = arrays_.at(first_cell->name);
    const Site& site = site_of(first_cell, kind);
    const LaneValues offset = evaluate(site.offset);
    const LaneValues first_byte = apply(Op::Multiply, offset, uniform(array.cell_bytes));
    double weight = warp_.weight * turn_weight_;
    for (std::size_t i = 1; i <= site.idle_loops; ++i) weight /= loops_[loops_.size() - i].turns;
    const std::int64_t merged = width == 0 ? site.merged_turns : 1;
    weight /= static_cast<double>(merged);
    if (kind != AccessKind::Load) loaded_.erase(first_cell->name);

    AccessTrace& access = trace_.accesses[site.access];
    access.has_data_address = access.has_data_address || (offset.from_data & active_) != 0;
    access.has_data_condition = access.has_data_condition || is_under_data_;
    const std::int64_t step = width > 0 ? width : array.cell_bytes;
    for (std::int64_t done = 0; done < cells * array.cell_bytes; done += step) {
        Request request{array.level, active_, apply(Op::Add, first_byte, uniform(array.start + done)).lanes, step};
        if ((kind == AccessKind::Load && is_repeated(first_cell->name, request)) || weight == 0) continue;
        request.width *= merged;
        for (std::int64_t& address : request.addresses) address &= -request.width;
        const Cost cost = cost_of(request);
        if (cost.actual > access.worst_cost) std::tie(access.worst, access.worst_cost) = std::tie(request, cost.actual);
        access.requests += weight;
        access.cost += weight * static_cast<double>(cost.actual);
        access.least_cost += weight * static_cast<double>(cost.least);
        access.bytes_by_width[request.width] += weight * static_cast<double>(request.width * std::popcount(active_));
    }
    return offset;
}

}  // namespace polyc::explanation
