#include "codegen/cuda/atomic_prelude.h"

namespace polyc::codegen {

std::vector<PreludePiece> atomic_pieces() {
    return {
        {"atomic_add", R"(
template <class T, class V> POLYC_FN void atomic_add(T* cell, V value) { atomicAdd(cell, T(value)); }
template <class V> POLYC_FN void atomic_add(long long* cell, V value) { atomicAdd((unsigned long long*)cell, (unsigned long long)value); }
)"},
        {"atomic_update", R"(
template <int BYTES> struct Word { using Type = unsigned; };
template <> struct Word<2> { using Type = unsigned short; };
template <> struct Word<8> { using Type = unsigned long long; };
// Tries until no other thread has come between. It compares bits, so a NaN cannot keep it going.
template <class T, class Update> POLYC_FN void atomic_update(T* cell, Update update) {
    using Bits = typename Word<sizeof(T)>::Type;
    for (Bits expected = 0;;) {
        const T updated = update(bit_cast<T>(expected));
        const Bits seen = atomicCAS((Bits*)cell, expected, bit_cast<Bits>(updated));
        if (seen == expected) return;
        expected = seen;
    }
}
)"},
        {"add_words", R"(
// Adds BYTES of packed floats to aligned cells in global memory. Each cell is updated atomically, but not the whole.
#ifndef POLYC_EMULATED
struct f16;
struct bf16;
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
#define POLYC_ADD_WORDS(T, FLAGS, TYPE) template <int BYTES> POLYC_FN void add_words(T* cells, const unsigned* w) { \
    const auto at = __cvta_generic_to_global(cells); \
    if constexpr (BYTES == 16) asm volatile("red.global.add" FLAGS ".v4." TYPE " [%0], {%1, %2, %3, %4};" :: "l"(at), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory"); \
    if constexpr (BYTES == 8) asm volatile("red.global.add" FLAGS ".v2." TYPE " [%0], {%1, %2};" :: "l"(at), "r"(w[0]), "r"(w[1]) : "memory"); \
    if constexpr (BYTES == 4) asm volatile("red.global.add" FLAGS "." TYPE " [%0], %1;" :: "l"(at), "r"(w[0]) : "memory"); }
#else
#define POLYC_ADD_WORDS(T, FLAGS, TYPE) template <int BYTES> POLYC_FN void add_words(T* cells, const unsigned* w) { \
    for (int at = 0; at < BYTES / 4; ++at) \
        asm volatile("red.global.add" FLAGS "." TYPE " [%0], %1;" :: "l"(__cvta_generic_to_global(cells) + 4 * at), "r"(w[at]) : "memory"); }
#endif
POLYC_ADD_WORDS(float, "", "f32")
POLYC_ADD_WORDS(f16, ".noftz", "f16x2")
#if __CUDA_ARCH__ >= 900
POLYC_ADD_WORDS(bf16, ".noftz", "bf16x2")
#else
template <int BYTES, class T> POLYC_FN void add_words(T* cells, const unsigned* w) {
    for (int at = 0; at < BYTES / 4; ++at) {
        const float low = __uint_as_float(w[at] << 16), high = __uint_as_float(w[at] & ~0xffffu);
        unsigned* word = (unsigned*)cells + at;
        for (unsigned expected = 0, seen;; expected = seen) {
            seen = atomicCAS(word, expected, pack(T(), __uint_as_float(expected << 16) + low, __uint_as_float(expected & ~0xffffu) + high));
            if (seen == expected) break;
        }
    }
}
#endif
#endif
)"},
        {"atomic_add_vector", R"(
template <int BYTES, class T, int N> POLYC_FN void atomic_add_vector(T* cells, const Vector<T, N>& terms) {
#pragma unroll
    for (int at = 0; at < N; at += BYTES / sizeof(T)) add_words<BYTES>(cells + at, terms.words + at * sizeof(T) / 4);
}
)"},
        {"atomic_add_in_pair", R"(
// The GPU adds 16-bit floats in aligned pairs. The other one gets -0, which changes no number, if it is in the array.
template <class T> POLYC_FN void atomic_add_in_pair(T* cell, float term, const T* array, long long cells) {
#ifndef POLYC_EMULATED
    const bool is_second = reinterpret_cast<unsigned long long>(cell) & 2;
    if (cell != (is_second ? array : array + cells - 1)) {
        const unsigned word = pack(T(), is_second ? -0.0f : term, is_second ? term : -0.0f);
        return add_words<4>(cell - is_second, &word);
    }
#endif
    atomic_update(cell, [&](T old) { return T{(unsigned short)pack(T(), to_f32(old) + term, 0.0f)}; });
}
)"},
    };
}

}  // namespace polyc::codegen
