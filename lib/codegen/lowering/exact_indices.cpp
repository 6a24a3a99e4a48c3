#include "codegen/lowering/exact_indices.h"

#include <utility>

#include "codegen/loop_ir/effects.h"
#include "ir/affine_conversion.h"
#include "ir/exact.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

using ir::Exact;

/// Both ends are included.
struct ExactRange {
    Exact low = 0;
    Exact high = 0;

    static ExactRange of_bits(std::int64_t bits) { return {-(Exact{1} << (bits - 1)), (Exact{1} << (bits - 1)) - 1}; }
    static ExactRange of_type(Type type) {
        const auto bits = static_cast<std::int64_t>(8 * size_of(type));
        return is_unsigned(type) ? ExactRange{0, (Exact{1} << bits) - 1} : of_bits(bits);
    }

    bool holds(const ExactRange& other) const { return low <= other.low && other.high <= high; }
    ExactRange clamped_to(const ExactRange& ends) const {
        return {std::clamp(low, ends.low, ends.high), std::clamp(high, ends.low, ends.high)};
    }
    /// Of the narrowest type for indices that holds it.
    std::int64_t bits() const { return of_bits(32).holds(*this) ? 32 : of_bits(64).holds(*this) ? 64 : 128; }
};

/// Ranges end here, which leaves room to add two. Only products of several 64-bit numbers get so far.
constexpr Exact farthest = Exact{1} << 125;

Exact capped_product(Exact a, Exact b) {
    if (a == 0 || (b < 0 ? -b : b) <= farthest / (a < 0 ? -a : a)) return a * b;
    return (a < 0) == (b < 0) ? farthest : -farthest;
}

/// For an operation that has its extremes where its operands have theirs.
ExactRange over_corners(const ExactRange& a, const ExactRange& b, Exact (*operation)(Exact, Exact)) {
    const auto [low, high] = std::minmax(
        {operation(a.low, b.low), operation(a.low, b.high), operation(a.high, b.low), operation(a.high, b.high)});
    return {low, high};
}

/// `a` and `b` are the ranges of the last two operands. Shifts and masks in indices are by constants.
ExactRange range_of_result(Op op, const ExactRange& a, const ExactRange& b) {
    const auto power_of_two = [&] { return ExactRange{Exact{1} << b.low, Exact{1} << b.low}; };
    const Exact magnitude = std::max(-a.low, a.high);
    switch (op) {
        case Op::Negate: return {-b.high, -b.low};
        case Op::Add: return {a.low + b.low, a.high + b.high};
        case Op::Subtract: return {a.low - b.high, a.high - b.low};
        case Op::Multiply: return over_corners(a, b, capped_product);
        case Op::ShiftLeft: return over_corners(a, power_of_two(), capped_product);
        case Op::ShiftRight: return over_corners(a, power_of_two(), ir::exact_quotient);
        case Op::FloorDivide:
            return b.low > 0 ? over_corners(a, b, ir::exact_quotient) : ExactRange{-magnitude, magnitude};
        case Op::Modulo: return {std::min<Exact>(b.low + 1, 0), std::max<Exact>(b.high - 1, 0)};
        case Op::BitAnd: return {0, b.high};
        case Op::Minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
        case Op::Maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
        case Op::Select: return {std::min(a.low, b.low), std::max(a.high, b.high)};
        default: fail_internal("an operator has no meaning for indices");
    }
}

/// That `value` is in `range`, or a little less than that.
Expr is_within(Expr value, ExactRange range) {
    // Sets take no constant from the ends of a 64-bit type. A quarter of such a range says as much as the whole.
    if (!ExactRange::of_bits(62).holds(range)) {
        value = make(Op::FloorDivide, {value, ir::integer(4)});
        range = {range.low >> 2, range.high >> 2};
    }
    return ir::conjunction({make(Op::LessEqual, {ir::integer(static_cast<std::int64_t>(range.low)), value}),
                            make(Op::LessEqual, {value, ir::integer(static_cast<std::int64_t>(range.high))})});
}

