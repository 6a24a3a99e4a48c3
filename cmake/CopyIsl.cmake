# A script: copies the isl that LIBRARY loads into the folder DESTINATION, under the name that LIBRARY asks for.
# Its other dependencies are on every Linux system.
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${LIBRARY} RESOLVED_DEPENDENCIES_VAR found
     PRE_INCLUDE_REGEXES "^libisl" PRE_EXCLUDE_REGEXES ".")
foreach(dependency IN LISTS found)
    get_filename_component(name ${dependency} NAME)
    file(COPY_FILE ${dependency} ${DESTINATION}/${name})
endforeach()
