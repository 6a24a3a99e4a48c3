// How many turns a loop takes, if that is known when it starts.

#include <utility>

#include "import/lowering/lowering.h"
#include "import/passes/polynomials.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::import {

namespace {

using ir::integer;
using ir::simplify;
using Kind = CNode::Kind;

/// The counter, while its loop's condition is read.
const std::string stand_in = "#counter";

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

/// Takes the counter's increment out of `steps`, if it is among them.
Lowering::Increment Lowering::find_counter(const CNode& loop, Nodes& steps) {
    const CNode& test = without_casts(tree_, child(loop, 1));
    const Ids tested = variables_mentioned(tree_, test);
    Nodes candidates = steps;
    append(candidates, certain_parts(tree_, child(loop, 3)));
    const CNode& first_operand = test.kind == Kind::Binary && test.text != "&&" ? child(test, 0) : test;
    if (const CNode& operand = without_casts(tree_, first_operand); operand.kind == Kind::Step) candidates = {&operand};
    const auto everywhere = variables_assigned(tree_, loop);
    const auto at_start = variables_assigned(tree_, child(loop, 0));
    for (const CNode* candidate : candidates) {
        const auto increment = as_increment(*candidate);
        if (!increment || !tested.contains(increment->counter)) continue;
        const Id id = increment->counter;
        const CVariable& counter = usable_variable(id, at(*candidate));
        if (everywhere.count(id) > 1 + at_start.count(id) || addressed_inside_.contains(id)) continue;
        if (counter.is_pointer
                ? binding(child(*candidate, 0)).offsets.size() != 1 || !pointer(child(*candidate, 0)).rows.empty()
                : !is_integer(counter.type))
            continue;
        std::erase(steps, candidate);
        return *increment;
    }
    throw NotCounted();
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

Expr Lowering::index_condition(const Expr& condition) {
    const Value test = index_value(program_.with_sizes(condition), Type::Bool);
    return test.index ? test.index : test.expr;
}

Expr Lowering::hold_bound(Header& header, std::string_view suffix, const Value& value) {
    const Value bound = arithmetic_.convert(value, value.type == Type::I32 ? Type::I32 : Type::I64);
    const std::string name =
        program_.add_temporary(cat("{}_{}", base_name(header.scalar), suffix), bound.type, header.where);
    store({name}, bound, header.where);
    return ir::variable(name);
}

Lowering::Header Lowering::start_loop(const CNode& node, const Increment& increment) {
    const Binding& counter = binding(child(*increment.node, 0));
    Header header{.where = at(node), .scalar = counter.offsets.empty() ? counter.place.name : counter.offsets[0]};
    header.iname = ir::variable(program_.fresh(c_variable(increment.counter).name));
    Value start = read({header.scalar}, at(node));
    // Taking the value from the loop's first clause leaves that assignment unread.
    const Statement* last = output_->empty() ? nullptr : &output_->back();
    if (last != nullptr && last->target && last->value && last->target->name == header.scalar &&
        !names_read(program_, *last).contains(header.scalar))
        start.expr = last->value;
    header.start = start.index ? simplify(start.index) : hold_bound(header, "start", start);
    if (start.index) header.provided = start.provided;

    forget_changes(node);
    if (increment.amount != nullptr && (!is_pure(tree_, *increment.amount) || !increment.amount->type))
        throw NotCounted();
    // A step that the body works out is not known here.
    const Ids declared = variables_declared(tree_, child(node, 3));
    if (increment.amount != nullptr &&
        any_of(variables_mentioned(tree_, *increment.amount), [&](Id id) { return declared.contains(id); }))
        throw NotCounted();
    const Value amount = increment.amount != nullptr ? value(*increment.amount) : integer_value(1);
    const Expr size = amount.index ? simplify(amount.index) : nullptr;
    const bool is_constant = size && size->op == Op::Integer;
    if (!size || is_integer(size, 0)) throw NotCounted();
    const Expr is_positive = make(Op::Greater, {size, integer(0)});
    if (!is_constant && !arithmetic_.require(program_.with_sizes(is_positive), arithmetic_.known)) throw NotCounted();
    append(header.provided, amount.provided);
    header.stride = simplify(integer(increment.sign) * size);

    const bool steps_in_test = encloses(tree_, child(node, 1), *increment.node);
    if (steps_in_test && node.text != "do") header.start = simplify(header.start + header.stride);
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
    const bool is_bare = test.kind == Kind::Step || test.kind == Kind::Variable;
    std::string op = is_bare ? "!=" : test.text;
    if (!is_bare && (test.kind != Kind::Binary || !contains(split("< <= > >= !=", ' '), op))) throw NotCounted();

    const Type counter_type = program_.variables.at(header.scalar).type;
    values_[header.scalar] = {ir::variable(stand_in), counter_type, ir::variable(stand_in)};
    const auto sides = is_bare ? std::pair(value(test), integer_value(0)) : operands(test);
    Value moving = sides.first;
    Value bound = sides.second;
    const auto moves = [&](const Value& side) {
        return variables_in(side.index ? side.index : side.expr).contains(stand_in);
    };
    if (!moves(moving)) {
        std::swap(moving, bound);
        if (op != "!=") op[0] = op[0] == '<' ? '>' : '<';
    }
    if (!moves(moving) || !moving.index || !ir::is_affine(moving.index) || (moves(bound) && !bound.index))
        throw NotCounted();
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
    const bool nears_bound = fall->op == Op::Integer
                                 ? fall->integer > 0
                                 : arithmetic_.proves(program_.with_sizes(make(Op::Greater, {fall, integer(0)})));
    // With another step, it may jump over its bound.
    if (variables_in(fall).contains(iname) || !nears_bound || (is_inequality && !is_integer(fall, 1)))
        throw NotCounted();
    if (is_inequality) header.provided.push_back(make(Op::GreaterEqual, {slack, integer(-1)}));

    Expr end = simplify(make(Op::FloorDivide, {room, fall}) + integer(1));
    if (!ir::is_affine(end) && !program_.has_only_parameters(end))
        end = hold_bound(header, "count", index_value(end, Type::I64));
    if (!ir::is_affine(end) && !is_integer(fall, 1))
        end = fall->op == Op::Integer
                  ? simplify(
                        make(Op::FloorDivide, {program_.with_sizes(simplify(room + integer(1))) - integer(1), fall}) +
                        integer(1))
                  : arithmetic_.size_for(make(Op::FloorDivide, {room, fall}), base_name(iname) + "_last", Type::I64) +
                        integer(1);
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
    const NameSet existing = to_name_set(keys(program_.variables));
    const CNode* const around = std::exchange(step_in_test_, &increment);
    for (const CNode* test : parts_of(tree_, without_casts(tree_, condition), Kind::Binary, "&&")) {
        Snapshot before = snapshot();
        const Header without_it = header;
        try {
            Body preparation = collect(header.where, [&] { add_test(header, *test); });
            for_each_statement(preparation, [&](const Statement& statement) {
                const NameSet names = names_read(program_, statement);
                // An earlier test may guard what this one reads.
                if ((statement.target && existing.contains(statement.target->name)) ||
                    (statement.value && variables_in(statement.value).contains(stand_in)) ||
                    (!header.other_tests.empty() && !names.empty()))
                    throw NotCounted();
                header.bounds_read.insert(names.begin(), names.end());
            });
            output_->splice(output_->end(), preparation);
        } catch (const NotCounted&) {
            restore(std::move(before));
            header = without_it;
            header.other_tests.push_back(test);
        }
    }
    step_in_test_ = around;
    values_.erase(header.scalar);
    if (header.ends.empty() || (!header.other_tests.empty() && !is_pure(tree_, condition))) throw NotCounted();
}

/// The counter and its bounds are taken for exact integers, which C's are only while they do not wrap.
void Lowering::check_ranges(const Header& header) {
    const Type type = program_.variables.at(header.scalar).type;
    std::vector<Expr> conditions = header.provided;
    if (is_unsigned(type) || size_of(type) < 4)
        append(conditions,
               Arithmetic::conditions_of(arithmetic_.convert({header.iname, Type::I64, header.tested}, type)));
    const Expr limit = program_.with_sizes(fold(Op::And, header.limits));
    const Expr is_first = make(Op::Equal, {header.iname, header.first});
    const Expr follows_one = make(Op::And, {make(Op::Greater, {header.iname, header.first}),
                                            substitute(limit, {{header.iname->name, header.iname - integer(1)}})});
    const auto is_known = [&](const Expr& condition) {
        return ir::is_affine_condition(condition) && index_value(condition, Type::Bool).index;
    };
    if (!is_known(is_first)) return;
    const Set tests = ir::may_be(is_known(limit) ? make(Op::Or, {is_first, follows_one}) : is_first, true);
    for (const auto& condition : conditions)
        if (is_known(condition) && !arithmetic_.require(condition, arithmetic_.known & tests)) throw NotCounted();
}

/// The factors of a bound such as `rows * columns`, if the body divides: those that it divides the counter by last.
std::vector<Expr> Lowering::divided_factors(const Header& header, const CNode& loop) const {
    std::vector<Expr> factors = factors_of(header.ends[0]);
    if (loop.kind != Kind::For || header.ends.size() > 1 || !header.other_tests.empty() ||
        !is_integer(header.first, 0) || ir::is_affine(header.ends[0]) || !all_of(factors, ir::is_affine) ||
        !open_jumps(tree_, child(loop, 3)).empty())
        return {};
    bool divides = false;
    for (const bool is_of_counter : {false, true})
        walk(tree_, child(loop, 3), true, [&](const CNode& node) {
            if (node.kind != Kind::Binary || (node.text != "/" && node.text != "%") || !node.type ||
                is_float(*node.type))
                return;
            const auto names = [&](std::size_t side) {
                return scalars_of(variable_of(without_casts(tree_, child(node, side))));
            };
            divides = divides || child(node, 1).kind != Kind::Integer;
            if (names(1).empty() || !values_.contains(names(1)[0]) ||
                contains(names(0), header.scalar) != is_of_counter)
                return;
            const Expr& divisor = values_.at(names(1)[0]).index;
            std::stable_partition(factors.begin(), factors.end(),
                                  [&](const Expr& factor) { return !divisor || !same(factor, divisor); });
        });
    return divides ? factors : std::vector<Expr>();
}

/// Returns the inames, outermost first. There are several if the body takes the counter apart.
std::vector<std::string> Lowering::make_loops(Header& header, const CNode& loop) {
    const std::vector<Expr> sizes = divided_factors(header, loop);
    if (sizes.empty()) {
        Loop made{.counter = header.counter == header.iname ? nullptr : header.counter};
        made.is_wide =
            !program_.variables.contains(header.scalar) || program_.variables.at(header.scalar).type != Type::I32;
        for (std::size_t i = 0; i < header.ends.size(); ++i) {
            Expr end = header.ends[i];
            if (ir::is_affine(end)) continue;
            if (!program_.has_only_parameters(end)) {
                end = header.ends[i] = hold_bound(header, "end", index_value(end, Type::I64));
            } else if (header.ends.size() == 1 && is_integer(header.first, 0)) {
                made.product = end;
            }
            header.limits[i] = make(Op::Less, {header.iname, program_.with_sizes(end)});
        }
        header.limits.insert(header.limits.begin(), make(Op::LessEqual, {header.first, header.iname}));
        made.domain = fold(Op::And, header.limits);
        program_.loops[header.iname->name] = made;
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

}  // namespace polyc::import
