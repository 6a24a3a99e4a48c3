#pragma once

#include <string>

namespace polyc::runtime::test {

/// Puts before `code` what emu compiles of the prelude for tensor cores and pipelines.
inline std::string with_async_prelude(const std::string& code) {
    return R"(
#define POLYC_FN __device__ __forceinline__
namespace polyc {
struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };
struct f8e4m3 { unsigned char bits; };
struct f8e5m2 { unsigned char bits; };
POLYC_FN unsigned pack(bf16, float low, float high) { return ptx::pack_bf16(low, high); }
template <class T, int N> struct Vector { unsigned words[(N * sizeof(T) + 3) / 4]; };

template <class T, int ROWS, int COLUMNS> struct alignas(1024) Swizzled {
    T cells[ROWS * COLUMNS];
    POLYC_FN T& operator()(unsigned row, unsigned column) {
        constexpr unsigned WIDTH = 128 / sizeof(T), CHUNK = 16 / sizeof(T);
        return cells[column / WIDTH * (ROWS * WIDTH) + row * WIDTH + (column % WIDTH ^ row % 8 * CHUNK)];
    }
};

POLYC_FN unsigned thread_number() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
POLYC_FN int uniform(int value) { return __shfl_sync(~0u, value, 0); }

struct Barrier { unsigned long long state; };

template <int STAGES> struct Ring {
    Barrier* full;
    Barrier* empty;
    unsigned slot = STAGES - 1, parity = 1;  // Of the slot that this thread took last.
    unsigned oldest = 0, held = 0;           // The slots that it has not passed on yet.

    POLYC_FN Ring(Barrier* barriers, unsigned producers, unsigned consumer_warps) : full(barriers), empty(barriers + STAGES) {
        for (int stage = 0; stage < STAGES && thread_number() == 0; ++stage)
            ptx::initialize(full[stage], producers), ptx::initialize(empty[stage], consumer_warps);
        __syncthreads();
    }
    POLYC_FN void advance() { ++held; if (++slot == STAGES) slot = 0, parity ^= 1; }
    POLYC_FN unsigned pass_on() { const unsigned passed = oldest; --held; if (++oldest == STAGES) oldest = 0; return passed; }

    POLYC_FN void claim() { advance(); ptx::await(empty[slot], parity ^ 1); }
    POLYC_FN void acquire() { advance(); ptx::await(full[slot], parity); }
    template <unsigned KEPT> POLYC_FN void publish() { while (held > KEPT) ptx::arrive(full[pass_on()]); }
    template <unsigned KEPT> POLYC_FN void release() {
        __syncwarp();
        while (held > KEPT) { Barrier& barrier = empty[pass_on()]; if (thread_number() % 32 == 0) ptx::arrive(barrier); }
    }
};

struct alignas(64) TensorMap { unsigned char opaque[128]; };

template <int BYTES, int STAGES, class... Index>
POLYC_FN void load_box(void* tile, const TensorMap& map, Ring<STAGES>& ring, Index... corner) {
    ptx::expect(ring.full[ring.slot], BYTES);
    ptx::load_box<sizeof...(Index)>(tile, map, ring.full[ring.slot], {int(corner)...});
}

template <class... Index> POLYC_FN void store_box(const TensorMap& map, const void* tile, Index... corner) {
    __syncwarp();
    if (thread_number() % 32 == 0) ptx::store_box<sizeof...(Index)>(map, tile, {int(corner)...});
}
template <int PENDING> POLYC_FN void await_box_reads() { ptx::await_box_reads<PENDING>(); __syncwarp(); }

template <int GROUP, int ROW, int COLUMN, class S> struct Strip {
    S* first;
    POLYC_FN S& operator[](int v) const { return first[v / 4 * GROUP + v / 2 % 2 * ROW + v % 2 * COLUMN]; }
};
template <int GROUP, int ROW, int COLUMN, class S> POLYC_FN Strip<GROUP, ROW, COLUMN, S> strip(S* first) { return {first}; }

template <int WHICH, class Sums, class T, int M, int N> POLYC_FN void multiply_in_warp(Sums sums, const Vector<T, M>& a, const Vector<T, N>& b) {
    WarpProduct<T>::add(sums, a.words, b.words + 2 * WHICH);
}

template <class T, bool IS_TRANSPOSED> struct Factor { unsigned long long descriptor; };
template <bool IS_TRANSPOSED, int PANEL_BYTES, class T> POLYC_FN Factor<T, IS_TRANSPOSED> factor(const T* first) {
    return {(1ull << 62 | 64ull << 32) | (PANEL_BYTES / 16 << 16) + (ptx::shared_address(first) & 0x3ffff) / 16};
}

template <int N, class Sums, class Left, class T, bool IS_TRANSPOSED>
POLYC_FN void multiply_in_group(Sums sums, const Left& a, Factor<T, IS_TRANSPOSED> b) { GroupProduct<T, N>::add(sums, a, b); }
}
)" + code;
}

}  // namespace polyc::runtime::test
