#include <utility>

#include "import/lowering/lowering.h"
#include "import/passes/polynomials.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::import {

/// A loop of .knl counts up by one. Where C's does too, the iname is its counter. Else it counts the iterations.
struct Lowering::Header {
    Location where;
    std::string scalar;  ///< The temporary that C's counter is.
    Expr iname;
    Expr first;                ///< Of the iname.
    Expr start;                ///< Of the counter.
    Expr stride;               ///< Of the counter.
    Expr counter;              ///< As the body sees it.
    Expr tested;               ///< As the condition sees it.
    std::vector<Expr> limits;  ///< The iname's upper bounds, as comparisons.
    std::vector<Expr> ends;    ///< For each of them, the first value that it rules out.
    std::vector<Expr> provided;
    NameSet bounds_read;  ///< What the body must not change.
};

namespace {

using ir::integer;
using ir::simplify;
using Kind = CNode::Kind;

/// The counter, while its loop's condition is read.
const std::string stand_in = "#counter";

void flatten(const CTree& tree, const CNode& node, Kind kind, std::string_view op, std::vector<const CNode*>& parts) {
    if (node.kind == kind && node.text == op) {
        for (const Id part : node.children) flatten(tree, tree.node(part), kind, op, parts);
    } else if (node.kind != Kind::Block || !node.children.empty()) {
        parts.push_back(&node);
    }
}

const CNode& without_casts(const CTree& tree, const CNode& node) {
    return node.kind == Kind::Cast ? without_casts(tree, tree.child(node, 0)) : node;
}

}  // namespace

std::optional<Lowering::Increment> Lowering::as_increment(const CNode& node) const {
    const Id counter = variable_changed(tree_, node);
    if (counter == no_id) return std::nullopt;
    if (node.kind == Kind::Step) return Increment{&node, counter, nullptr, static_cast<int>(node.number)};
    if (node.text == "+" || node.text == "-")
        return Increment{&node, counter, &child(node, 1), node.text == "+" ? 1 : -1};
    const CNode& sum = without_casts(tree_, child(node, 1));
    if (!node.text.empty() || (sum.kind != Kind::Binary && sum.kind != Kind::Offset)) return std::nullopt;
    const auto is_counter = [&](std::size_t side) {
        return variable_of(without_casts(tree_, child(sum, side))) == counter;
    };
    if (sum.text == "+" && (is_counter(0) || is_counter(1)))
        return Increment{&node, counter, &child(sum, is_counter(0) ? 1 : 0)};
    if (sum.text == "-" && is_counter(0)) return Increment{&node, counter, &child(sum, 1), -1};
    return std::nullopt;
}

/// Takes the counter's increment out of `steps`.
Lowering::Increment Lowering::find_counter(const CNode& loop, Nodes& steps) const {
    const CNode& test = child(loop, 1);
    const Ids tested = variables_mentioned(tree_, test);
    Nodes candidates = steps;
    const CNode& first_operand = test.kind == Kind::Binary && test.text != "&&" ? child(test, 0) : test;
    if (const CNode& operand = without_casts(tree_, first_operand); operand.kind == Kind::Step) candidates = {&operand};
    for (const CNode* candidate : candidates) {
        const auto increment = as_increment(*candidate);
        if (!increment || !tested.contains(increment->counter)) continue;
        const CVariable& counter = usable_variable(increment->counter, at(*candidate));
        if (counter.is_pointer || !is_integer(counter.type))
            refuse(at(*candidate), cat("a loop's counter must be an integer, which '{}' is not", counter.name));
        if (variables_assigned(tree_, loop).count(increment->counter) >
                1 + variables_assigned(tree_, child(loop, 0)).count(increment->counter) ||
            source_.escaped.contains(increment->counter))
            refuse(at(loop), cat("this loop cannot be modelled: its counter '{}' may change inside it", counter.name));
        std::erase(steps, candidate);
        return *increment;
    }
    for (const CNode* part : {&test, &child(loop, 2)})
        walk(tree_, *part, false, [&](const CNode& node) {
            if (node.kind == Kind::Unsupported) refuse(at(node), node.text);
        });
    Refusal(at(loop), "this loop cannot be modelled: it has no counter that moves by a fixed step")
        .help("its condition must test an integer that its third clause adds to or subtracts from")
        .raise();
}

