# libpolyc-cc, which the programs that `polyc cc` builds link. It has its own copy of the layers and exports two functions.
add_library(polyc_offload SHARED footprints.cpp host_memory.cpp launch.cpp region.cpp transfers.cpp uses.cpp)
target_link_libraries(polyc_offload PRIVATE polyc_driver)
# A program cannot unload it, since the threads of a launch outlive the call.
target_link_options(polyc_offload PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
polyc_link_private_isl(polyc_offload)
polyc_set_warnings(polyc_offload)
polyc_build_as_one(polyc_offload)
set_target_properties(polyc_offload PROPERTIES
    OUTPUT_NAME polyc-cc
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS polyc_offload)
