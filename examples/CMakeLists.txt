# A project of its own, as a host's would be:
#     cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.22)
project(polyc_examples LANGUAGES CXX)
find_package(polyc REQUIRED)

foreach(example IN ITEMS smallest_host custom_transform)
    add_executable(${example} ${example}.cpp)
    target_link_libraries(${example} PRIVATE polyc::polyc)
endforeach()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "There is no CUDA toolkit, so stream_pipeline and ahead_of_time are left out")
    return()
endif()
set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPUs to compile for")
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

add_executable(stream_pipeline stream_pipeline.cpp)
target_link_libraries(stream_pipeline PRIVATE polyc::polyc CUDA::cudart_static)
target_compile_definitions(stream_pipeline PRIVATE KERNELS="${polyc_KERNELS_DIR}")

# This one does not link polyc.
add_executable(ahead_of_time ahead_of_time.cpp)
polyc_add_kernels(ahead_of_time ${polyc_KERNELS_DIR}/causal_softmax.knl TYPES T=f32 VARIANTS cols=1024)
