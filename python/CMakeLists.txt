# Assembles build/python/polyc, a folder that can be imported as it is, here or on another machine.
set(package ${PROJECT_BINARY_DIR}/python/polyc)
file(GLOB package_sources CONFIGURE_DEPENDS polyc/*.py polyc/py.typed)

add_custom_command(
    OUTPUT ${package}/libpolyc.so
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${package}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${package}
    COMMAND ${CMAKE_COMMAND} -E copy ${package_sources} ${package}
    COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:polyc> -DDESTINATION=${package}
            -P ${PROJECT_SOURCE_DIR}/cmake/CopyIsl.cmake
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:polyc> ${package}/libpolyc.so
    DEPENDS polyc ${package_sources} ${PROJECT_SOURCE_DIR}/cmake/CopyIsl.cmake
    COMMENT "Assembling the Python package"
    VERBATIM)
add_custom_target(polyc_python ALL DEPENDS ${package}/libpolyc.so)