/// A fact with several cases would slow each proof down, and is left out.
Set convex_part(const Expr& fact) {
    if (fact->op == Op::And) return convex_part(fact->args[0]) & convex_part(fact->args[1]);
    const Set holds = may_be(fact, true);
    return holds.pieces().size() == 1 ? holds : Set();
}

Expr resized(const Expr& index, std::int64_t bits) {
    const bool undoes = index->op == Op::Resized && index->integer >= bits;
    return ir::make({.op = Op::Resized, .integer = bits, .args = {undoes ? index->args[0] : index}});
}

/// What is known at one place in the code, and the rewriting of the code there. Each block gets a copy.
class IndexWidener {
  public:
    IndexWidener(FunctionState& state, const NameSet& data_bounds)
        : kernel_(&state.kernel),
          iname_type_(state.program.specialization.iname_type),
          usual_bits_(ExactRange::of_type(state.program.index_type()).bits()) {
        const Scope scope(state);
        for (const auto& [name, variable] : kernel_->variables) {
            if (!data_bounds.contains(name) && !scope.ranges().contains(name) && !kernel_->is_parameter(name)) continue;
            ExactRange range = ExactRange::of_type(known_type(variable.type));
            if (data_bounds.contains(name)) unproved_[name] = std::max(usual_bits_, range.bits());
            // A launch with larger sizes gets wide indices.
            if (kernel_->is_parameter(name) && usual_bits_ == 32) range = range.clamped_to(ExactRange::of_bits(31));
            const Interval known = range_of(ir::variable(name), scope.ranges());
            declare(name,
                    ExactRange{known.low ? *known.low : range.low, known.high ? *known.high : range.high}.clamped_to(
                        range));
        }
        const schedule::Launch& launch = state.function.launch;
        const Type host_type = kernel_->is_remapped ? state.program.index_type() : iname_type_;
        for (const auto& iname : launch.host_inames) declare(iname, ExactRange::of_type(host_type));
        for (const auto& [iname, base] : launch.bases) {
            const Expr last = base + launch.extents[schedule::axis_of(kernel_->tag(iname))] - ir::integer(1);
            declare(iname, {exact(base).range.low, exact(last).range.high});
        }
    }

    void run(Block& block) const {
        for (auto& statement : block) {
            if (auto* loop = std::get_if<For>(&statement.action)) {
                if (loop->condition) loop->condition = rewritten(loop->condition);
                IndexWidener inside = *this;
                inside.enter(*loop);
                inside.run(loop->body);
                continue;
            }
            if (auto* test = std::get_if<If>(&statement.action)) {
                IndexWidener inside = *this;
                inside.facts_.push_back(test->condition);
                inside.run(test->then);
                run(test->otherwise);
            } else {
                for (Block* inner : inner_blocks(statement)) run(*inner);
            }
            for (Expr* expr : effects_of(statement).expressions) *expr = rewritten(*expr);
        }
    }

  private:
    struct Index {
        Expr source;
        Expr expr;  ///< Computes the source exactly, with `bits` bits.
        ExactRange range;
        std::int64_t bits = 0;
    };

    void declare(const std::string& name, const ExactRange& range) {
        ranges_[name] = range;
        declared_ = declared_ & may_be(is_within(ir::variable(name), range), true);
    }

    bool is_unproved(const Expr& expr) const {
        if (expr->op == Op::Variable) return unproved_.contains(expr->name);
        return any_of(expr->args, [&](const Expr& arg) { return is_unproved(arg); });
    }

    /// Intervals settle most cases. Sets also know that `3 * k_outer + k_inner` stays below the end of its loop.
    bool fits_bits(const Index& index, std::int64_t bits) const {
        if (index.range.bits() <= bits) return true;
        const auto inside = to_set(is_within(index.source, ExactRange::of_bits(bits)));
        if (!inside) return false;
        Set known = declared_;
        for (const auto& fact : facts_) known = known & convex_part(fact);
        return known.implies(*inside);
    }

