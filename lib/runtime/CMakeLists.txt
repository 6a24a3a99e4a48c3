polyc_add_layer(runtime USES target)
target_link_libraries(polyc_runtime PUBLIC ${CMAKE_DL_LIBS})

# The disk cache tells one build of polyc from another by this. It is the same in the program, the library and the Python
# module, so that each finds what the others have compiled.
file(GLOB_RECURSE identified CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h ${PROJECT_SOURCE_DIR}/lib/*.h
     ${PROJECT_SOURCE_DIR}/lib/*.cpp ${PROJECT_SOURCE_DIR}/lib/*.inc ${PROJECT_SOURCE_DIR}/lib/*.in)
list(JOIN identified "\n" identified_lines)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/identified.txt "${identified_lines}\n")
set(id_source ${CMAKE_CURRENT_BINARY_DIR}/build_id.cpp)
set(id_script ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake)
set(write_id ${CMAKE_COMMAND} -DOUTPUT=${id_source} -DSOURCES=${CMAKE_CURRENT_BINARY_DIR}/identified.txt
    -DTOOLCHAIN=${CMAKE_CXX_COMPILER_ID}-${CMAKE_CXX_COMPILER_VERSION}-${CMAKE_SYSTEM_PROCESSOR} -P ${id_script})
# clang-tidy reads it without a build.
execute_process(COMMAND ${write_id} COMMAND_ERROR_IS_FATAL ANY)
add_custom_command(OUTPUT ${id_source} COMMAND ${write_id} DEPENDS ${identified} ${id_script} VERBATIM)
target_sources(polyc_runtime PRIVATE ${id_source})
set_source_files_properties(${id_source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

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
