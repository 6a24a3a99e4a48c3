// CUDA for the host compiler: the text of each emulated module starts with abi.h and then this.
//
// The user's names appear in what follows it, so every macro and global name here is CUDA's own, or starts with `__`
// or `POLYC_`, or is in namespace polyc. It includes nothing, since headers would take most of the compile time.

#define POLYC_EMULATED 1

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Inlining gives a barrier in a helper function a call site for each use of the helper.
#define __forceinline__ inline __attribute__((always_inline))

// The accesses of such a function are not reported to the host.
#define POLYC_UNWATCHED __attribute__((no_sanitize("thread", "undefined")))

namespace polyc::runtime::emu {

static const Host* host;

POLYC_UNWATCHED inline void iterate() {
    host->iterate();
}

template <class To, class From>
POLYC_UNWATCHED To bit_cast(From value) {
    union {
        From from;
        To to;
    } both = {value};
    return both.to;
}

template <class T>
POLYC_UNWATCHED T load(const T* address, AccessKind kind) {
    host->access(address, sizeof(T), sizeof(T), kind);
    return *address;
}

template <class T>
POLYC_UNWATCHED void store(T* address, T value) {
    host->access(address, sizeof(T), sizeof(T), AccessKind::Write);
    *address = value;
}

// Threads take turns only at barriers and shuffles, so these are atomic as they stand.
template <class T>
POLYC_UNWATCHED T atomic_add(T* address, T value) {
    const T old = load(address, AccessKind::Atomic);
    *address = old + value;
    return old;
}

template <class T>
POLYC_UNWATCHED T compare_and_swap(T* address, T expected, T value) {
    const T old = load(address, AccessKind::Atomic);
    if (old == expected) *address = value;
    return old;
}

template <class T>
POLYC_UNWATCHED T shuffle(unsigned mask, T value, unsigned source_lane) {
    union {
        unsigned long long bits;
        T value;
    } both = {0};
    both.value = value;
    both.bits = host->shuffle(mask, both.bits, source_lane);
    return both.value;
}

template <class T>
struct Element {
    using Type = T;
};
template <class T, Size length>
struct Element<T[length]> : Element<T> {};

// A `__shared__` declaration becomes a reference to what this returns.
template <class T>
POLYC_UNWATCHED T& shared(const char* name, int number, bool is_dynamic, Size alignment) {
    const SharedDeclaration declaration = {name,     number, is_dynamic, sizeof(T), sizeof(typename Element<T>::Type),
                                           alignment};
    return *static_cast<T*>(host->shared(&declaration));
}

// A plain copy of a large one, such as a tensor map, may become a call of memcpy, which is watched.
template <class T>
POLYC_UNWATCHED T argument(const void* value) {
    if constexpr (sizeof(T) <= 8) {
        return *static_cast<const T*>(value);
    } else {
        T copy;
        for (Size at = 0; at < sizeof(T); ++at) reinterpret_cast<char*>(&copy)[at] = static_cast<const char*>(value)[at];
        return copy;
    }
}

template <Size... positions>
struct Positions {};

template <class... Parameters, Size... positions>
POLYC_UNWATCHED void call(void (*kernel)(Parameters...), void** arguments, Positions<positions...>) {
    kernel(argument<Parameters>(arguments[positions])...);
}

#ifdef __clang__
template <class, Size... positions>
using PositionsOf = Positions<positions...>;
template <class... Parameters>
POLYC_UNWATCHED void call(void (*kernel)(Parameters...), void** arguments) {
    call(kernel, arguments, __make_integer_seq<PositionsOf, Size, sizeof...(Parameters)>{});
}
#else
template <class... Parameters>
POLYC_UNWATCHED void call(void (*kernel)(Parameters...), void** arguments) {
    call(kernel, arguments, Positions<__integer_pack(sizeof...(Parameters))...>{});
}
#endif

// Defined after the kernels.
static void run(Size entry, void** arguments);

// The linker defines these.
extern const char image_begin[] __asm__("__ehdr_start");
extern const char image_end[] __asm__("_end");

// The kernels see these through constant aliases, whose reads the compiler does not report.
Index3 thread_index __asm__("__polyc_thread_index");
Index3 block_index __asm__("__polyc_block_index");
Index3 block_size __asm__("__polyc_block_size");
Index3 grid_size __asm__("__polyc_grid_size");

extern "C" __attribute__((visibility("default"))) POLYC_UNWATCHED void __polyc_describe(Module* module) {
    module->host = &host;
    module->builtins = {&thread_index, &block_index, &block_size, &grid_size};
    module->image_begin = image_begin;
    module->image_end = image_end;
    module->run = run;
}

// The compiler's sanitizers call what follows. Their own libraries are not linked.

#define POLYC_HOOK extern "C" POLYC_UNWATCHED

POLYC_HOOK void __tsan_init() {}

#define POLYC_ACCESS_HOOK(name, bytes, kind)                   \
    POLYC_HOOK void name(void* address) {                      \
        host->access(address, bytes, bytes, AccessKind::kind); \
    }
#define POLYC_ACCESS_HOOKS(bytes)                      \
    POLYC_ACCESS_HOOK(__tsan_read##bytes, bytes, Read) \
    POLYC_ACCESS_HOOK(__tsan_write##bytes, bytes, Write)
POLYC_ACCESS_HOOKS(1)
POLYC_ACCESS_HOOKS(2)
POLYC_ACCESS_HOOKS(4)
POLYC_ACCESS_HOOKS(8)
POLYC_ACCESS_HOOKS(16)

POLYC_HOOK void __tsan_read_range(void* address, long bytes) {
    host->access(address, bytes, 1, AccessKind::Read);
}
POLYC_HOOK void __tsan_write_range(void* address, long bytes) {
    host->access(address, bytes, 1, AccessKind::Write);
}

// Copies of whole vectors and arrays become calls, by names that vary with the compiler.
POLYC_HOOK void* __tsan_memcpy(void* target, const void* source, Size bytes) {
    return host->copy(target, source, bytes);
}
POLYC_HOOK void* __tsan_memset(void* target, int value, Size bytes) {
    return host->fill(target, value, bytes);
}
__asm__(".set memcpy, __tsan_memcpy\n.set memset, __tsan_memset");

#ifdef __clang__
#define POLYC_UNALIGNED_HOOKS(bytes)                             \
    POLYC_ACCESS_HOOK(__tsan_unaligned_read##bytes, bytes, Read) \
    POLYC_ACCESS_HOOK(__tsan_unaligned_write##bytes, bytes, Write)
POLYC_UNALIGNED_HOOKS(2)
POLYC_UNALIGNED_HOOKS(4)
POLYC_UNALIGNED_HOOKS(8)
POLYC_UNALIGNED_HOOKS(16)

// Sums and products wrap. Only the check of a quotient is wanted, but newer Clangs add these with it.
POLYC_HOOK void __ubsan_handle_add_overflow() {}
POLYC_HOOK void __ubsan_handle_sub_overflow() {}
POLYC_HOOK void __ubsan_handle_mul_overflow() {}
POLYC_HOOK void __ubsan_handle_negate_overflow() {}
#endif

// How the data of each check begins.
struct CheckSite {
    const char* file;
    int line;
};

POLYC_HOOK void __ubsan_handle_divrem_overflow(void*, void*, void* divisor) {
    host->bad_division(divisor == nullptr);
}
POLYC_HOOK void __ubsan_handle_out_of_bounds(void* site, void*) {
    host->bad_code("uses a subscript that is out of bounds", static_cast<CheckSite*>(site)->line);
}
POLYC_HOOK void __ubsan_handle_type_mismatch_v1(void* site, void*) {
    host->bad_code("makes a misaligned access", static_cast<CheckSite*>(site)->line);
}

}  // namespace polyc::runtime::emu

#define POLYC_EMU ::polyc::runtime::emu

// The assembler makes the aliases, because a compiler that saw them would take the values to be zero for good.
// They are global because AArch64's linker confuses local ones.
extern const POLYC_EMU::Index3 threadIdx, blockIdx, blockDim, gridDim;
__asm__(
    ".globl threadIdx, blockIdx, blockDim, gridDim\n"
    ".set threadIdx, __polyc_thread_index\n"
    ".set blockIdx, __polyc_block_index\n"
    ".set blockDim, __polyc_block_size\n"
    ".set gridDim, __polyc_grid_size");

struct __align__(8) uint2 {
    unsigned x, y;
};
struct __align__(16) uint4 {
    unsigned x, y, z, w;
};
POLYC_UNWATCHED inline uint2 make_uint2(unsigned x, unsigned y) {
    return {x, y};
}
POLYC_UNWATCHED inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) {
    return {x, y, z, w};
}

POLYC_UNWATCHED __attribute__((noinline)) inline void __syncthreads(int line = __builtin_LINE()) {
    POLYC_EMU::host->barrier(__builtin_return_address(0), line);
}

POLYC_UNWATCHED inline unsigned __polyc_lane() {
    return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
}

#define POLYC_SHUFFLES(T)                                                                         \
    inline T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {                      \
        return POLYC_EMU::shuffle(mask, value, (__polyc_lane() & -width) | (lane & (width - 1))); \
    }                                                                                             \
    inline T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {                             \
        return POLYC_EMU::shuffle(mask, value, __polyc_lane() ^ lane_mask);                       \
    }
POLYC_SHUFFLES(int)
POLYC_SHUFFLES(unsigned)
POLYC_SHUFFLES(long long)
POLYC_SHUFFLES(unsigned long long)
POLYC_SHUFFLES(float)
POLYC_SHUFFLES(double)

template <class T>
POLYC_UNWATCHED T __ldg(const T* address) {
    return POLYC_EMU::load(address, POLYC_EMU::AccessKind::CachedRead);
}
template <class T>
POLYC_UNWATCHED T __ldcs(const T* address) {
    return POLYC_EMU::load(address, POLYC_EMU::AccessKind::Read);
}
// Only the pointer decides the type, as with CUDA's overloads.
template <class T>
POLYC_UNWATCHED void __stwb(T* address, typename POLYC_EMU::Element<T>::Type value) {
    POLYC_EMU::store(address, value);
}
template <class T>
POLYC_UNWATCHED void __stcs(T* address, typename POLYC_EMU::Element<T>::Type value) {
    POLYC_EMU::store(address, value);
}

#define POLYC_ATOMIC_ADD(T)                           \
    inline T atomicAdd(T* address, T value) {         \
        return POLYC_EMU::atomic_add(address, value); \
    }
POLYC_ATOMIC_ADD(int)
POLYC_ATOMIC_ADD(unsigned)
POLYC_ATOMIC_ADD(unsigned long long)
POLYC_ATOMIC_ADD(float)
POLYC_ATOMIC_ADD(double)

#define POLYC_ATOMIC(name, result)                                                      \
    template <class T>                                                                  \
    POLYC_UNWATCHED T name(T* address, typename POLYC_EMU::Element<T>::Type value) {    \
        const T old = POLYC_EMU::load(address, POLYC_EMU::AccessKind::Atomic);          \
        *address = result;                                                              \
        return old;                                                                     \
    }
POLYC_ATOMIC(atomicMin, value < old ? value : old)
POLYC_ATOMIC(atomicMax, old < value ? value : old)
POLYC_ATOMIC(atomicAnd, old & value)
POLYC_ATOMIC(atomicOr, old | value)
POLYC_ATOMIC(atomicXor, old ^ value)

#define POLYC_ATOMIC_CAS(T)                                           \
    inline T atomicCAS(T* address, T expected, T value) {             \
        return POLYC_EMU::compare_and_swap(address, expected, value); \
    }
POLYC_ATOMIC_CAS(unsigned short)
POLYC_ATOMIC_CAS(unsigned)
POLYC_ATOMIC_CAS(unsigned long long)

#define POLYC_BIT_CAST(name, To, From)         \
    inline To name(From value) {               \
        return POLYC_EMU::bit_cast<To>(value); \
    }
POLYC_BIT_CAST(__float_as_uint, unsigned, float)
POLYC_BIT_CAST(__uint_as_float, float, unsigned)
POLYC_BIT_CAST(__float_as_int, int, float)
POLYC_BIT_CAST(__int_as_float, float, int)
POLYC_BIT_CAST(__double_as_longlong, long long, double)
POLYC_BIT_CAST(__longlong_as_double, double, long long)

#define POLYC_MIN_MAX(T)      \
    inline T min(T a, T b) {  \
        return b < a ? b : a; \
    }                         \
    inline T max(T a, T b) {  \
        return a < b ? b : a; \
    }
POLYC_MIN_MAX(int)
POLYC_MIN_MAX(unsigned)
POLYC_MIN_MAX(long long)
POLYC_MIN_MAX(unsigned long long)

#define POLYC_MATH_1(name)          \
    extern "C" double name(double); \
    extern "C" float name##f(float);
#define POLYC_MATH_2(name)                  \
    extern "C" double name(double, double); \
    extern "C" float name##f(float, float);
// clang-format off
POLYC_MATH_1(sin) POLYC_MATH_1(cos) POLYC_MATH_1(tan) POLYC_MATH_1(asin) POLYC_MATH_1(acos) POLYC_MATH_1(atan)
POLYC_MATH_1(sinh) POLYC_MATH_1(cosh) POLYC_MATH_1(tanh) POLYC_MATH_1(asinh) POLYC_MATH_1(acosh) POLYC_MATH_1(atanh)
POLYC_MATH_1(exp) POLYC_MATH_1(exp2) POLYC_MATH_1(expm1)
POLYC_MATH_1(log) POLYC_MATH_1(log2) POLYC_MATH_1(log10) POLYC_MATH_1(log1p)
POLYC_MATH_1(sqrt) POLYC_MATH_1(cbrt) POLYC_MATH_1(erf) POLYC_MATH_1(erfc) POLYC_MATH_1(tgamma) POLYC_MATH_1(lgamma)
POLYC_MATH_1(floor) POLYC_MATH_1(ceil) POLYC_MATH_1(trunc) POLYC_MATH_1(rint) POLYC_MATH_1(round) POLYC_MATH_1(fabs)
POLYC_MATH_2(atan2) POLYC_MATH_2(fmin) POLYC_MATH_2(fmax) POLYC_MATH_2(fmod) POLYC_MATH_2(pow) POLYC_MATH_2(hypot)
POLYC_MATH_2(copysign)
extern "C" double ldexp(double, int);
extern "C" float ldexpf(float, int);
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
// clang-format on

// The host compiler is told not to fuse.
inline float __fmul_rn(float a, float b) {
    return a * b;
}
inline double __dmul_rn(double a, double b) {
    return a * b;
}

inline double rsqrt(double x) {
    return 1 / sqrt(x);
}
inline float rsqrtf(float x) {
    return static_cast<float>(1 / sqrt(x));
}

// The twins of the generated prelude's inline PTX and checks.

namespace polyc::ptx {

POLYC_UNWATCHED inline float f16_to_f32(unsigned short bits) {
    return POLYC_EMU::host->from_f16(bits);
}
POLYC_UNWATCHED inline unsigned short f64_to_f16(double value) {
    return POLYC_EMU::host->to_half(value, false);
}
POLYC_UNWATCHED inline unsigned short f64_to_bf16(double value) {
    return POLYC_EMU::host->to_half(value, true);
}
inline unsigned short f32_to_f16(float value) {
    return f64_to_f16(value);
}
inline unsigned short f32_to_bf16(float value) {
    return f64_to_bf16(value);
}
inline unsigned pack_f16(float low, float high) {
    return f32_to_f16(low) | static_cast<unsigned>(f32_to_f16(high)) << 16;
}
inline unsigned pack_bf16(float low, float high) {
    return f32_to_bf16(low) | static_cast<unsigned>(f32_to_bf16(high)) << 16;
}
inline float ex2(float x) {
    const float power = exp2f(x);
    return power < __FLT_MIN__ ? 0.0f : power;
}
inline void post_word(unsigned long long* word, unsigned long long bits) {
    atomicOr(word, bits);
}
// Blocks run one after another here, so what has not been posted yet never will be.
POLYC_UNWATCHED inline unsigned long long poll_word(unsigned long long* word, int line = __builtin_LINE()) {
    const unsigned long long bits = atomicOr(word, 0);
    if (bits == 0) POLYC_EMU::host->bad_code("waits for a post that no earlier block has made", line);
    return bits;
}

}  // namespace polyc::ptx

namespace polyc {

template <int BYTES, class T>
POLYC_UNWATCHED void add_words(T* cells, const unsigned* words) {
    POLYC_EMU::host->access(cells, BYTES, BYTES, POLYC_EMU::AccessKind::Atomic);
    for (unsigned at = 0; at < BYTES / sizeof(T); ++at) {
        if constexpr (sizeof(T) == 4) {
            cells[at] += POLYC_EMU::bit_cast<float>(words[at]);
        } else {
            const T term = {static_cast<unsigned short>(words[at / 2] >> at % 2 * 16)};
            cells[at].bits = static_cast<unsigned short>(pack(T(), to_f32(T{cells[at].bits}) + to_f32(term), 0.0f));
        }
    }
}

template <class I, class N>
POLYC_UNWATCHED I in_range(I index, N extent, const char* array) {
    const POLYC_EMU::AnyInteger wide = index;
    if (wide < 0 || wide >= extent) POLYC_EMU::host->out_of_range(wide, extent, array);
    return index;
}

template <class T>
POLYC_UNWATCHED void prefetch(const T* first, long long count) {
    if (count > 0) POLYC_EMU::host->access(first, count * sizeof(T), sizeof(T), POLYC_EMU::AccessKind::Prefetch);
}

template <int BYTES, int CELLS, class T>
POLYC_UNWATCHED void start_copy(T* to, const T* from) {
    for (int at = 0; at < CELLS; at += BYTES / sizeof(T)) POLYC_EMU::host->start_copy(to + at, from + at, BYTES);
}

template <int BYTES, int CELLS, class T>
void start_copy_if(bool is_there, T* to, const T* from) {
    if (is_there) return start_copy<BYTES, CELLS>(to, from);
    for (int at = 0; at < CELLS; ++at) to[at] = T();
}

POLYC_UNWATCHED inline void await_copies() {
    POLYC_EMU::host->commit_copies();
    POLYC_EMU::host->await_copy_groups(0);
}

POLYC_UNWATCHED inline void stop(const char* message) {
    POLYC_EMU::host->stop(message);
}

template <class I>
POLYC_UNWATCHED I nonzero(I divisor) {
    if (divisor == 0) POLYC_EMU::host->bad_division(true);
    return divisor;
}

}  // namespace polyc

// A loop that touches no memory would otherwise never hear of Ctrl-C.
#define for(...) for (__VA_ARGS__) if (!__builtin_is_constant_evaluated() && (POLYC_EMU::iterate(), false)) {} else
