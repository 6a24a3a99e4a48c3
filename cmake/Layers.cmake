# The compiler flags of all of the project's own targets.
function(polyc_set_warnings target)
    # Designated initializers leave members out on purpose.
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                           $<$<BOOL:${POLYC_WERROR}>:-Werror>)
    # GCC 12 sees overlapping copies inside std::string that cannot happen (its bug 105329).
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
        target_compile_options(${target} PRIVATE -Wno-restrict)
    endif()
    # Clang 19 blames the caller of std::stable_sort for a deprecated call inside libstdc++ 12.
    if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 19)
        target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
    endif()
endfunction()

# Compiles a target's files as one. That more than halves the time of a build and of clang-tidy, which otherwise goes to
# the same headers and templates again and again. So the private names of a folder must differ from file to file.
function(polyc_build_as_one target)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${POLYC_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
    # GCC then takes every file for a header.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

# One folder of lib/ as the static library polyc_NAME, made of every source file in it and in its subfolders.
function(polyc_add_layer name)
    cmake_parse_arguments(LAYER "" "" "USES" ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/${name}/*.cpp)
    add_library(polyc_${name} STATIC ${sources})
    target_include_directories(polyc_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
    list(TRANSFORM LAYER_USES PREPEND polyc_)
    target_link_libraries(polyc_${name} PUBLIC ${LAYER_USES})
    polyc_set_warnings(polyc_${name})
    polyc_build_as_one(polyc_${name})
endfunction()
