// What only a GPU can do stands under `#ifndef POLYC_EMULATED`. The emulator's shim has a twin of each.

#include "codegen/cuda/prelude.h"

#include "codegen/cuda/async_prelude.h"
#include "codegen/cuda/atomic_prelude.h"
#include "codegen/cuda/complex_prelude.h"
#include "codegen/cuda/post_prelude.h"
#include "support/containers.h"
#include "support/text.h"

namespace polyc::codegen {
namespace {

constexpr std::string_view opening = "#define POLYC_FN __device__ __forceinline__\nnamespace polyc {\n";
constexpr std::string_view closing = "\n}  // namespace polyc\n\n";

/// A piece uses only earlier ones.
std::vector<PreludePiece> plain_pieces() {
    return {
        {"f16 to_f16", R"(
struct f16 { unsigned short bits; };
#ifndef POLYC_EMULATED
namespace ptx {
POLYC_FN float f16_to_f32(unsigned short h) { float f; asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h)); return f; }
POLYC_FN unsigned short f32_to_f16(float f) { unsigned short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(f)); return h; }
POLYC_FN unsigned short f64_to_f16(double d) { unsigned short h; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(h) : "d"(d)); return h; }
POLYC_FN unsigned pack_f16(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned w; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(w) : "f"(high), "f"(low)); return w;
#else
    return f32_to_f16(low) | unsigned(f32_to_f16(high)) << 16;
#endif
}
}
#endif
POLYC_FN float to_f32(f16 x) { return ptx::f16_to_f32(x.bits); }
POLYC_FN f16 to_f16(float x) { return {ptx::f32_to_f16(x)}; }
POLYC_FN f16 to_f16(double x) { return {ptx::f64_to_f16(x)}; }
POLYC_FN unsigned pack(f16, float low, float high) { return ptx::pack_f16(low, high); }
)"},
        {"bf16 to_bf16", R"(
struct bf16 { unsigned short bits; };
#ifndef POLYC_EMULATED
namespace ptx {
POLYC_FN unsigned pack_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned w; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(w) : "f"(high), "f"(low)); return w;
#else
    const unsigned a = __float_as_uint(low), b = __float_as_uint(high);
    return (low != low ? 0x7fff : (a + 0x7fff + (a >> 16 & 1)) >> 16) | (high != high ? 0x7fff : (b + 0x7fff + (b >> 16 & 1)) >> 16) << 16;
#endif
}
POLYC_FN unsigned short f32_to_bf16(float f) { return pack_bf16(f, 0.0f); }
// Rounding to odd on the way makes the two roundings one.
POLYC_FN unsigned short f64_to_bf16(double d) {
    const float f = __double2float_rz(d);
    return f32_to_bf16(__uint_as_float(__float_as_uint(f) | (f != d)));
}
}
#endif
POLYC_FN float to_f32(bf16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
POLYC_FN bf16 to_bf16(float x) { return {ptx::f32_to_bf16(x)}; }
POLYC_FN bf16 to_bf16(double x) { return {ptx::f64_to_bf16(x)}; }
POLYC_FN unsigned pack(bf16, float low, float high) { return ptx::pack_bf16(low, high); }
)"},
        {"widen_byte round_to_byte round_to_odd", R"(
// Floats of 8 bits. sm_89 has the instructions since CUDA 12.1. HIGHEST is the bits of the largest finite value.
#if !defined(POLYC_EMULATED) && (__CUDA_ARCH__ >= 900 || (__CUDA_ARCH__ >= 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201))
#define POLYC_CONVERTS_BYTES 1
#else
#define POLYC_CONVERTS_BYTES 0
#endif
template <int FRACTION, unsigned HIGHEST> POLYC_FN float widen_byte(unsigned bits) {
    constexpr unsigned BIAS = (64 >> FRACTION) - 1;
    const unsigned size = bits & 0x7f, normal = (size << (23 - FRACTION)) + ((127 - BIAS) << 23);
    const unsigned subnormal = __float_as_uint(float(size) * (2.0f / (1 << BIAS << FRACTION)));
    const unsigned special = size % (1 << FRACTION) == 0 ? 0x7f800000 : 0x7fc00000;
    return __uint_as_float((size > HIGHEST ? special : size >> FRACTION ? normal : subnormal) | (bits & 0x80) << 24);
}
template <int FRACTION, unsigned HIGHEST> POLYC_FN unsigned round_to_byte(float x) {
    constexpr unsigned BIAS = (64 >> FRACTION) - 1, DROPPED = 23 - FRACTION, SHIFTER = (128 - BIAS + DROPPED) << 23;
    const unsigned bits = __float_as_uint(x), size = bits & 0x7fffffff;
    const unsigned normal = (size - ((127 - BIAS) << 23) + (1 << (DROPPED - 1)) - 1 + (size >> DROPPED & 1)) >> DROPPED;
    const unsigned subnormal = __float_as_uint(__uint_as_float(size) + __uint_as_float(SHIFTER)) - SHIFTER;  // The addition rounds it.
    return x != x ? 0x7f : (size < (128 - BIAS) << 23 ? subnormal : normal < HIGHEST ? normal : HIGHEST) | (bits >> 24 & 0x80);
}
// Rounding to odd on the way makes two roundings one.
POLYC_FN float round_to_odd(double x) {
    const float near = float(x);
    return near == x || x != x ? near : __uint_as_float((__float_as_uint(near) - (fabs(double(near)) > fabs(x))) | 1);
}
)"},
        {"f8e4m3 to_f8e4m3", R"(
struct f8e4m3 { unsigned char bits; };
#if POLYC_CONVERTS_BYTES
POLYC_FN float to_f32(f8e4m3 x) {
    float f; asm("{ .reg .b32 both; .reg .b16 low, high; cvt.rn.f16x2.e4m3x2 both, %1; mov.b32 {low, high}, both; cvt.f32.f16 %0, low; }" : "=f"(f) : "h"((unsigned short)x.bits)); return f;
}
POLYC_FN unsigned pack(f8e4m3, float low, float high) {
    unsigned short h; asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(h) : "f"(high), "f"(low)); return h;
}
#else
POLYC_FN float to_f32(f8e4m3 x) { return widen_byte<3, 0x7e>(x.bits); }
POLYC_FN unsigned pack(f8e4m3, float low, float high) { return round_to_byte<3, 0x7e>(low) | round_to_byte<3, 0x7e>(high) << 8; }
#endif
POLYC_FN f8e4m3 to_f8e4m3(float x) { return {(unsigned char)pack(f8e4m3(), x, 0.0f)}; }
POLYC_FN f8e4m3 to_f8e4m3(double x) { return to_f8e4m3(round_to_odd(x)); }
)"},
        {"f8e5m2 to_f8e5m2", R"(
struct f8e5m2 { unsigned char bits; };
#if POLYC_CONVERTS_BYTES
POLYC_FN float to_f32(f8e5m2 x) {
    float f; asm("{ .reg .b32 both; .reg .b16 low, high; cvt.rn.f16x2.e5m2x2 both, %1; mov.b32 {low, high}, both; cvt.f32.f16 %0, low; }" : "=f"(f) : "h"((unsigned short)x.bits)); return f;
}
POLYC_FN unsigned pack(f8e5m2, float low, float high) {
    unsigned short h; asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(h) : "f"(high), "f"(low)); return h;
}
#else
POLYC_FN float to_f32(f8e5m2 x) { return widen_byte<2, 0x7b>(x.bits); }
POLYC_FN unsigned pack(f8e5m2, float low, float high) { return round_to_byte<2, 0x7b>(low) | round_to_byte<2, 0x7b>(high) << 8; }
#endif
POLYC_FN f8e5m2 to_f8e5m2(float x) { return {(unsigned char)pack(f8e5m2(), x, 0.0f)}; }
POLYC_FN f8e5m2 to_f8e5m2(double x) { return to_f8e5m2(round_to_odd(x)); }
)"},
        {"tf32", R"(
// To 10 bits of fraction, with ties away from zero.
POLYC_FN float tf32(float x) { return x != x ? x : __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1fffu); }
)"},
        {"in_range nonzero", R"(
// The emulator checks these. A GPU does not.
#ifndef POLYC_EMULATED
template <class T, class N> POLYC_FN T in_range(T index, N, const char*) { return index; }
template <class T> POLYC_FN T nonzero(T divisor) { return divisor; }
#endif
)"},
        {"checked", R"(
// Ends the launch with an error unless the index fits a T. Only the emulator can show the message.
#ifndef POLYC_EMULATED
POLYC_FN void stop(const char*) { __trap(); }
#endif
template <class T, class I> POLYC_FN T checked(I index, const char* message) {
    if (T(index) != index) stop(message);
    return T(index);
}
)"},
        {"await_previous_launch", R"(
// Waits for the results of the stream's previous kernel, and only then lets the next one start up while this one ends.
// It is always true, but the compiler cannot know that, and so cannot move a read-only load up past the wait.
POLYC_FN bool await_previous_launch() {
    unsigned shared_bytes = 0;
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents; mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes) :: "memory");
#endif
    return shared_bytes != ~0u;
}
)"},
        {"prefetch", R"(
// Asks the L2 cache for `count` cells, and does not wait for them.
#ifndef POLYC_EMULATED
template <class T> POLYC_FN void prefetch(const T* first, long long count) {
#if __CUDA_ARCH__ >= 900
    const unsigned long long address = reinterpret_cast<unsigned long long>(first);
    const unsigned bytes = (address % 16 + count * sizeof(T) + 15) & ~15ull;
    if (count > 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(address & ~15ull), "r"(bytes));
#endif
}
#endif
)"},
        {"look_ahead", R"(
// Calls ask(block, row) for the block that starts BLOCKS after this one, and for this one if no other does.
struct BlockIndex { unsigned x, y, z; };
template <unsigned BLOCKS, int ROWS, class Ask> POLYC_FN void look_ahead(Ask ask) {
#pragma unroll 1
    for (int row = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); row < ROWS; row += blockDim.x * blockDim.y * blockDim.z) {
        BlockIndex block = {blockIdx.x, blockIdx.y, blockIdx.z};
        if (block.x + 1ull * gridDim.x * (block.y + gridDim.y * block.z) < BLOCKS) ask(block, row);
        block.x += BLOCKS;
        if (block.x >= gridDim.x) { block.y += block.x / gridDim.x; block.x %= gridDim.x; }
        if (block.y >= gridDim.y) { block.z += block.y / gridDim.y; block.y %= gridDim.y; }
        if (block.z < gridDim.z) ask(block, row);
    }
}
)"},
        {"bit_cast", R"(
template <class To, class From> POLYC_FN To bit_cast(From from) { union { From from; To to; } both = {from}; return both.to; }
)"},
        {"infinity", R"(
template <class T> POLYC_FN T infinity() { return __uint_as_float(0x7f800000); }
)"},
        {"not_a_number", R"(
template <class T> POLYC_FN T not_a_number() { return __uint_as_float(0x7fc00000); }
)"},
        {"opaque", R"(
// From sm_90 on, ptxas makes one instruction of min(min(a, -b), c), and loses the sign. This copy keeps them apart.
template <class T> POLYC_FN T opaque(T value) {
#if !defined(POLYC_EMULATED) && __CUDA_ARCH__ >= 900
    if constexpr (sizeof(T) == 4) asm("prmt.b32 %0, %1, 0, 0x3210;" : "=r"(value) : "r"(value));
#endif
    return value;
}
)"},
        {"min", R"(
template <class A, class B> POLYC_FN auto min(A a, B b) -> decltype(a + b) { return b < a ? b : a; }
)"},
        {"max", R"(
template <class A, class B> POLYC_FN auto max(A a, B b) -> decltype(a + b) { return a < b ? b : a; }
)"},
        {"abs", R"(
template <class T> POLYC_FN T abs(T a) { return a < 1 ? T(0) - a : a; }
)"},
        {"is_nan is_inf", R"(
template <class T> POLYC_FN bool is_nan(T x) { return x != x; }
template <class T> POLYC_FN bool is_inf(T x) { return x == x && x - x != x - x; }
)"},
        {"floor_div floor_mod", R"(
// These round down, as Python's // and % do.
template <class T> POLYC_FN T floor_div(T a, T b) {
    if (T(-1) < 1 && b == T(-1)) return T(0ull - a);
    const T q = a / nonzero(b);
    return q * b != a && (a < 1) != (b < 1) ? q - 1 : q;
}
template <class T> POLYC_FN T floor_mod(T a, T b) {
    if (T(-1) < 1 && b == T(-1)) return 0;
    const T r = a % nonzero(b);
    return r != 0 && (r < 1) != (b < 1) ? r + b : r;
}
)"},
        {"float_floor_div float_floor_mod", R"(
template <class T> POLYC_FN T float_floor_mod(T a, T b) {
    const T r = sizeof(T) == 4 ? fmodf(a, b) : fmod(double(a), double(b));
    return r != 0 && (r < 0) != (b < 0) ? r + b : r;
}
template <class T> POLYC_FN T float_floor_div(T a, T b) { return b == 0 ? a / b : T(rint(double((a - float_floor_mod(a, b)) / b))); }
)"},
        {"shift_left shift_right", R"(
// A count that is negative or too large shifts every bit out.
template <class T, class N> POLYC_FN T shift_left(T a, N n) { return 0ull + n < 8 * sizeof(T) ? T((0ull + a) << n) : T(0); }
template <class T, class N> POLYC_FN T shift_right(T a, N n) { return 0ull + n < 8 * sizeof(T) ? a >> n : a >> (8 * sizeof(T) - 1) >> 1; }
)"},
        {"power", R"(
template <int N, class T> POLYC_FN T power(T x) {
    T result = x;
#pragma unroll
    for (int n = 1; n < N; ++n) result *= x;
    return result;
}
)"},
        {"integer_power", R"(
template <class T> POLYC_FN T integer_power(T base, T exponent) {
    if (exponent < 1 && exponent != 0 && base != 1 && base != T(-1)) return 0;
    unsigned long long result = 1, square = base;
    for (unsigned long long n = exponent; n != 0; n >>= 1, square *= square)
        if (n & 1) result *= square;
    return T(result);
}
)"},
        {"fast_exp", R"(
#ifndef POLYC_EMULATED
namespace ptx {
POLYC_FN float ex2(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
}
#endif
POLYC_FN float fast_exp(float x) { return ptx::ex2(x * 1.442695041f); }
POLYC_FN float fast_exp(float x, float scale) { return ptx::ex2(x * (scale * 1.442695041f)); }
)"},
        {"floor_log2", R"(
// floor(log2(x)) from the bits of x. Its exponent field becomes the last digits of the float 2**23.
POLYC_FN float floor_log2(float x) {
    const bool is_tiny = x < 1.17549435e-38f;
    const float shifted = __uint_as_float((__float_as_uint(is_tiny ? x * 16777216.0f : x) >> 23) + 0x4b000000u);
    const float special = x == 0.0f ? -infinity<float>() : x < 0.0f ? not_a_number<float>() : x;
    return x > 0.0f && x < infinity<float>() ? shifted - (is_tiny ? 8388759.0f : 8388735.0f) : special;
}
// The larger of that and `least`, which is at least -126.
POLYC_FN float floor_log2(float x, int least) {
    const float normal = fmaxf(x, __uint_as_float(unsigned(least + 127) << 23));
    return normal < infinity<float>() ? __uint_as_float((__float_as_uint(normal) >> 23) + 0x4b000000u) - 8388735.0f : normal;
}
)"},
        {"Vector", R"(
// N values packed into 32-bit words, as one load brings them.
template <class T, int N> struct Vector {
    unsigned words[(N * sizeof(T) + 3) / 4];
    union Bits { T value; unsigned char b; unsigned short h; unsigned w[2]; };
    POLYC_FN T operator[](int lane) const {
        Bits bits;
        const unsigned word = words[lane * sizeof(T) / 4] >> lane * sizeof(T) % 4 * 8;
        if (sizeof(T) == 1) bits.b = word; else if (sizeof(T) == 2) bits.h = word; else bits.w[0] = word;
        if (sizeof(T) == 8) bits.w[1] = words[lane * sizeof(T) / 4 + 1];
        return bits.value;
    }
    POLYC_FN void set(int lane, T value) {
        const Bits bits = {value};
        unsigned* word = words + lane * sizeof(T) / 4;
        const unsigned shift = lane * sizeof(T) % 4 * 8, others = ~((sizeof(T) == 1 ? 0xffu : 0xffffu) << shift);
        *word = sizeof(T) >= 4 ? bits.w[0] : (*word & others) | unsigned(sizeof(T) == 1 ? bits.b : bits.h) << shift;
        if (sizeof(T) == 8) word[1] = bits.w[1];
    }
};
)"},
        {"load_words", R"(
template <int BYTES, class Read, class T, int N> POLYC_FN void load_words(Vector<T, N>& to, const T* from) {
    const Read read = {};
#pragma unroll
    for (int at = 0; at < N * int(sizeof(T)); at += BYTES) {
        const char* p = reinterpret_cast<const char*>(from) + at;
        unsigned* w = to.words + at / 4;
        if constexpr (BYTES == 16) { const uint4 v = read((const uint4*)p); w[0] = v.x; w[1] = v.y; w[2] = v.z; w[3] = v.w; }
        if constexpr (BYTES == 8) { const uint2 v = read((const uint2*)p); w[0] = v.x; w[1] = v.y; }
        if constexpr (BYTES == 4) w[0] = read((const unsigned*)p);
        if constexpr (BYTES == 2) w[0] = read((const unsigned short*)p);
    }
}
)"},
        {"store_words", R"(
template <int BYTES, class Write, class T, int N> POLYC_FN void store_words(T* to, const Vector<T, N>& from) {
    const Write write = {};
#pragma unroll
    for (int at = 0; at < N * int(sizeof(T)); at += BYTES) {
        char* p = reinterpret_cast<char*>(to) + at;
        const unsigned* w = from.words + at / 4;
        if constexpr (BYTES == 16) write((uint4*)p, make_uint4(w[0], w[1], w[2], w[3]));
        if constexpr (BYTES == 8) write((uint2*)p, make_uint2(w[0], w[1]));
        if constexpr (BYTES == 4) write((unsigned*)p, w[0]);
        if constexpr (BYTES == 2) write((unsigned short*)p, (unsigned short)w[0]);
    }
}
)"},
        {"keep_order", R"(
// Vectors are read and written as words, which the compiler must not move past accesses by their own type.
POLYC_FN void keep_order() { asm volatile("" ::: "memory"); }
)"},
        {"load_input", R"(
struct ReadInput { template <class W> POLYC_FN W operator()(const W* p) const { return __ldg(p); } };
template <int BYTES, class T, int N> POLYC_FN void load_input(Vector<T, N>& to, const T* from) {
    load_words<BYTES, ReadInput>(to, from);
}
)"},
        {"load", R"(
struct ReadPlain { template <class W> POLYC_FN W operator()(const W* p) const { return *p; } };
template <int BYTES, class T, int N> POLYC_FN void load(Vector<T, N>& to, const T* from) {
    keep_order();
    load_words<BYTES, ReadPlain>(to, from);
    keep_order();
}
)"},
        {"store", R"(
// A plain store would be merged with the lane-by-lane stores of a neighbouring branch, and lose its width.
struct WriteGlobal { template <class W> POLYC_FN void operator()(W* p, W v) const { __stwb(p, v); } };
template <int BYTES, class T, int N> POLYC_FN void store(T* to, const Vector<T, N>& from) {
    store_words<BYTES, WriteGlobal>(to, from);
}
)"},
        {"store_shared", R"(
struct WritePlain { template <class W> POLYC_FN void operator()(W* p, W v) const { *p = v; } };
template <int BYTES, class T, int N> POLYC_FN void store_shared(T* to, const Vector<T, N>& from) {
    keep_order();
    store_words<BYTES, WritePlain>(to, from);
    keep_order();
}
)"},
        {"start_copy_if", R"(
// As start_copy. Unless `is_there`, the cells get zeros and nothing is read.
#ifndef POLYC_EMULATED
template <int BYTES, int CELLS, class T> POLYC_FN void start_copy_if(bool is_there, T* to, const T* from) {
#if __CUDA_ARCH__ >= 800
#pragma unroll
    for (int at = 0; at < CELLS; at += BYTES / sizeof(T)) {
        const unsigned target = __cvta_generic_to_shared(to + at), read = is_there ? BYTES : 0;
        if constexpr (BYTES == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(target), "l"(from + at), "r"(read) : "memory");
        else asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" :: "r"(target), "l"(from + at), "n"(BYTES), "r"(read) : "memory");
    }
#else
    for (int at = 0; at < CELLS; ++at) to[at] = is_there ? from[at] : T();
#endif
}
#endif
)"},
        {"start_copy await_copies", R"(
// Copies cells from global to shared memory in the background, BYTES at a time. await_copies() waits for this thread's.
#ifndef POLYC_EMULATED
template <int BYTES, int CELLS, class T> POLYC_FN void start_copy(T* to, const T* from) {
#if __CUDA_ARCH__ >= 800
#pragma unroll
    for (int at = 0; at < CELLS; at += BYTES / sizeof(T)) {
        const unsigned target = __cvta_generic_to_shared(to + at);
        if constexpr (BYTES == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(target), "l"(from + at) : "memory");
        else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" :: "r"(target), "l"(from + at), "n"(BYTES) : "memory");
    }
#else
    for (int at = 0; at < CELLS; ++at) to[at] = from[at];
#endif
}
POLYC_FN void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
#endif
)"},
        {"rounded", R"(
template <class Half, int N> POLYC_FN Vector<Half, N> rounded(const Vector<float, N>& from) {
    Vector<Half, N> to;
#pragma unroll
    for (int pair = 0; pair < N / 2; ++pair) to.words[pair] = pack(Half(), from[2 * pair], from[2 * pair + 1]);
    return to;
}
)"},
        {"rounded_to_bytes", R"(
template <class Byte, int N> POLYC_FN Vector<Byte, N> rounded_to_bytes(const Vector<float, N>& from) {
    Vector<Byte, N> to = {};
#pragma unroll
    for (int pair = 0; pair < N / 2; ++pair) to.words[pair / 2] |= pack(Byte(), from[2 * pair], from[2 * pair + 1]) << pair % 2 * 16;
    return to;
}
)"},
        {"Sum", R"(
struct Sum { template <class T> POLYC_FN T operator()(T a, T b) const { return a + b; } };
)"},
        {"Product", R"(
struct Product { template <class T> POLYC_FN T operator()(T a, T b) const { return a * b; } };
)"},
        {"Min", R"(
struct Min {
    template <class T> POLYC_FN T operator()(T a, T b) const { return b < a ? b : a; }
    POLYC_FN float operator()(float a, float b) const { return fminf(a, b); }
};
)"},
        {"Max", R"(
struct Max {
    template <class T> POLYC_FN T operator()(T a, T b) const { return a < b ? b : a; }
    POLYC_FN float operator()(float a, float b) const { return fmaxf(a, b); }
};
)"},
        {"reduce_in_warp", R"(
// Over each aligned group of THREADS lanes that are STRIDE apart. All of them get the result.
template <int THREADS, class Op, int STRIDE = 1, class T> POLYC_FN T reduce_in_warp(T value, unsigned lanes = ~0u) {
#pragma unroll
    for (int step = THREADS / 2; step > 0; step /= 2) value = Op()(value, __shfl_xor_sync(lanes, value, step * STRIDE));
    return value;
}
)"},
        {"present_lanes", R"(
// The block's last warp is not full.
template <int BLOCK> POLYC_FN unsigned present_lanes() {
    const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    return int(thread / 32) < BLOCK / 32 ? ~0u : (1u << BLOCK % 32) - 1;
}
)"},
        {"shuffle", R"(
// The value that `lane` of this aligned group of WIDTH lanes has.
template <int WIDTH, int BLOCK, class T> POLYC_FN T shuffle(T value, int lane) {
    return __shfl_sync(BLOCK % 32 == 0 ? ~0u : present_lanes<BLOCK>(), value, lane & (WIDTH - 1), WIDTH);
}
)"},
    };
}

