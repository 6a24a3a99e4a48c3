// A polynomial such as `i * (i + 1) // 2 + j` is beyond the sets, which take it to touch any cell. If it grows from
// each iteration to the next, `assume_distinct` is a promise that is proved.

#include "autoschedule/mappings/threads.h"
#include "autoschedule/rewrites/rewrites.h"
#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

struct Fraction {
    Expr polynomial;
    std::int64_t denominator = 1;
};

/// Tries all remainders of its variables.
bool is_whole_number(const Fraction& fraction) {
    constexpr std::int64_t most_cases = 4096;
    const NameSet names = variables_in(fraction.polynomial);
    std::int64_t cases = 1;
    for (std::size_t i = 0; i < names.size() && cases <= most_cases; ++i) cases *= fraction.denominator;
    for (std::int64_t number = 0; number < cases && cases <= most_cases; ++number) {
        ir::Values values;
        std::int64_t digits = number;
        for (const auto& name : names)
            values[name] = std::exchange(digits, digits / fraction.denominator) % fraction.denominator;
        if (evaluate(fraction.polynomial, values).value_or(1) % fraction.denominator != 0) return false;
    }
    return cases <= most_cases;
}

/// Nothing unless an index is a polynomial whose divisions leave no remainder.
std::optional<Fraction> as_fraction(const Expr& index) {
    constexpr std::int64_t largest_denominator = 64;
    if (index->op == Op::Integer || index->op == Op::Variable) return Fraction{index};
    if (index->op == Op::Negate) return as_fraction(make(Op::Subtract, {ir::integer(0), index->args[0]}));
    if (index->args.size() != 2) return std::nullopt;
    const auto a = as_fraction(index->args[0]);
    const auto b = as_fraction(index->args[1]);
    if (!a || !b || a->denominator * b->denominator > largest_denominator) return std::nullopt;
    const std::int64_t common = a->denominator * b->denominator;
    if (index->op == Op::Multiply) return Fraction{a->polynomial * b->polynomial, common};
    if (index->op == Op::Add || index->op == Op::Subtract)
        return Fraction{
            make(index->op, {a->polynomial * ir::integer(b->denominator), b->polynomial * ir::integer(a->denominator)}),
            common};
    const Expr& divisor = index->args[1];
    if (index->op != Op::FloorDivide || divisor->op != Op::Integer || divisor->integer < 2 ||
        divisor->integer > largest_denominator)
        return std::nullopt;
    const Fraction quotient{a->polynomial, a->denominator * divisor->integer};
    return is_whole_number(quotient) ? std::optional(quotient) : std::nullopt;
}

/// Whether each iteration of a loop starts above where the one before has ended, from the innermost loop outward.
bool keeps_growing(const ir::Kernel& kernel, const Expr& polynomial, Inames loops, const Set& domain) {
    const auto is_plain = [](const Expr& end) {
        const auto affine = end ? to_affine(end) : std::nullopt;
        return affine && affine->floors.empty();
    };
    Expr lowest = polynomial;
    Expr highest = polynomial;
    for (; !loops.empty(); loops.pop_back()) {
        const std::string& loop = loops.back();
        const Set points = projected(kernel, domain, loops).simplified();
        const Expr next = ir::variable(loop) + ir::integer(1);
        const Set has_next = may_be(substitute(ir::to_expr(points), {{loop, next}}), true);
        const auto grows =
            to_set(make(Op::Greater, {simplify(substitute(lowest, {{loop, next}}) - highest), ir::integer(0)}));
        const ir::Bounds ends = ir::bounds_of(points, loop);
        if (!grows || !points.hull().implies(points) || !(points & has_next & kernel.context()).implies(*grows) ||
            !is_plain(ends.low) || !is_plain(ends.high))
            return false;
        lowest = substitute(lowest, {{loop, ends.low}});
        highest = substitute(highest, {{loop, ends.high}});
    }
    return true;
}

/// The loops no two iterations of which touch one cell of an array, by a subscript of this write. Empty if none do.
Inames distinct_loops(const ir::Kernel& kernel, const ir::Access& write, const Expr& subscript) {
    const auto fraction = is_index(subscript) && !is_affine(subscript) ? as_fraction(subscript) : std::nullopt;
    const Instruction& writer = kernel.instructions[write.instruction];
    if (!fraction || !writer.bounds.empty()) return {};
    const NameSet names = variables_in(subscript);
    const Inames loops = filtered(writer.inames, [&](const std::string& loop) { return names.contains(loop); });
    Set domain = Set::empty();
    const std::vector<ir::Access> accesses = accesses_by_variable(kernel).at(write.expr->name);
    for (const auto& access : accesses) {
        const Instruction& user = kernel.instructions[access.instruction];
        if (!any_of(loops, [&](const std::string& loop) { return user.has_iname(loop); })) continue;
        if (!same(access.expr->args, write.expr->args)) return {};
        domain = domain | access.domain;
    }
    return keeps_growing(kernel, fraction->polynomial, loops, domain) ? loops : Inames();
}

}  // namespace

void offer_packed_rows(const Analysis& part, Rewrites& offers) {
    for (std::size_t i = part.span().first; i < part.span().end; ++i) {
        for (const auto& write : part.array_accesses(i)) {
            if (!write.is_write || !write.expr->version.empty() || part.dependences().empty()) continue;
            for (const auto& subscript : write.expr->args) {
                const Inames loops = distinct_loops(part.kernel(), write, subscript);
                if (loops.empty()) continue;
                const auto apply = [loops, subscript, array = write.expr->name](Draft& draft) {
                    draft.comment(cat("{} grows from each iteration to the next.", to_string(subscript)));
                    draft.call("assume_distinct", {array, join(loops)});
                    return true;
                };
                offers.push_back({apply, ideal_microseconds(part, part.span())});
            }
        }
    }
}

}  // namespace polyc::autoschedule
