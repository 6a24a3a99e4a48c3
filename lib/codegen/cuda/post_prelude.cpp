#include "codegen/cuda/post_prelude.h"

namespace polyc::codegen {

std::vector<PreludePiece> post_pieces() {
    return {
        {"next_block", R"(
// Blocks take their places in the grid in the order in which they start. So each one before this is running or done.
struct BlockPlace { unsigned x, y, z; };
POLYC_FN BlockPlace next_block(unsigned long long* started, unsigned (&place)[3]) {
    if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
        const unsigned long long number = atomicAdd(started, 1ull), row = number < gridDim.x ? 0 : number / gridDim.x;
        place[0] = number - row * gridDim.x;
        place[1] = row == 0 ? 0 : unsigned(row) % gridDim.y;
        place[2] = row == 0 ? 0 : unsigned(row) / gridDim.y;
    }
    __syncthreads();
    return {place[0], place[1], place[2]};
}
)"},
        {"post await_post from_words", R"(
// A post holds 32 bits of its value in each word, beside a flag. Words start as zero and are written whole, so no fence is needed.
#ifndef POLYC_EMULATED
namespace ptx {
POLYC_FN void post_word(unsigned long long* word, unsigned long long bits) { asm volatile("st.relaxed.gpu.u64 [%0], %1;" :: "l"(word), "l"(bits) : "memory"); }
POLYC_FN unsigned long long poll_word(unsigned long long* word) {
    unsigned long long bits; asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(bits) : "l"(word) : "memory"); return bits;
}
}
#endif
template <class T> union Words { unsigned words[(sizeof(T) + 3) / 4]; T value; };
template <class T> POLYC_FN void post(unsigned long long* first, T value) {
    Words<T> both = {};
    both.value = value;
#pragma unroll
    for (int at = 0; at < int(sizeof(both) / 4); ++at) ptx::post_word(first + at, 1ull << 32 | both.words[at]);
}
template <int N> POLYC_FN void await_post(unsigned (&words)[N], unsigned long long* first) {
    for (unsigned is_there = 0; !is_there;) {
        is_there = 1;
#pragma unroll
        for (int at = 0; at < N; ++at) {
            const unsigned long long bits = ptx::poll_word(first + at);
            words[at] = unsigned(bits);
            is_there &= bits >> 32;
        }
    }
}
template <class T> POLYC_FN T from_words(const unsigned* words) {
    Words<T> both = {};
#pragma unroll
    for (int at = 0; at < int(sizeof(both) / 4); ++at) both.words[at] = words[at];
    return both.value;
}
)"},
    };
}

}  // namespace polyc::codegen
