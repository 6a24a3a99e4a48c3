#include "transforms/scans/linear_steps.h"

#include <limits>

#include "ir/types/scalars.h"
#include "support/scalar_types.h"

namespace polyc::transforms {
namespace {

Expr number_of_type(std::int64_t value, Type type) {
    return ir::literal_of_type(ir::integer(value), type, "");
}

bool is_extremum(Op op) {
    return op == Op::Minimum || op == Op::Maximum;
}

/// Of the step's own operation.
Expr applied(const LinearStep& kind, const Expr& earlier, const Expr& later) {
    if (!kind.keeps_nan) return make(kind.op, {earlier, later});
    const Expr is_no_better = make(kind.op == Op::Maximum ? Op::LessEqual : Op::GreaterEqual, {later, earlier});
    return make(Op::Select, {make(Op::Or, {make(Op::NotEqual, {earlier, earlier}), is_no_better}), earlier, later});
}

Expr neutral_of(const LinearStep& kind) {
    const Op op = kind.op;
    const Type type = kind.type;
    // A minimum or a maximum of floats passes over NaN.
    if (is_extremum(op) && is_float(type) && !kind.keeps_nan)
        return ir::make({.op = Op::Float, .real = std::numeric_limits<double>::quiet_NaN(), .type = type});
    if (is_extremum(op)) return identity(op == Op::Minimum ? ir::Reduction::Min : ir::Reduction::Max, 0, type);
    return op == Op::BitAnd ? with_type(ir::integer(wrap(-1, type)), type) : number_of_type(0, type);
}

class StepMatcher {
  public:
    StepMatcher(Expr previous, Type stored, const ir::Typer& typer)
        : previous_(std::move(previous)), stored_(stored), typer_(typer), carried_(ir::widened(stored)) {}

    LinearStep run(const Expr& written) {
        const Expr value = rewrite(written, [&](const Expr& node) { return as_extremum(node); });
        if (keeps_nan_ &&
            has_node(written, [&](const Expr& node) { return is_extremum(node->op) && has_previous(node); }))
            refuse_part(written, "a comparison keeps a NaN, where a minimum or a maximum drops it");
        // The second time, each part meets the operation of the whole.
        survey(value);
        survey(value);
        // Partial products and sums may overflow where no step does. They wrap, and the result is right again.
        if (op_ == Op::Add && is_integer(carried_)) carried_ = size_of(carried_) > 4 ? Type::U64 : Type::U32;
        const LinearStep step = step_of(has_previous(value) ? value : ir::cast(value, stored_));
        return {op(), carried_, keeps_nan_, offset_of(step), step.scale, step.restarts};
    }

  private:
    bool has_previous(const Expr& expr) const {
        return has_node(expr, [&](const Expr& node) { return same(node, previous_); });
    }
    Type type_of(const Expr& expr) const { return known_type(typer_.literal_like(expr)->type); }
    Op op() const { return op_.value_or(Op::Add); }

    LinearStep kind() const { return {op(), carried_, keeps_nan_}; }

    static Expr without_casts_to(Type type, const Expr& expr) {
        return expr->op == Op::Cast && expr->type == type ? without_casts_to(type, expr->args[0]) : expr;
    }

    /// `x if x > top else top`, as C has a running maximum. Any other node stays as it is.
    Expr as_extremum(const Expr& node) {
        if (node->op != Op::Select || !has_previous(node->args[0])) return node;
        const Expr test = without_casts_to(Type::Bool, node->args[0]);
        if (test->op < Op::Less || test->op > Op::GreaterEqual) return node;
        const auto is_arm = [&](std::size_t side, std::size_t arm) {
            return same(without_casts_to(stored_, test->args[side]), without_casts_to(stored_, node->args[arm]));
        };
        const std::size_t chosen = is_arm(0, 1) ? 0 : 1;
        if (!is_arm(chosen, 1) || !is_arm(1 - chosen, 2) || type_of(make(Op::Add, test->args)) != stored_ ||
            type_of(node) != stored_)
            return node;
        const Op op = (test->op >= Op::Greater) == (chosen == 0) ? Op::Maximum : Op::Minimum;
        if (is_integer(stored_)) return make(op, {node->args[1], node->args[2]});
        // A comparison with NaN fails, so the previous value must be what it then keeps.
        if (has_previous(node->args[1])) return node;
        keeps_nan_ = true;
        return make(op, {node->args[2], make(op, {ir::cast(node->args[1], stored_), neutral_of({op, stored_, true})})});
    }

