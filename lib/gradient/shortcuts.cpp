// Finds the outputs that hold what the backward pass needs, and the maxima that it can ignore.

#include "gradient/steps.h"
#include "ir/affine_conversion.h"

namespace polyc::autodiff {
namespace {

bool is_exponential(const Expr& expr) {
    return expr->op == Op::Call && (expr->name == "exp" || expr->name == "fast_exp");
}

enum class Change { None, Added, Scaled, Unknown };

/// How a value changes if `d` is added to one `cell` of an array: by `rate * d`, or by the factor `exp(rate * d)`.
struct Shift {
    Change kind = Change::None;
    std::int64_t rate = 0;
    std::vector<Expr> cell;

    bool is(Change other) const { return kind == other; }
};

/// Follows a shift of one array through the equations.
class ShiftTrace {
  public:
    ShiftTrace(const System& system, const Equation& origin) : system_(system) {
        shifts_[origin.name] = {Change::Added, 1, origin.cell};
    }

    bool leaves_results(const std::vector<Unit>& units) {
        for (const auto& unit : units)
            for (const std::size_t member : unit.members) {
                const Equation& equation = system_.equations[member];
                if (shifts_.contains(equation.name) || equation.is_constant) continue;
                const Shift shift = of_equation(equation);
                if (shift.is(Change::None)) continue;
                if (unit.is_recurrence) return false;
                shifts_[equation.name] = shift;
            }
        return all_of(system_.results, [&](const Equation& result) { return of(result.value).is(Change::None); });
    }

    /// The arrays that shrink by `exp(d)`.
    NameSet scaled_down() const {
        return to_name_set(filtered(keys(shifts_), [&](const std::string& name) {
            return shifts_.at(name).is(Change::Scaled) && shifts_.at(name).rate == -1;
        }));
    }

  private:
    bool are_unmoved(const std::vector<Expr>& exprs) const {
        return all_of(exprs, [&](const Expr& expr) { return of(expr).is(Change::None); });
    }

    Shift of_equation(const Equation& equation) const {
        if (!are_unmoved(equation.guards) || !are_unmoved(equation.cell) ||
            !all_of(equation.bounds, [&](const auto& bound) { return of(bound.second).is(Change::None); }))
            return {Change::Unknown};
        Shift shift = of(equation.value);
        if (equation.reduction.empty() || shift.is(Change::None)) return shift;
        const bool mixes_cells = any_of(shift.cell, [&](const Expr& index) {
            return any_of(variables_in(index),
                          [&](const std::string& name) { return contains(equation.reduced, name); });
        });
        return equation.reduction == "sum" && shift.is(Change::Scaled) && !mixes_cells ? shift : Shift{Change::Unknown};
    }

    static Shift combined(Shift a, const Shift& b, Change kind, std::int64_t sign) {
        if (a.is(Change::None)) a = {kind, 0, b.cell};
        if (!a.is(kind) || !(b.is(Change::None) || (b.is(kind) && same(a.cell, b.cell)))) return {Change::Unknown};
        a.rate += sign * b.rate;
        return a.rate == 0 ? Shift() : a;
    }

    static bool are_alike(const Shift& a, const Shift& b) {
        return a.kind == b.kind && a.rate == b.rate && same(a.cell, b.cell);
    }

    Shift of(const Expr& expr) const {
        const auto parts = mapped(expr->args, [&](const Expr& arg) { return of(arg); });
        const bool is_unmoved = all_of(parts, [](const Shift& part) { return part.is(Change::None); });
        if (is_unmoved && expr->op == Op::Element && shifts_.contains(expr->name)) {
            Shift shift = shifts_.at(expr->name);
            for (auto& index : shift.cell) index = system_.find(expr->name)->at(expr, index);
            return shift;
        }
        if (is_unmoved) return {};
        const Shift& first = parts[0];
        switch (expr->op) {
            case Op::Cast: return system_.is_real(expr) ? first : Shift{Change::Unknown};
            case Op::Add:
            case Op::Subtract:
                if (first.is(Change::Scaled) && are_alike(first, parts[1])) return first;
                return combined(first, parts[1], Change::Added, expr->op == Op::Add ? 1 : -1);
            case Op::Multiply:
            case Op::Divide: return combined(first, parts[1], Change::Scaled, expr->op == Op::Multiply ? 1 : -1);
            case Op::Select:
                if (first.is(Change::None) &&
                    (are_alike(parts[1], parts[2]) || (parts[1].is(Change::Scaled) && is_integer(expr->args[2], 0))))
                    return parts[1];
                return {Change::Unknown};
            case Op::Call:
                if (is_exponential(expr) && first.is(Change::Added)) return {Change::Scaled, first.rate, first.cell};
                if (expr->name == "log" && first.is(Change::Scaled)) return {Change::Added, first.rate, first.cell};
                return {Change::Unknown};
            default: return {Change::Unknown};
        }
    }

