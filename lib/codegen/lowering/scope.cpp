#include "codegen/lowering/scope.h"

#include "ir/affine_conversion.h"
#include "support/limits.h"

namespace polyc::codegen {

namespace {

/// An unrolled loop with no more is counted by its ends, since what is known of it takes long to work out.
constexpr std::int64_t few_turns = 64;

/// `low <= name <= high`, less an end that would take several cases to say.
Set convex_range(const std::string& name, const Expr& low, const Expr& high) {
    if (low->op == Op::Maximum) return convex_range(name, low->args[0], high) & convex_range(name, low->args[1], high);
    if (high->op == Op::Minimum) return convex_range(name, low, high->args[0]) & convex_range(name, low, high->args[1]);
    Set range;
    for (const auto& end :
         {make(Op::LessEqual, {low, ir::variable(name)}), make(Op::LessEqual, {ir::variable(name), high})})
        if (const Set holds = may_be(end, true);
            (to_affine(end->args[0]) && to_affine(end->args[1])) || holds.pieces().size() == 1)
            range = range & holds;
    return range;
}

Expr last_on_axis(const FunctionState& state, const std::string& iname) {
    const schedule::Launch& launch = state.function.launch;
    return simplify(launch.bases.at(iname) + launch.extents[schedule::axis_of(state.kernel.tag(iname))] -
                    ir::integer(1));
}

}  // namespace

FunctionState::FunctionState(const schedule::Plan& plan, const Program& program, DeviceFunction& function)
    : plan(plan),
      kernel(plan.kernel),
      program(program),
      function(function),
      typer(kernel, program.specialization.iname_type) {}

std::string FunctionState::new_name(const std::string& base) {
    std::string name = base;
    for (int number = 2; program.kernel.has_name(name) || !names_.insert(name).second; ++number)
        name = cat("{}_{}", base, number);
    return name;
}

void FunctionState::count_statements(std::int64_t copies, const Location& where) {
    statements_ += copies;
    if (statements_ > limits::unrolled_statements)
        Refusal(where, cat("unrolling makes more than {} statements of this kernel", limits::unrolled_statements))
            .help("split the loop, and unroll only its inner part")
            .raise();
}

Set FunctionState::running_domain(std::size_t instruction) const {
    Conjunction once;
    for (std::size_t axis = 0; axis < schedule::axis_count; ++axis)
        if (plan.placements[instruction].axes[axis].empty() && function.launch.uses(axis) &&
            !plan.runs_all_along(instruction, axis))
            once.push_back(equal(Affine::name(axis_index(axis)), Affine{}));
    const Set& domain = kernel.instructions[instruction].domain;
    return once.empty() ? domain : domain & Set(once);
}

Scope::Scope(FunctionState& state) : state_(&state), known_(state.plan.context) {
    ir::Ranges ranges = state.program.parameter_ranges;
    for (const auto& [iname, base] : state.function.launch.bases)
        ranges[iname] = {range_of(base, ranges).low, range_of(last_on_axis(state, iname), ranges).high};
    // A bound that a transform derives is in its range by construction, and starts at 0.
    for (const auto& instruction : state.kernel.instructions) {
        for (const auto& bound : instruction.bounds) {
            if (state.kernel.variable(bound->name).role != ir::Variable::Role::Derived || ranges.contains(bound->name))
                continue;
            const Expr& value = state.kernel.instructions[state.plan.accesses.at(bound->name)[0].instruction].values[0];
            const Interval range = ranges[bound->name] = range_of(value, ranges);
            if (range.low && range.high) known_ = known_ & between(*range.low, Affine::name(bound->name), *range.high);
        }
    }
    ranges_ = std::make_shared<const ir::Ranges>(std::move(ranges));
}

Scope Scope::where(const Set& fact) const {
    Scope inner = *this;
    inner.known_ = known_ & fact;
    return inner;
}

Scope Scope::inside(const std::string& iname, const Expr& low, const Expr& high, bool is_unrolled) const {
    Scope inner = where(convex_range(iname, low, high));
    ir::Ranges ranges = *ranges_;
    ranges[iname] = {range_of(low, ranges).low, range_of(high, ranges).high};
    inner.ranges_ = std::make_shared<const ir::Ranges>(std::move(ranges));
    inner.is_in_loop_ = true;
    if (is_unrolled) {
        inner.unrolled_.insert(iname);
        const Affine turn = Affine::name(iname) - to_affine(low).value_or(Affine{});
        const bool is_fixed =
            low->op == Op::Integer && high->op == Op::Integer && high->integer - low->integer < few_turns;
        const auto trips = is_fixed ? std::optional(std::max<std::int64_t>(high->integer - low->integer + 1, 1))
                                    : (known_about(inner.known_) & inner.known_).range(turn).length();
        const auto tagged = state_->kernel.inames.find(iname);
        const ir::Iname loop = tagged == state_->kernel.inames.end() ? ir::Iname() : tagged->second;
        if (!trips)
            Refusal(loop.tagged_at,
                    cat("'{}' cannot be tagged {}: its length is not a constant", iname, to_string(loop.tag)))
                .help(
                    cat("split '{}' and tag the inner part, or bound its length with fix_parameters or assume", iname))
                .raise();
        inner.copies_ *= std::min(*trips, limits::unrolled_statements + 1);
        if (inner.copies_ > limits::unrolled_statements) state_->count_statements(inner.copies_, loop.tagged_at);
    }
    return inner;
}

Set Scope::known_about(const Set& subject) const {
    Set known = known_;
    const auto& bases = state_->function.launch.bases;
    for (const auto& name : subject.names())
        if (const auto base = bases.find(name); base != bases.end())
            known = known & convex_range(name, base->second, last_on_axis(*state_, name));
    return known;
}

Set Scope::remainder(const Set& condition) const {
    const Set known = known_about(condition);
    return (known & condition).is_empty() ? Set::empty() : condition.given(known);
}

Expr Scope::test(const Set& condition) const {
    return tidy(ir::to_expr(remainder(condition)));
}

Expr Scope::tidy(const Expr& condition) const {
    if (is_index(condition)) return simplify(condition, *ranges_);
    const Expr tidied = with_args(condition, mapped(condition->args, [&](const Expr& arg) { return tidy(arg); }));
    return is_comparison(tidied->op) ? with_unrolled_apart(tidied) : tidied;
}

/// As `8 * step + lane < n - start`, all copies of a guard compare one register with a constant each.
Expr Scope::with_unrolled_apart(const Expr& comparison) const {
    const auto difference = unrolled_.empty() ? std::nullopt : to_affine(make(Op::Subtract, comparison->args));
    if (!difference || !difference->floors.empty()) return comparison;
    Affine constants = *difference;
    std::erase_if(constants.terms, [&](const auto& term) { return !unrolled_.contains(term.first); });
    if (constants.terms.empty() || constants.terms.size() == difference->terms.size()) return comparison;
    Op op = comparison->op;
    if (op == Op::Less && constants.constant > 0) {
        op = Op::LessEqual;
        ++constants.constant;
    }
    const Affine rest = *difference - constants + (op == comparison->op ? 0 : 1);
    if (constants.terms.begin()->second < 0) return make(op, {ir::to_expr(rest), ir::to_expr(constants * -1)});
    return make(op, {ir::to_expr(constants), ir::to_expr(rest * -1)});
}

}  // namespace polyc::codegen
