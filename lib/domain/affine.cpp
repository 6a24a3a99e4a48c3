#include "domain/affine.h"

#include "support/containers.h"
#include "support/integers.h"

namespace polyc {

std::int64_t Affine::coefficient(const std::string& name) const {
    const auto term = terms.find(name);
    return term == terms.end() ? 0 : term->second;
}

bool Affine::involves(const std::string& name) const {
    return terms.contains(name) || any_of(floors, [&](const Floor& floor) { return floor.numerator->involves(name); });
}

Affine Affine::floor_divided(std::int64_t denominator) const {
    if (denominator == 1) return *this;
    if (is_constant()) return number(floor_divide(constant, denominator));
    return {.floors = {{1, std::make_shared<const Affine>(*this), denominator}}};
}

Affine operator+(Affine a, const Affine& b) {
    for (const auto& [name, coefficient] : b.terms) {
        const std::int64_t sum = a.terms[name] = checked_add(a.terms[name], coefficient);
        if (sum == 0) a.terms.erase(name);
    }
    append(a.floors, b.floors);
    a.constant = checked_add(a.constant, b.constant);
    return a;
}

Affine operator*(Affine a, std::int64_t factor) {
    if (factor == 0) return {};
    for (auto& term : a.terms) term.second = checked_multiply(term.second, factor);
    for (auto& floor : a.floors) floor.coefficient = checked_multiply(floor.coefficient, factor);
    a.constant = checked_multiply(a.constant, factor);
    return a;
}

}  // namespace polyc