    [[noreturn]] void refuse_part(const Expr& part, const std::string& reason) const {
        Refusal refusal({}, cat("'{}' is no linear recurrence: {}", previous_->name, reason));
        if (part->where) refusal.note(part->where, "here");
        refusal.help("a step may add to the previous value and scale it, or else take a minimum, a maximum, &, | or ^")
            .raise();
    }

    /// Finds the operation and the widest type on the way from the previous value to the new one.
    void survey(const Expr& node) {
        if (!has_previous(node)) return;
        const bool is_previous = same(node, previous_);
        if (!is_previous && node->op == Op::Select && has_previous(node->args[0]))
            refuse_part(node, "a condition depends on its previous value");
        if (!is_previous && node->op != Op::Select && node->op != Op::Cast) note_operation(node);
        if (!is_previous)
            for (const auto& operand : node->args) survey(operand);
        const Type type = type_of(node);
        const bool is_same_kind =
            is_integer(stored_) ? is_integer(type) : facts_of(type).kind == facts_of(stored_).kind;
        if (!is_same_kind || size_of(type) < size_of(stored_) || (is_narrow_float(type) && type != stored_) ||
            (type != stored_ && is_integer(type) && is_extremum(op())))
            refuse_part(node, cat("each step converts it between {} and {}", type_name(stored_), type_name(type)));
        if (size_of(type) > size_of(carried_)) carried_ = ir::widened(type);
    }

    void note_operation(const Expr& node) {
        const bool is_fused = node->op == Op::Call && node->name == "fma";
        const bool is_arithmetic =
            is_fused || node->op == Op::Negate || (node->op >= Op::Add && node->op <= Op::Divide);
        const bool is_bitwise = node->op >= Op::BitAnd && node->op <= Op::BitXor;
        const Op op = is_arithmetic ? Op::Add : node->op;
        if (!is_arithmetic && !is_bitwise && !is_extremum(op))
            refuse_part(node, cat("its previous value is inside '{}'", to_string(node)));
        if (op_.value_or(op) != op) refuse_part(node, "a step combines two kinds of operations");
        if (is_arithmetic && is_narrow_float(stored_))
            refuse_part(node, cat("each step rounds it to {}; keep it in a temporary of f32", type_name(stored_)));
        op_ = op;
    }

    /// An operand that is free of the previous value, with the value that `user` takes it as.
    Expr operand_of(const Expr& user, const Expr& operand) const {
        return ir::cast(ir::cast(operand, type_of(user)), carried_);
    }
    Expr offset_of(const LinearStep& step) const { return step.offset ? step.offset : neutral_of(kind()); }
    Expr scale_of(const LinearStep& step) const { return step.scale ? step.scale : number_of_type(1, carried_); }

    LinearStep negated(LinearStep step) const {
        step.scale = make(Op::Negate, {scale_of(step)});
        if (step.offset) step.offset = make(Op::Negate, {step.offset});
        return step;
    }

    LinearStep step_of(const Expr& node) const {
        if (same(node, previous_)) return {};
        if (!has_previous(node)) return {.offset = ir::cast(node, carried_), .restarts = ir::boolean(true)};
        const auto& args = node->args;
        if (node->op == Op::Cast) return step_of(args[0]);
        if (node->op == Op::Negate) return negated(step_of(args[0]));
        if (node->op == Op::Select) return either(node);
        if (node->op == Op::Call) {
            const auto typed = mapped(args, [&](const Expr& arg) { return ir::cast(arg, type_of(node)); });
            return step_of(make(Op::Add, {make(Op::Multiply, {typed[0], typed[1]}), typed[2]}));
        }
        if (has_previous(args[0]) && has_previous(args[1])) return sum_of_steps(node);
        const std::size_t side = has_previous(args[0]) ? 0 : 1;
        LinearStep step = step_of(args[side]);
        const Expr other = operand_of(node, args[1 - side]);
        if (node->op == Op::Divide && side == 1) refuse_part(node, "a step divides by its previous value");
        if (node->op == Op::Multiply || node->op == Op::Divide) {
            step.scale = step.scale || node->op == Op::Divide ? make(node->op, {scale_of(step), other}) : other;
            if (step.offset) step.offset = make(node->op, {step.offset, other});
            return step;
        }
        if (node->op == Op::Subtract && side == 1) step = negated(step);
        const Expr term = node->op == Op::Subtract && side == 0 ? make(Op::Negate, {other}) : other;
        step.offset = step.offset ? applied(kind(), step.offset, term) : term;
        return step;
    }

