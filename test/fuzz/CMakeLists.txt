# cmake --preset fuzz && cmake --build --preset fuzz
# docs/guarantees.md says how to run them.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    message(FATAL_ERROR "The fuzzers need Clang; use `cmake --preset fuzz`")
endif()

foreach(fuzzer fuzz_knl fuzz_npy)
    add_executable(${fuzzer} ${fuzzer}.cpp)
    target_link_libraries(${fuzzer} PRIVATE polyc_cli)
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
    polyc_set_warnings(${fuzzer})
endforeach()
