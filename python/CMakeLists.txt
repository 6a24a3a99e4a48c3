# Assembles build/python/polyc, a folder that can be imported as it is, here or on another machine.
set(package ${PROJECT_BINARY_DIR}/python/polyc)
file(GLOB_RECURSE package_sources CONFIGURE_DEPENDS polyc/*.py polyc/*.pyi polyc/*.knl polyc/py.typed)
file(GLOB kernels LIST_DIRECTORIES false CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*)

add_custom_command(
    OUTPUT ${package}/_native.abi3.so
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${package}
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/polyc ${package}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${package}/kernels
    COMMAND ${CMAKE_COMMAND} -E copy ${kernels} ${package}/kernels
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:polyc_native> ${package}/_native.abi3.so
    DEPENDS polyc_native ${package_sources} ${kernels}
    COMMENT "Assembling the Python package"
    VERBATIM)
add_custom_target(polyc_python ALL DEPENDS ${package}/_native.abi3.so)

# What a wheel holds: that folder, the program, and the licences of the isl and the GMP in them.
set(for_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(DIRECTORY ${package} DESTINATION . USE_SOURCE_PERMISSIONS ${for_wheel} PATTERN __pycache__ EXCLUDE)
install(TARGETS polyc_program DESTINATION polyc ${for_wheel})
foreach(library isl gmp)
    install(FILES ${POLYC_ISL_INCLUDE_DIR}/../share/doc/lib${library}-dev/copyright
            DESTINATION polyc RENAME ${library}-copyright OPTIONAL ${for_wheel})
endforeach()
