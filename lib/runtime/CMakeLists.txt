polyc_add_layer(runtime USES target)
target_link_libraries(polyc_runtime PUBLIC ${CMAKE_DL_LIBS})
# The disk cache tells one build of polyc from another by it.
target_link_options(polyc_runtime INTERFACE LINKER:--build-id)

# The library carries the emulator's shim as a string, so that it needs no file of its own at run time.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS emu/abi.h emu/shim.inc emu/async/abi.h emu/async/shim.inc)
file(READ emu/abi.h abi)
file(READ emu/shim.inc shim)
string(REPLACE "#pragma once" "" POLYC_SHIM_TEXT "${abi}${shim}")
file(READ emu/async/abi.h abi)
file(READ emu/async/shim.inc shim)
string(REPLACE "#pragma once" "" POLYC_ASYNC_SHIM_TEXT "${abi}${shim}")
configure_file(emu/shim_text.h.in emu_shim_text.h @ONLY)
target_include_directories(polyc_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