/// An index in which the temporaries that hold bounds may be Variables.
Value Lowering::index_value(const Expr& index, Type type) const {
    const Expr expr = rewrite(index, [&](const Expr& node) {
        if (node->op != Op::Variable || !program_.variables.contains(node->name)) return node;
        return program_.is_parameter(node->name) ? node : ir::element(node->name);
    });
    // Unsigned arithmetic would wrap on the way to a counter that is in range.
    const Expr widened = rewrite(expr, [&](const Expr& node) {
        const bool is_name = node->op == Op::Variable || node->op == Op::Element;
        const bool may_wrap = is_name && node != expr && is_unsigned(type_of(program_, node));
        return may_wrap ? cast(node, Type::I64) : node;
    });
    return {widened, type, has_node(expr, Op::Element) ? nullptr : index};
}

Expr Lowering::hold_bound(Header& header, std::string_view suffix, const Value& value) {
    const Value bound = arithmetic_.convert(value, value.type == Type::I32 ? Type::I32 : Type::I64);
    const std::string name =
        program_.add_temporary(cat("{}_{}", base_name(header.scalar), suffix), bound.type, header.where);
    store({name}, bound, header.where);
    return ir::variable(name);
}

Lowering::Header Lowering::start_loop(const CNode& node, const Increment& increment) {
    Header header{.where = at(node), .scalar = binding(child(*increment.node, 0)).place.name};
    header.iname = ir::variable(program_.fresh(header.scalar));
    Value start = read({header.scalar}, at(node));
    // Taking the value from the loop's first clause leaves that assignment unread.
    const Statement* last = output_->empty() ? nullptr : &output_->back();
    if (last != nullptr && last->target && last->value && last->target->name == header.scalar &&
        !names_read(program_, *last).contains(header.scalar))
        start.expr = last->value;
    header.start = start.index ? simplify(start.index) : hold_bound(header, "start", start);
    if (start.index) header.provided = start.provided;

    for (const std::size_t part : {1, 2, 3})
        for (const Id id : variables_assigned(tree_, child(node, part)))
            for (const auto& name : scalars_of(id)) values_.erase(name);
    const Value amount = increment.amount != nullptr ? value(*increment.amount) : integer_value(1);
    const Expr size = amount.index ? simplify(amount.index) : nullptr;
    const bool is_constant = size && size->op == Op::Integer;
    if (!size || is_integer(size, 0) ||
        !is_pure(tree_, increment.amount != nullptr ? *increment.amount : child(*increment.node, 0)) ||
        (!is_constant && !arithmetic_.require(make(Op::Greater, {size, integer(0)}), arithmetic_.known)))
        refuse(at(*increment.node), "a loop's step must be a constant other than 0, or a positive parameter");
    append(header.provided, amount.provided);
    header.stride = simplify(integer(increment.sign) * size);

    const bool steps_in_test = encloses(tree_, child(node, 1), *increment.node);
    if (steps_in_test) header.start = simplify(header.start + header.stride);
    const bool is_plain = is_integer(header.stride, 1) && ir::is_affine(header.start);
    header.first = is_plain ? header.start : integer(0);
    header.counter = is_plain ? header.iname : simplify(header.start + header.stride * header.iname);
    header.tested =
        steps_in_test && increment.node->text == "post" ? simplify(header.counter - header.stride) : header.counter;
    return header;
}