    Index exact_variable(const Expr& variable) const {
        const std::string& name = variable->name;
        const auto range = ranges_.find(name);
        const ExactRange usual = ExactRange::of_bits(usual_bits_);
        Index result{variable, variable, range == ranges_.end() ? usual : range->second, usual_bits_};
        if (!unproved_.contains(name)) result.range = result.range.clamped_to(usual);
        if (!unproved_.contains(name) || unproved_.at(name) == usual_bits_) return result;
        result.bits = unproved_.at(name);
        result.expr = resized(variable, result.bits);
        return result;
    }

    /// With `is_new`, the launch has not seen even the parts that are free of data.
    Index exact(const Expr& index, bool is_new = false) const {
        if (index->op == Op::Variable) return exact_variable(index);
        if (index->op == Op::Integer) {
            const ExactRange value{index->integer, index->integer};
            return {index, index, value, std::max(usual_bits_, value.bits())};
        }
        if (index->op == Op::Call) {  // It is `abs`.
            Index larger = exact(make(Op::Maximum, {index->args[0], make(Op::Negate, index->args)}), is_new);
            if (!is_unproved(index)) larger.expr = index;
            return larger;
        }
        Index result{.source = index};
        std::vector<Expr> args = index->args;
        ExactRange first;
        ExactRange last;
        if (index->op == Op::Select) args[0] = rewritten(args[0]);
        for (std::size_t i = index->op == Op::Select ? 1 : 0; i < args.size(); ++i) {
            const Index operand = exact(args[i], is_new);
            args[i] = operand.expr;
            first = std::exchange(last, operand.range);
            result.bits = std::max(result.bits, operand.bits);
        }
        result.range = range_of_result(index->op, first, last).clamped_to({-farthest, farthest});
        if ((is_new || is_unproved(index)) && !fits_bits(result, result.bits)) {
            result.bits = result.range.bits();
            Expr& widened = args[0]->op == Op::Integer && index->op != Op::ShiftLeft ? args.back() : args[0];
            widened = resized(widened, result.bits);
        }
        if (result.bits < 128) result.range = result.range.clamped_to(ExactRange::of_bits(result.bits));
        result.expr = with_args(index, std::move(args));
        return result;
    }

    static Expr with_bits(const Index& index, std::int64_t bits) {
        return index.bits == bits ? index.expr : resized(index.expr, bits);
    }

    /// The user's name for the iname that an index stands for.
    std::string iname_in(const Expr& index) const {
        const NameSet names = filtered(variables_in(index), [&](const auto& name) { return unproved_.contains(name); });
        for (const auto& name : names)
            if (const auto iname = kernel_->inames.find(name); iname != kernel_->inames.end())
                return iname->second.origin.empty() ? name : iname->second.origin;
        return *names.begin();
    }

    Expr converted(const Index& value, Type type) const {
        const bool needs_no_more_bits =
            value.range.bits() <= usual_bits_ ||
            (is_integer(type) && 8 * static_cast<std::int64_t>(size_of(type)) <= usual_bits_);
        return cast(needs_no_more_bits ? with_bits(value, usual_bits_) : value.expr, type);
    }

    /// The iname that `value` computes, as its own type and then as `type`.
    Expr iname_value(const Index& value, Type type) const {
        const std::int64_t bits = ExactRange::of_type(iname_type_).bits();
        if (fits_bits(value, bits)) {
            const Expr own = converted(value, iname_type_);
            return type == iname_type_ ? own : cast(own, type);
        }
        if (type != iname_type_) return converted(value, type);
        const std::string message = ir::iname_overflow_message(iname_in(value.source), type);
        return cast(ir::make({.op = Op::Checked, .name = message, .integer = bits, .args = {value.expr}}), type);
    }