    LinearStep sum_of_steps(const Expr& node) const {
        if (node->op != Op::Add && node->op != Op::Subtract)
            refuse_part(node, cat("both sides of '{}' hold its previous value", to_string(node)));
        const LinearStep left = step_of(node->args[0]);
        const LinearStep right = step_of(node->args[1]);
        if (left.restarts || right.restarts) refuse_part(node, "only one side of a sum may choose to drop it");
        return {.offset = make(node->op, {offset_of(left), offset_of(right)}),
                .scale = make(node->op, {scale_of(left), scale_of(right)})};
    }

    LinearStep either(const Expr& node) const {
        const auto arm = [&](const Expr& value) {
            return step_of(has_previous(value) ? value : ir::cast(value, type_of(node)));
        };
        const LinearStep yes = arm(node->args[1]);
        const LinearStep no = arm(node->args[2]);
        const auto choice = [&](const Expr& a, const Expr& b) { return make(Op::Select, {node->args[0], a, b}); };
        const auto restarts_of = [](const LinearStep& one) { return one.restarts ? one.restarts : ir::boolean(false); };
        return {.offset = yes.offset || no.offset ? choice(offset_of(yes), offset_of(no)) : nullptr,
                .scale = yes.scale || no.scale ? choice(scale_of(yes), scale_of(no)) : nullptr,
                .restarts = yes.restarts || no.restarts ? choice(restarts_of(yes), restarts_of(no)) : nullptr};
    }

    Expr previous_;
    Type stored_;
    const ir::Typer& typer_;
    Type carried_;
    std::optional<Op> op_;
    bool keeps_nan_ = false;
};

}  // namespace

std::vector<Expr> LinearStep::components() const {
    return filtered(std::vector{offset, scale, restarts}, [](const Expr& component) { return component != nullptr; });
}

ir::StepFacts LinearStep::composition() const {
    if (op == Op::Add && !scale && !restarts) return {ir::Reduction::Sum};
    ir::Combiner combiner{.name = "steps", .identity = {neutral_of(*this)}};
    const std::size_t count = components().size();
    const auto first = [&](std::size_t i) { return ir::variable(ir::rule_parameter(combiner.name, i)); };
    const auto second = [&](std::size_t i) { return first(count + i); };
    Expr value = applied(*this, scale ? make(Op::Multiply, {second(1), first(0)}) : first(0), second(0));
    // A product of many scales may be infinite where each of them only ever meets a zero.
    if (scale && is_inexact(type))
        value = make(Op::Select, {make(Op::Equal, {first(0), ir::integer(0)}), second(0), value});
    combiner.results = {restarts ? make(Op::Select, {second(count - 1), second(0), value}) : value};
    if (scale) {
        combiner.identity.push_back(number_of_type(1, type));
        combiner.results.push_back(make(Op::Multiply, {first(1), second(1)}));
    }
    if (restarts) {
        combiner.identity.push_back(ir::integer(0));
        combiner.results.push_back(make(Op::BitOr, {first(count - 1), second(count - 1)}));
    }
    return {.combiner = std::make_shared<const ir::Combiner>(std::move(combiner))};
}

LinearStep as_linear_step(const Expr& value, const Expr& previous, Type stored, const ir::Typer& typer) {
    return StepMatcher(previous, stored, typer).run(value);
}

}  // namespace polyc::transforms
