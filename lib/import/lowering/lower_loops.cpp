#include <utility>

#include "import/lowering/lowering.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::import {
namespace {

using ir::integer;
using ir::simplify;
using Kind = CNode::Kind;

Expr is_zero(const std::string& flag) {
    return make(Op::Equal, {ir::element(flag), integer(0)});
}

}  // namespace

/// Its first clause has been lowered.
Lowering::Exits Lowering::loop(const CNode& node) {
    Snapshot before = snapshot();
    try {
        return counted_loop(node);
    } catch (const NotCounted&) {
        restore(std::move(before));
    }
    return uncounted_loop(node);
}

void Lowering::forget_changes(const CNode& loop) {
    for (const std::size_t part : {1, 2, 3})
        for (const Id id : variables_assigned(tree_, child(loop, part))) {
            const bool keeps_array = c_variable(id).is_pointer && !is_repointed(tree_, loop, id);
            for (const auto& name : scalars_of(id))
                if (!keeps_array || name != bindings_.at(id).which) values_.erase(name);
        }
}

/// A loop that fails its own test passes itself as the jump.
void Lowering::leave_loop(const CNode& jump) {
    Exits& exits = *exits_;
    if (exits.flag.empty()) escaped_.insert(exits.flag = program_.add_temporary("stopped", Type::I32, at(jump)));
    const auto is_alike = [&](const CNode* other) { return label_of(*other) == label_of(jump); };
    const auto position = std::find_if(exits.jumps.begin(), exits.jumps.end(), is_alike) - exits.jumps.begin();
    if (position == std::ssize(exits.jumps)) exits.jumps.push_back(&jump);
    store({exits.flag}, integer_value(position + 1), at(jump));
    has_left_ = exits.is_loop;
}

/// One turn, which goes on only if all `tests` hold. `start` has the values that scalars have then.
Body Lowering::turn(const CNode& loop, Exits& exits, const Nodes& tests, const Nodes& statements, const Values& start) {
    Exits* const around = std::exchange(exits_, &exits);
    const std::function<void(std::size_t)> from_test = [&](std::size_t next) {
        if (next == tests.size()) return sequence(statements);
        with_targets(*tests[next], [&] {
            branch(arithmetic_.condition(value(*tests[next])), loop,
                   [&](bool holds) { holds ? from_test(next + 1) : leave_loop(loop); });
        });
    };
    Body body = collect(at(loop), [&] {
        for (const auto& [name, now] : start) {
            store({name}, now, at(loop));
            if (now.index || now.expr->size < 20) values_[name] = now;
        }
        from_test(0);
    });
    exits_ = around;
    has_left_ = false;
    return body;
}

Lowering::Exits Lowering::counted_loop(const CNode& node) {
    Nodes steps = parts_of(tree_, child(node, 2), Kind::Comma, "");
    const Increment increment = find_counter(node, steps);
    const Values before = values_;
    Header header = start_loop(node, increment);
    add_tests(header, child(node, 1), *increment.node);
    if (node.text == "do") {
        if (header.ends.size() > 1 || !header.other_tests.empty()) throw NotCounted();
        const Expr once = simplify(header.first + integer(1));
        if (!arithmetic_.proves(make(Op::GreaterEqual, {header.ends[0], once}))) {
            header.ends[0] = make(Op::Maximum, {header.ends[0], once});
            header.limits[0] = make(Op::Less, {header.iname, header.ends[0]});
        }
    }
    check_ranges(header);
    const std::vector<std::string> inames = make_loops(header, node);
    Expr turns = simplify(fold(Op::Minimum, header.ends) - header.first);
    if (!arithmetic_.is_natural(turns)) turns = make(Op::Maximum, {turns, integer(0)});

    const Type type = program_.variables.at(header.scalar).type;
    const Expr turns_so_far = simplify(header.iname - header.first);
    const Set known = arithmetic_.known;
    const Set loops = arithmetic_.loops;
    for (const auto& iname : inames) arithmetic_.enter(iname);
    const Values unchanged = values_;
    steps.insert(steps.begin(), &child(node, 3));
    Exits exits;
    const Turn lower_turn = [&](const Values& given) {
        Values start = given;
        values_ = unchanged;
        start[header.scalar] = index_value(header.counter, type);
        return turn(node, exits, header.other_tests, steps, start);
    };
    const std::vector<Values> cycle = find_cycle(node, before, lower_turn);
    const Progress progress = cycle.size() == 1 ? find_progress(node, header, before,
                                                                [&](Values start) {
                                                                    start.insert(cycle[0].begin(), cycle[0].end());
                                                                    return lower_turn(start);
                                                                })
                                                : Progress();
    Values at_start;
    for (const auto& [name, after] : progress) at_start[name] = after(turns_so_far);

    Body body;
    for (std::size_t phase = cycle.size(); phase-- > 0;) {
        Values start = at_start;
        start.insert(cycle[phase].begin(), cycle[phase].end());
        Body own = settled_turn(node, [&] { return lower_turn(start); });
        const Expr is_due = make(Op::Equal, {simplify(make(Op::Modulo, {turns_so_far, integer(std::ssize(cycle))})),
                                             integer(static_cast<std::int64_t>(phase))});
        body = phase + 1 == cycle.size() ? std::move(own)
                                         : Body{{.kind = Statement::Kind::If,
                                                 .value = index_condition(is_due),
                                                 .body = std::move(own),
                                                 .otherwise = std::move(body),
                                                 .where = at(node)}};
    }
    const Values at_end = std::exchange(values_, unchanged);
    arithmetic_.known = known;
    arithmetic_.loops = loops;
    for_each_statement(body, [&](const Statement& inner) {
        if (inner.target && header.bounds_read.contains(inner.target->name)) throw NotCounted();
    });

    const bool may_stop = !exits.flag.empty();
    if (may_stop) store({exits.flag}, integer_value(0), at(node));
    for (std::size_t i = inames.size(); i > 0; --i) {
        program_.loops.at(inames[i - 1]).is_promised = node.number != 0;
        body = Body{{.kind = Statement::Kind::Loop,
                     .value = may_stop ? is_zero(exits.flag) : nullptr,
                     .iname = inames[i - 1],
                     .body = std::move(body),
                     .where = at(node)}};
    }
    emit(std::move(body.front()));

    Values after = {{header.scalar, index_value(simplify(header.start + header.stride * turns), type)}};
    for (const auto& [name, value_after] : progress) after[name] = value_after(turns);
    for (const auto& entry : cycle[0])
        after[entry.first] = in_phase(mapped(cycle, [&](const Values& phase) { return phase.at(entry.first); }), turns);
    branch(may_stop ? is_zero(exits.flag) : ir::boolean(true), node, [&](bool has_finished) {
        for (const auto& [name, last] : has_finished ? after : Values()) store({name}, last, at(node));
    });
    // A pointer that each turn sets anew is where the last one left it.
    if (may_stop || cycle.size() > 1 || inames.size() > 1 || lasting_pointers_.empty()) return exits;
    const Expr has_run = index_condition(make(Op::Greater, {turns, integer(0)}));
    for (const Id id : variables_assigned(tree_, child(node, 3)))
        for (const auto& name : lasting_pointers_.contains(id) ? scalars_of(id) : std::vector<std::string>()) {
            if (after.contains(name) || !before.contains(name) || !at_end.contains(name) || !at_end.at(name).index)
                continue;
            Value last = at_end.at(name);
            const ir::Substitution last_turn = {{inames[0], header.first + turns - integer(1)}};
            for (Expr& condition : last.provided) condition = substitute(condition, last_turn);
            last.index = substitute(last.index, last_turn);
            last = arithmetic_.select(has_run, last, before.at(name));
            last.expr = ir::element(name);
            if (last.index) values_[name] = last;
        }
    return exits;
}