    const System& system_;
    std::map<std::string, Shift> shifts_;
};

Expr without_store(const Expr& value) {
    return value->op == Op::Cast ? value->args[0] : value;
}

/// The equation that `read` takes at each of its points, in the same iteration as `reader`.
const Equation* read_whole(const System& system, const Equation& reader, const Expr& read) {
    const Equation* source = read->op == Op::Element ? system.find(read->name) : nullptr;
    const bool is_whole = source != nullptr && !system.memories.contains(read->name) && same(read->args, reader.cell) &&
                          source->inames == reader.inames && (source->domain & system.context).implies(reader.domain);
    return is_whole ? source : nullptr;
}

/// Extends `values`, so that they turn the `inames` of `pattern` into `expr`.
bool unify(const Expr& pattern, const Expr& expr, const Names& inames, ir::Substitution& values) {
    if (pattern->op == Op::Variable && contains(inames, pattern->name))
        return same(values.try_emplace(pattern->name, expr).first->second, expr);
    if (pattern->args.empty() || pattern->args.size() != expr->args.size()) return same(pattern, expr);
    if (pattern->op != expr->op || pattern->name != expr->name || pattern->type != expr->type) return false;
    for (std::size_t i = 0; i < expr->args.size(); ++i)
        if (!unify(pattern->args[i], expr->args[i], inames, values)) return false;
    return true;
}

/// `e / (1 + e)` is NaN where an exponential `e` overflows, and `1 / (1 + 1 / e)` is not.
Term without_overflow(Term term) {
    for (const auto& [sum, power] : std::vector(term.factors)) {
        if (power > 0 || sum->op != Op::Add) continue;
        const std::size_t side = is_exponential(sum->args[0]) ? 0 : 1;
        const Expr& exponential = sum->args[side];
        const Expr& one = sum->args[1 - side];
        if (!is_exponential(exponential) || term.power_of(exponential) <= 0 || !(is_integer(one, 1) || one->real == 1))
            continue;
        term.multiply(exponential, -1);
        term.multiply(sum, 1);
        term.multiply(make(Op::Add, {one, make(Op::Divide, {one, exponential})}), -1);
    }
    return term;
}

}  // namespace

Shortcuts::Shortcuts(System& system) : system_(system) {
    for (const auto& output : std::vector(system.equations)) {
        if (!output.stored || !output.is_stored_whole) continue;
        const Equation* copied = read_whole(system, output, without_store(output.value));
        for (auto& equation : system.equations) {
            const bool loses_digits = system.types.at(output.name) == Type::F32 && system.gradient_type == Type::F64;
            if (&equation != copied || equation.stored || loses_digits || !system.is_real(equation.target())) continue;
            equation.stored = output.stored;
            equation.is_stored_whole = true;
        }
    }
    inline_equations(system, result_sources(system), Inlining::ToShowFactors);
    const std::vector<Unit> units = units_for(system, result_sources(system));
    for (auto unit = units.rbegin(); unit != units.rend(); ++unit) {
        Equation& equation = system.equations[unit->members[0]];
        if (unit->is_recurrence) continue;
        if (equation.is_stored_whole) recalled_.emplace(equation.name, equation.stored);
        if (equation.reduction == "max" || equation.reduction == "min") {
            ShiftTrace trace(system, equation);
            equation.is_constant = trace.leaves_results(units);
            if (equation.is_constant) find_logarithm_of_sum(equation, trace.scaled_down());
        }
        if (!equation.stored || !equation.reduction.empty()) continue;
        Product product{equation};
        Expr value = without_store(equation.value);
        for (; value->op == Op::Select && is_affine_condition(value->args[0]); value = value->args[1])
            product.output.domain = product.output.domain & may_be(value->args[0], true);
        product.term = times(system, {}, value);
        if (product.term.factors.size() > 1 && product.term.coefficient != 0) products_.push_back(std::move(product));
    }
}

/// Any value will do for `peak`. If an output is `peak + log(total)`, that one makes `total` 1.
void Shortcuts::find_logarithm_of_sum(const Equation& peak, const NameSet& scaled) {
    for (const auto& output : system_.equations) {
        const Expr value = without_store(output.value);
        if (!output.is_stored_whole || !output.reduction.empty() || value->op != Op::Add) continue;
        for (const std::size_t side : {0, 1}) {
            const Expr& logarithm = value->args[1 - side];
            if (read_whole(system_, output, value->args[side]) != &peak || logarithm->op != Op::Call ||
                logarithm->name != "log")
                continue;
            const Equation* total = read_whole(system_, output, logarithm->args[0]);
            if (total == nullptr || !scaled.contains(total->name)) continue;
            recalled_[peak.name] = output.stored;
            recalled_[total->name] = ir::integer(1);
            return;
        }
    }
}

Term Shortcuts::shortened(Term term, const Set& domain) const {
    std::erase_if(term.factors, [&](const Factor& factor) {
        const auto found = recalled_.find(factor.base->name);
        return factor.base->op == Op::Element && found != recalled_.end() && is_integer(found->second, 1);
    });
    for (const auto& [output, product] : products_) {
        // An output is worth its load, and its rounding, only in place of a function's value.
        const auto costly = std::find_if(product.factors.begin(), product.factors.end(),
                                         [](const Factor& factor) { return factor.base->op == Op::Call; });
        if (costly == product.factors.end()) continue;
        for (const auto& candidate : std::vector(term.factors)) {
            ir::Substitution values;
            if (!unify(costly->base, candidate.base, output.inames, values) || values.size() != output.inames.size())
                continue;
            const auto there = [&](const Expr& expr) { return substitute(expr, values); };
            const Term wanted = product.rewritten(there);
            const auto inside = to_set(there(ir::to_expr(output.domain)));
            const bool divides = all_of(
                wanted.factors, [&](const Factor& factor) { return term.power_of(factor.base) / factor.power >= 1; });
            if (!divides || !inside || !(domain & system_.context).implies(*inside)) continue;
            for (const auto& [base, power] : wanted.factors) term.multiply(base, -power);
            term.coefficient /= wanted.coefficient;
            term.multiply(there(output.stored), 1);
        }
    }
    return without_overflow(std::move(term));
}

void Shortcuts::recall_values() const {
    system_.results.clear();
    for (auto& equation : system_.equations) {
        equation.stored = nullptr;
        if (!recalled_.contains(equation.name)) continue;
        equation.value = recalled_.at(equation.name);
        equation.reduction.clear();
        equation.reduced.clear();
    }
}

}  // namespace polyc::autodiff
