# A script: writes OUTPUT, which defines runtime::build_id() as a hash of TOOLCHAIN and of the files in the list SOURCES.
file(STRINGS ${SOURCES} files)
set(hashes "${TOOLCHAIN}")
foreach(file IN LISTS files)
    file(SHA256 ${file} hash)
    string(APPEND hashes ${hash})
endforeach()
string(SHA256 id "${hashes}")
file(WRITE ${OUTPUT} "#include \"runtime/system/build_id.h\"\n"
                     "const char* polyc::runtime::build_id() { return \"${id}\"; }\n")
