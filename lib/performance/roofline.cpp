#include "performance/roofline.h"

#include "runtime/cuda/cuda.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/timing.h"

namespace polyc::performance {
namespace {

constexpr std::uint32_t threads = 256;
constexpr std::size_t bytes_per_thread = 32;
constexpr double flops_per_thread = 2 * 8 * 4096;

// A thread of the first three takes two vectors. The memory holds whatever `write` left, and so no NaN.
constexpr const char* probes = R"(
__device__ size_t first() { return blockIdx.x * size_t{512} + threadIdx.x; }

extern "C" __global__ void probe_write(float4* a, float4*) {
    const float value = threadIdx.x;
    a[first()] = a[first() + 256] = make_float4(value, 1.5f, blockIdx.x, -value);
}
extern "C" __global__ void probe_copy(const float4* __restrict__ a, float4* __restrict__ b) {
    const float4 u = a[first()], v = a[first() + 256];
    b[first()] = u;
    b[first() + 256] = v;
}
extern "C" __global__ void probe_read(const float4* __restrict__ a, float* __restrict__ b) {
    const float4 u = a[first()], v = a[first() + 256];
    const float sum = u.x + u.y + u.z + u.w + v.x + v.y + v.z + v.w;
    if (sum != sum) *b = sum;
}

template <class T>
__device__ void multiply_and_add(T* b) {
    T chains[8];
    const T factor = T(1) / (threadIdx.x + 2);
    for (int i = 0; i < 8; ++i) chains[i] = i;
#pragma unroll 64
    for (int step = 0; step < 4096; ++step)
        for (int i = 0; i < 8; ++i) chains[i] = chains[i] * factor + T(1);
    for (int i = 1; i < 8; ++i) chains[0] += chains[i];
    if (chains[0] < 0) *b = chains[0];
}
extern "C" __global__ void probe_f32(float*, float* b) { multiply_and_add(b); }
extern "C" __global__ void probe_f64(double*, double* b) { multiply_and_add(b); }
)";

}  // namespace

double Roofline::memory_floor(const Work& work) const {
    const double bytes_read = work.bytes_read().value;
    const double bytes_written = work.bytes_written().value;
    const double both = std::min(bytes_read, bytes_written);
    return 1e6 * (2 * both / copy + (bytes_read - both) / read + (bytes_written - both) / write);
}

double Roofline::arithmetic_floor(const Work& work) const {
    double plain = work.flops(Type::F32).value;
    double products = 0;
    for (const auto& [type, count] : work.narrow_products) {
        if (is_float(type)) plain -= count.value;
        // A rate that is not known sets no floor.
        if (const double rate = size_of(type) == 1 ? product_of_8_bits : product_of_16_bits; rate > 0)
            products += count.value / rate;
    }
    return 1e6 * std::max({plain / f32, work.flops(Type::F64).value / f64, products});
}

Roofline measure_roofline() {
    const runtime::ContextScope context(nullptr);
    const runtime::Gpu gpu = runtime::current_gpu();
    const runtime::TimedStream stream;
    const std::vector<std::string> names = {"write", "copy", "read", "f32", "f64"};
    const auto entries = mapped(names, [&](const auto& name) {
        return runtime::EntryPoint{"probe_" + name, {threads, 1, 1}};
    });
    const runtime::CudaModule module(probes, entries);

    // So much more than the L2 cache holds that it hardly matters.
    const std::size_t blocks = 20 * gpu.l2_bytes / (threads * bytes_per_thread) + 1;
    const std::size_t bytes = blocks * threads * bytes_per_thread;
    const runtime::DeviceMemory a(bytes, stream.handle());
    const runtime::DeviceMemory b(bytes, stream.handle());
    std::array<void*, 2> addresses = {a.data(), b.data()};
    std::array<void*, 2> arguments = {addresses.data(), &addresses[1]};
    const auto rate = [&](std::size_t probe, std::size_t grid, double amount) {
        constexpr int launches = 4;
        const auto launch = [&] {
            for (int i = 0; i < launches; ++i)
                module.launch(context, {probe, {static_cast<std::uint32_t>(grid), 1, 1}, arguments.data()},
                              stream.handle());
        };
        const std::vector<double> times = stream.time_replays(launch, 7);
        return 1e6 * amount * launches / *std::min_element(times.begin(), times.end());
    };
    Roofline roofline;
    roofline.write = rate(0, blocks, static_cast<double>(bytes));
    roofline.copy = rate(1, blocks, 2 * static_cast<double>(bytes));
    roofline.read = rate(2, blocks, static_cast<double>(bytes));
    const auto busy = static_cast<std::size_t>(gpu.multiprocessors) * 24;
    roofline.f32 = rate(3, busy, static_cast<double>(busy * threads) * flops_per_thread);
    roofline.f64 = rate(4, busy, static_cast<double>(busy * threads) * flops_per_thread);
    return roofline;
}

}  // namespace polyc::performance
