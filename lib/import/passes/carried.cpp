// Scalars that tie the turns of a loop together, although no turn needs what another has worked out.

#include "import/passes/passes.h"
#include "import/passes/turn_values.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::import {
namespace {

bool is_scalar_temporary(const Program& program, const std::string& name) {
    const Variable& variable = program.variables.at(name);
    return variable.role == Variable::Role::Temporary && variable.shape.empty();
}

bool touches(const Program& program, const Statement& statement, const std::string& name) {
    const auto inner_does = [&](const Statement& inner) { return touches(program, inner, name); };
    return (statement.target && statement.target->name == name) || names_read(program, statement).contains(name) ||
           any_of(statement.body, inner_does) || any_of(statement.otherwise, inner_does);
}

void rename(Statement& statement, const std::string& from, const std::string& to) {
    Body all = {std::move(statement)};
    rewrite_all(
        all, [&](const Expr& node) { return node->op == Op::Element && node->name == from ? ir::element(to) : node; });
    statement = std::move(all.front());
}

/// Whether each path sets the scalar before it reads it.
bool starts_by_setting(const Program& program, const Body& body, const std::string& name) {
    const auto first =
        std::find_if(body.begin(), body.end(), [&](const Statement& one) { return touches(program, one, name); });
    if (first == body.end() || first->kind == Statement::Kind::Loop || names_read(program, *first).contains(name))
        return false;
    return first->target ||
           (starts_by_setting(program, first->body, name) && starts_by_setting(program, first->otherwise, name));
}

/// Whether it sets a scalar that a statement before it uses, and so gets from the turn before.
bool is_carried(const Program& program, Body& body, Body::iterator write) {
    if (!write->target || !is_scalar_temporary(program, write->target->name)) return false;
    return std::any_of(body.begin(), write,
                       [&](const Statement& one) { return touches(program, one, write->target->name); }) &&
           !starts_by_setting(program, body, write->target->name);
}

/// Where a turn reads what the turn before has set from arrays that stay as they are, it works that out again.
bool recompute_one(Program& program, Statement& loop, Body& before) {
    const Expr iname = ir::variable(loop.iname);
    const TurnValues turn(program, loop);
    for (auto write = loop.body.begin(); write != loop.body.end(); ++write) {
        if (!is_carried(program, loop.body, write) || turn.writes_of(write->target->name) > 1) continue;
        const std::string name = write->target->name;
        const Expr formula = turn.formula_for(write->value, *write);
        if (!formula || has_node(formula, Op::Reduce)) continue;
        const Expr& domain = program.loops.at(loop.iname).domain;
        const Set follows_one = ir::may_be(substitute(domain, {{loop.iname, iname - ir::integer(1)}}), true);
        const Set points = program.points_of(loop.iname);
        const Expr is_first = ir::to_expr((points - follows_one).simplified().given(points));
        const Type type = program.variables.at(name).type;
        const Expr start = ir::element(program.add_temporary(base_name(name) + "_start", type, loop.where));
        const std::string previous = program.add_temporary(name, type, write->where);
        const Expr earlier = substitute(as_type(program, formula, type), {{loop.iname, iname - ir::integer(1)}});
        for (auto reader = loop.body.begin(); reader != write; ++reader) rename(*reader, name, previous);
        before.push_back({.target = start, .value = ir::element(name), .where = loop.where});
        loop.body.push_front({.target = ir::element(previous),
                              .value = make(Op::Select, {is_first, start, earlier}),
                              .where = write->where});
        return true;
    }
    return false;
}

bool has_fixed_turns(const Program& program, const Statement& statement) {
    return statement.kind == Statement::Kind::Loop && !statement.value && program.bounds_of(statement.iname).empty();
}

void recompute_previous(Program& program, Body& body) {
    for (auto statement = body.begin(); statement != body.end(); ++statement) {
        recompute_previous(program, statement->body);
        recompute_previous(program, statement->otherwise);
        if (!has_fixed_turns(program, *statement)) continue;
        Statement loop = *statement;
        Body before;
        while (recompute_one(program, loop, before)) continue;
        // In a loop that stays sequential, as a recursive filter does, it would only add reads.
        bool is_free = !before.empty();
        for (auto write = loop.body.begin(); is_free && write != loop.body.end(); ++write)
            is_free = !is_carried(program, loop.body, write);
        if (!is_free) continue;
        *statement = std::move(loop);
        body.splice(statement, before);
    }
}

/// Of a nest's points, those that no other follows.
Expr is_last_turn(const Program& program, const std::vector<std::string>& inames) {
    Set points;
    for (const auto& iname : inames) points = points & program.points_of(iname);
    const Set others =
        points.renamed([&](const std::string& name) { return contains(inames, name) ? name + "'" : name; });
    Set last = points;
    Set so_far;
    for (const auto& iname : inames) {
        const Affine own = Affine::name(iname);
        const Affine other = Affine::name(iname + "'");
        last = last - (others & so_far & Set{less(own, other)}).onto([](const std::string& name) {
            return !name.ends_with('\'');
        });
        so_far = so_far & Set{equal(own, other)};
    }
    return ir::to_expr(last.simplified().given(points));
}

/// A scalar that each turn sets before it reads it is that turn's own. Only the last hands it on.
bool hand_on_last(Program& program, Statement& loop, const std::string& name) {
    std::vector<std::string> inames = {loop.iname};
    Body* body = &loop.body;
    while (!starts_by_setting(program, *body, name)) {
        const auto uses_it = [&](const Statement& one) { return touches(program, one, name); };
        const auto inner = std::find_if(body->begin(), body->end(), uses_it);
        if (std::count_if(body->begin(), body->end(), uses_it) != 1 || !has_fixed_turns(program, *inner)) return false;
        inames.push_back(inner->iname);
        body = &inner->body;
    }
    const std::string own = program.add_temporary(name, program.variables.at(name).type, loop.where);
    for (auto& statement : *body) rename(statement, name, own);
    body->push_back({.kind = Statement::Kind::If,
                     .value = is_last_turn(program, inames),
                     .body = {{.target = ir::element(name), .value = ir::element(own), .where = loop.where}},
                     .where = loop.where});
    return true;
}

std::size_t count_reads(const Program& program, Body& body, const std::string& name) {
    std::size_t count = 0;
    for_each_statement(body, [&](const Statement& one) { count += names_read(program, one).contains(name) ? 1 : 0; });
    return count;
}

/// The copy of an output that is now only read in the end is the output itself.
void write_output_directly(Program& program, const std::string& copy) {
    const auto gives = [&](const Statement& one) {
        return one.target && same(one.value, ir::element(copy)) && one.target->args.empty() &&
               program.variables.at(one.target->name).role == Variable::Role::Argument &&
               program.variables.at(one.target->name).type == program.variables.at(copy).type;
    };
    const auto last = std::find_if(program.body.begin(), program.body.end(), gives);
    if (last == program.body.end() || count_reads(program, program.body, copy) > 1) return;
    const std::string output = last->target->name;
    const auto takes = [&](const Statement& one) {
        return one.target && one.target->name == copy && same(one.value, last->target);
    };
    const auto is_other_use = [&](const Statement& one) {
        return &one != &*last && !takes(one) && touches(program, one, output);
    };
    if (any_of(program.body, is_other_use)) return;
    program.body.remove_if(takes);
    program.body.erase(last);
    for (auto& statement : program.body) rename(statement, copy, output);
}

}  // namespace

void untie_turns(Program& program) {
    recompute_previous(program, program.body);
    separate_scalars(program);
    NameSet handed_on;
    for_each_statement(program.body, [&](Statement& loop) {
        if (!has_fixed_turns(program, loop)) return;
        NameSet written;
        for_each_statement(loop.body, [&](const Statement& inner) {
            if (inner.target && is_scalar_temporary(program, inner.target->name)) written.insert(inner.target->name);
        });
        for (const auto& name : written)
            if (!handed_on.contains(name) &&
                count_reads(program, loop.body, name) < count_reads(program, program.body, name) &&
                hand_on_last(program, loop, name))
                handed_on.insert(name);
    });
    for (const auto& name : handed_on) write_output_directly(program, name);
}

}  // namespace polyc::import
