#include "codegen/c/prelude.h"

namespace polyc::codegen {

const std::vector<CPiece>& c_pieces() {
    static const std::vector<CPiece> all = {
        {"POLYC_FN", "", R"(
#define POLYC_FN static inline __attribute__((always_inline))
)"},
        {"POLYC_IN_RANGE", "", R"(
static __attribute__((cold)) const char* polyc_out_of_range(const char* array, long long index, long long extent) {
    static _Thread_local char message[512];
    __builtin_snprintf(message, sizeof message, "a subscript of '%.300s' is out of range: the index is %lld, and the extent is %lld", array, index, extent);
    return message;
}
// The index, or else the block ends here.
#define POLYC_IN_RANGE(index, extent, array) ({ \
    const __auto_type polyc_index = (index); \
    const int64_t polyc_extent = (extent); \
    if (polyc_index < 0 || polyc_index >= polyc_extent) return polyc_out_of_range(array, polyc_index, polyc_extent); \
    (int64_t)polyc_index; })
)"},
        {"POLYC_CHECKED", "", R"(
// The index as a T, or else the block ends here.
#define POLYC_CHECKED(T, index, message) ({ const __auto_type polyc_index = (index); if ((T)polyc_index != polyc_index) return message; (T)polyc_index; })
)"},
        {"polyc_i128_min", "", R"(
POLYC_FN __int128_t polyc_i128_min(__int128_t a, __int128_t b) { return b < a ? b : a; }
)"},
        {"polyc_i128_max", "", R"(
POLYC_FN __int128_t polyc_i128_max(__int128_t a, __int128_t b) { return b > a ? b : a; }
)"},
        {"polyc_i128_floor_div", "", R"(
POLYC_FN __int128_t polyc_i128_floor_div(__int128_t a, __int128_t b) {
    // Dividing 128 bits is slow, and is seldom needed.
    return a == (int64_t)a && b == (int64_t)b && b > 0 ? i64_floor_div(a, b) : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
)"},
        {"polyc_i128_floor_mod", "", R"(
POLYC_FN __int128_t polyc_i128_floor_mod(__int128_t a, __int128_t b) { return a - b * polyc_i128_floor_div(a, b); }
)"},
        {"POLYC_NONZERO", "", R"(
#define POLYC_NONZERO(divisor) ({ const __auto_type polyc_divisor = (divisor); if (polyc_divisor == 0) return "integer division by zero"; polyc_divisor; })
)"},
        {"POLYC_UNLESS", "", R"(
// Runs a block unless one has failed, and keeps its message if it fails.
#define POLYC_UNLESS(fault, block) do { \
    const char* polyc_fault = __atomic_load_n(&fault, __ATOMIC_RELAXED); \
    if (!polyc_fault && (polyc_fault = (block))) __atomic_store_n(&fault, polyc_fault, __ATOMIC_RELAXED); } while (0)
)"},
        {"POLYC_ATOMICALLY", "", R"(
// Tries until no other thread has come between. It compares bits, so a NaN cannot keep it going.
#define POLYC_ATOMICALLY(T, cell, old, value) do { \
    T *polyc_cell = &(cell), old, polyc_new; \
    __atomic_load(polyc_cell, &old, __ATOMIC_RELAXED); \
    do polyc_new = (value); \
    while (!__atomic_compare_exchange(polyc_cell, &old, &polyc_new, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); } while (0)
)"},
        {"POLYC_BIT_CAST", "", R"(
#define POLYC_BIT_CAST(To, From, value) ((union { From polyc_from; To polyc_to; }){value}.polyc_to)
)"},
        {"POLYC_EACH_LANE", "", R"(
#define POLYC_EACH_LANE(V, lane, value) ({ \
    V polyc_vector = {0}; \
    for (int64_t lane = 0; lane < (int64_t)(sizeof(V) / sizeof polyc_vector[0]); ++lane) polyc_vector[lane] = (value); \
    polyc_vector; })
)"},

        // Complex numbers. Their other functions are the C library's.
        {"", "c*", R"(
typedef $E _Complex $V;
)"},
        {"of", "c*", R"(
#define $V_of(real, imaginary) __builtin_complex(($E)(real), ($E)(imaginary))
)"},
        {"real", "c*", R"(
POLYC_FN $E $V_real($T a) { return __real__ a; }
)"},
        {"imag", "c*", R"(
POLYC_FN $E $V_imag($T a) { return __imag__ a; }
)"},
        {"conj", "c*", R"(
POLYC_FN $T $V_conj($T a) { return __builtin_conj$F(a); }
)"},
        {"abs", "c*", R"(
POLYC_FN $E $V_abs($T a) { return __builtin_cabs$F(a); }
)"},
        {"angle", "c*", R"(
POLYC_FN $E $V_angle($T a) { return __builtin_carg$F(a); }
)"},
        {"isnan", "c*", R"(
POLYC_FN bool $V_isnan($T a) { return isnan(__real__ a) || isnan(__imag__ a); }
)"},
        {"isinf", "c*", R"(
POLYC_FN bool $V_isinf($T a) { return isinf(__real__ a) || isinf(__imag__ a); }
)"},
        {"log2", "c*", R"(
POLYC_FN $T $V_log2($T a) { return $V_log(a) / 0.6931471805599453$F; }
)"},
        {"log10", "c*", R"(
POLYC_FN $T $V_log10($T a) { return $V_log(a) / 2.302585092994046$F; }
)"},
        {"multiply", "c*", R"(
// C's own product also recovers infinities from NaN, which keeps a loop from being vectorized.
POLYC_FN $T $V_multiply($T a, $T b) {
    return $V_of(__real__ a * __real__ b - __imag__ a * __imag__ b, __real__ a * __imag__ b + __imag__ a * __real__ b);
}
)"},
        {"power", "c*", R"(
// Small whole powers are products, so that 1j**2 is exactly -1.
POLYC_FN $T $V_power($T base, $T exponent) {
    const $E count = fabs$F(__real__ exponent);
    if (__imag__ exponent != 0 || !(count < 100) || count != floor$F(count))
        return base != 0 ? $V_exp($V_multiply(exponent, $V_log(base))) : __real__ exponent > 0 ? 0 : $V_of(NAN, NAN);
    if (count == 0) return 1;
    $T result = base;
    for (int left = count - 1; left > 0; left >>= 1, base = $V_multiply(base, base))
        if (left & 1) result = $V_multiply(result, base);
    return __real__ exponent < 0 ? $V_of(1, 0) / result : result;
}
)"},
        {"add_atomically", "c*", R"(
POLYC_FN void $V_add_atomically($T* cell, $T value) {
    POLYC_ATOMICALLY($E, __real__ *cell, old, old + __real__ value);
    POLYC_ATOMICALLY($E, __imag__ *cell, old, old + __imag__ value);
}
)"},

        // Types, and moving vectors.
        {"", "f16 bf16", R"(
typedef uint16_t $V;  // Its bits.
)"},
        {"", "f8*", R"(
typedef uint8_t $V;  // Its bits.
)"},
        {"", "*x*", R"(
typedef $E $V __attribute__((vector_size($B)));
)"},
        {"at", "*x*", R"(
// The $N cells from this one on.
typedef $E $V_cells __attribute__((vector_size($B), aligned(sizeof($E)), may_alias));
#define $V_at(cell) (*($V_cells*)&(cell))
)"},
        {"load_first", "*x*", R"(
POLYC_FN $T $V_load_first(const $E* cells, size_t count) { $T a = {0}; __builtin_memcpy(&a, cells, count * sizeof *cells); return a; }
)"},
        {"splat", "*x*", R"(
POLYC_FN $T $V_splat($E a) { return ($T){$<a>}; }
)"},
        {"lane_numbers", "*x*", R"(
POLYC_FN $T $V_lane_numbers(void) { return ($T){$<$L>}; }
)"},
        {"shuffle", "*x*", R"(
#ifdef __clang__
#define $V_shuffle(a, ...) __builtin_shufflevector(a, ($T){0}, __VA_ARGS__)
#else
#define $V_shuffle(a, ...) __builtin_shuffle(a, ($I){__VA_ARGS__})
#endif
)"},
        {"gather", "*x*", R"(
POLYC_FN $T $V_gather(const $E* table, i32x$N index) { return ($T){$<table[index[$L]]>}; }
)"},
        {"look_up", "*x*", R"(
// In a table that fills one register or two.
POLYC_FN $T $V_look_up(const $E* table, i32x$N index, int size) {
#ifdef __clang__
    return $V_gather(table, index);
#else
    return size == $N ? __builtin_shuffle($V_at(table[0]), index) : __builtin_shuffle($V_at(table[0]), $V_at(table[size - $N]), index);
#endif
}
)"},
        {"select", "*x*", R"(
POLYC_FN $T $V_select($I mask, $T a, $T b) { return ($T)((mask & ($I)a) | (~mask & ($I)b)); }
)"},

        // Extremes, and combining lanes. `lower` and `higher` give b if either is NaN, as x86 does in one instruction.
        {"lower", "f32x8", R"(
POLYC_FN $T $V_lower($T a, $T b) {
#ifdef __AVX__
    return __builtin_ia32_minps256(a, b);
#else
    return $V_select(($I)(a < b), a, b);
#endif
}
)"},
        {"higher", "f32x8", R"(
POLYC_FN $T $V_higher($T a, $T b) {
#ifdef __AVX__
    return __builtin_ia32_maxps256(a, b);
#else
    return $V_select(($I)(a > b), a, b);
#endif
}
)"},
        {"lower", "*x*", R"(
POLYC_FN $T $V_lower($T a, $T b) { return $V_select(($I)(a < b), a, b); }
)"},
        {"higher", "*x*", R"(
POLYC_FN $T $V_higher($T a, $T b) { return $V_select(($I)(a > b), a, b); }
)"},
        {"min", "f*x*", R"(
POLYC_FN $T $V_min($T a, $T b) { return $V_select(($I)((b < a) | (a != a)), b, a); }
)"},
        {"max", "f*x*", R"(
POLYC_FN $T $V_max($T a, $T b) { return $V_select(($I)((b > a) | (a != a)), b, a); }
)"},
        {"min", "*x*", R"(
POLYC_FN $T $V_min($T a, $T b) { return $V_select(($I)(b < a), b, a); }
)"},
        {"max", "*x*", R"(
POLYC_FN $T $V_max($T a, $T b) { return $V_select(($I)(b > a), b, a); }
)"},
        {"min", "f*", R"(
POLYC_FN $T $V_min($T a, $T b) { return a != a ? b : b < a ? b : a; }
)"},
        {"max", "f*", R"(
POLYC_FN $T $V_max($T a, $T b) { return a != a ? b : b > a ? b : a; }
)"},
        {"min", "*", R"(
POLYC_FN $T $V_min($T a, $T b) { return b < a ? b : a; }
)"},
        {"max", "*", R"(
POLYC_FN $T $V_max($T a, $T b) { return b > a ? b : a; }
)"},
        {"sum", "*x*", R"(
POLYC_FN $E $V_sum($T a) {
    a += $V_shuffle(a, $H);
    return a[0];
}
)"},
        {"product", "*x*", R"(
POLYC_FN $E $V_product($T a) {
    a *= $V_shuffle(a, $H);
    return a[0];
}
)"},
        {"lowest", "*x*", R"(
POLYC_FN $E $V_lowest($T a) {
    a = $V_min(a, $V_shuffle(a, $H));
    return a[0];
}
)"},
        {"highest", "*x*", R"(
POLYC_FN $E $V_highest($T a) {
    a = $V_max(a, $V_shuffle(a, $H));
    return a[0];
}
)"},

        // Arithmetic.
        {"abs", "f*x*", R"(
POLYC_FN $T $V_abs($T a) { return ($T)(($I)a & ~($I)$V_splat(-0.0$F)); }
)"},
        {"abs", "*x*", R"(
POLYC_FN $T $V_abs($T a) { return $V_select(($I)(a < 1), -a, a); }
)"},
        {"abs", "*", R"(
POLYC_FN $T $V_abs($T a) { return a < 1 ? ($T)(0ull - a) : a; }
)"},
        {"floor_mod", "f*", R"(
POLYC_FN $T $V_floor_mod($T a, $T b) {
    const $T rest = fmod$F(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
)"},
        {"floor_div", "f*", R"(
POLYC_FN $T $V_floor_div($T a, $T b) { return b == 0 ? a / b : rint$F((a - $V_floor_mod(a, b)) / b); }
)"},
        {"floor_mod", "i*", R"(
// It has the sign of b, as Python's % has.
POLYC_FN $T $V_floor_mod($T a, $T b) {
    const $T rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
)"},
        {"floor_div", "i*", R"(
// It rounds down, as Python's // does.
POLYC_FN $T $V_floor_div($T a, $T b) { return b == -1 ? ($T)(0ull - a) : a / b - (a % b != 0 && (a < 0) != (b < 0)); }
)"},
        {"floor_mod", "u*", R"(
POLYC_FN $T $V_floor_mod($T a, $T b) { return a % b; }
)"},
        {"floor_div", "u*", R"(
POLYC_FN $T $V_floor_div($T a, $T b) { return a / b; }
)"},
        {"shift_left", "*", R"(
// A count that is negative or too large shifts every bit out.
POLYC_FN $T $V_shift_left($T a, uint64_t count) { return count < 8 * sizeof a ? ($T)((uint64_t)a << count) : 0; }
)"},
        {"shift_right", "*", R"(
POLYC_FN $T $V_shift_right($T a, uint64_t count) { return count < 8 * sizeof a ? a >> count : a >> (8 * sizeof a - 1) >> 1; }
)"},
        {"power", "*", R"(
POLYC_FN $T $V_power($T base, $T exponent) {
    if (exponent < 1 && exponent != 0 && base != 1 && base != ($T)-1) return 0;
    uint64_t result = 1, square = base;
    for (uint64_t n = exponent; n != 0; n >>= 1, square *= square)
        if (n & 1) result *= square;
    return ($T)result;
}
)"},
        {"small_power", "* *x*", R"(
POLYC_FN $T $V_small_power($T a, int exponent) {
    $T result = a;
    while (--exponent > 0) result *= a;
    return result;
}
)"},
        {"rounded", "* *x*", R"(
// Keeps a product from being fused with an addition.
POLYC_FN $T $V_rounded($T a) { volatile $T stored = a; return stored; }
)"},
        {"rsqrt", "*x*", R"(
POLYC_FN $T $V_rsqrt($T a) { return 1 / $V_sqrt(a); }
)"},
        {"rsqrt", "*", R"(
POLYC_FN $T $V_rsqrt($T a) { return 1 / sqrt$F(a); }
)"},

        // Exponentials. Adding 1.5 * 2**23, or 1.5 * 2**52, leaves the nearest integer in the low bits.
        {"clamp", "*x*", R"(
// NaN stays.
POLYC_FN $T $V_clamp($T a, $E low, $E high) { return $V_higher($V_splat(low), $V_lower($V_splat(high), a)); }
)"},
        {"exp", "f32x*", R"(
// 2**n * exp(r), with exp(r) from its series. Scaling in two steps reaches the subnormal numbers and infinity.
POLYC_FN $T $V_exp($T x) {
    x = $V_clamp(x, -104, 89);
    const $T shifted = x * 1.44269504f + 0x1.8p23f, n = shifted - 0x1.8p23f;
    const $T r = x - n * 0x1.62e4p-1f - n * 1.42860682e-6f;
    const $T tail = 1.0f / 2 + r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)))));
    const u32x$N biased = (u32x$N)shifted - 0x4b400000u + 2 * 127, half = biased >> 1;
    return (1 + (r + r * r * tail)) * ($T)(half << 23) * ($T)((biased - half) << 23);
}
)"},
        {"fast_exp", "f32x*", R"(
// 2**n * 2**f, with 2**f from a polynomial that is fitted to [0, 1]. Subnormal results are 0.
POLYC_FN $T $V_fast_exp($T x) {
    const $T t = $V_clamp(x * 1.44269504f, -126.5f, 128.5f);
    const $T shifted = (t - 0.49999997f) + (0x1.8p23f + 127), f = t - (shifted - (0x1.8p23f + 127));
    const $T power = 1 + f * (0.6931513f + f * (0.24016444f + f * (0.055799916f + f * (0.009017028f + f * 0.001867131f))));
    return power * ($T)((u32x$N)shifted << 23);
}
)"},
        {"exp", "f64x*", R"(
// 2**n * exp(r), with exp(r) from its series. Scaling in two steps reaches the subnormal numbers and infinity.
POLYC_FN $T $V_exp($T x) {
    x = $V_clamp(x, -746, 710);
    const $T shifted = x * 1.4426950408889634 + 0x1.8p52, n = shifted - 0x1.8p52;
    const $T r = x - n * 0x1.62e42feep-1 - n * 1.9082149292705877e-10;
    $T tail = 1.0 / 40320 + r * (1.0 / 362880 + r * (1.0 / 3628800 + r * (1.0 / 39916800 + r * (1.0 / 479001600 + r * (1.0 / 6227020800)))));
    tail = 1.0 / 2 + r * (1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040 + r * tail)))));
    const u64x$N biased = (u64x$N)shifted - 0x4338000000000000u + 2 * 1023, half = biased >> 1;
    return (1 + (r + r * r * tail)) * ($T)(half << 52) * ($T)((biased - half) << 52);
}
)"},
        {"fast_exp", "f64 f64x*", R"(
POLYC_FN $T $V_fast_exp($T x) { return $V_exp(x); }
)"},
        {"exp", "f32", R"(
POLYC_FN float f32_exp(float x) { return f32x4_exp(f32x4_splat(x))[0]; }
)"},
        {"exp", "f64", R"(
POLYC_FN double f64_exp(double x) { return f64x2_exp(f64x2_splat(x))[0]; }
)"},
        {"fast_exp", "f32", R"(
POLYC_FN float f32_fast_exp(float x) { return f32x4_fast_exp(f32x4_splat(x))[0]; }
)"},

        {"tf32", "f32x*", R"(
// To 10 bits of fraction, with ties away from zero.
POLYC_FN $T $V_tf32($T a) { return $V_select(($I)(a != a), a, ($T)(((u32x$N)a + 0x1000) & ~0x1fffu)); }
)"},
        {"tf32", "f32", R"(
POLYC_FN float f32_tf32(float a) { return f32x4_tf32(f32x4_splat(a))[0]; }
)"},

        // 8-bit floats. `highest` is the bits of the largest finite value.
        {"widen_bytes", "f32x*", R"(
POLYC_FN $T $V_widen_bytes(u8x$N a, int fraction, int highest) {
    const int bias = (64 >> fraction) - 1;
    const u32x$N bits = {$<a[$L]>};
    const $I size = ($I)(bits & 0x7f), normal = (size << (23 - fraction)) + ((127 - bias) << 23);
    const $I subnormal = ($I)(__builtin_convertvector(size, $T) * (2.0f / (float)(1 << bias << fraction)));
    const $I special = 0x7f800000 | (($I)((size & ((1 << fraction) - 1)) != 0) & 0x400000);
    const $I finite = $I_select(($I)(size < 1 << fraction), subnormal, normal);
    return ($T)($I_select(($I)(size > highest), special, finite) | ($I)((bits & 0x80) << 24));
}
)"},
        {"round_to_bytes", "f32x*", R"(
POLYC_FN u8x$N $V_round_to_bytes($T a, int fraction, int highest) {
    const int bias = (64 >> fraction) - 1, dropped = 23 - fraction;
    const $I size = ($I)a & 0x7fffffff, shifter = $I_splat((128 - bias + dropped) << 23);
    const $I normal = (size - ((127 - bias) << 23) + ((1 << (dropped - 1)) - 1) + (size >> dropped & 1)) >> dropped;
    const $I subnormal = ($I)(($T)size + ($T)shifter) - shifter;  // The addition rounds it.
    const $I finite = $I_select(($I)(size < (128 - bias) << 23), subnormal, $I_min(normal, $I_splat(highest)));
    return __builtin_convertvector($I_select(($I)(a != a), $I_splat(0x7f), finite | (($I)a >> 24 & 0x80)), u8x$N);
}
)"},
        {"from_f8e4m3x$N", "f32x*", R"(
POLYC_FN $T $V_from_f8e4m3x$N(f8e4m3x$N a) { return $V_widen_bytes(a, 3, 0x7e); }
)"},
        {"from_f32x$N", "f8e4m3x*", R"(
POLYC_FN $T $V_from_f32x$N(f32x$N a) { return f32x$N_round_to_bytes(a, 3, 0x7e); }
)"},
        {"from_f8e4m3", "f32", R"(
POLYC_FN float f32_from_f8e4m3(f8e4m3 a) { return f32x4_from_f8e4m3x4(f8e4m3x4_splat(a))[0]; }
)"},
        {"from_f8e5m2x$N", "f32x*", R"(
POLYC_FN $T $V_from_f8e5m2x$N(f8e5m2x$N a) { return $V_widen_bytes(a, 2, 0x7b); }
)"},
        {"from_f32x$N", "f8e5m2x*", R"(
POLYC_FN $T $V_from_f32x$N(f32x$N a) { return f32x$N_round_to_bytes(a, 2, 0x7b); }
)"},
        {"from_f8e5m2", "f32", R"(
POLYC_FN float f32_from_f8e5m2(f8e5m2 a) { return f32x4_from_f8e5m2x4(f8e5m2x4_splat(a))[0]; }
)"},

        // 16-bit floats.
        {"from_bf16x$N", "f32x*", R"(
POLYC_FN $T $V_from_bf16x$N(bf16x$N a) { return ($T)((u32x$N){$<a[$L]>} << 16); }
)"},
        {"from_f32x$N", "bf16x*", R"(
POLYC_FN $T $V_from_f32x$N(f32x$N a) {
    const u32x$N bits = (u32x$N)a, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return __builtin_convertvector(u32x$N_select((i32x$N)(a != a), u32x$N_splat(0x7fff), rounded), $T);
}
)"},
        {"from_f16x8", "f32x8", R"(
POLYC_FN f32x8 f32x8_from_f16x8(f16x8 a) {
#ifdef __F16C__
    f32x8 wide;
    __asm__("vcvtph2ps %1, %0" : "=x"(wide) : "x"(a));
    return wide;
#else
    return f32x8_decode_f16(a);
#endif
}
)"},
        {"from_f32x8", "f16x8", R"(
POLYC_FN f16x8 f16x8_from_f32x8(f32x8 a) {
#ifdef __F16C__
    f16x8 narrow;
    __asm__("vcvtps2ph $0, %1, %0" : "=x"(narrow) : "x"(a));
    return narrow;
#else
    return f16x8_encode(a);
#endif
}
)"},
        {"from_f16x$N", "f32x*", R"(
#define $V_from_f16x$N $V_decode_f16
)"},
        {"from_f32x$N", "f16x*", R"(
#define $V_from_f32x$N $V_encode
)"},
        {"decode_f16", "f32x*", R"(
POLYC_FN $T $V_decode_f16(f16x$N a) {
    const u32x$N bits = {$<a[$L]>};
    const i32x$N size = (i32x$N)(bits & 0x7fff);
    const i32x$N normal = (size << 13) + (112 << 23), subnormal = (i32x$N)(__builtin_convertvector(size, $T) * 0x1p-24f);
    const i32x$N special = (i32x$N)(size >= 0x7c00) & 0x7f800000;
    return ($T)(i32x$N_select((i32x$N)(size < 0x400), subnormal, normal) | special | (i32x$N)((bits & 0x8000) << 16));
}
)"},
        {"encode", "f16x*", R"(
POLYC_FN $T $V_encode(f32x$N a) {
    const i32x$N size = (i32x$N)a & 0x7fffffff;
    const i32x$N normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const i32x$N subnormal = (i32x$N)((f32x$N)size + 0.5f) - 0x3f000000;  // The addition rounds it.
    const i32x$N special = 0x7c00 | ((i32x$N)(a != a) & 0x3ff);
    const i32x$N finite = i32x$N_select((i32x$N)(size < 113 << 23), subnormal, normal);
    return __builtin_convertvector(i32x$N_select((i32x$N)(size < 143 << 23), finite, special) | ((i32x$N)a >> 16 & 0x8000), $T);
}
)"},
        {"from_f16", "f32", R"(
POLYC_FN float f32_from_f16(f16 a) { return f32x4_from_f16x4(f16x4_splat(a))[0]; }
)"},
        {"from_bf16", "f32", R"(
POLYC_FN float f32_from_bf16(bf16 a) { return f32x4_from_bf16x4(bf16x4_splat(a))[0]; }
)"},
        {"from_f32", "f16 bf16 f8*", R"(
POLYC_FN $T $V_from_f32(float a) { return $Vx4_from_f32x4(f32x4_splat(a))[0]; }
)"},
        {"from_f64", "f16 bf16 f8*", R"(
// Rounding to odd on the way makes the two roundings one.
POLYC_FN $T $V_from_f64(double a) {
    union { float value; uint32_t bits; } near = {(float)a};
    if (near.value != a && a == a) near.bits = (near.bits - (fabs(near.value) > fabs(a))) | 1;
    return $V_from_f32(near.value);
}
)"},
    };
    return all;
}

}  // namespace polyc::codegen