/// Its counter, if it has one, is a scalar like any other.
Lowering::Exits Lowering::uncounted_loop(const CNode& node) {
    const CNode& test = child(node, 1);
    const bool is_do = node.text == "do";
    forget_changes(node);
    const Values unchanged = values_;
    Exits exits;
    const Nodes tests = parts_of(tree_, test, Kind::Binary, "&&");
    Body body = settled_turn(node, [&] {
        values_ = unchanged;
        Body own = turn(node, exits, is_do ? Nodes() : tests, {&child(node, 3), &child(node, 2)}, {});
        if (!is_do) return own;
        const bool may_have_left = !exits.flag.empty();
        Body last = turn(node, exits, tests, {}, {});
        if (may_have_left)
            last = Body{{.kind = Statement::Kind::If, .value = is_zero(exits.flag), .body = last, .where = at(node)}};
        own.splice(own.end(), last);
        return own;
    });
    values_ = unchanged;
    if (exits.flag.empty()) refuse(at(node), "this loop cannot be modelled: it never ends");

    // A test that needs no statements of its own, and is the only way out, is the loop's condition.
    Expr condition = is_zero(exits.flag);
    const auto only_stops = [&](const Body& arm) {
        return arm.size() == 1 && arm.front().target && arm.front().target->name == exits.flag;
    };
    const bool has_plain_test =
        !is_do && exits.jumps == Nodes{&node} && body.size() == 1 && only_stops(body.front().otherwise);
    if (has_plain_test) {
        condition = ir::boolean(true);
        while (body.size() == 1 && only_stops(body.front().otherwise)) {
            condition = ir::conjunction({condition, body.front().value});
            body = Body(body.front().body);
        }
        bool stops_elsewhere = false;
        for_each_statement(
            body, [&](const Statement& inner) { stops_elsewhere |= inner.target && inner.target->name == exits.flag; });
        if (stops_elsewhere) condition = ir::conjunction({is_zero(exits.flag), condition});
    }
    store({exits.flag}, integer_value(0), at(node));
    const std::string iname = program_.fresh("turn");
    program_.loops[iname] = {.domain = is_within(ir::variable(iname), integer(2)), .is_endless = true};
    emit({.kind = Statement::Kind::Loop,
          .value = condition,
          .iname = iname,
          .body = std::move(body),
          .where = at(node)});
    return exits;
}

/// A loop that the C does not spell out.
void Lowering::repeat(const std::string& like, const Value& count, const CNode& node,
                      const std::function<void(const Value&)>& lower_turn) {
    Header header{.where = at(node), .scalar = like, .iname = ir::variable(program_.fresh(like)), .first = integer(0)};
    header.counter = header.iname;
    header.ends = {count.index ? count.index : hold_bound(header, "end", count)};
    header.limits = {make(Op::Less, {header.iname, header.ends[0]})};
    const std::string iname = make_loops(header, CNode()).front();
    const Set known = arithmetic_.known;
    const Set loops = arithmetic_.loops;
    arithmetic_.enter(iname);
    Body body = collect(at(node), [&] { lower_turn({header.iname, Type::I64, header.iname}); });
    arithmetic_.known = known;
    arithmetic_.loops = loops;
    emit({.kind = Statement::Kind::Loop, .iname = iname, .body = std::move(body), .where = at(node)});
}

}  // namespace polyc::import
