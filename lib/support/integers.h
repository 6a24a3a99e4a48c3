#pragma once

// Integer arithmetic of the compiler itself: it rounds down, and refuses to overflow.

#include <cstdint>

#include "support/diagnostics.h"

namespace polyc {

[[noreturn]] inline void refuse_overflow() {
    refuse({}, "an integer in this computation does not fit in 64 bits");
}

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
    std::int64_t result = 0;
    if (__builtin_add_overflow(a, b, &result)) refuse_overflow();
    return result;
}

inline std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
    std::int64_t result = 0;
    if (__builtin_mul_overflow(a, b, &result)) refuse_overflow();
    return result;
}

inline std::int64_t checked_subtract(std::int64_t a, std::int64_t b) {
    std::int64_t result = 0;
    if (__builtin_sub_overflow(a, b, &result)) refuse_overflow();
    return result;
}

inline std::int64_t floor_divide(std::int64_t a, std::int64_t b) {
    if (b == 0) refuse({}, "division by zero");
    if (b == -1) return checked_subtract(0, a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

inline std::int64_t floor_modulo(std::int64_t a, std::int64_t b) {
    if (b == 0) refuse({}, "division by zero");
    if (b == -1) return 0;
    return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

inline std::int64_t ceil_divide(std::int64_t a, std::int64_t b) {
    return floor_divide(a, b) + (floor_modulo(a, b) != 0 ? 1 : 0);
}

inline bool is_power_of_two(std::int64_t value) {
    return value > 0 && (value & (value - 1)) == 0;
}

}  // namespace polyc