void Lowering::add_test(Header& header, const CNode& whole_test) {
    const CNode& test = without_casts(tree_, whole_test);
    const std::string& iname = header.iname->name;
    const auto refuse_test = [&](std::string_view reason) {
        refuse(at(test), cat("this loop cannot be modelled: {}", reason));
    };
    const bool is_bare = test.kind == Kind::Step || test.kind == Kind::Variable;
    std::string op = is_bare ? "!=" : test.text;
    if (test.kind == Kind::Unsupported) refuse(at(test), test.text);
    if (!is_bare && (test.kind != Kind::Binary || !contains(split("< <= > >= !=", ' '), op)))
        refuse_test("its condition must be comparisons of its counter with bounds, joined by '&&'");

    const Type counter_type = program_.variables.at(header.scalar).type;
    values_[header.scalar] = {ir::variable(stand_in), counter_type, ir::variable(stand_in)};
    Value moving = value(is_bare ? test : child(test, 0));
    Value bound = is_bare ? integer_value(0) : value(child(test, 1));
    const auto moves = [&](const Value& side) {
        return variables_in(side.index ? side.index : side.expr).contains(stand_in);
    };
    if (!moves(moving)) {
        std::swap(moving, bound);
        if (op != "!=") op[0] = op[0] == '<' ? '>' : '<';
    }
    if (!moves(moving)) refuse_test("this part of its condition does not test its counter");
    if (!moving.index || !ir::is_affine(moving.index) || (moves(bound) && !bound.index))
        refuse_test("its condition is not affine in its counter");
    const auto placed = [&](const Expr& index) { return substitute(index, {{stand_in, header.tested}}); };
    for (const Value* side : {&moving, &bound})
        if (side->index)
            for (const auto& condition : Arithmetic::conditions_of(*side)) header.provided.push_back(placed(condition));

    const bool is_inequality = op == "!=";
    if (is_inequality) op = is_integer(header.stride, -1) ? ">" : "<";
    const auto slack_to = [&](const Expr& limit) {
        const Expr gap = op[0] == '<' ? limit - placed(moving.index) : placed(moving.index) - limit;
        return simplify(gap - integer(op.size() == 1 ? 1 : 0));
    };
    // The loop goes on while `slack` is not negative, and each iteration takes `fall` from it.
    const Expr slack = slack_to(bound.index ? placed(bound.index) : hold_bound(header, "end", bound));
    const Expr fall = simplify(integer(0) - slope_of(slack, iname));
    const Expr room = simplify(substitute(slack, {{iname, integer(0)}}));
    if (variables_in(fall).contains(iname)) refuse_test("its condition is not affine in its counter");
    if (fall->op == Op::Integer ? fall->integer <= 0 : !arithmetic_.proves(make(Op::Greater, {fall, integer(0)})))
        refuse_test("its counter does not move toward its bound");
    if (is_inequality && !is_integer(fall, 1)) refuse_test("with this step, its counter may jump over its bound");
    if (is_inequality) header.provided.push_back(make(Op::GreaterEqual, {slack, integer(-1)}));

    Expr end = simplify(make(Op::FloorDivide, {room, fall}) + integer(1));
    const bool is_product = is_integer(fall, 1) && end->op == Op::Multiply && program_.has_only_parameters(end);
    if (!ir::is_affine(end) && !is_product) end = hold_bound(header, "count", index_value(end, Type::I64));
    header.ends.push_back(end);
    if (fall->op == Op::Integer && fall->integer > 1 && ir::is_affine(room)) {
        header.limits.push_back(make(Op::Less, {fall * header.iname, simplify(room + integer(1))}));
    } else if (op == "<=" && is_integer(fall, 1) && ir::is_affine(room)) {
        header.limits.push_back(make(Op::LessEqual, {header.iname, room}));
    } else {
        header.limits.push_back(make(Op::Less, {header.iname, end}));
    }
}

