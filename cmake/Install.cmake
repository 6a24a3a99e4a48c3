include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/polyc)

install(TARGETS polyc_program)
install(TARGETS polyc EXPORT polyc_targets)
install(DIRECTORY include/polyc TYPE INCLUDE)
install(DIRECTORY kernels DESTINATION ${CMAKE_INSTALL_DATADIR}/polyc)
install(FILES LICENSE TYPE DOC)

# The library's dependencies are all private, so the list of targets is the whole package.
install(EXPORT polyc_targets NAMESPACE polyc:: FILE polycTargets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(polycConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/polycConfig.cmake ${PROJECT_BINARY_DIR}/polycConfigVersion.cmake DESTINATION ${package_dir})
