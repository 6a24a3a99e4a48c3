# The half of `polyc import` that reads C. It is a program of its own because LLVM exports an isl of its own.
set(POLYC_CLANG_ROOT /usr/lib/llvm-19 CACHE PATH "Where Clang 19 and its headers are installed")
find_path(POLYC_CLANG_INCLUDE_DIR clang/Tooling/Tooling.h PATHS ${POLYC_CLANG_ROOT}/include NO_DEFAULT_PATH)
find_library(POLYC_CLANG_LIBRARY clang-cpp PATHS ${POLYC_CLANG_ROOT}/lib NO_DEFAULT_PATH)
find_library(POLYC_LLVM_LIBRARY LLVM PATHS ${POLYC_CLANG_ROOT}/lib NO_DEFAULT_PATH)
if(NOT POLYC_CLANG_INCLUDE_DIR OR NOT POLYC_CLANG_LIBRARY OR NOT POLYC_LLVM_LIBRARY
   OR NOT EXISTS ${POLYC_CLANG_INCLUDE_DIR}/llvm/ADT/StringRef.h)
    message(STATUS "polyc-import is off: it needs libclang-19-dev, libclang-cpp19-dev and llvm-19-dev")
    return()
endif()

add_executable(polyc_importer main.cpp compiler_command.cpp ${PROJECT_SOURCE_DIR}/lib/import/c_tree.cpp)
set_target_properties(polyc_importer PROPERTIES OUTPUT_NAME polyc-import INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(polyc_importer PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
target_include_directories(polyc_importer SYSTEM PRIVATE ${POLYC_CLANG_INCLUDE_DIR})
target_link_libraries(polyc_importer PRIVATE ${POLYC_CLANG_LIBRARY} ${POLYC_LLVM_LIBRARY})
target_compile_definitions(polyc_importer PRIVATE POLYC_CLANG_RESOURCES="${POLYC_CLANG_ROOT}/lib/clang/19")
# The time goes into Clang's library, so optimizing this would only slow the build.
target_compile_options(polyc_importer PRIVATE -O0)
polyc_set_warnings(polyc_importer)
polyc_build_as_one(polyc_importer)
add_dependencies(polyc_program polyc_importer)
install(TARGETS polyc_importer)
