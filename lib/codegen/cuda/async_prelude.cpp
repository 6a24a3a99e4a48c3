// What only a GPU can do stands under `#ifndef POLYC_EMULATED`. runtime/emu/async/shim.inc has a twin of each.

#include "codegen/cuda/async_prelude.h"

namespace polyc::codegen {

std::vector<PreludePiece> asynchronous_pieces() {
    return {
        {"Swizzled", R"(
// A tile in panels whose rows have 128 bytes. The 16-byte chunk c of row r lies at c ^ r % 8, so that the same chunk of
// eight rows is in eight different banks.
template <class T, int ROWS, int COLUMNS> struct alignas(1024) Swizzled {
    T cells[ROWS * COLUMNS];
    POLYC_FN T& operator()(unsigned row, unsigned column) {
        constexpr unsigned WIDTH = 128 / sizeof(T), CHUNK = 16 / sizeof(T);
        return cells[column / WIDTH * (ROWS * WIDTH) + row * WIDTH + (column / CHUNK % 8 * CHUNK ^ row % 8 * CHUNK) + column % CHUNK];
    }
};
)"},
        {"assume_block", R"(
// With the threads' ranges, the compiler can tell which chunk of a swizzled row a cell is in.
template <int X, int Y> POLYC_FN void assume_block() {
#ifndef POLYC_EMULATED
    __builtin_assume(threadIdx.x < X), __builtin_assume(threadIdx.y < Y);
#endif
}
)"},
        {"keep_registers take_registers", R"(
// Four warps give up all but COUNT registers of each thread, and four others wait until they can have COUNT.
#ifndef POLYC_EMULATED
template <int COUNT> POLYC_FN void keep_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(COUNT)); }
template <int COUNT> POLYC_FN void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(COUNT)); }
#else
template <int COUNT> POLYC_FN void keep_registers() {}
template <int COUNT> POLYC_FN void take_registers() {}
#endif
)"},
        {"shared_address", R"(
#ifndef POLYC_EMULATED
namespace ptx {
POLYC_FN unsigned shared_address(const void* cell) { return __cvta_generic_to_shared(cell); }
}
#endif
)"},
        {"thread_number", R"(
POLYC_FN unsigned thread_number() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
)"},
        {"uniform", R"(
// A value that all lanes of the warp share. Saying so lets the compiler keep what follows from it in uniform registers.
POLYC_FN int uniform(int value) { return __shfl_sync(~0u, value, 0); }
)"},
        {"Place", R"(
template <class Index> struct Place { Index x, y, z; };
)"},
        {"paired_block_at", R"(
// The planned grid's block with this number. Blocks come from the two ends of x in turn. So where their work grows along
// x, all pairs have the same.
template <class Index, class Count> POLYC_FN Place<Index> paired_block_at(Count number, Count rows, Count columns) {
    const Count column = number / rows, row = number - column * rows;
    return {Index(row % 2 ? row / 2 : rows - 1 - row / 2), Index(column % columns), Index(column / columns)};
}
)"},
        {"block_at", R"(
// The planned grid's block with this number. Blocks go down a band of rows before they go across, so that those which run
// together share their inputs in the L2 cache.
template <int BAND, class Index, class Count> POLYC_FN Place<Index> block_at(Count number, Count rows, Count columns) {
    const Count layer = number / (rows * columns), within = number - layer * rows * columns;
    const Count band = BAND > 0 && BAND < rows ? BAND : rows, top = within / (band * columns) * band;
    const Count height = rows - top < band ? rows - top : band, in_band = within - top * columns;
    return {Index(top + in_band % height), Index(in_band / height), Index(layer)};
}
)"},
        {"fence_proxy", R"(
// Between a thread's writes to shared memory, and the barrier after which the copy engine or the tensor cores read them.
#ifndef POLYC_EMULATED
POLYC_FN void fence_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
#endif
)"},
        {"sync_first", R"(
// A barrier for the block's first THREADS threads.
#ifndef POLYC_EMULATED
template <int THREADS> POLYC_FN void sync_first() { asm volatile("bar.sync 1, %0;" :: "n"(THREADS) : "memory"); }
#endif
)"},
        {"commit_copies await_copy_groups", R"(
// A thread's copies (start_copy) in groups. await_copy_groups waits for all but the latest PENDING of them.
#ifndef POLYC_EMULATED
POLYC_FN void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int PENDING> POLYC_FN void await_copy_groups() { asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory"); }
#endif
)"},
        {"Barrier initialize", R"(
// A barrier in memory ends a phase when its arrivals, and the bytes that it was told to expect, have all come.
struct Barrier { unsigned long long state; };
#ifndef POLYC_EMULATED
namespace ptx {
POLYC_FN void initialize(Barrier& barrier, unsigned arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(shared_address(&barrier)), "r"(arrivals) : "memory");
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}
POLYC_FN void arrive(Barrier& barrier) {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" :: "r"(shared_address(&barrier)) : "memory");
}
// Until the latest phase of this parity has ended. A new barrier counts as having ended one of parity 1.
POLYC_FN void await(Barrier& barrier, unsigned parity) {
    for (unsigned has_ended = 0; !has_ended;)
#if __CUDA_ARCH__ >= 900
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
#else
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
#endif
                     : "=r"(has_ended) : "r"(shared_address(&barrier)), "r"(parity) : "memory");
}
}
#endif
)"},
        {"expect", R"(
#ifndef POLYC_EMULATED
namespace ptx {
POLYC_FN void expect(Barrier& barrier, unsigned bytes) {
    asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;" :: "r"(shared_address(&barrier)), "r"(bytes) : "memory");
}
}
#endif
)"},
        {"Cluster", R"(
#ifndef POLYC_EMULATED
namespace ptx {
// Once each thread of the cluster has joined, the barriers that it has set up can be used from all blocks.
POLYC_FN void join_cluster() { asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory"); }
POLYC_FN void await_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
// Writes to another block's copy of a cell, and counts the bytes at that block's copy of a barrier.
template <class T> POLYC_FN void send(T& cell, T value, Barrier& barrier, unsigned block) {
    struct Words { unsigned at[sizeof(T) / 4]; };
    const Words words = bit_cast<Words>(value);
#pragma unroll
    for (unsigned word = 0; word < sizeof(T) / 4; ++word)
        asm volatile("{ .reg .b32 to, at; mapa.shared::cluster.u32 to, %0, %3; mapa.shared::cluster.u32 at, %2, %3;"
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
                     "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [to], %1, [at]; }"
#else
                     "st.shared::cluster.b32 [to], %1; fence.acq_rel.cluster; mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [at], 4; }"
#endif
                     :: "r"(shared_address(&cell) + 4 * word), "r"(words.at[word]), "r"(shared_address(&barrier)), "r"(block) : "memory");
}
}
#endif

// BLOCKS blocks that exchange values. All threads begin an exchange, say what their block expects, send, and wait.
template <int BLOCKS> struct Cluster {
    Barrier* barriers;  // One for each side.
    unsigned exchanges = 0;

    POLYC_FN explicit Cluster(void* cells) : barriers((Barrier*)cells) {
        if (thread_number() == 0) ptx::initialize(barriers[0], 1), ptx::initialize(barriers[1], 1);
        ptx::join_cluster();
    }
    POLYC_FN unsigned rank() const { return blockIdx.x % BLOCKS; }
    POLYC_FN unsigned side() const { return exchanges % 2; }
    POLYC_FN void begin() { if (exchanges == 0) ptx::await_cluster(); exchanges = exchanges % 4 + 1; }
    POLYC_FN void expect(unsigned bytes) { if (thread_number() == 0) ptx::expect(barriers[side()], bytes); }
    template <class T> POLYC_FN void send(T& cell, T value, unsigned block) { ptx::send(cell, value, barriers[side()], block); }
    POLYC_FN void await() {
        if (thread_number() == 0) ptx::arrive(barriers[side()]);
        ptx::await(barriers[side()], (exchanges - 1) / 2);
#if !defined(POLYC_EMULATED) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1201
        asm volatile("fence.acq_rel.cluster;" ::: "memory");
#endif
    }
};
)"},
        {"Ring", R"(
// STAGES slots for tiles, which producers claim, fill and publish in turn, and consumers then acquire, read and release.
// A slot's barrier `full` waits for every producer, and `empty` for every warp of consumers.
template <int STAGES> struct Ring {
    Barrier* full;
    Barrier* empty;
    unsigned slot = STAGES - 1, parity = 1;  // Of the slot that this thread took last.
    unsigned oldest = 0, held = 0;           // The slots that it has not passed on yet.

    POLYC_FN Ring(void* barriers, unsigned producers, unsigned consumer_warps) : full((Barrier*)barriers), empty(full + STAGES) {
        for (int stage = 0; stage < STAGES && thread_number() == 0; ++stage)
            ptx::initialize(full[stage], producers), ptx::initialize(empty[stage], consumer_warps);
        __syncthreads();
    }
    POLYC_FN void advance() { ++held; if (++slot == STAGES) slot = 0, parity ^= 1; }
    POLYC_FN unsigned pass_on() { const unsigned passed = oldest; --held; if (++oldest == STAGES) oldest = 0; return passed; }

    POLYC_FN void claim() { advance(); ptx::await(empty[slot], parity ^ 1); }
    POLYC_FN void acquire() { advance(); ptx::await(full[slot], parity); }
    // Each of these passes on all of this thread's slots but the latest KEPT.
    template <unsigned KEPT> POLYC_FN void publish() { while (held > KEPT) ptx::arrive(full[pass_on()]); }
    POLYC_FN void release() { __syncwarp(); if (thread_number() % 32 == 0) ptx::arrive(empty[slot]); }  // The only one.
    template <unsigned KEPT> POLYC_FN void release() {
        __syncwarp();
        while (held > KEPT) { Barrier& barrier = empty[pass_on()]; if (thread_number() % 32 == 0) ptx::arrive(barrier); }
    }
};
)"},
        {"TensorMap", R"(
// Tells the copy engine the shape of an array, and that of a box of it. The host fills it in.
struct alignas(64) TensorMap { unsigned char opaque[128]; };
)"},
        {"load_box", R"(
// Starts to copy a box, whose corner is given from the last axis to the first. What lies outside the array arrives as zeros.
#ifndef POLYC_EMULATED
namespace ptx {
template <int RANK> POLYC_FN void load_box(void* tile, const TensorMap& map, Barrier& barrier, const int (&c)[RANK]) {
#define POLYC_LOAD(rank, corner) \
    if constexpr (RANK == rank) asm volatile("cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {" corner "}], [%2];" \
        :: "r"(shared_address(tile)), "l"(&map), "r"(shared_address(&barrier)), "r"(c[0]), "r"(c[1 % RANK]), "r"(c[2 % RANK]), "r"(c[3 % RANK]), "r"(c[4 % RANK]) : "memory")
    POLYC_LOAD(1, "%3"); POLYC_LOAD(2, "%3, %4"); POLYC_LOAD(3, "%3, %4, %5"); POLYC_LOAD(4, "%3, %4, %5, %6"); POLYC_LOAD(5, "%3, %4, %5, %6, %7");
}
}
#endif
template <int BYTES, int STAGES, class... Index>
POLYC_FN void load_box(void* tile, const TensorMap& map, Ring<STAGES>& ring, Index... corner) {
    ptx::expect(ring.full[ring.slot], BYTES);
    ptx::load_box<sizeof...(Index)>(tile, map, ring.full[ring.slot], {int(corner)...});
}
)"},
        {"store_box await_box_reads", R"(
// The first lane of a warp starts to store a box, as a group of its own. What lies outside the array is dropped.
// await_box_reads waits until all but the latest PENDING have been read from shared memory, which is then free again.
#ifndef POLYC_EMULATED
namespace ptx {
template <int RANK> POLYC_FN void store_box(const TensorMap& map, const void* tile, const int (&c)[RANK]) {
#define POLYC_STORE(rank, corner) \
    if constexpr (RANK == rank) asm volatile("cp.async.bulk.tensor." #rank "d.global.shared::cta.bulk_group [%0, {" corner "}], [%1]; cp.async.bulk.commit_group;" \
        :: "l"(&map), "r"(shared_address(tile)), "r"(c[0]), "r"(c[1 % RANK]), "r"(c[2 % RANK]), "r"(c[3 % RANK]), "r"(c[4 % RANK]) : "memory")
    POLYC_STORE(1, "%2"); POLYC_STORE(2, "%2, %3"); POLYC_STORE(3, "%2, %3, %4"); POLYC_STORE(4, "%2, %3, %4, %5"); POLYC_STORE(5, "%2, %3, %4, %5, %6");
}
template <int PENDING> POLYC_FN void await_box_reads() { asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory"); }
}
#endif
template <class... Index> POLYC_FN void store_box(const TensorMap& map, const void* tile, Index... corner) {
    __syncwarp();
    if (thread_number() % 32 == 0) ptx::store_box<sizeof...(Index)>(map, tile, {int(corner)...});
}
template <int PENDING> POLYC_FN void await_box_reads() { ptx::await_box_reads<PENDING>(); __syncwarp(); }
)"},
        {"strip", R"(
// A lane's share of the sums of a product with 16 rows for each warp. Value v is in row lane / 4 + 8 * (v / 2 % 2), and in
// column 8 * (v / 4) + 2 * (lane % 4) + v % 2. The parameters are the strides of those three steps in the array of sums.
template <int GROUP, int ROW, int COLUMN, class S> struct Strip {
    S* first;
    POLYC_FN S& operator[](int v) const { return first[v / 4 * GROUP + v / 2 % 2 * ROW + v % 2 * COLUMN]; }
};
template <int GROUP, int ROW, int COLUMN, class S> POLYC_FN Strip<GROUP, ROW, COLUMN, S> strip(S* first) { return {first}; }
)"},
        {"look_up", R"(
// The word that lies as many rows of 128 bytes below `top` as a byte of `bytes` says. One dp4a gives its address.
POLYC_FN unsigned look_up(const void* top, unsigned bytes, int which) {
#ifdef POLYC_EMULATED
    return static_cast<const unsigned*>(top)[32 * (bytes >> 8 * which & 255)];
#else
    unsigned address = __cvta_generic_to_shared(top);
    asm("dp4a.u32.u32 %0, %1, %2, %3;" : "=r"(address) : "r"(bytes), "r"(128u << 8 * which), "r"(address));
    return *static_cast<const unsigned*>(__cvta_shared_to_generic(address));
#endif
}
)"},
        {"load_matrices", R"(
// The warp loads matrices of 8 rows of 16 bytes, one for each word of `to`. Lane 8 * i + r passes row r of matrix i.
#ifndef POLYC_EMULATED
template <bool TRANSPOSES, class T, int N> POLYC_FN void load_matrices(Vector<T, N>& to, const T* row) {
    unsigned* w = to.words;
    const unsigned from = ptx::shared_address(row);
#define POLYC_MATRICES(form) \
    if constexpr (sizeof(to) == 16) asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "r"(from) : "memory"); \
    else asm volatile("ldmatrix.sync.aligned.m8n8.x2" form ".shared.b16 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "r"(from) : "memory");
    if constexpr (TRANSPOSES) { POLYC_MATRICES(".trans") } else { POLYC_MATRICES("") }
}
#endif
)"},
        {"multiply_in_warp", R"(
// The warp adds a 16 x K by K x 8 product to four sums in each lane. `b` may hold the right factors of two products, and
// WHICH picks one.
#ifndef POLYC_EMULATED
template <class T> struct WarpProduct;
#endif
template <int WHICH, class Sums, class T, int M, int N> POLYC_FN void multiply_in_warp(Sums sums, const Vector<T, M>& a, const Vector<T, N>& b) {
    WarpProduct<T>::add(sums, a.words, b.words + 2 * WHICH);
}
)"},
        {"multiply_doubles", R"(
// The same for f64, on any GPU. Lane 4y + x passes a[y][x], a[y + 8][x] and b[x][y].
template <int WHICH, class Sums, int N> POLYC_FN void multiply_doubles(Sums s, const Vector<double, 2>& left, const Vector<double, N>& right) {
    const double a0 = left[0], a1 = left[1], b = right[WHICH];
#if !defined(POLYC_EMULATED) && __CUDA_ARCH__ >= 900
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+d"(s[0]), "+d"(s[1]), "+d"(s[2]), "+d"(s[3]) : "d"(a0), "d"(a1), "d"(b));
#elif !defined(POLYC_EMULATED) && __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+d"(s[0]), "+d"(s[1]) : "d"(a0), "d"(b));
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+d"(s[2]), "+d"(s[3]) : "d"(a1), "d"(b));
#else
    for (int k = 0; k < 4; ++k) {
        const double upper = __shfl_sync(~0u, a0, k, 4), lower = __shfl_sync(~0u, a1, k, 4);
        const double first = __shfl_sync(~0u, b, 8 * threadIdx.x + k), second = __shfl_sync(~0u, b, 8 * threadIdx.x + 4 + k);
        s[0] += upper * first, s[1] += upper * second, s[2] += lower * first, s[3] += lower * second;
    }
#endif
}
)"},
        {"factor", R"(
// Where a factor lies in a Swizzled tile, in units of 16 bytes: from bit 0 its start, from 16 the step to the next
// panel, and from 32 the step to the next 8 rows. Bit 62 picks the swizzle.
template <class T, bool IS_TRANSPOSED> struct Factor { static constexpr bool is_transposed = IS_TRANSPOSED; unsigned long long descriptor; };
template <bool IS_TRANSPOSED, int PANEL_BYTES, class T> POLYC_FN Factor<T, IS_TRANSPOSED> factor(const T* first) {
    return {(1ull << 62 | 64ull << 32) | (PANEL_BYTES / 16 << 16) + (ptx::shared_address(first) & 0x3ffff) / 16};
}
)"},
        {"multiply_in_group", R"(
// Four warps start to add a 64 x K by K x N product to their strips, or else to overwrite those with it. The left
// factor may be in their registers.
#ifndef POLYC_EMULATED
template <class T, int N, bool LEFT_IN_REGISTERS> struct GroupProduct;
// wgmma.fence: between any other use of the sums (or a write of a factor in registers) and the next product.
POLYC_FN void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
POLYC_FN void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> POLYC_FN void await_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory"); }
// The fence and the wait name no registers, so this keeps the compiler from moving arithmetic on the sums across them.
POLYC_FN void pin(float& sum) { asm volatile("" : "+f"(sum) :: "memory"); }
POLYC_FN void pin(int& sum) { asm volatile("" : "+r"(sum) :: "memory"); }
template <class T, int N> POLYC_FN void pin(Vector<T, N>& factor) {
#pragma unroll
    for (unsigned& word : factor.words) asm volatile("" : "+r"(word) :: "memory");
}
template <class S, int N> POLYC_FN void pin(S (&sums)[N]) {
#pragma unroll
    for (int at = 0; at < N; ++at) pin(sums[at]);
}
#endif
template <int N, class Sums, class Left, class T, bool IS_TRANSPOSED>
POLYC_FN void multiply_in_group(Sums sums, const Left& a, Factor<T, IS_TRANSPOSED> b, bool adds = true) {
    GroupProduct<T, N, sizeof(Left) == 16>::add(sums, a, b, adds);
}
)"},
    };
}

}  // namespace polyc::codegen
