// The twins of the prelude's tensor cores, box copies and partial barriers. Only a module that uses some gets this
// text, after the main shim. They hand all of the work to the library, whose code is optimized.

// Not inlined, so that the return address tells its uses apart.
#define POLYC_ALIGNED POLYC_UNWATCHED __attribute__((noinline))
#define POLYC_SITE __builtin_return_address(0)
#define POLYC_ASYNC POLYC_EMU::host->async

// The prelude defines those of these that a kernel uses.
namespace polyc {
struct f16;
struct bf16;
struct f8e4m3;
struct f8e5m2;
struct Barrier;
struct TensorMap;
template <class T, int N>
struct Vector;
template <class T, int ROWS, int COLUMNS>
struct Swizzled;
template <int GROUP, int ROW, int COLUMN, class S>
struct Strip;
template <class T, bool IS_TRANSPOSED>
struct Factor;
}  // namespace polyc

namespace polyc::runtime::emu {

template <class T, int ROWS, int COLUMNS>
struct Element<Swizzled<T, ROWS, COLUMNS>> : Element<T> {};

template <class T>
struct FactorTraits;
#define POLYC_FACTOR(T, name, S)                             \
    template <>                                              \
    struct FactorTraits<T> {                                 \
        static constexpr FactorType type = FactorType::name; \
        using Sum = S;                                       \
    };
POLYC_FACTOR(f16, F16, float)
POLYC_FACTOR(bf16, BF16, float)
POLYC_FACTOR(float, TF32, float)
POLYC_FACTOR(signed char, I8, int)
POLYC_FACTOR(f8e4m3, F8E4M3, float)
POLYC_FACTOR(f8e5m2, F8E5M2, float)

template <class T, int GROUP, int ROW, int COLUMN>
using SumsOf = Strip<GROUP, ROW, COLUMN, typename FactorTraits<T>::Sum>;

template <class T, bool IS_TRANSPOSED>
POLYC_UNWATCHED FactorShare share_of(const Factor<T, IS_TRANSPOSED>& factor) {
    static_assert(!IS_TRANSPOSED || sizeof(T) == 2, "wgmma transposes only 16-bit factors");
    return {nullptr, factor.descriptor, IS_TRANSPOSED};
}
template <class T, int N>
POLYC_UNWATCHED FactorShare share_of(const Vector<T, N>& factor) {
    static_assert(sizeof factor >= 16, "a left factor has four words");
    return {factor.words, 0, false};
}

}  // namespace polyc::runtime::emu

POLYC_UNWATCHED inline void __syncwarp(unsigned mask = ~0u) {
    POLYC_ASYNC->sync_warp(mask);
}

namespace polyc::ptx {

POLYC_UNWATCHED inline unsigned shared_address(const void* cell) {
    return POLYC_ASYNC->shared_address(cell);
}

POLYC_UNWATCHED inline void initialize(Barrier& barrier, unsigned arrivals) {
    POLYC_ASYNC->initialize(&barrier, arrivals);
}
POLYC_UNWATCHED inline void arrive(Barrier& barrier) {
    POLYC_ASYNC->arrive(&barrier);
}
POLYC_UNWATCHED inline void expect(Barrier& barrier, unsigned bytes) {
    POLYC_ASYNC->expect(&barrier, bytes);
}
POLYC_UNWATCHED inline void await(Barrier& barrier, unsigned parity) {
    POLYC_ASYNC->await(&barrier, parity);
}

// The threads meet at once, when they have done nothing else that this could put in order.
POLYC_ALIGNED inline void join_cluster() {
    POLYC_ASYNC->join_cluster(POLYC_SITE);
}
inline void await_cluster() {}
template <class T>
POLYC_UNWATCHED void send(T& cell, T value, Barrier& barrier, unsigned block) {
    static_assert(sizeof value % 4 == 0, "st.async moves words");
    POLYC_ASYNC->send(&cell, &value, sizeof value, &barrier, block);
}

template <int RANK>
POLYC_UNWATCHED void load_box(void* tile, const TensorMap& map, Barrier& barrier, const int (&corner)[RANK]) {
    POLYC_ASYNC->load_box(tile, &map, &barrier, corner, RANK);
}
template <int RANK>
POLYC_UNWATCHED void store_box(const TensorMap& map, const void* tile, const int (&corner)[RANK]) {
    POLYC_ASYNC->store_box(tile, &map, corner, RANK);
}
template <int PENDING>
POLYC_UNWATCHED void await_box_reads() {
    POLYC_ASYNC->await_box_reads(PENDING);
}

}  // namespace polyc::ptx

