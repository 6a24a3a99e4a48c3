// A scalar that one turn leaves for the next keeps the turns in order, unless a formula gives its value in each. These
// functions find such formulas by lowering a turn on trial, and looking at the values at its end.

#include <utility>

#include "import/lowering/lowering.h"
#include "import/passes/polynomials.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::import {
namespace {

using ir::integer;
using ir::simplify;

/// Three buffers in rotation are common, and more are not.
constexpr std::size_t longest_cycle = 4;

bool have_one_index(const Value& a, const Value& b) {
    return a.index && b.index && same(simplify(a.index), simplify(b.index));
}

}  // namespace

/// The integers and pointers that a loop changes, and may read before it does.
std::vector<Id> Lowering::carried_by(const CNode& loop) const {
    Ids changed;
    Ids declared;
    for (const std::size_t part : {1, 2, 3}) {
        const auto assigned = variables_assigned(tree_, child(loop, part));
        changed.insert(assigned.begin(), assigned.end());
        declared.merge(variables_declared(tree_, child(loop, part)));
    }
    return filtered(std::vector(changed.begin(), changed.end()), [&](Id id) {
        const CVariable& variable = c_variable(id);
        return (variable.is_pointer || !is_float(variable.type)) && bindings_.contains(id) && !declared.contains(id) &&
               (variable.is_static || variable.root != no_id || is_read_by_turn(tree_, loop, id));
    });
}

/// The values at the end of a turn. What is refused here is left for the real turn to refuse.
std::optional<Lowering::Values> Lowering::try_turn(const Turn& lower_turn, const Values& start) {
    Snapshot before = snapshot();
    std::optional<Values> end;
    try {
        lower_turn(start);
        end = values_;
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
    }
    restore(std::move(before));
    return end;
}

/// Where pointers trade their arrays, what they are at the start of each turn until that repeats. Else one phase.
std::vector<Lowering::Values> Lowering::find_cycle(const CNode& loop, const Values& before, const Turn& lower_turn) {
    std::vector<Id> pointers =
        filtered(carried_by(loop), [&](Id id) { return c_variable(id).is_pointer && is_repointed(tree_, loop, id); });
    for (const bool has_offsets : {true, false}) {
        std::vector<Values> cycle(1);
        for (const Id id : pointers)
            for (const auto& name : has_offsets ? scalars_of(id) : std::vector{bindings_.at(id).which})
                if (before.contains(name) && before.at(name).index) cycle[0][name] = before.at(name);
        if (cycle[0].empty()) break;
        for (auto& [name, start] : cycle[0]) start = with_index_of(start, index_value(start.index, start.type));
        while (cycle.size() <= longest_cycle) {
            const auto end = try_turn(lower_turn, cycle.back());
            Values next;
            for (const auto& entry : cycle[0])
                if (end && end->contains(entry.first))
                    for (const auto& candidate : cycle[0])
                        if (have_one_index(end->at(entry.first), candidate.second) &&
                            candidate.second.type == entry.second.type)
                            next[entry.first] = candidate.second;
            if (next.size() < cycle[0].size()) break;
            if (all_of(next, [&](const auto& one) { return have_one_index(one.second, cycle[0].at(one.first)); }))
                return cycle;
            cycle.push_back(std::move(next));
        }
    }
    return {Values()};
}

Value Lowering::in_phase(const std::vector<Value>& cycle, const Expr& turns) {
    Value chosen = cycle.back();
    const Expr phase = simplify(make(Op::Modulo, {program_.with_sizes(turns), integer(std::ssize(cycle))}));
    for (std::size_t i = cycle.size() - 1; i-- > 0;) {
        const Expr is_due = make(Op::Equal, {phase, integer(static_cast<std::int64_t>(i))});
        chosen = arithmetic_.select(index_condition(is_due), cycle[i], chosen);
    }
    return chosen;
}

