# All of the command but main(), so that the tests and the fuzzers can link it.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.cpp$")
file(GLOB cc_sources CONFIGURE_DEPENDS cc/*.cpp commands/cc_command.cpp)
list(REMOVE_ITEM cli_sources ${cc_sources})
add_library(polyc_cli STATIC ${cli_sources})
target_include_directories(polyc_cli PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(polyc_cli PUBLIC polyc_static
                      PRIVATE polyc_import polyc_launcher CLI11::CLI11 nlohmann_json::nlohmann_json)
target_link_libraries(polyc_cli PRIVATE polyc_cc)
polyc_set_warnings(polyc_cli)
polyc_build_as_one(polyc_cli)
# CLI11 and the JSON parser are slow to optimize. At -O0, though, the whole program would get these files' slow copies of
# the templates that they share with it.
set_source_files_properties(options.cpp files/safetensors.cpp PROPERTIES COMPILE_OPTIONS -O1)

# The time of `polyc cc` goes into the compiler, so optimizing it further would only slow the build.
add_library(polyc_cc OBJECT ${cc_sources})
target_include_directories(polyc_cc PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(polyc_cc PRIVATE polyc_static)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(polyc_cc PRIVATE POLYC_BIN_TO_LIB="${bin_to_lib}")
target_compile_options(polyc_cc PRIVATE $<$<CONFIG:Release>:-O1>)
polyc_set_warnings(polyc_cc)
polyc_build_as_one(polyc_cc)

add_executable(polyc_program main.cpp)
set_target_properties(polyc_program PROPERTIES OUTPUT_NAME polyc EXPORT_NAME program)
add_executable(polyc::program ALIAS polyc_program)
target_link_libraries(polyc_program PRIVATE polyc_cli)
polyc_set_warnings(polyc_program)
# A wheel takes it to machines that have neither library.
polyc_link_private_isl(polyc_program WITH_GMP)

# The program carries the scripts that read Fortran, so that it needs only Python and fparser.
file(GLOB fortran_scripts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/polyc/_fortran/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${fortran_scripts})
foreach(script IN LISTS fortran_scripts)
    get_filename_component(name ${script} NAME)
    file(READ ${script} text)
    string(APPEND POLYC_FORTRAN_SCRIPTS "{\"${name}\", R\"polyc_script(${text})polyc_script\"},\n")
endforeach()
configure_file(commands/fortran_scripts.h.in fortran_scripts.h @ONLY)
target_include_directories(polyc_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
