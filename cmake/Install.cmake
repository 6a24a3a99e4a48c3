include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/polyc)

install(TARGETS polyc polyc_program EXPORT polyc_targets)
install(DIRECTORY include/polyc TYPE INCLUDE)
install(DIRECTORY kernels DESTINATION ${CMAKE_INSTALL_DATADIR}/polyc)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)

# The library's dependencies are all private, so the list of targets is the whole package.
install(EXPORT polyc_targets NAMESPACE polyc:: FILE polycTargets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(polycConfigVersion.cmake COMPATIBILITY SameMinorVersion)
file(RELATIVE_PATH package_to_datadir ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/polyc ${CMAKE_INSTALL_FULL_DATADIR})
configure_file(cmake/polycConfig.cmake.in polycConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/polycConfig.cmake ${PROJECT_BINARY_DIR}/polycConfigVersion.cmake
              cmake/polycKernels.cmake
        DESTINATION ${package_dir})

# Its paths start from its own folder, so that the prefix can be moved.
foreach(folder IN ITEMS libdir includedir datadir)
    string(TOUPPER ${folder} upper_case)
    file(RELATIVE_PATH relative_${folder} ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_${upper_case}})
endforeach()
file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pkgconfig_to_prefix ${pkgconfig_to_prefix})
configure_file(cmake/polyc.pc.in polyc.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/polyc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Packages.cmake)
endif()
