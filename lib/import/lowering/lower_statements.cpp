#include <utility>

#include "domain/budget.h"
#include "import/lowering/lowering.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "support/limits.h"

namespace polyc::import {

using Kind = CNode::Kind;

/// A kernel has no jumps. So an `if` that may `return` or `continue` takes the statements after it into its arms, where
/// a jump only has to skip what is left.
void Lowering::sequence(Nodes statements) {
    std::reverse(statements.begin(), statements.end());
    while (!statements.empty()) {
        const CNode& node = *statements.back();
        statements.pop_back();
        if (node.kind == Kind::Return || node.kind == Kind::Continue) return leave(node);
        const bool is_once = node.text == "once" && has_kind(tree_, node, Kind::Continue);
        if ((node.kind == Kind::Block || node.kind == Kind::Region) && !is_once) {
            for (std::size_t i = node.children.size(); i > 0; --i) statements.push_back(&child(node, i - 1));
        } else if (node.kind == Kind::If) {
            const Nodes rest = may_exit(tree_, node) ? std::exchange(statements, {}) : Nodes();
            branch(arithmetic_.condition(value(child(node, 0))), node, [&](bool holds) {
                Nodes arm = {&child(node, holds ? 1 : 2)};
                arm.insert(arm.end(), rest.rbegin(), rest.rend());
                sequence(std::move(arm));
            });
        } else {
            located_at(at(node), [&] { statement(node); });
        }
    }
}

void Lowering::statement(const CNode& node) {
    if (node.kind == Kind::Declare) return declare(node);
    if (node.kind == Kind::For) return loop(node);
    if (node.kind != Kind::Block) return discard(node);
    const Frame around = std::exchange(frame_, {frame_.function, frame_.result, false, true});
    sequence({&child(node, 0)});
    frame_ = around;
}

void Lowering::leave(const CNode& node) {
    if (node.kind == Kind::Continue) {
        if (!frame_.may_continue) refuse(at(node), "a 'continue' that leaves the region cannot be modelled");
        return;
    }
    if (!frame_.may_return) refuse(at(node), "a 'return' from inside a loop or a region cannot be modelled");
    if (node.children.empty()) return;
    if (frame_.result.empty()) return discard(child(node, 0));
    store({frame_.result}, value(child(node, 0)), at(node));
}

void Lowering::declare(const CNode& node) {
    const Id id = node.number;
    const CVariable& variable = usable_variable(id, at(node));
    const bool has_value = !node.children.empty();
    if (variable.is_pointer) {
        bindings_[id] = {};
        if (has_value) point(id, pointer(child(node, 0)), node);
        return;
    }
    // What a region declares for the code after it is an argument already.
    if (!used_outside_.contains(id) || !bindings_.contains(id)) {
        std::vector<Expr> shape = shape_of(variable);
        const std::string name = program_.add_temporary(variable.name, variable.type, at(node));
        program_.variables.at(name).shape = std::move(shape);
        if (source_.escaped.contains(id)) escaped_.insert(name);
        bindings_[id] = {{name}};
    }
    const std::string name = bindings_.at(id).place.name;
    if (!variable.extents.empty()) return has_value ? initialize_array(name, child(node, 0)) : void();
    emit({.target = ir::element(name), .where = at(node)});
    if (has_value) store({name}, value(child(node, 0)), at(node));
}

void Lowering::initialize_array(const std::string& name, const CNode& list) {
    const Variable array = program_.variables.at(name);
    std::int64_t cells = 1;
    for (const auto& extent : array.shape) cells = checked_multiply(cells, extent->integer);
    const bool has_gaps = std::ssize(list.children) != cells;
    if (has_gaps) {
        std::vector<Expr> inames;
        for (const auto& extent : array.shape) {
            const Expr& iname = inames.emplace_back(ir::variable(program_.fresh(base_name(name) + "_cell")));
            program_.loops[iname->name] = {is_within(iname, extent)};
        }
        Statement fill{.target = ir::element(name, inames, at(list)),
                       .value = converted_literal(ir::integer(0), array.type),
                       .where = at(list)};
        for (auto iname = inames.rbegin(); iname != inames.rend(); ++iname)
            fill = {.kind = Statement::Kind::Loop, .iname = (*iname)->name, .body = {fill}, .where = at(list)};
        emit(std::move(fill));
    }
    for (const Id id : list.children) {
        const CNode& item = tree_.node(id);
        Place target{name, array.shape};
        std::int64_t rest = item.number;
        for (std::size_t axis = array.shape.size(); axis > 0; rest /= array.shape[--axis]->integer)
            target.subscripts[axis - 1] = ir::integer(rest % array.shape[axis - 1]->integer);
        const Value first = value(child(item, 0));
        if (!has_gaps || !same(first.expr, converted_literal(ir::integer(0), array.type)))
            store(target, first, at(item));
    }
}

Body Lowering::collect(const Location& where, const std::function<void()>& lower) {
    if (++depth_ >= limits::nesting) refuse(where, cat("loops and conditions nest more than {} deep", limits::nesting));
    Body body;
    Body* const around = std::exchange(output_, &body);
    lower();
    output_ = around;
    --depth_;
    return body;
}

void Lowering::branch(const Expr& condition, const CNode& node, const std::function<void(bool)>& lower_arm) {
    if (condition->op == Op::Boolean) return lower_arm(condition->integer != 0);
    const Set known = arithmetic_.known;
    const Values before = values_;
    const auto arm = [&](bool holds) {
        arithmetic_.known = known & ir::may_be(condition, holds);
        return collect(at(node), [&] { lower_arm(holds); });
    };
    Body body = arm(true);
    const Values if_true = std::exchange(values_, before);
    Body otherwise = arm(false);
    arithmetic_.known = known;

    for (const auto& [name, if_false] : std::exchange(values_, {})) {
        const auto other = if_true.find(name);
        if (other == if_true.end()) continue;
        if (other->second.expr == if_false.expr) {
            values_[name] = if_false;
        } else if (Value either = arithmetic_.select(condition, other->second, if_false); either.index) {
            either.expr = ir::element(name);
            values_[name] = either;
        }
    }
    if (body.empty() && otherwise.empty()) return;
    emit({.kind = Statement::Kind::If,
          .value = condition,
          .body = std::move(body),
          .otherwise = std::move(otherwise),
          .where = at(node)});
}

void Lowering::emit(Statement statement) {
    AnalysisBudget::check();
    if (++statement_count_ > limits::instructions)
        refuse(statement.where, cat("this grows past the limit of {} instructions", limits::instructions));
    output_->push_back(std::move(statement));
}

void Lowering::store(const Place& place, const Value& value, const Location& where) {
    const Variable& variable = program_.variables.at(place.name);
    if (variable.role == Variable::Role::Table) refuse(where, cat("'{}' is constant", base_name(place.name)));
    Value stored = arithmetic_.convert(value, variable.type);
    emit({.target = ir::element(place.name, place.subscripts, where),
          .value = for_conversion_to(program_, stored.expr, variable.type),
          .where = where});
    if (!place.subscripts.empty()) return;
    stored.expr = ir::element(place.name, {}, where);
    values_.erase(place.name);
    if (stored.index && !escaped_.contains(place.name)) values_[place.name] = stored;
}

/// Keeps a value from the statements that follow.
Value Lowering::hold(const std::string& like, const Value& value, const Location& where) {
    const Place held{program_.add_temporary(like, value.type, where)};
    store(held, value, where);
    return read(held, where);
}

}  // namespace polyc::import