/// C evaluates the condition anew for each iteration. What that takes is done once here, before the loop.
void Lowering::add_tests(Header& header, const CNode& condition, const CNode& increment) {
    Nodes tests;
    flatten(tree_, without_casts(tree_, condition), Kind::Binary, "&&", tests);
    const NameSet existing = to_name_set(keys(program_.variables));
    const CNode* const around = std::exchange(step_in_test_, &increment);
    Body preparation = collect(header.where, [&] {
        for (const CNode* test : tests) add_test(header, *test);
    });
    step_in_test_ = around;
    for_each_statement(preparation, [&](const Statement& statement) {
        if (statement.target && existing.contains(statement.target->name))
            refuse(at(condition), "this loop cannot be modelled: its condition has side effects");
        if (statement.value && variables_in(statement.value).contains(stand_in))
            refuse(at(condition), "this loop cannot be modelled: its condition is not affine in its counter");
        header.bounds_read.merge(names_read(program_, statement));
    });
    output_->splice(output_->end(), preparation);
}

/// The counter and its bounds are taken for exact integers, which C's are only while they do not wrap.
void Lowering::check_ranges(const Header& header) {
    const Type type = program_.variables.at(header.scalar).type;
    std::vector<Expr> conditions = header.provided;
    if (is_unsigned(type) || size_of(type) < 4)
        append(conditions,
               Arithmetic::conditions_of(arithmetic_.convert({header.iname, Type::I64, header.tested}, type)));
    const Expr limit = fold(Op::And, header.limits);
    const Expr is_first = make(Op::Equal, {header.iname, header.first});
    const Expr follows_one = make(Op::And, {make(Op::Greater, {header.iname, header.first}),
                                            substitute(limit, {{header.iname->name, header.iname - integer(1)}})});
    const auto is_known = [&](const Expr& condition) {
        return ir::is_affine_condition(condition) && index_value(condition, Type::Bool).index;
    };
    if (!is_known(is_first)) return;
    const Set tests = ir::may_be(is_known(limit) ? make(Op::Or, {is_first, follows_one}) : is_first, true);
    for (const auto& condition : conditions)
        if (is_known(condition) && !arithmetic_.require(condition, arithmetic_.known & tests))
            refuse(header.where, "this loop cannot be modelled: its counter or its bound wraps around");
}

/// Returns the inames, outermost first. There are several for a bound such as `rows * columns`, which no domain holds.
std::vector<std::string> Lowering::make_loops(Header& header) {
    const std::vector<Expr> sizes = factors_of(header.ends[0]);
    const bool can_split = header.ends.size() == 1 && is_integer(header.first, 0) && !ir::is_affine(header.ends[0]) &&
                           all_of(sizes, ir::is_affine);
    if (!can_split) {
        for (std::size_t i = 0; i < header.ends.size(); ++i) {
            if (ir::is_affine(header.ends[i])) continue;
            header.ends[i] = hold_bound(header, "end", index_value(header.ends[i], Type::I64));
            header.limits[i] = make(Op::Less, {header.iname, header.ends[i]});
        }
        header.limits.insert(header.limits.begin(), make(Op::LessEqual, {header.first, header.iname}));
        program_.loops[header.iname->name] = {fold(Op::And, header.limits),
                                              header.counter == header.iname ? nullptr : header.counter};
        return {header.iname->name};
    }
    std::vector<std::string> inames;
    Expr count = integer(0);
    for (const auto& size : sizes) {
        if (!inames.empty()) arithmetic_.require(make(Op::GreaterEqual, {size, integer(0)}), arithmetic_.known);
        const Expr iname = ir::variable(inames.emplace_back(program_.fresh(header.scalar)));
        program_.loops[iname->name] = {is_within(iname, size)};
        count = count * size + iname;
    }
    header.counter = simplify(substitute(header.counter, {{header.iname->name, count}}));
    program_.loops[inames.back()].counter = header.counter;
    header.iname = count;
    return inames;
}

