# The module `polyc._native`: all of the library, behind CPython's stable ABI, so that one file serves every Python.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(polyc_native MODULE ${sources})
target_include_directories(polyc_native SYSTEM PRIVATE ${Python3_INCLUDE_DIRS})
target_compile_definitions(polyc_native PRIVATE Py_LIMITED_API=0x03090000)
target_link_libraries(polyc_native PRIVATE polyc_capi)
polyc_set_warnings(polyc_native)
polyc_build_as_one(polyc_native)

# It has a private C++ runtime. Loading the system's would break a PyTorch that is imported later and needs a newer
# one, as Conda's does.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(polyc_native PRIVATE -static-libstdc++ LINKER:--version-script=${exports})
polyc_link_private_isl(polyc_native WITH_GMP)
set_target_properties(polyc_native PROPERTIES LINK_DEPENDS ${exports})
