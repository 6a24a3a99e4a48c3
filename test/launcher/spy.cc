// Stands between a launcher and CUDA's runtime, by the linker's --wrap, and prints what it is asked for.

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>

extern "C" {

cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void**) {
    std::printf("launch %p grid %u,%u,%u block %u,%u,%u shared %zu early %u\n", kernel, config->gridDim.x,
                config->gridDim.y, config->gridDim.z, config->blockDim.x, config->blockDim.y, config->blockDim.z,
                config->dynamicSmemBytes, config->numAttrs);
    std::fflush(stdout);
    return cudaSuccess;
}

// The GPU is like the first of the mock driver.

cudaError_t __wrap_cudaGetDevice(int* device) {
    *device = 0;
    return cudaSuccess;
}

cudaError_t __wrap_cudaDriverGetVersion(int* version) {
    *version = 13000;
    return cudaSuccess;
}

cudaError_t __wrap_cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
    attributes->ptxVersion = 90;
    return cudaSuccess;
}

cudaError_t __wrap_cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) {
    return cudaSuccess;
}

cudaError_t __wrap_cudaMallocAsync(void** memory, size_t bytes, cudaStream_t) {
    if (std::getenv("SPY_NO_POOLS") != nullptr) return cudaErrorNotSupported;
    std::printf("allocate %zu\n", bytes);
    *memory = reinterpret_cast<void*>(1ULL << 46U);
    return cudaSuccess;
}

cudaError_t __wrap_cudaMalloc(void** memory, size_t bytes) {
    std::printf("allocate %zu without a pool\n", bytes);
    *memory = reinterpret_cast<void*>(1ULL << 46U);
    return cudaSuccess;
}

cudaError_t __wrap_cudaStreamSynchronize(cudaStream_t) {
    std::puts("wait");
    return cudaSuccess;
}

cudaError_t __wrap_cudaFree(void*) {
    std::puts("free without a pool");
    std::fflush(stdout);
    return cudaSuccess;
}

cudaError_t __wrap_cudaFreeAsync(void*, cudaStream_t) {
    std::puts("free");
    std::fflush(stdout);
    return cudaSuccess;
}
}
