# `cpack` builds a .deb and a tarball of what `cmake --install` gives.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME polyc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The polyc developers")
set(CPACK_PACKAGE_DESCRIPTION
    "polyc compiles kernels in the style of Loopy to CUDA, and proves that each
schedule keeps the result. Running on a GPU needs NVIDIA's driver and NVRTC.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# The emulator builds each kernel with the first. The second has the headers, such as stddef.h, that imported C includes.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, libclang-common-19-dev")
include(CPack)
