#include <bit>
#include <utility>

#include "domain/budget.h"
#include "import/lowering/lowering.h"
#include "import/types.h"
#include "ir/types/typing.h"

namespace polyc::import {
namespace {

using Kind = CNode::Kind;

constexpr std::size_t deepest_call = 16;

void refuse_stores(Body callee, const NameSet& copied_from, const Location& call) {
    for_each_statement(callee, [&](const Statement& statement) {
        if (statement.target && copied_from.contains(statement.target->name))
            Refusal(call,
                    cat("this call changes '{}', and takes a reference that may be to it", statement.target->name))
                .help("if it should get the old value, put that in a variable first")
                .raise();
    });
}

}  // namespace

Value Lowering::value(const CNode& node) {
    AnalysisBudget::check();
    if (node.kind == Kind::Unsupported) refuse(at(node), node.text);
    if (!node.type) refuse(at(node), "this cannot be modelled: it is not a number");
    const Type type = *node.type;
    switch (node.kind) {
        case Kind::Integer: return integer_value(node.number, type);
        case Kind::Real:
            return {converted_literal(ir::make({.op = Op::Float, .real = std::bit_cast<double>(node.number)}), type),
                    type};
        case Kind::Variable:
        case Kind::Dereference: return read(cell(node), at(node));
        case Kind::Referent: return value(child(node, 0));
        case Kind::Cast: return arithmetic_.convert(value(child(node, 0)), type);
        case Kind::Unary: return arithmetic_.convert(arithmetic_.unary(node.text, value(child(node, 0))), type);
        case Kind::Binary: {
            if (node.text == "&&" || node.text == "||") return arithmetic_.convert(logical(node), type);
            const auto [left, right] = operands(node);
            return arithmetic_.convert(arithmetic_.binary(node.text, left, right), type);
        }
        case Kind::Conditional:
            return choose(arithmetic_.condition(value(child(node, 0))), node,
                          [&](bool holds) { return value(child(node, holds ? 1 : 2)); });
        case Kind::Assign: return assignment(node);
        case Kind::Step: return step(node);
        case Kind::Comma: discard(child(node, 0)); return value(child(node, 1));
        case Kind::Call: return node.number == no_id ? library_call(node) : inline_call(node).value();
        default: refuse(at(node), "this cannot be modelled");
    }
}

void Lowering::discard(const CNode& node) {
    switch (node.kind) {
        case Kind::Variable:
        case Kind::Null: return;
        case Kind::Block:
        case Kind::Comma: return sequence({&node});
        case Kind::Conditional:
            return branch(arithmetic_.condition(value(child(node, 0))), node,
                          [&](bool holds) { discard(child(node, holds ? 1 : 2)); });
        case Kind::Call:
            if (node.number != no_id) return void(inline_call(node));
            // How many threads the host would use changes no result.
            if (node.text == "omp_set_num_threads" && node.children.size() == 1) return discard(child(node, 0));
            return call_on_memory(node) ? void() : void(library_call(node));
        case Kind::Assign:
        case Kind::Step: return node.type ? void(value(node)) : move_pointer(node);
        default: return node.type ? void(value(node)) : void(pointer(node));
    }
}

Value Lowering::read(const Place& place, const Location& where) const {
    const auto known = values_.find(place.name);
    if (known != values_.end()) return known->second;
    return {ir::element(place.name, place.subscripts, where), program_.variables.at(place.name).type};
}

Value Lowering::assignment(const CNode& node) {
    Value result = value(child(node, 1));
    Place target = cell(child(node, 0));
    if (!node.text.empty()) {
        const Type type = node.computed.value_or(result.type);
        const bool is_shift = node.text == "<<" || node.text == ">>";
        result = arithmetic_.binary(node.text, arithmetic_.convert(read(target, at(node)), type),
                                    is_shift ? result : arithmetic_.convert(result, type));
    }
    // The cell is read back for the assignment's value, which fails if the store changes which cell that is.
    if (!any_of(target.subscripts,
                [&](const Expr& index) { return names_read(program_, index).contains(target.name); })) {
        store(target, result, at(node));
        return read(target, at(node));
    }
    result = hold("stored", arithmetic_.convert(result, *node.type), at(node));
    store(target, result, at(node));
    return result;
}

Value Lowering::step(const CNode& node) {
    if (&node == step_in_test_) return value(child(node, 0));
    const Place target = cell(child(node, 0));
    const Value before = hold(base_name(target.name) + "_before", read(target, at(node)), at(node));
    const Type type = node.computed.value_or(ir::widened(before.type));
    const Value after =
        arithmetic_.binary(node.number > 0 ? "+" : "-", arithmetic_.convert(read(target, at(node)), type),
                           arithmetic_.convert(integer_value(1), type));
    store(target, after, at(node));
    return node.text == "post" ? before : read(target, at(node));
}

/// The value of one of two arms. Only if they have side effects does that take an `if` and a temporary.
Value Lowering::choose(const Expr& test, const CNode& node, const std::function<Value(bool)>& lower_arm) {
    const Expr condition = arithmetic_.decided(test);
    if (condition->op == Op::Boolean) return lower_arm(condition->integer != 0);
    std::map<bool, Value> arms;
    const std::size_t count = output_->size();
    branch(condition, node, [&](bool holds) { arms[holds] = lower_arm(holds); });
    Value chosen = arithmetic_.select(condition, arms[true], arms[false]);
    if (output_->size() == count) return chosen;
    const std::string name = program_.add_temporary("choice", chosen.type, at(node));
    for (const bool holds : {true, false})
        (holds ? output_->back().body : output_->back().otherwise)
            .push_back({.target = ir::element(name),
                        .value = for_conversion_to(program_, arms[holds].expr, chosen.type),
                        .where = at(node)});
    chosen.expr = ir::element(name);
    return chosen;
}

Value Lowering::logical(const CNode& node) {
    const bool is_and = node.text == "&&";
    const Expr left = arithmetic_.decided(arithmetic_.condition(value(child(node, 0))));
    Expr right;
    const std::size_t count = output_->size();
    Value outcome = choose(left, node, [&](bool holds) {
        if (holds != is_and) return integer_value(holds ? 1 : 0);
        right = arithmetic_.condition(value(child(node, 1)));
        return Arithmetic::truth(right);
    });
    if (output_->size() != count || left->op == Op::Boolean) return outcome;
    return Arithmetic::truth(make(is_and ? Op::And : Op::Or, {left, right}));
}

Value Lowering::library_call(const CNode& node) {
    std::optional<Value> result;
    if (node.type && all_of(node.children, [&](Id argument) { return tree_.node(argument).type.has_value(); })) {
        auto arguments = mapped(node.children, [&](const Id argument) { return value(tree_.node(argument)); });
        result = arithmetic_.call(node.text, std::move(arguments), *node.type);
    }
    if (!result)
        Refusal(at(node), cat("the call of '{}' cannot be modelled", node.text))
            .help("a kernel can call math.h, and functions that the file defines; '#pragma scop' can leave code out")
            .raise();
    return *result;
}

std::optional<Value> Lowering::inline_call(const CNode& node) {
    const CFunction& callee = tree_.functions.at(node.number);
    if (contains(callers_, &callee)) refuse(at(node), cat("'{}' is recursive, which cannot be modelled", callee.name));
    if (callers_.size() > deepest_call) refuse(at(node), cat("calls nest more than {} deep", deepest_call));
    const CNode& body = tree_.node(callee.body);
    const bool is_formula = callee.result && body.children.size() == 1 && child(body, 0).kind == Kind::Return &&
                            !child(body, 0).children.empty() && is_pure(tree_, body) &&
                            !any_of(node.children, [&](Id given) {
                                return !tree_.node(given).type && tree_.node(given).kind == Kind::Conditional;
                            });
    const auto assigned = variables_assigned(tree_, body);

    // All arguments come before any parameter is bound, since they may call the same function.
    std::map<Id, Binding> bound;
    std::map<Id, Place> with_rows;
    // A reference to one of several cells, as from `std::max`, is a copy. These are where it may have come from.
    NameSet copied_from;
    for (std::size_t i = 0; i < callee.parameters.size(); ++i) {
        const Id id = callee.parameters[i];
        const CVariable& parameter = usable_variable(id, at(child(node, i)));
        if (parameter.is_pointer) {
            bound[id].which = program_.add_temporary(parameter.name + "_array", Type::I32, at(node));
            // The length of its rows may be another parameter.
            parameter.extents.size() > 1 ? void(with_rows[id] = pointer(child(node, i)))
                                         : assign_pointer(bound[id], id, child(node, i));
            continue;
        }
        // The callee may change what a constant reference refers to, under another name.
        const CNode* referent = child(node, i).kind == Kind::Referent ? &child(child(node, i), 0) : nullptr;
        const bool is_one_cell =
            referent != nullptr && (referent->kind == Kind::Variable || referent->kind == Kind::Dereference);
        if (is_one_cell && !is_pure(tree_, node)) {
            bound[id].place = pinned(cell(*referent), node);
            continue;
        }
        const Value argument = arithmetic_.convert(value(child(node, i)), parameter.type);
        if (referent != nullptr) copied_from.merge(names_read(program_, argument.expr));
        const Place& copy = bound[id].place = {program_.add_temporary(parameter.name, parameter.type, at(node))};
        if (addressed_inside_.contains(id)) escaped_.insert(copy.name);
        const bool stays_valid =
            (is_formula && is_pure(tree_, node)) ||
            all_of(names_read(program_, argument.expr), [&](const auto& name) { return constants_.contains(name); });
        const bool is_constant = !assigned.contains(id) && !addressed_inside_.contains(id);
        if (is_constant) constants_.insert(copy.name);
        if (stays_valid && is_constant) {
            values_[copy.name] = argument;
        } else {
            store(copy, argument, at(node));
        }
    }
    const std::string name =
        callee.result && !is_formula ? program_.add_temporary(callee.name, *callee.result, at(node)) : "";
    Frame caller = std::exchange(frame_, {&callee, name});
    Exits* const exits = std::exchange(exits_, nullptr);
    for (std::size_t i = callee.parameters.size(); i < node.children.size(); ++i) sequence({&child(node, i)});
    callers_.push_back(&callee);
    for (auto& [id, own] : bound) bindings_[id] = std::move(own);
    for (const auto& [id, target] : with_rows) point(bindings_.at(id), id, target, node);
    std::optional<Value> result;
    if (is_formula) {
        result = value(child(child(body, 0), 0));
    } else {
        if (callee.result) emit({.target = ir::element(name), .where = at(node)});
        const auto first = std::ssize(*output_);
        sequence({&body});
        if (!copied_from.empty())
            refuse_stores(Body(std::next(output_->begin(), first), output_->end()), copied_from, at(node));
        if (callee.result) result = read({name}, at(node));
    }
    frame_ = std::move(caller);
    exits_ = exits;
    callers_.pop_back();
    return result;
}

}  // namespace polyc::import
