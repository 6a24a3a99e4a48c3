#include "ir/strides.h"

#include <numeric>
#include <utility>

#include "ir/affine_conversion.h"
#include "ir/exact.h"
#include "ir/index_math.h"
#include "support/integers.h"

namespace polyc::ir {
namespace {

/// The number nearest to 0 that differs from `value` by a multiple of `modulus`.
std::int64_t least_residue(Exact value, std::int64_t modulus) {
    return static_cast<std::int64_t>(value - exact_quotient(value + (modulus - 1) / 2, modulus) * modulus);
}

/// `value * factor`, up to a multiple of `modulus`.
Affine times_modulo(Affine value, std::int64_t factor, std::int64_t modulus) {
    const auto scale = [&](std::int64_t& number) { return number = least_residue(Exact{number} * factor, modulus); };
    for (auto& term : value.terms) scale(term.second);
    for (auto& floor : value.floors) scale(floor.coefficient);
    scale(value.constant);
    std::erase_if(value.terms, [](const auto& term) { return term.second == 0; });
    std::erase_if(value.floors, [](const Affine::Floor& floor) { return floor.coefficient == 0; });
    return value;
}

/// By Euclid's algorithm. The two have no common divisor.
std::int64_t inverse_modulo(std::int64_t value, std::int64_t modulus) {
    std::int64_t rest = modulus;
    std::int64_t next_rest = floor_modulo(value, modulus);
    std::int64_t factor = 0;
    std::int64_t next_factor = 1;
    while (next_rest != 0) {
        factor = std::exchange(next_factor, factor - rest / next_rest * next_factor);
        rest = std::exchange(next_rest, rest % next_rest);
    }
    return factor;
}

/// An equality with floors of `name` says that `coefficient * name + rest` is a multiple of what multiplies them.
Stride stride_in_equality(Affine rest, const std::string& name) {
    const std::int64_t coefficient = rest.coefficient(name);
    const auto has_name = [&](const Affine::Floor& floor) { return floor.numerator->involves(name); };
    std::int64_t modulus = 0;
    for (const auto& floor : rest.floors)
        if (has_name(floor)) modulus = std::gcd(modulus, floor.coefficient);
    if (modulus == 0 || coefficient % modulus == 0) return {};
    rest.terms.erase(name);
    std::erase_if(rest.floors, has_name);
    const std::int64_t common = std::gcd(coefficient, modulus);
    const std::int64_t step = modulus / common;
    return {step, times_modulo(rest.floor_divided(common), -inverse_modulo(coefficient / common, step), step)};
}

/// One that holds wherever either does.
Stride common_stride(const Stride& a, const Stride& b) {
    const Affine difference = a.offset - b.offset;
    std::int64_t step = std::gcd(std::gcd(a.step, b.step), difference.constant);
    for (const auto& term : difference.terms) step = std::gcd(step, term.second);
    for (const auto& floor : difference.floors) step = std::gcd(step, floor.coefficient);
    return {step, times_modulo(a.offset, 1, step)};
}

/// Of those that the equalities suggest, the longest that holds in all the sets.
Stride longest_stride(const std::vector<Set>& sets, const std::string& name) {
    std::vector<Stride> candidates;
    for (const Set& set : sets)
        for (const auto& piece : set.pieces())
            for (const auto& constraint : piece)
                if (Stride own = constraint.is_equality ? stride_in_equality(constraint.value, name) : Stride();
                    own.step > 1)
                    candidates.push_back(std::move(own));
    if (candidates.size() > 1)
        candidates.push_back(std::accumulate(candidates.begin() + 1, candidates.end(), candidates[0], common_stride));
    Stride longest;
    for (const Stride& candidate : candidates)
        if (candidate.step > longest.step &&
            all_of(sets, [&](const Set& set) { return set.implies(candidate.holds_for(name)); }))
            longest = candidate;
    return longest;
}

}  // namespace

Set Stride::holds_for(const std::string& name) const {
    if (step == 1) return {};
    const Affine distance = Affine::name(name) - offset;
    return {equal(distance, distance.floor_divided(step) * step)};
}

Expr Stride::first_from(const Expr& low) const {
    return step == 1 ? low : simplify(low + make(Op::Modulo, {to_expr(offset) - low, integer(step)}));
}

Stride stride_of(const Kernel& kernel, const std::vector<std::size_t>& members, const std::string& iname,
                 const std::function<bool(const std::string&)>& is_known) {
    const auto has_equality = [](const Conjunction& piece) {
        return any_of(piece, [](const Constraint& constraint) { return constraint.is_equality; });
    };
    std::vector<Set> sets;
    for (const std::size_t member : members) {
        const Instruction& instruction = kernel.instructions[member];
        if (instruction.targets.empty()) continue;
        if (!all_of(instruction.domain.pieces(), has_equality)) return {};
        const Set own =
            instruction.domain.onto([&](const std::string& name) { return name == iname || is_known(name); });
        if (sets.empty() || !sets.back().is_plainly_same(own)) sets.push_back(own);
    }
    // Each condition such as `t mod 7 = 0` can lengthen the stride that those before it gave.
    constexpr std::int64_t longest_step = std::int64_t{1} << 62;
    const std::string turn = "#turn";
    Stride whole;
    for (;;) {
        const Stride next = longest_stride(sets, iname);
        if (next.step == 1 || next.step > longest_step / whole.step) return whole;
        whole = {whole.step * next.step, whole.offset + next.offset * whole.step};
        for (Set& set : sets)
            set = set.substituted(iname, Affine::name(turn) * next.step + next.offset)
                      .renamed([&](const std::string& name) { return name == turn ? iname : name; });
    }
}

}  // namespace polyc::ir