    /// The result has the type that `expr` has.
    Expr rewritten(const Expr& expr) const {
        if (!is_unproved(expr)) return expr;
        // What is left of these is a subscript that is proved to be in range.
        if (ir::is_index_arithmetic(expr)) return with_bits(exact(expr), usual_bits_);
        const bool takes_index = ir::is_index_arithmetic(expr->args[0]);
        if (ir::is_iname_value(expr, iname_type_)) return iname_value(exact(expr->args[0]), iname_type_);
        if (expr->op == Op::Cast && ir::is_iname_value(expr->args[0], iname_type_))
            return iname_value(exact(expr->args[0]->args[0]), type_of(expr));
        if (expr->op == Op::Cast && takes_index) return converted(exact(expr->args[0]), type_of(expr));
        if (expr->op == Op::InRange && takes_index) {
            Index checked = exact(expr->args[0]);
            checked.expr = with_args(expr, {checked.expr, expr->args[1]});
            return with_bits(checked, usual_bits_);
        }
        std::vector<Expr> args = expr->args;
        for (auto& arg : args)
            arg = is_comparison(expr->op) && ir::is_index_arithmetic(arg) ? exact(arg).expr : rewritten(arg);
        return with_args(expr, std::move(args));
    }

    /// An end that may lie beyond the counter's type does so only in a loop that is empty, and stays so at the limit.
    Expr limited(Index end, Op op, std::int64_t bits) const {
        if (!fits_bits(end, bits)) {
            const ExactRange limits = ExactRange::of_bits(bits);
            const auto limit = static_cast<std::int64_t>(op == Op::Minimum ? limits.high : limits.low);
            end.expr = make(op, {end.expr, ir::integer(limit)});
        }
        return with_bits(end, bits);
    }

    void enter(For& loop) {
        const Index low = exact(loop.low, loop.step > 1);
        const Index end = exact(loop.end);
        const std::int64_t bits = std::max({usual_bits_, ExactRange{std::min<Exact>(low.range.low, 0), 0}.bits(),
                                            ExactRange{0, std::max<Exact>(end.range.high + loop.step - 1, 0)}.bits()});
        if (bits > usual_bits_ || is_unproved(loop.low) || is_unproved(loop.end)) unproved_[loop.iname] = bits;
        loop.low = limited(low, Op::Minimum, bits);
        loop.end = limited(end, Op::Maximum, bits);
        ranges_[loop.iname] = {low.range.low, std::max(low.range.low, end.range.high - 1)};
        const Expr counter = ir::variable(loop.iname);
        append(facts_, std::vector{make(Op::LessEqual, {low.source, counter}), make(Op::Less, {counter, end.source})});
    }

    const ir::Kernel* kernel_;
    Type iname_type_;
    std::int64_t usual_bits_;
    std::map<std::string, ExactRange> ranges_;
    /// The Variables whose values the launch does not know, and how many bits each is held in.
    std::map<std::string, std::int64_t> unproved_;
    Set declared_;             ///< The ranges of the Variables that no loop counts.
    std::vector<Expr> facts_;  ///< What the loops and the conditions around say.
};

}  // namespace

void keep_indices_exact(FunctionState& state) {
    NameSet data_bounds;
    for (const auto& instruction : state.kernel.instructions)
        for (const auto& bound : instruction.bounds)
            if (state.kernel.variable(bound->name).role != ir::Variable::Role::Derived) data_bounds.insert(bound->name);
    bool has_strides = false;
    for (const auto& outer : state.function.body)
        visit_statements(outer, [&](const Statement& statement) {
            const auto* loop = std::get_if<For>(&statement.action);
            has_strides = has_strides || (loop != nullptr && loop->step > 1);
        });
    if (has_strides || !data_bounds.empty()) IndexWidener(state, data_bounds).run(state.function.body);
}

std::int64_t index_bits(const Expr& index, std::int64_t usual) {
    if (index->op == Op::Resized || index->op == Op::Checked) return index->integer;
    std::int64_t bits = usual;
    if (ir::is_index_arithmetic(index))
        for (const auto& arg : index->args) bits = std::max(bits, index_bits(arg, usual));
    return bits;
}

}  // namespace polyc::codegen