Lowering::Progress Lowering::find_progress(const CNode& loop, const Header& header, const Values& before,
                                           const Turn& lower_turn) {
    // In the trial, each scalar starts as a name of its own.
    Values stand_ins;
    NameSet unknown;
    for (const Id id : carried_by(loop))
        for (const auto& name : c_variable(id).is_pointer ? bindings_.at(id).offsets : scalars_of(id)) {
            const Type type = program_.variables.at(name).type;
            if (name == header.scalar || escaped_.contains(name) || size_of(type) < 4) continue;
            stand_ins[name] = {ir::variable("#" + name), type, ir::variable("#" + name)};
            unknown.insert("#" + name);
        }
    const auto end = stand_ins.empty() ? std::nullopt : try_turn(lower_turn, stand_ins);
    if (!end) return {};
    const auto mentions = [](const Expr& expr, const NameSet& names) {
        return any_of(variables_in(expr), [&](const std::string& name) { return names.contains(name); });
    };
    const NameSet inames = variables_in(header.iname);
    const bool has_one_iname = header.iname->op == Op::Variable;
    const auto at_turn = [iname = header.iname->name, first = header.first](const Expr& expr, const Expr& turn) {
        return substitute(expr, {{iname, simplify(first + turn)}});
    };
    std::map<std::string, Expr> next;
    for (const auto& entry : stand_ins) {
        const auto found = end->find(entry.first);
        if (found != end->end() && found->second.index && all_of(found->second.provided, [&](const Expr& one) {
                return !ir::is_affine_condition(one) || arithmetic_.proves(one);
            }))
            next[entry.first] = simplify(found->second.index);
    }

    Progress progress;
    for (const auto& [name, after] : next) {
        const Type type = program_.variables.at(name).type;
        const Expr stride = simplify(after - ir::variable("#" + name));
        if (mentions(stride, unknown) || (mentions(stride, inames) && !has_one_iname)) continue;
        // The stride may grow with the iname, as the rows of a packed triangle do.
        const Expr growth = has_one_iname ? slope_of(stride, header.iname->name) : integer(0);
        if (mentions(growth, inames)) continue;
        const bool is_known = before.contains(name) && before.at(name).index;
        const Value start =
            is_known ? before.at(name) : hold(base_name(name) + "_start", {ir::element(name), type}, header.where);
        progress[name] = [=, this,
                          first_stride = has_one_iname ? at_turn(stride, integer(0)) : stride](const Expr& turns) {
            const Expr pairs = make(Op::FloorDivide, {turns * (turns - integer(1)), integer(2)});
            const Expr gain = simplify(first_stride * turns + growth * pairs);
            if (!is_known) return index_value(start.expr + gain, type);
            return with_index_of(start, index_value(simplify(start.index + gain), type));
        };
    }

    // Others have what the turn before gave them, as `previous = i` leaves it.
    for (bool has_grown = has_one_iname; std::exchange(has_grown, false);)
        for (const auto& [name, after] : next) {
            const auto is_solved = [&](const std::string& used) {
                return !unknown.contains(used) ||
                       (progress.contains(used.substr(1)) && progress.at(used.substr(1))(integer(0)).index);
            };
            if (progress.contains(name) || !before.contains(name) || !before.at(name).index ||
                !all_of(variables_in(after), is_solved))
                continue;
            progress[name] = [=, this, start = before.at(name), formula = after](const Expr& turns) {
                const Expr earlier = simplify(turns - integer(1));
                ir::Substitution solved;
                Value like = start;
                for (const auto& used : variables_in(formula))
                    if (unknown.contains(used)) {
                        const Value part = progress.at(used.substr(1))(earlier);
                        solved[used] = part.index ? part.index : part.expr;
                        append(like.provided, part.provided);
                    }
                const Expr is_first = make(Op::LessEqual, {turns, integer(0)});
                const Expr later = simplify(substitute(at_turn(formula, earlier), solved));
                return with_index_of(like, index_value(make(Op::Select, {is_first, start.index, later}), start.type));
            };
            has_grown = true;
        }

    // And some go round, as `current = 1 - current` does.
    ir::Values state;
    for (const auto& entry : next)
        if (const auto start = before.find(entry.first); !progress.contains(entry.first) && start != before.end() &&
                                                         start->second.index && start->second.provided.empty())
            if (const auto number = ir::evaluate(start->second.index, {})) state["#" + entry.first] = *number;
    for (std::size_t count = 0; count != state.size();) {
        count = state.size();
        const ir::Values all = state;
        std::erase_if(state, [&](const auto& one) {
            return !all_of(variables_in(next.at(one.first.substr(1))),
                           [&](const auto& used) { return all.contains(used); });
        });
    }
    for (std::vector<ir::Values> cycle = {state}; !state.empty() && cycle.size() <= longest_cycle;
         cycle.push_back(state)) {
        for (auto& [name, number] : state) number = ir::evaluate(next.at(name.substr(1)), cycle.back()).value_or(-1);
        if (any_of(state, [](const auto& one) { return !fits(one.second, Type::I16); })) break;
        if (state != cycle[0]) continue;
        for (const auto& entry : state) {
            const Type type = program_.variables.at(entry.first.substr(1)).type;
            const auto phases =
                mapped(cycle, [&](const ir::Values& one) { return integer_value(one.at(entry.first), type); });
            progress[entry.first.substr(1)] = [=, this](const Expr& turns) { return in_phase(phases, turns); };
        }
        break;
    }
    return progress;
}

/// Lowers a turn again until it has met all the arrays that its pointers may start in.
Body Lowering::settled_turn(const CNode& loop, const std::function<Body()>& lower_turn) {
    const std::vector<Id> carried = carried_by(loop);
    const auto candidates = [&] { return mapped(carried, [&](Id id) { return bindings_.at(id).candidates; }); };
    while (true) {
        Snapshot before = snapshot();
        const auto met = candidates();
        const auto earlier = std::ssize(allocations_);
        Body body = lower_turn();
        const std::vector<std::string> made(allocations_.begin() + earlier, allocations_.end());
        for (const Id id : carried)
            if (any_of(bindings_.at(id).candidates,
                       [&](std::int64_t one) { return contains(made, targets_[one].name); }))
                refuse(at(loop),
                       cat("'{}' keeps memory that one turn of this loop allocates for the next, which cannot "
                           "be modelled",
                           c_variable(id).name));
        if (candidates() == met) return body;
        restore(std::move(before));
    }
}

}  // namespace polyc::import
