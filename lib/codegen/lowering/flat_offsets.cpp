#include "codegen/lowering/flat_offsets.h"

#include <numeric>

#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::codegen {
namespace {

/// A sum whose quotients are spelt in one way only, so that equal ones cancel.
class QuotientSum {
  public:
    /// False if a quotient holds others that cannot be merged with it.
    bool add(Affine value) {
        const std::vector<Affine::Floor> floors = std::exchange(value.floors, {});
        plain_ = plain_ + value;
        return all_of(floors, [&](const Affine::Floor& floor) {
            return add_quotient(floor.coefficient, *floor.numerator, floor.denominator);
        });
    }

    std::optional<Affine> without_quotients() const {
        return all_of(quotients_, [](const auto& entry) { return entry.second == 0; }) ? std::optional(plain_)
                                                                                       : std::nullopt;
    }

  private:
    bool add_quotient(std::int64_t factor, Affine numerator, std::int64_t divisor) {
        if (!numerator.floors.empty()) {
            // (a + b // c) // d is (c * a + b) // (c * d).
            const Affine::Floor inner = numerator.floors[0];
            if (numerator.floors.size() > 1 || inner.coefficient != 1) return false;
            numerator.floors.clear();
            return add_quotient(factor, numerator * inner.denominator + *inner.numerator,
                                checked_multiply(divisor, inner.denominator));
        }
        std::int64_t common = divisor;
        for (const auto& term : numerator.terms) common = std::gcd(common, term.second);
        divisor /= common;
        Terms rest;
        numerator.terms[""] = floor_divide(numerator.constant, common);
        for (const auto& [name, written] : numerator.terms) {
            const std::int64_t coefficient = name.empty() ? written : written / common;
            const std::int64_t whole = checked_multiply(factor, floor_divide(coefficient, divisor));
            plain_ = plain_ + (name.empty() ? Affine::number(1) : Affine::name(name)) * whole;
            if (coefficient % divisor != 0) rest[name] = floor_modulo(coefficient, divisor);
        }
        if (rest.size() > rest.count("")) quotients_[{rest, divisor}] += factor;
        return true;
    }

    using Terms = std::map<std::string, std::int64_t>;  ///< The constant has an empty name.

    Affine plain_;
    std::map<std::pair<Terms, std::int64_t>, std::int64_t> quotients_;
};

std::optional<Affine> without_digits(const Expr& offset) {
    const auto affine = to_affine(offset);
    QuotientSum sum;
    return affine && sum.add(*affine) ? sum.without_quotients() : std::nullopt;
}

}  // namespace

Expr joined_offset(const ir::Variable& array, const std::vector<Expr>& indices) {
    const auto is_digit = [](const Expr& index) {
        return has_node(index, Op::FloorDivide) || has_node(index, Op::Modulo);
    };
    if (std::ranges::count_if(indices, is_digit) < 2) return nullptr;
    if (const auto whole = without_digits(array.offset(indices))) return ir::to_expr(*whole);
    // The axes before the digits may have strides that are no constants.
    const auto first_digit = std::ranges::find_if(indices, is_digit) - indices.begin();
    std::vector<Expr> leading = indices;
    std::vector<Expr> digits = indices;
    std::fill(leading.begin() + first_digit, leading.end(), ir::integer(0));
    std::fill(digits.begin(), digits.begin() + first_digit, ir::integer(0));
    const Expr start = array.offset(std::vector(indices.size(), ir::integer(0)));
    const auto run = without_digits(ir::simplify(array.offset(digits) - start));
    return run ? ir::simplify(array.offset(leading)) + ir::to_expr(*run) : nullptr;
}

}  // namespace polyc::codegen
