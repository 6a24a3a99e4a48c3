# Assembles build/python/polyc, a folder that can be imported as it is, here or on another machine.
set(package ${PROJECT_BINARY_DIR}/python/polyc)
set(exports ${PROJECT_SOURCE_DIR}/lib/capi/exports.map)
file(GLOB package_sources CONFIGURE_DEPENDS polyc/*.py polyc/*.pyi polyc/py.typed)
file(GLOB loopy_sources CONFIGURE_DEPENDS polyc/loopy/*.py)
file(GLOB bridge_sources CONFIGURE_DEPENDS polyc/loopy/_bridge/*.py)
file(GLOB fortran_sources CONFIGURE_DEPENDS polyc/_fortran/*.py)
file(GLOB kernels LIST_DIRECTORIES false CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*)

# The package's own link of the library, with a private C++ runtime. Loading the system's would break a PyTorch
# that is imported later and needs a newer one, as Conda's does.
add_library(polyc_for_python MODULE)
target_link_libraries(polyc_for_python PRIVATE polyc_capi)
target_link_options(polyc_for_python PRIVATE -static-libstdc++ LINKER:--version-script=${exports})
polyc_link_private_isl(polyc_for_python)
set_target_properties(polyc_for_python PROPERTIES LINK_DEPENDS ${exports})

add_custom_command(
    OUTPUT ${package}/libpolyc.so
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${package}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${package}/kernels ${package}/loopy/_bridge ${package}/_fortran
    COMMAND ${CMAKE_COMMAND} -E copy ${package_sources} ${package}
    COMMAND ${CMAKE_COMMAND} -E copy ${loopy_sources} ${package}/loopy
    COMMAND ${CMAKE_COMMAND} -E copy ${bridge_sources} ${package}/loopy/_bridge
    COMMAND ${CMAKE_COMMAND} -E copy ${fortran_sources} ${package}/_fortran
    COMMAND ${CMAKE_COMMAND} -E copy ${kernels} ${package}/kernels
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:polyc_for_python> ${package}/libpolyc.so
    DEPENDS polyc_for_python ${package_sources} ${loopy_sources} ${bridge_sources} ${fortran_sources} ${kernels}
    COMMENT "Assembling the Python package"
    VERBATIM)
add_custom_target(polyc_python ALL DEPENDS ${package}/libpolyc.so)

# What a wheel holds: that folder, the program, and the licence of the isl in it.
set(for_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(DIRECTORY ${package} DESTINATION . USE_SOURCE_PERMISSIONS ${for_wheel} PATTERN __pycache__ EXCLUDE)
install(TARGETS polyc_program DESTINATION polyc ${for_wheel})
install(FILES ${POLYC_ISL_INCLUDE_DIR}/../share/doc/libisl-dev/copyright
        DESTINATION polyc RENAME isl-copyright OPTIONAL ${for_wheel})
# The program goes with it to machines that have no isl.
polyc_link_private_isl(polyc_program)
