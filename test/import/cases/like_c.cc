// C++ that is like C.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

namespace detail {

constexpr int radius = 2;

template <class T>
T blend(const T& a, const T& b, T weight = 0.25) {
    return a + (b - a) * weight;
}

inline void raise(float& top, float x) {
    top = std::max(top, x);
}

}  // namespace detail

// call: n=9 | n=1
// rounded
extern "C" void window(int n, const float* in, float* out, float& highest) {
    highest = std::numeric_limits<float>::lowest();
    for (int i = 0; i < n; ++i) {
        auto total{0.0f};
        for (int j = std::max(0, i - detail::radius); j < std::min(n, i + detail::radius + 1); ++j)
            total += std::abs(in[j]) + std::sqrt(static_cast<float>(j));
        float& cell = out[i];
        const bool is_even = i % 2 == 0;
        cell = is_even ? detail::blend(total, in[i] * 2) : std::pow(total, 2);
        detail::raise(highest, cell);
    }
}
