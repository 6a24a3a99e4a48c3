/* A static isl that was compiled for programs can reach `stderr` from a shared library only if the variable is in that
 * library. The linker's --wrap sends it to this copy. */

#include <stdio.h>

/* NOLINTBEGIN(readability-identifier-naming): the linker chooses the names. */
extern FILE* __real_stderr;
__attribute__((visibility("hidden"))) FILE* __wrap_stderr;
/* NOLINTEND(readability-identifier-naming) */

__attribute__((constructor)) static void copy_stderr(void) {
    __wrap_stderr = __real_stderr;
}
