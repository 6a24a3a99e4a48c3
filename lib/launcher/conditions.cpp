#include "launcher/conditions.h"

namespace polyc::launcher {
namespace {

using ir::Expr;
using ir::Op;

bool varies(const Expr& expr) {
    return has_node(expr, Op::Variable);
}

/// Whether the host can compute it, as an integer or a truth value.
bool is_whole(const Expr& expr) {
    if (expr->op == Op::Integer) return expr->type != Type::U64;
    if (expr->op == Op::Boolean || expr->op == Op::Variable) return true;
    if (expr->op == Op::Call) return expr->name != "dict";
    return expr->op >= Op::Select && expr->op <= Op::Or && expr->op != Op::Divide && all_of(expr->args, is_whole);
}

/// Evaluates a schedule as far as it can without the values of index scalars. Where one of those decides anything but
/// an integer, such as a name in a promise, it becomes a condition that it decides as it did.
class PartialEvaluator {
  public:
    PartialEvaluator(const driver::Choice& unscheduled, Conditions& conditions)
        : kernel_(*unscheduled.kernel), scalars_(unscheduled.binding.scalars), conditions_(conditions) {}

    void run(const parse::ScheduleSyntax& schedule) {
        using Kind = parse::ScheduleLine::Kind;
        for (const auto& line : schedule.lines) {
            if (line.kind == Kind::Let) lets_[line.name] = residue(line.value);
            if (line.kind == Kind::Tune) lets_[line.name] = residue(line.value->args[0]);
            if (line.kind == Kind::When) require(residue(line.value));
            if (line.kind != Kind::Call) continue;
            for (const auto& argument : line.value->args) residue(argument);
        }
    }

  private:
    /// At the values that the code is made for.
    Expr value(const Expr& expr) const {
        parse::ScheduleSyntax schedule;
        schedule.lines.push_back({.value = make(Op::List, {expr})});
        const driver::EvaluatedSchedule evaluated = driver::evaluate_schedule(schedule, kernel_, scalars_, {});
        if (evaluated.objection) throw Error(Error::Kind::Refused, {*evaluated.objection});
        return evaluated.calls[0]->args[0];
    }

    /// Arrays are dense.
    Expr spell_out_layout(const Expr& call) const {
        if (call->op != Op::Call || (call->name != "stride" && call->name != "aligned")) return call;
        const ir::Variable& array = kernel_.variable(call->args[0]->name);
        const auto rank = static_cast<std::int64_t>(array.shape.size());
        const std::int64_t number = call->args[1]->integer;
        if (call->name == "stride") {
            Expr cells = ir::integer(1);
            for (std::int64_t axis = (number < 0 ? number + rank : number) + 1; axis > 0 && axis < rank; ++axis)
                cells = cells * array.shape[axis];
            return cells;
        }
        const auto is_multiple = [&](const Expr& bytes) {
            return make(Op::Equal, {make(Op::Modulo, {bytes, ir::integer(number)}), ir::integer(0)});
        };
        Expr starts_well = is_multiple(ir::make({.op = Op::Call, .name = "address", .args = {call->args[0]}}));
        if (rank < 2) return starts_well;
        const Expr cell_bytes = value(ir::make({.op = Op::Call, .name = "sizeof", .args = {call->args[0]}}));
        return ir::conjunction({starts_well, is_multiple(array.shape.back() * cell_bytes)});
    }

    void require(const Expr& test) {
        if (!varies(test)) return;
        conditions_.tests.push_back(rewrite(test, [&](const Expr& node) { return spell_out_layout(node); }));
    }

    /// Its value, which it must then have in every call.
    Expr settled(const Expr& expr) {
        if (!varies(expr)) return expr;
        if (is_whole(expr)) {
            Expr result = value(expr);
            require(make(Op::Equal, {expr, result}));
            return result;
        }
        std::vector<Expr> args = expr->args;
        for (auto& arg : args) arg = settled(arg);
        return with_args(expr, std::move(args));
    }

    Expr named(const Expr& name) {
        if (lets_.contains(name->name)) return lets_.at(name->name);
        if (kernel_.is_parameter(name->name)) return name;
        Expr result = value(name);
        if (scalars_.contains(name->name)) conditions_.pinned[name->name] = result;
        return result;
    }

    Expr select(const Expr& expr) {
        const Expr test = residue(expr->args[0]);
        if (!varies(test)) return residue(expr->args[value(test)->integer != 0 ? 1 : 2]);
        Expr kept = with_args(expr, {test, residue(expr->args[1]), residue(expr->args[2])});
        return is_whole(kept) ? kept : kept->args[settled(test)->integer != 0 ? 1 : 2];
    }

    Expr residue(const Expr& expr) {
        if (expr->op == Op::Variable) return named(expr);
        if (expr->op == Op::Select) return select(expr);
        std::vector<Expr> args = expr->args;
        if (expr->op == Op::Call && expr->name == "sizeof")
            return value(with_args(expr, {lets_.contains(args[0]->name) ? residue(args[0]) : args[0]}));
        if (expr->op == Op::Call && (expr->name == "stride" || expr->name == "aligned"))
            return with_args(expr, {args[0], settled(residue(args[1]))});
        for (auto& arg : args) arg = residue(arg);
        Expr result = with_args(expr, std::move(args));
        const bool is_operator = expr->op >= Op::Negate && expr->op <= Op::Or;
        if (!is_whole(result)) return is_operator ? value(settled(result)) : result;
        if (varies(result)) return result;
        try {
            return value(result);
        } catch (const Error&) {
            // Such as a division by zero in an arm that is not taken.
            return result;
        }
    }

    const ir::Kernel& kernel_;
    const driver::Scalars& scalars_;
    Conditions& conditions_;
    std::map<std::string, Expr> lets_;
};

}  // namespace

Conditions conditions_of(const driver::Variants& variants, const driver::Choice& unscheduled,
                         const driver::Choice& choice) {
    Conditions conditions;
    for (const auto& assumption : choice.kernel->assumptions)
        if (!any_of(variants.kernel().assumptions,
                    [&](const ir::Assumption& own) { return same(own.condition, assumption.condition); }))
            if (!assumption.holds.is_plainly_true()) conditions.tests.push_back(assumption.condition);
    for (const auto& name : choice.kernel->arguments)
        if (const ir::Variable& scalar = choice.kernel->variable(name);
            scalar.argument().fixed_value && !scalar.argument().is_index)
            conditions.pinned[name] = scalar.argument().fixed_value;
    for (const auto& schedule : variants.schedules())
        if (schedule.name.text == choice.schedule) PartialEvaluator(unscheduled, conditions).run(schedule);
    return conditions;
}

}  // namespace polyc::launcher
