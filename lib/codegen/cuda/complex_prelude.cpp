#include "codegen/cuda/complex_prelude.h"

namespace polyc::codegen {

std::vector<PreludePiece> complex_pieces() {
    return {
        {"c64 c128 Complex", R"(
// Its operations are friends, so that they hide none of CUDA's own.
template <class T> struct alignas(2 * sizeof(T)) Complex {
    T real, imag;
    friend POLYC_FN Complex operator-(Complex a) { return {-a.real, -a.imag}; }
    friend POLYC_FN Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
    friend POLYC_FN Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
    friend POLYC_FN Complex operator*(Complex a, Complex b) { return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real}; }
    friend POLYC_FN Complex operator*(Complex a, T b) { return {a.real * b, a.imag * b}; }
    friend POLYC_FN Complex operator/(Complex a, T b) { return {a.real / b, a.imag / b}; }
    friend POLYC_FN bool operator==(Complex a, Complex b) { return a.real == b.real && a.imag == b.imag; }
    friend POLYC_FN bool operator!=(Complex a, Complex b) { return !(a == b); }
    friend POLYC_FN void atomicAdd(Complex* cell, Complex a) { ::atomicAdd(&cell->real, a.real); ::atomicAdd(&cell->imag, a.imag); }
    friend POLYC_FN Complex __shfl_sync(unsigned lanes, Complex a, int lane, int width) {
        return {::__shfl_sync(lanes, a.real, lane, width), ::__shfl_sync(lanes, a.imag, lane, width)};
    }
    friend POLYC_FN Complex __shfl_xor_sync(unsigned lanes, Complex a, int step) {
        return {::__shfl_xor_sync(lanes, a.real, step), ::__shfl_xor_sync(lanes, a.imag, step)};
    }
};
using c64 = Complex<float>;
using c128 = Complex<double>;
)"},
        {"POLYC_MATH", R"(
// A function of the C library, in the precision of T.
#define POLYC_MATH(function, ...) T(sizeof(T) == 4 ? function##f(__VA_ARGS__) : function(__VA_ARGS__))
)"},
        {"Scales", R"(
// The functions scale what is huge or tiny, so that only a result can overflow or underflow.
template <class T> struct Scales {
    static constexpr T huge = T(sizeof(T) == 4 ? 0x1p125 : 0x1p1021), tiny = 1 / huge;
    static constexpr T root_of_huge = T(sizeof(T) == 4 ? 0x1p62 : 0x1p510), lift = T(0x1p54), root_of_lift = T(0x1p27);
    static constexpr T log_of_huge = sizeof(T) == 4 ? 86 : 707, log_of_2 = T(0.6931471805599453);
    static POLYC_FN T size(Complex<T> z) { return POLYC_MATH(fmax, POLYC_MATH(fabs, z.real), POLYC_MATH(fabs, z.imag)); }
    static POLYC_FN T factor(Complex<T> z) { return size(z) > huge ? T(0.25) : size(z) < tiny * lift ? lift : T(1); }
};
)"},
        {"complex_cast", R"(
template <class To, class T> POLYC_FN Complex<To> complex_cast(Complex<T> z) { return {To(z.real), To(z.imag)}; }
)"},
        {"complex_conj", R"(
template <class T> POLYC_FN Complex<T> complex_conj(Complex<T> z) { return {z.real, -z.imag}; }
)"},
        {"complex_swap", R"(
template <class T> POLYC_FN Complex<T> complex_swap(Complex<T> z) { return {z.imag, z.real}; }
)"},
        {"complex_abs", R"(
template <class T> POLYC_FN T complex_abs(Complex<T> z) { return POLYC_MATH(hypot, z.real, z.imag); }
)"},
        {"complex_angle", R"(
template <class T> POLYC_FN T complex_angle(Complex<T> z) { return POLYC_MATH(atan2, z.imag, z.real); }
)"},
        {"complex_isnan", R"(
template <class T> POLYC_FN bool complex_isnan(Complex<T> z) { return z != z; }
)"},
        {"complex_isinf", R"(
template <class T> POLYC_FN bool complex_isinf(Complex<T> z) { return Scales<T>::size(z) > T(sizeof(T) == 4 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023); }
)"},
        {"complex_divide", R"(
// Smith's method, which squares neither part of the divisor.
template <class T> POLYC_FN Complex<T> complex_divide(Complex<T> a, Complex<T> b) {
    if (b.real == 0 && b.imag == 0) return a / POLYC_MATH(fabs, b.real);
    const T above = Scales<T>::factor(a), below = Scales<T>::factor(b);
    a = a * above;
    b = b * below;
    if (POLYC_MATH(fabs, b.real) < POLYC_MATH(fabs, b.imag)) {
        a = {a.imag, -a.real};
        b = {b.imag, -b.real};
    }
    const T ratio = b.imag / b.real;
    return Complex<T>{a.real + a.imag * ratio, a.imag - a.real * ratio} / (b.real + b.imag * ratio) * (below / above);
}
)"},
        {"complex_sqrt", R"(
template <class T> POLYC_FN Complex<T> complex_sqrt(Complex<T> z) {
    if (z.real == 0 && z.imag == 0) return {0, z.imag};
    if (complex_isinf(Complex<T>{0, z.imag})) return {POLYC_MATH(fabs, z.imag), z.imag};
    const T factor = Scales<T>::factor(z), root_of_factor = factor > 1 ? Scales<T>::root_of_lift : factor < 1 ? T(0.5) : T(1);
    const T larger = POLYC_MATH(sqrt, (POLYC_MATH(fabs, z.real * factor) + complex_abs(z * factor)) / 2) / root_of_factor;
    const T smaller = POLYC_MATH(fabs, z.imag) / (2 * larger);
    return {z.real < 0 ? smaller : larger, POLYC_MATH(copysign, z.real < 0 ? larger : smaller, z.imag)};
}
)"},
        {"complex_exp", R"(
template <class T> POLYC_FN Complex<T> complex_exp(Complex<T> z) {
    if (z.imag == 0) return {POLYC_MATH(exp, z.real), z.imag};
    const Complex<T> turn = {POLYC_MATH(cos, z.imag), POLYC_MATH(sin, z.imag)};
    if (!(z.real > Scales<T>::log_of_huge)) return turn * POLYC_MATH(exp, z.real);
    const T root = POLYC_MATH(exp, z.real / 2);
    return turn * root * root;
}
)"},
        {"complex_log", R"(
template <class T> POLYC_FN Complex<T> complex_log(Complex<T> z) {
    const T larger = Scales<T>::size(z), factor = Scales<T>::factor(z);
    const T smaller = POLYC_MATH(fabs, z.real) < POLYC_MATH(fabs, z.imag) ? z.real : z.imag;
    if (larger > T(0.5) && larger < 2 && z == z)
        return {POLYC_MATH(log1p, (larger - 1) * (larger + 1) + smaller * smaller) / 2, complex_angle(z)};
    return {POLYC_MATH(log, complex_abs(z * factor)) - (factor > 1 ? 54 : factor < 1 ? -2 : 0) * Scales<T>::log_of_2, complex_angle(z)};
}
)"},
        {"complex_log2", R"(
template <class T> POLYC_FN Complex<T> complex_log2(Complex<T> z) { return complex_log(z) / Scales<T>::log_of_2; }
)"},
        {"complex_log10", R"(
template <class T> POLYC_FN Complex<T> complex_log10(Complex<T> z) { return complex_log(z) / T(2.302585092994046); }
)"},
        {"complex_power", R"(
// Small whole powers are products, so that 1j**2 is exactly -1.
template <class T> POLYC_FN Complex<T> complex_power(Complex<T> base, Complex<T> exponent) {
    const T count = POLYC_MATH(fabs, exponent.real);
    if (exponent.imag != 0 || !(count < 100) || count != POLYC_MATH(floor, count)) {
        if (base != Complex<T>{}) return complex_exp(exponent * complex_log(base));
        return exponent.real > 0 ? Complex<T>{} : base / base.real;
    }
    if (count == 0) return {1, 0};
    Complex<T> result = base;
    for (int left = int(count) - 1; left > 0; left >>= 1, base = base * base)
        if (left & 1) result = result * base;
    return exponent.real < 0 ? complex_divide(Complex<T>{1, 0}, result) : result;
}
)"},
        {"complex_hyperbolic", R"(
// The hyperbolic cosine, or else the sine.
template <bool IS_COSINE, class T> POLYC_FN Complex<T> complex_hyperbolic(Complex<T> z) {
    const bool is_large = POLYC_MATH(fabs, z.real) > Scales<T>::log_of_huge;
    const T root = is_large ? POLYC_MATH(exp, POLYC_MATH(fabs, z.real) / 2) : T(1);
    const T even = is_large ? root / 2 : POLYC_MATH(cosh, z.real);
    const T odd = is_large ? POLYC_MATH(copysign, even, z.real) : POLYC_MATH(sinh, z.real);
    const T real = (IS_COSINE ? even : odd) * POLYC_MATH(cos, z.imag) * root;
    if (z.imag == 0) return {real, IS_COSINE ? z.imag * POLYC_MATH(copysign, T(1), z.real) : z.imag};
    return {real, (IS_COSINE ? odd : even) * POLYC_MATH(sin, z.imag) * root};
}
)"},
        {"complex_sinh", R"(
template <class T> POLYC_FN Complex<T> complex_sinh(Complex<T> z) { return complex_hyperbolic<false>(z); }
)"},
        {"complex_cosh", R"(
template <class T> POLYC_FN Complex<T> complex_cosh(Complex<T> z) { return complex_hyperbolic<true>(z); }
)"},
        {"complex_tanh", R"(
template <class T> POLYC_FN Complex<T> complex_tanh(Complex<T> z) {
    const T tangent = POLYC_MATH(tan, z.imag), secant_squared = 1 + tangent * tangent;
    if (POLYC_MATH(fabs, z.real) > 20)
        return {POLYC_MATH(copysign, T(1), z.real), 4 * tangent / secant_squared * POLYC_MATH(exp, -2 * POLYC_MATH(fabs, z.real))};
    const T odd = POLYC_MATH(sinh, z.real), below = 1 / secant_squared + odd * odd;
    return {odd * POLYC_MATH(cosh, z.real) / below, tangent / secant_squared / below};
}
)"},
        {"complex_sin", R"(
template <class T> POLYC_FN Complex<T> complex_sin(Complex<T> z) { return complex_swap(complex_sinh(complex_swap(z))); }
)"},
        {"complex_cos", R"(
template <class T> POLYC_FN Complex<T> complex_cos(Complex<T> z) { return complex_cosh(Complex<T>{-z.imag, z.real}); }
)"},
        {"complex_tan", R"(
template <class T> POLYC_FN Complex<T> complex_tan(Complex<T> z) { return complex_swap(complex_tanh(complex_swap(z))); }
)"},
        {"complex_arc", R"(
// The arc cosine, or else the sine, by Kahan's formulas. The sign of a zero picks the side of a cut.
template <bool IS_COSINE, class T> POLYC_FN Complex<T> complex_arc(Complex<T> z) {
    if (Scales<T>::size(z) > Scales<T>::root_of_huge) {
        const T height = POLYC_MATH(copysign, complex_log(z).real + Scales<T>::log_of_2, z.imag), y = POLYC_MATH(fabs, z.imag);
        return IS_COSINE ? Complex<T>{POLYC_MATH(atan2, y, z.real), -height} : Complex<T>{POLYC_MATH(atan2, z.real, y), height};
    }
    const Complex<T> a = complex_sqrt(Complex<T>{1 - z.real, -z.imag}), b = complex_sqrt(Complex<T>{1 + z.real, z.imag});
    const T height = POLYC_MATH(asinh, a.real * b.imag - a.imag * b.real);
    if (IS_COSINE) return {2 * POLYC_MATH(atan2, a.real, b.real), -height};
    return {POLYC_MATH(atan2, z.real, a.real * b.real - a.imag * b.imag), height};
}
)"},
        {"complex_asin", R"(
template <class T> POLYC_FN Complex<T> complex_asin(Complex<T> z) { return complex_arc<false>(z); }
)"},
        {"complex_acos", R"(
template <class T> POLYC_FN Complex<T> complex_acos(Complex<T> z) { return complex_arc<true>(z); }
)"},
        {"complex_asinh", R"(
template <class T> POLYC_FN Complex<T> complex_asinh(Complex<T> z) { return complex_swap(complex_asin(complex_swap(z))); }
)"},
        {"complex_acosh", R"(
template <class T> POLYC_FN Complex<T> complex_acosh(Complex<T> z) {
    const Complex<T> arc = complex_acos(z);
    return {POLYC_MATH(fabs, arc.imag), POLYC_MATH(copysign, arc.real, z.imag)};
}
)"},
        {"complex_atanh", R"(
template <class T> POLYC_FN Complex<T> complex_atanh(Complex<T> z) {
    const T x = POLYC_MATH(fabs, z.real), y = z.imag;
    if (Scales<T>::size(z) > Scales<T>::root_of_huge) {
        const T half = complex_abs(z / T(2));
        return {z.real / half / half / 4, POLYC_MATH(copysign, T(1.5707963267948966), y)};
    }
    const bool is_at_pole = x == 1 && POLYC_MATH(fabs, y) < 1 / Scales<T>::root_of_huge;
    const T real = is_at_pole ? (Scales<T>::log_of_2 - POLYC_MATH(log, POLYC_MATH(fabs, y))) / 2
                              : POLYC_MATH(log1p, 4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
    return {POLYC_MATH(copysign, real, z.real), POLYC_MATH(atan2, 2 * y, (1 - x) * (1 + x) - y * y) / 2};
}
)"},
        {"complex_atan", R"(
template <class T> POLYC_FN Complex<T> complex_atan(Complex<T> z) { return complex_swap(complex_atanh(complex_swap(z))); }
)"},
    };
}

}  // namespace polyc::codegen
