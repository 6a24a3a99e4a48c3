# The benchmark in C++. It is a host like any other, so it is built against an installed polyc.
cmake_minimum_required(VERSION 3.22)
project(polyc_bench LANGUAGES CXX)
find_package(polyc REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(host_costs host_costs.cpp)
target_link_libraries(host_costs PRIVATE polyc::polyc CUDA::cuda_driver)
target_compile_definitions(host_costs PRIVATE KERNELS="${polyc_KERNELS_DIR}")
target_compile_options(host_costs PRIVATE -O2)
