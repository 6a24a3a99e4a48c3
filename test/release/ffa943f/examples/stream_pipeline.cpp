// The softmax of matrices in host memory. On several streams, copying one in overlaps the kernel of another and copying
// a third out. One plan serves all streams.

#include <cuda_runtime_api.h>
#include <polyc/polyc.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <iostream>
#include <span>
#include <stdexcept>

namespace {

constexpr std::int64_t matrices = 32;
constexpr std::int64_t side = 1024;
constexpr std::int64_t cells = side * side;
constexpr std::size_t bytes = cells * sizeof(float);

void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// A stream with its own arrays on the GPU. The stream's order keeps them safe from one matrix to the next.
struct Lane {
    cudaStream_t stream = nullptr;
    void* x = nullptr;
    void* y = nullptr;

    Lane() {
        check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        check(cudaMalloc(&x, bytes));
        check(cudaMalloc(&y, bytes));
    }
    Lane(const Lane&) = delete;
    ~Lane() {
        cudaFree(x);
        cudaFree(y);
        cudaStreamDestroy(stream);
    }
};

/// A copy only overlaps other work if the host's memory is pinned.
auto pinned_matrices() {
    void* memory = nullptr;
    check(cudaMallocHost(&memory, matrices * bytes));
    return std::unique_ptr<float[], decltype(&cudaFreeHost)>(static_cast<float*>(memory), cudaFreeHost);
}

void run(const polyc::Plan& plan, std::span<const Lane> lanes, const float* scores, float* weights) {
    for (std::int64_t m = 0; m < matrices; ++m) {
        const Lane& lane = lanes[m % lanes.size()];
        check(cudaMemcpyAsync(lane.x, scores + m * cells, bytes, cudaMemcpyHostToDevice, lane.stream));
        plan.launch({{"x", lane.x}, {"y", lane.y}}, lane.stream);
        check(cudaMemcpyAsync(weights + m * cells, lane.y, bytes, cudaMemcpyDeviceToHost, lane.stream));
    }
    for (const Lane& lane : lanes) check(cudaStreamSynchronize(lane.stream));
}

void verify(const float* scores, const float* weights) {
    for (std::int64_t row = 0; row < matrices * side; row += 61) {
        const std::int64_t last = row % side;
        double sum = 0;
        for (std::int64_t j = 0; j <= last; ++j) sum += std::exp(scores[row * side + j]);
        for (std::int64_t j = 0; j < side; ++j) {
            const double wanted = j <= last ? std::exp(scores[row * side + j]) / sum : 0;
            if (!(std::abs(weights[row * side + j] - wanted) <= 1e-5 * wanted))
                throw std::runtime_error("wrong result");
        }
    }
}

}  // namespace

int main() try {
    if (!polyc::has_gpu()) {
        std::cout << "skipped: there is no GPU\n";
        return 77;
    }
    const auto scores = pinned_matrices();
    const auto weights = pinned_matrices();
    for (std::int64_t i = 0; i < matrices * cells; ++i) scores[i] = static_cast<float>(i % 1009) / 200;

    const std::array<Lane, 3> lanes;
    const auto matrix = [](void* data) { return polyc::Tensor{.data = data, .shape = {side, side}}; };
    const polyc::Plan plan =
        polyc::load(KERNELS "/causal_softmax.knl").plan({{"x", matrix(lanes[0].x)}, {"y", matrix(lanes[0].y)}});

    run(plan, lanes, scores.get(), weights.get());  // To warm up.
    for (const std::size_t count : {1, 3}) {
        std::fill_n(weights.get(), matrices * cells, NAN);
        const auto start = std::chrono::steady_clock::now();
        run(plan, std::span(lanes).first(count), scores.get(), weights.get());
        const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
        verify(scores.get(), weights.get());
        std::cout << "streams: " << count << ", " << time.count() << " ms, correct\n";
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
