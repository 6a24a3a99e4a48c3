# All of the command but main(), so that the tests and the fuzzers can link it.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(polyc_cli STATIC ${cli_sources})
target_include_directories(polyc_cli PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(polyc_cli PUBLIC polyc_static
                      PRIVATE polyc_import polyc_launcher CLI11::CLI11 nlohmann_json::nlohmann_json)
polyc_set_warnings(polyc_cli)
polyc_build_as_one(polyc_cli)
# CLI11 and the JSON parser are slow to optimize. At -O0, though, the whole program would get these files' slow copies of
# the templates that they share with it.
set_source_files_properties(options.cpp files/safetensors.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(polyc_program main.cpp)
set_target_properties(polyc_program PROPERTIES OUTPUT_NAME polyc EXPORT_NAME program)
add_executable(polyc::program ALIAS polyc_program)
target_link_libraries(polyc_program PRIVATE polyc_cli)
polyc_set_warnings(polyc_program)
