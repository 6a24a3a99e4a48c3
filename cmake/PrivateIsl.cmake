# A host may have another isl under the same names, as islpy and LLVM do. So the libraries hold their own copy, which
# exports.map hides.
find_library(POLYC_ISL_ARCHIVE libisl.a)
find_library(POLYC_GMP_LIBRARY gmp)
find_library(POLYC_GMP_ARCHIVE libgmp.a)
if(NOT POLYC_ISL_ARCHIVE OR NOT POLYC_GMP_LIBRARY)
    message(WARNING "There is no libisl.a, or no GMP to go with it. polyc will use the system's shared isl, and so "
                    "cannot be in one process with another isl.")
endif()
foreach(library isl gmp)
    install(FILES ${POLYC_ISL_INCLUDE_DIR}/../share/doc/lib${library}-dev/copyright
            TYPE DOC RENAME ${library}-copyright OPTIONAL)
endforeach()

# WITH_GMP holds a copy of that too, since a manylinux wheel may not need the system's.
function(polyc_link_private_isl target)
    if(NOT POLYC_ISL_ARCHIVE OR NOT POLYC_GMP_LIBRARY)
        return()
    endif()
    # It comes before the shared isl that the layers link, which is then not needed.
    target_link_options(${target} PRIVATE LINKER:--as-needed,--whole-archive,${POLYC_ISL_ARCHIVE},--no-whole-archive)
    if("WITH_GMP" IN_LIST ARGN AND POLYC_GMP_ARCHIVE)
        target_link_libraries(${target} PRIVATE ${POLYC_GMP_ARCHIVE})
    else()
        target_link_libraries(${target} PRIVATE ${POLYC_GMP_LIBRARY})
    endif()
    get_target_property(type ${target} TYPE)
    if(NOT type STREQUAL "EXECUTABLE")
        target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/lib/capi/isl_stderr.c)
        target_link_options(${target} PRIVATE LINKER:--wrap=stderr)
    endif()
endfunction()