namespace polyc {

POLYC_UNWATCHED inline void fence_proxy() {
    POLYC_ASYNC->fence_proxy();
}

template <int THREADS>
POLYC_ALIGNED void sync_first() {
    static_assert(THREADS > 0 && THREADS % 32 == 0, "a named barrier counts whole warps");
    POLYC_ASYNC->sync_first(POLYC_SITE, THREADS);
}

POLYC_UNWATCHED inline void commit_copies() {
    POLYC_EMU::host->commit_copies();
}
template <int PENDING>
POLYC_UNWATCHED void await_copy_groups() {
    POLYC_EMU::host->await_copy_groups(PENDING);
}

template <bool TRANSPOSES, class T, int N>
POLYC_ALIGNED void load_matrices(Vector<T, N>& to, const T* row) {
    static_assert(sizeof to == 8 || sizeof to == 16, "two or four matrices are loaded at a time");
    POLYC_ASYNC->load_matrices(POLYC_SITE, to.words, sizeof to / 4, row, TRANSPOSES);
}

template <class T>
struct WarpProduct {
    template <int GROUP, int ROW, int COLUMN>
    POLYC_ALIGNED static void add(POLYC_EMU::SumsOf<T, GROUP, ROW, COLUMN> sums, const unsigned* a, const unsigned* b) {
        const POLYC_EMU::ProductShare share = {
            POLYC_EMU::FactorTraits<T>::type, 8, sums.first, GROUP, ROW, COLUMN, {a, 0, false}, {b, 0, false}};
        POLYC_ASYNC->multiply_in_warp(POLYC_SITE, &share);
    }
};

template <class T, int N, bool LEFT_IN_REGISTERS>
struct GroupProduct {
    static constexpr POLYC_EMU::FactorType type = POLYC_EMU::FactorTraits<T>::type;
    static_assert(N >= 8 && N <= 256 && N % (type == POLYC_EMU::FactorType::I8 && N > 32 ? 16 : 8) == 0,
                  "wgmma has no such shape");

    template <int GROUP, int ROW, int COLUMN, bool TA, bool TB>
    POLYC_ALIGNED static void add(POLYC_EMU::SumsOf<T, GROUP, ROW, COLUMN> sums, Factor<T, TA> a, Factor<T, TB> b,
                                  bool adds) {
        const POLYC_EMU::ProductShare share = {
            type, N, sums.first, GROUP, ROW, COLUMN, POLYC_EMU::share_of(a), POLYC_EMU::share_of(b), !adds};
        POLYC_ASYNC->multiply_in_group(POLYC_SITE, &share);
    }
    template <int GROUP, int ROW, int COLUMN, int M, bool TB>
    POLYC_ALIGNED static void add(POLYC_EMU::SumsOf<T, GROUP, ROW, COLUMN> sums, const Vector<T, M>& a,
                                  Factor<T, TB> b, bool adds) {
        const POLYC_EMU::ProductShare share = {
            type, N, sums.first, GROUP, ROW, COLUMN, POLYC_EMU::share_of(a), POLYC_EMU::share_of(b), !adds};
        POLYC_ASYNC->multiply_in_group(POLYC_SITE, &share);
    }
};

POLYC_ALIGNED inline void begin_products() {
    POLYC_ASYNC->begin_products(POLYC_SITE);
}
POLYC_ALIGNED inline void commit_products() {
    POLYC_ASYNC->commit_products(POLYC_SITE);
}
template <int PENDING>
POLYC_ALIGNED void await_products() {
    POLYC_ASYNC->await_products(POLYC_SITE, PENDING);
}

// The host compiler does not optimize, so it has nothing to be kept from.
template <class S>
POLYC_UNWATCHED void pin(S&) {}

}  // namespace polyc
