// C++ that is like C.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>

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

struct Pair {
    int low, high;
};

static Pair widened(const Pair& range, int value) {
    return {std::min(range.low, value), std::max(range.high, value)};
}

static void shift(Pair& range, int by) {
    range = Pair{range.low + by, range.high + by};
}

// call: n=5 steps=3 a=[5] | n=5 steps=2 a=[5]
extern "C" int swaps_and_news(int n, int steps, int a[], int out[2]) {
    int* scratch = new int[n]();
    int *from = a, *to = scratch;
    Pair range = {0, 0};
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) to[i] += from[n - 1 - i];
        std::swap(from, to);
        std::swap(out[0], out[1]);
        range = widened(widened({-1, 1}, range.high), from[0]);
        shift(range, t);
    }
    delete[] scratch;
    return 100 * range.low + range.high;
}