/// The other integers and pointers that each iteration moves by a constant, as `k` in `b[k++] = a[i]`.
std::vector<std::pair<std::string, std::int64_t>> Lowering::find_followers(const CNode& loop, const Nodes& steps,
                                                                           Id counter) {
    Nodes certain = steps;
    if (!may_exit(tree_, child(loop, 3))) flatten(tree_, child(loop, 3), Kind::Block, "", certain);
    const auto everywhere = variables_assigned(tree_, loop);
    const auto at_start = variables_assigned(tree_, child(loop, 0));
    const Ids declared = variables_declared(tree_, child(loop, 3));
    std::vector<std::pair<std::string, std::int64_t>> followers;
    while (!certain.empty()) {
        const CNode& node = *certain.back();
        certain.pop_back();
        if (node.kind == Kind::For || node.kind == Kind::If || node.kind == Kind::Conditional ||
            node.kind == Kind::Block || node.text == "&&" || node.text == "||")
            continue;
        for (const Id operand : node.children) certain.push_back(&tree_.node(operand));
        const auto increment = as_increment(node);
        if (!increment || increment->counter == counter || declared.contains(increment->counter) ||
            everywhere.count(increment->counter) != at_start.count(increment->counter) + 1 ||
            (increment->amount != nullptr && increment->amount->kind != Kind::Integer))
            continue;
        const auto scalars = scalars_of(increment->counter);
        if (scalars.empty() || !values_.contains(scalars.back()) || size_of(values_.at(scalars.back()).type) < 4)
            continue;
        followers.emplace_back(scalars.back(),
                               increment->sign * (increment->amount != nullptr ? increment->amount->number : 1));
    }
    return followers;
}

void Lowering::loop(const CNode& node) {
    sequence({&child(node, 0)});
    Nodes steps;
    flatten(tree_, child(node, 2), Kind::Comma, "", steps);
    const Increment increment = find_counter(node, steps);
    const auto followers = find_followers(node, steps, increment.counter);
    const Values before = values_;
    Header header = start_loop(node, increment);

    add_tests(header, child(node, 1), *increment.node);
    check_ranges(header);
    const std::vector<std::string> inames = make_loops(header);

    const Type type = program_.variables.at(header.scalar).type;
    const auto place_followers = [&](const Expr& iterations) {
        for (const auto& [name, stride] : followers) {
            const Value& start = before.at(name);
            Value now = index_value(simplify(start.index + integer(stride) * iterations), start.type);
            now.provided = start.provided;
            store({name}, now, at(node));
        }
    };
    const Set known = arithmetic_.known;
    const Values unchanged = values_;
    const Frame around = std::exchange(frame_, {frame_.function, frame_.result, false, true});
    for (const auto& iname : inames) arithmetic_.known = arithmetic_.known & program_.points_of(iname);
    values_[header.scalar] = index_value(header.counter, type);
    Body body = collect(at(node), [&] {
        place_followers(header.iname - header.first);
        sequence({&child(node, 3)});
        sequence(steps);
    });
    frame_ = around;
    arithmetic_.known = known;
    values_ = unchanged;

    for_each_statement(body, [&](const Statement& inner) {
        if (inner.target && header.bounds_read.contains(inner.target->name))
            Refusal(at(child(node, 1)), cat("this loop cannot be modelled: its bound reads '{}', which it changes",
                                            base_name(inner.target->name)))
                .note(inner.where, "it is changed here")
                .raise();
    });
    for (std::size_t i = inames.size(); i > 0; --i) {
        Statement nest{
            .kind = Statement::Kind::Loop, .iname = inames[i - 1], .body = std::move(body), .where = at(node)};
        body.clear();
        body.push_back(std::move(nest));
    }
    emit(std::move(body.front()));

    Expr iterations = simplify(fold(Op::Minimum, header.ends) - header.first);
    if (!arithmetic_.proves(make(Op::GreaterEqual, {iterations, integer(0)})))
        iterations = make(Op::Maximum, {iterations, integer(0)});
    place_followers(iterations);
    store({header.scalar}, index_value(simplify(header.start + header.stride * iterations), type), at(node));
}

}  // namespace polyc::import
