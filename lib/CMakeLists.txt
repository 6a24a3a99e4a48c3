find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

polyc_add_layer(support)
# Only fmt's headers: support/text.cpp compiles it, so that the binaries need no libfmt.
target_include_directories(polyc_support SYSTEM PUBLIC
                           $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(polyc_support PUBLIC Threads::Threads)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/runtime/CMakeLists.txt)
    add_subdirectory(runtime)
endif()
