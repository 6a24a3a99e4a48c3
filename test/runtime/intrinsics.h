#pragma once

namespace polyc::runtime::test {

/// A kernel for one warp that uses CUDA's intrinsics. It leaves the line of a wrong result in `*failed_line`. Both
/// `emu` and the GPU run it, which shows that they agree.
inline constexpr const char* intrinsics_source = R"(
#define EXPECT(condition) if (!(condition)) atomicCAS(failed_line, 0u, __LINE__)
__constant__ int squares[4] = {0, 1, 4, 9};
extern "C" __global__ void __launch_bounds__(32) intrinsics(unsigned* failed_line, unsigned char small, double real,
                                                            long long large) {
    const int t = threadIdx.x + blockDim.x * threadIdx.y;
    EXPECT(small == 200 && real == 0.25 && large == -(1ll << 40));
    EXPECT(blockDim.x == 8 && blockDim.y == 4 && blockDim.z == 1 && gridDim.x == 1 && blockIdx.x == 0);
    EXPECT(squares[t % 4] == t % 4 * (t % 4));

    int sum = t;
#pragma unroll
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(0xffffffffu, sum, step);
    EXPECT(sum == 496);
    EXPECT(__shfl_xor_sync(0xffffffffu, large * t, 1) == large * (t ^ 1));
    EXPECT(__shfl_sync(0xffffffffu, real * t, 37) == 1.25);
    EXPECT(__shfl_sync(0xffffffffu, 1.0f * t, 1, 8) == t / 8 * 8 + 1);

    __shared__ unsigned long long count;
    __shared__ double total;
    __shared__ __align__(4) unsigned short first[2];
    if (t == 0) { count = 0; total = 0; first[0] = first[1] = 0; }
    __syncthreads();
    atomicAdd(&count, 1ull << 32);
    atomicAdd(&total, real);
    atomicAdd(&count, atomicCAS(&first[1], (unsigned short)0, (unsigned short)7) == 0 ? 1ull : 0ull);
    __syncthreads();
    EXPECT(count == (32ull << 32) + 1 && total == 8 && first[0] == 0 && first[1] == 7);

    EXPECT(__float_as_uint(1.0f) == 0x3f800000u && __uint_as_float(0x40000000u) == 2.0f);
    EXPECT(__int_as_float(__float_as_int(-3.0f)) == -3.0f && __longlong_as_double(__double_as_longlong(real)) == real);
    EXPECT(min(-1, t) == -1 && max(1u, 0xffffffffu) == 0xffffffffu && min(large, 0ll) == large && max(1ull, 2ull) == 2);
    EXPECT(fabs(rsqrt(real) - 2) < 1e-12 && fabsf(rsqrtf(real) - 2) < 1e-6f && fabs(tgamma(16 * real) - 6) < 1e-9);
    EXPECT(rint(10 * real) == 2 && roundf(10 * real) == 3 && fma(real, 4.0, 1.0) == 2 && fmodf(7 * real, 1) == 0.75f);
}
)";

}  // namespace polyc::runtime::test
