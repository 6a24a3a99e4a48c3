// Runs a softmax that was compiled with the program, by polyc_add_kernels in CMakeLists.txt. It needs neither polyc's
// library nor NVRTC.

#include <array>
#include <cstdio>
#include <cstdlib>

#include "causal_softmax.h"

namespace {

void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
    std::exit(1);
}

}  // namespace

int main() {
    std::printf("with 3 rows and 2 columns: %s\n", causal_softmax_check(nullptr, nullptr, 1, 3, 2));
    if (int devices = 0; cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
        std::puts("skipped: there is no GPU");
        return 77;
    }
    std::array<float, 4> values = {};
    void* memory = nullptr;
    check(cudaMalloc(&memory, sizeof(values)));
    auto* const scores = static_cast<float*>(memory);
    check(cudaMemcpy(scores, values.data(), sizeof(values), cudaMemcpyHostToDevice));

    check(causal_softmax_launch(scores, scores, /*batch=*/1, /*rows=*/2, /*cols=*/2, /*stream=*/nullptr));

    check(cudaMemcpy(values.data(), scores, sizeof(values), cudaMemcpyDeviceToHost));
    check(cudaFree(scores));
    std::printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
}