const std::vector<PreludePiece>& pieces() {
    static const auto all = [] {
        std::vector<PreludePiece> list = complex_pieces();
        append(list, plain_pieces());
        append(list, atomic_pieces());
        append(list, post_pieces());
        append(list, asynchronous_pieces());
        return list;
    }();
    return all;
}

bool has_word(std::string_view text, const std::string& word) {
    const auto continues = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
    for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1))
        if ((at == 0 || !continues(text[at - 1])) &&
            (at + word.size() == text.size() || !continues(text[at + word.size()])))
            return true;
    return false;
}

bool calls(std::string_view piece, const std::string& name) {
    return has_word(piece, name) &&
           (piece.find(name + "<") != std::string_view::npos || piece.find(name + "(") != std::string_view::npos ||
            piece.find(name + "& ") != std::string_view::npos);
}

}  // namespace

std::string prelude_for(const std::string& code, std::string last_piece) {
    std::string text = std::move(last_piece);
    for (auto piece = pieces().rbegin(); piece != pieces().rend(); ++piece)
        if (any_of(split(piece->defines, ' '),
                   [&](const std::string& name) { return has_word(code, "polyc::" + name) || calls(text, name); }))
            text.insert(0, piece->text);
    if (text.empty()) return "";
    return cat("{}{}{}", opening, text, closing);
}

std::string without_prelude(std::string text) {
    if (const std::size_t start = text.find(opening); start != std::string::npos)
        text.erase(start, text.find(closing, start) + closing.size() - start);
    return text;
}

}  // namespace polyc::codegen
