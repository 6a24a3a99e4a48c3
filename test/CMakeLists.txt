file(GLOB test_sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER test_sources EXCLUDE REGEX "/test/fuzz/[^/]*$")
add_executable(polyc_tests ${test_sources})
target_include_directories(polyc_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(polyc_tests PRIVATE polyc_static polyc_cli Catch2::Catch2)
target_compile_definitions(polyc_tests PRIVATE POLYC_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                               POLYC_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_compile_options(polyc_tests PRIVATE -O0)
target_precompile_headers(polyc_tests PRIVATE support/catch.h)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
polyc_set_warnings(polyc_tests)

add_test(NAME unit COMMAND polyc_tests)
add_test(NAME unit_gpu COMMAND polyc_tests [gpu])

set(run_cases ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/conformance/run.py $<TARGET_FILE:polyc_program>)
add_test(NAME conformance_emu COMMAND ${run_cases} --device emu core_* safety_* report_*)
add_test(NAME conformance_ref COMMAND ${run_cases} --device ref core_* report_*)
add_test(NAME conformance_cuda COMMAND ${run_cases} --device cuda --skip-if-unavailable core_* safety_* report_*)
add_test(NAME conformance_cubins COMMAND ${run_cases} --cubins core_* report_*)

function(polyc_add_pytest name)
    add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -m pytest -q ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "POLYC_BUILD_DIR=${PROJECT_BINARY_DIR}")
endfunction()
polyc_add_pytest(layering test/layout)
polyc_add_pytest(command_line test/cli)
polyc_add_pytest(python test/python -m "not gpu")
polyc_add_pytest(python_gpu test/python -m gpu)
polyc_add_pytest(kernels test/kernels -m "not gpu")
polyc_add_pytest(kernels_gpu test/kernels -m gpu)
polyc_add_pytest(install test/install)

add_test(NAME demo COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/examples/demo.py)
set_tests_properties(demo PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python")

set_tests_properties(unit_gpu conformance_cuda python_gpu kernels_gpu PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu)
# These load the shared library into programs that are built without sanitizers.
set_property(TEST python python_gpu kernels kernels_gpu install demo APPEND PROPERTY LABELS shared_library)
