find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

polyc_add_layer(support)
# Only fmt's headers: support/text.cpp compiles it, so that the binaries need no libfmt.
target_include_directories(polyc_support SYSTEM PUBLIC
                           $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(polyc_support PUBLIC Threads::Threads)

polyc_add_layer(target USES support)

find_path(ISL_INCLUDE_DIR isl/set.h)
find_library(ISL_LIBRARY isl)
if(NOT ISL_INCLUDE_DIR OR NOT ISL_LIBRARY)
    message(FATAL_ERROR "polyc needs isl (libisl-dev on Debian and Ubuntu). ./dev build installs it.")
endif()
polyc_add_layer(domain USES support)
target_include_directories(polyc_domain SYSTEM PRIVATE ${ISL_INCLUDE_DIR})
target_link_libraries(polyc_domain PRIVATE ${ISL_LIBRARY})
# Its own elimination stands in for isl, which is optimized in every build.
target_compile_options(polyc_domain PRIVATE $<$<CONFIG:Debug>:-O2>)

polyc_add_layer(ir USES domain)
polyc_add_layer(parse USES ir)
# The library carries the files that kernels can import from it, so that it needs none at run time.
foreach(name philox.knl)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/${name})
    file(READ ${PROJECT_SOURCE_DIR}/kernels/${name} text)
    string(APPEND POLYC_SHIPPED_FILES "{\"polyc/${name}\", R\"knl(${text})knl\"},")
endforeach()
configure_file(parse/text/shipped_files.h.in shipped/shipped_files.h @ONLY)
target_include_directories(polyc_parse PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shipped)
polyc_add_layer(import USES ir)
# An import's time goes into Clang and isl, so optimizing the rest would only slow the build.
target_compile_options(polyc_import PRIVATE -O0)
polyc_add_layer(schedule USES ir target)
polyc_add_layer(transforms USES parse schedule)
# Always one object, since a linker drops those that nothing names, and their transforms' declarations with them.
set_target_properties(polyc_transforms PROPERTIES UNITY_BUILD ON)
polyc_add_layer(codegen USES schedule)
polyc_add_layer(interp USES schedule)
add_subdirectory(runtime)
polyc_add_layer(autoschedule USES transforms codegen)
polyc_add_layer(gradient USES parse)
polyc_add_layer(driver USES autoschedule gradient interp runtime)
polyc_define_transform_functions(polyc_driver EXCEPT buffer_array fix_parameters map_instructions)
target_compile_definitions(polyc_driver PRIVATE POLYC_VERSION="${PROJECT_VERSION}")
polyc_add_layer(performance USES driver)
target_link_libraries(polyc_performance PRIVATE nlohmann_json::nlohmann_json)
# Optimizing the JSON library doubles the time of this file's build and gains nothing.
set_source_files_properties(performance/json.cpp PROPERTIES COMPILE_OPTIONS -O0)
polyc_add_layer(explain USES performance)
polyc_add_layer(launcher USES driver)

# All of the layers, for the program and the tests.
add_library(polyc_static INTERFACE)
target_link_libraries(polyc_static INTERFACE polyc_explain)
