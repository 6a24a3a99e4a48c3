# As a script, this file writes the nvcc options that the launcher SOURCE asks for into OPTIONS_FILE. They are only known
# once the launcher has been generated.
if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
    file(STRINGS ${SOURCE} options LIMIT_INPUT 1024 REGEX "^//   -gencode ")
    string(REPLACE "//" "" options "${options}")
    # nvcc rejects an empty file.
    file(WRITE ${OPTIONS_FILE} "-DPOLYC_LAUNCHER${options}\n")
    return()
endif()

# polyc_add_kernels(TARGET FILE.knl... [NAME name] [KERNEL k] [SCHEDULE s]
#                   [TYPES NAME=TYPE...] [VARIANTS NAME=VALUE,... ...] [OPTIONS word...])
#
# Compiles a launcher for each file into TARGET, whose sources can then include FILE.h, or name.h.
# TARGET does not need polyc's library. OPTIONS go to `polyc compile` as they are.
function(polyc_add_kernels target)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;KERNEL;SCHEDULE" "TYPES;VARIANTS;OPTIONS")
    list(LENGTH arg_UNPARSED_ARGUMENTS file_count)
    if(file_count EQUAL 0 OR (DEFINED arg_NAME AND file_count GREATER 1))
        message(FATAL_ERROR "polyc_add_kernels takes a target and its .knl files, or with NAME only one file")
    endif()
    if(NOT CMAKE_CUDA_COMPILER_LOADED)
        message(FATAL_ERROR "polyc_add_kernels needs CUDA among the project's languages")
    endif()

    list(TRANSFORM arg_TYPES PREPEND --type=)
    list(TRANSFORM arg_VARIANTS PREPEND --variant=)
    set(options ${arg_TYPES} ${arg_VARIANTS} ${arg_OPTIONS})
    foreach(keyword IN ITEMS NAME KERNEL SCHEDULE)
        if(DEFINED arg_${keyword})
            string(TOLOWER ${keyword} option)
            list(APPEND options --${option}=${arg_${keyword}})
        endif()
    endforeach()

    set(folder ${CMAKE_CURRENT_BINARY_DIR}/polyc_kernels/${target})
    file(MAKE_DIRECTORY ${folder})
    foreach(file IN LISTS arg_UNPARSED_ARGUMENTS)
        get_filename_component(file ${file} ABSOLUTE)
        get_filename_component(stem ${file} NAME_WLE)
        if(DEFINED arg_NAME)
            set(stem ${arg_NAME})
        endif()
        set(outputs ${folder}/${stem}.cu ${folder}/${stem}.h)
        set(nvcc_options ${folder}/${stem}.options)
        add_custom_command(
            OUTPUT ${outputs} ${nvcc_options}
            COMMAND polyc::program compile ${file} --emit launcher ${options} -o ${folder}/${stem}.cu
                    --depfile ${folder}/${stem}.d
            COMMAND ${CMAKE_COMMAND} -DSOURCE=${folder}/${stem}.cu -DOPTIONS_FILE=${nvcc_options}
                    -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
            DEPENDS ${file} polyc::program
            DEPFILE ${folder}/${stem}.d
            COMMENT "Compiling the launcher ${stem}"
            VERBATIM)
        # A target of its own, since TARGET may belong to another folder, which does not see the command.
        string(MAKE_C_IDENTIFIER ${target}_${stem}_launcher generator)
        add_custom_target(${generator} DEPENDS ${outputs})
        add_dependencies(${target} ${generator})
        target_sources(${target} PRIVATE ${outputs})
        set_source_files_properties(${outputs} TARGET_DIRECTORY ${target} PROPERTIES GENERATED TRUE)
        if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
            set_property(SOURCE ${folder}/${stem}.cu TARGET_DIRECTORY ${target}
                         PROPERTY COMPILE_OPTIONS --options-file ${nvcc_options})
        endif()
    endforeach()
    target_compile_features(${target} PRIVATE cuda_std_17)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
    target_include_directories(${target} SYSTEM PUBLIC "$<BUILD_INTERFACE:${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}>")
endfunction()
