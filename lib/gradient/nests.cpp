#include "gradient/nests.h"

#include "domain/budget.h"

namespace polyc::autodiff {
namespace {

/// Whether it must run after `earlier`, as it must if it overwrites what that reads.
bool follows(const Equation& later, const Equation& earlier) {
    const auto reads = [](const Equation& reader, const Equation& writer) {
        return any_of(reader.reads(), [&](const Expr& read) { return read->name == writer.name; });
    };
    return later.name == earlier.name || reads(later, earlier) || reads(earlier, later);
}

bool can_share(const System& system, const Nest& loop, const Equation& equation) {
    const std::size_t depth = loop.depth;
    if (!loop.is_shareable || equation.kind != Equation::Kind::Define) return false;
    const Set own = loop_domain(equation, depth, equation.inames) & system.context;
    const Set other = loop_domain(*loop.members[0], depth, equation.inames) & system.context;
    return own.implies(other) && other.implies(own) && all_of(loop.members, [&](const Equation* member) {
               return stays_in_iteration(equation, *member, depth) && stays_in_iteration(*member, equation, depth);
           });
}

void place_alone(const System& system, std::vector<Nest>& body, const Equation& equation, std::size_t depth) {
    if (depth == equation.inames.size()) return body.push_back({.equation = &equation, .members = {&equation}});
    auto loop = body.rbegin();
    for (; loop != body.rend() && !can_share(system, *loop, equation); ++loop) {
        AnalysisBudget::check();
        if (any_of(loop->members, [&](const Equation* member) { return follows(equation, *member); })) {
            loop = body.rend();
            break;
        }
    }
    if (loop == body.rend()) {
        const Set domain = loop_domain(equation, depth, equation.inames);
        const bool has_bounds =
            any_of(equation.bounds, [&](const auto& bound) { return domain.involves(bound.first); });
        body.push_back({.depth = depth, .is_shareable = equation.kind == Equation::Kind::Define && !has_bounds});
        loop = body.rbegin();
    }
    loop->members.push_back(&equation);
    place_alone(system, loop->body, equation, depth + 1);
}

bool carries_values(const Nest& loop) {
    return any_of(loop.members, [&](const Equation* reader) {
        return any_of(loop.members, [&](const Equation* writer) {
            const bool is_memory = writer->kind != Equation::Kind::Define;
            if (!is_memory) return !stays_in_iteration(*reader, *writer, loop.depth);
            if (loop.members.size() == 1) return writer->kind == Equation::Kind::Store;
            const Expr iname = ir::variable(writer->inames[loop.depth]);
            // One axis of the memory that is this loop in each access keeps the iterations apart.
            for (std::size_t axis = 0; axis < writer->cell.size(); ++axis) {
                const auto is_own = [&](const Expr& cell) {
                    return cell->name != writer->name ||
                           same(cell->args[axis], ir::variable(reader->inames[loop.depth]));
                };
                if (same(writer->cell[axis], iname) && is_own(reader->target()) && all_of(reader->reads(), is_own))
                    return false;
            }
            return true;
        });
    });
}

/// A recurrence keeps the loops of the kernel, and runs them backward if it is a gradient's.
void place_together(std::vector<Nest>& body, const std::vector<const Equation*>& members, std::size_t depth) {
    for (auto first = members.begin(); first != members.end();) {
        const Equation& equation = **first;
        if (depth == equation.inames.size()) {
            body.push_back({.equation = &equation, .members = {&equation}});
            ++first;
            continue;
        }
        const auto last = std::find_if(first + 1, members.end(), [&](const Equation* other) {
            return depth + 1 >= std::min(equation.positions.size(), other->positions.size()) ||
                   other->positions[depth] != equation.positions[depth];
        });
        Nest loop{.members = {first, last}, .depth = depth};
        loop.is_reversed = equation.is_backward && carries_values(loop);
        place_together(loop.body, loop.members, depth + 1);
        body.push_back(std::move(loop));
        first = last;
    }
}

}  // namespace

Set loop_domain(const Equation& equation, std::size_t depth, const Names& names) {
    const Names& inames = equation.inames;
    NameSet dropped(inames.begin() + static_cast<std::ptrdiff_t>(depth), inames.end());
    const NameSet unknown = dropped;
    dropped.erase(inames[depth]);
    for (const auto& [name, bound] : equation.bounds) {
        const Set values = equation.domain.without(dropped);
        const bool is_for_other_loops = (values.without({name}) & values.without({inames[depth]})).implies(values);
        if (is_for_other_loops || any_of(variables_in(bound), [&](const auto& used) { return unknown.contains(used); }))
            dropped.insert(name);
    }
    return equation.domain.without(dropped).renamed([&](const std::string& name) {
        const auto found = std::find(inames.begin(), inames.end(), name);
        const auto position = static_cast<std::size_t>(found - inames.begin());
        if (found == inames.end()) return name;
        return position <= depth ? names[position] : name + "'dropped";
    });
}

bool stays_in_iteration(const Equation& reader, const Equation& writer, std::size_t depth) {
    return all_of(reader.reads(), [&](const Expr& read) {
        return read->name != writer.name ||
               (writer.kind == Equation::Kind::Define && same(read->args[depth], ir::variable(reader.inames[depth])));
    });
}

std::vector<Nest> nest_equations(const System& system, const std::vector<Unit>& units) {
    std::vector<Nest> body;
    for (const auto& unit : units) {
        const auto members = mapped(unit.members, [&](std::size_t member) { return &system.equations[member]; });
        if (unit.is_recurrence) {
            place_together(body, members, 0);
        } else {
            place_alone(system, body, *members[0], 0);
        }
    }
    return body;
}

}  // namespace polyc::autodiff
