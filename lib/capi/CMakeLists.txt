# The shared library: the C interface, and the whole of each layer, since nothing here calls most of the C++ API.

include(${PROJECT_SOURCE_DIR}/cmake/PrivateIsl.cmake)

# Appends to the list `layers` every static library of this project that `target` is or links.
function(polyc_collect_layers target)
    if(NOT TARGET ${target} OR NOT target MATCHES "^polyc_")
        return()
    endif()
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "STATIC_LIBRARY")
        list(APPEND layers ${target})
    endif()
    get_target_property(dependencies ${target} INTERFACE_LINK_LIBRARIES)
    string(REGEX MATCHALL "polyc_[a-z_]+" dependencies "${dependencies}")
    foreach(dependency IN LISTS dependencies)
        if(NOT dependency IN_LIST layers)
            polyc_collect_layers(${dependency})
        endif()
    endforeach()
    set(layers ${layers} PARENT_SCOPE)
endfunction()

set(layers)
polyc_collect_layers(polyc_static)
list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE archives)

add_library(polyc_capi OBJECT boundary.cpp builder.cpp kernels.cpp polyc_c.cpp)
target_link_libraries(polyc_capi PUBLIC polyc_static)
target_compile_definitions(polyc_capi PRIVATE POLYC_VERSION_TEXT="${PROJECT_VERSION}")
polyc_set_warnings(polyc_capi)
polyc_build_as_one(polyc_capi)

add_library(polyc SHARED)
add_library(polyc::polyc ALIAS polyc)
target_compile_features(polyc INTERFACE cxx_std_20)
target_include_directories(polyc PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(polyc PRIVATE -Wl,--whole-archive ${archives} -Wl,--no-whole-archive polyc_capi)
target_link_options(polyc PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
polyc_link_private_isl(polyc)
# Clang leaves a sanitizer's runtime to the program.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(polyc PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(polyc PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
