# Writes transform_functions.inc for `target`. It defines each function of polyc/transforms.h that takes one kernel, as
# a call of the transform of the same name. The members of its struct of options become keywords:
#
#     Kernel to_batched(const Kernel& kernel, const std::string& nbatches, ..., const BatchOptions& options) {
#         return after_call(kernel, "to_batched", {nbatches, ..., named("sequential", options.sequential)});
#     }
function(polyc_define_transform_functions target)
    cmake_parse_arguments(FUNCTIONS "" "" "EXCEPT" ${ARGN})
    set(header ${PROJECT_SOURCE_DIR}/include/polyc/transforms.h)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})

    # One line with no comments and no defaults, and with '|' for ';', which would part a list.
    file(READ ${header} text)
    string(REGEX REPLACE "//[^\n]*" "" text "${text}")
    string(REGEX REPLACE " = ({[^}]*}|[^;,)]*)" "" text "${text}")
    string(REGEX REPLACE "[ \n]+" " " text "${text}")
    string(REPLACE ";" "|" text "${text}")

    set(definitions "")
    string(REGEX MATCHALL "Kernel [a-z0-9_]+\\( ?const Kernel& kernel[^|]*" signatures "${text}")
    foreach(signature IN LISTS signatures)
        string(REGEX REPLACE "^Kernel ([a-z0-9_]+).*" "\\1" name "${signature}")
        if(name IN_LIST FUNCTIONS_EXCEPT)
            continue()
        endif()
        string(REGEX REPLACE "<[^>]*>" "" parameters "${signature}")
        string(REGEX MATCHALL "[a-z0-9_]+[,)]" arguments "${parameters}")
        list(TRANSFORM arguments REPLACE "[,)]" "")
        list(REMOVE_ITEM arguments kernel options)
        if(signature MATCHES "([A-Za-z0-9]+)& options")
            string(REGEX MATCH "struct ${CMAKE_MATCH_1} {[^}]*" body "${text}")
            string(REGEX MATCHALL "[a-z0-9_]+\\|" members "${body}")
            list(TRANSFORM members REPLACE "(.+)\\|" "named(\"\\1\", options.\\1)")
            list(APPEND arguments ${members})
        endif()
        list(JOIN arguments ", " arguments)
        string(APPEND definitions "${signature} {\n    return after_call(kernel, \"${name}\", {${arguments}});\n}\n")
    endforeach()

    set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
    file(CONFIGURE OUTPUT ${folder}/transform_functions.inc CONTENT "${definitions}" @ONLY)
    target_include_directories(${target} PRIVATE ${folder})
endfunction()
