#pragma once

// Quasi-affine expressions and constraints as plain data: what goes into a Set and what comes out of it.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace polyc {

/// `sum(coefficient * name) + sum(coefficient * floor(numerator / denominator)) + constant`
struct Affine {
    struct Floor {
        std::int64_t coefficient;
        std::shared_ptr<const Affine> numerator;
        std::int64_t denominator;  ///< Above 1.
    };

    std::map<std::string, std::int64_t> terms;  ///< No coefficient is 0.
    std::vector<Floor> floors;
    std::int64_t constant = 0;

    static Affine number(std::int64_t value) { return {.constant = value}; }
    static Affine name(const std::string& name) { return {.terms = {{name, 1}}}; }

    bool is_constant() const { return terms.empty() && floors.empty(); }
    std::int64_t coefficient(const std::string& name) const;
    bool involves(const std::string& name) const;
    /// `floor(*this / denominator)`, for a positive denominator.
    Affine floor_divided(std::int64_t denominator) const;
};

Affine operator+(Affine a, const Affine& b);
Affine operator*(Affine a, std::int64_t factor);
inline Affine operator-(const Affine& a, const Affine& b) {
    return a + b * -1;
}
inline Affine operator+(const Affine& a, std::int64_t b) {
    return a + Affine::number(b);
}

/// `value >= 0`, or `value == 0`.
struct Constraint {
    Affine value;
    bool is_equality = false;
};
using Conjunction = std::vector<Constraint>;

inline Constraint equal(const Affine& a, const Affine& b) {
    return {a - b, true};
}
inline Constraint at_most(const Affine& a, const Affine& b) {
    return {b - a};
}
inline Constraint less(const Affine& a, const Affine& b) {
    return {b - a + -1};
}

}  // namespace polyc
