"""A C++ compiler for `emu` that lets the variable REMOVED switch off one wait, fence or release of a kernel.

So one build serves for all removals. The statements are listed, by their numbers, in the file that STATEMENTS names.
"""

import os
import re
import sys
from pathlib import Path

KERNEL_START = '#line 1 "kernel.cu"\n'
NAMES = (
    r"__sync\w+|polyc::(?:await_(?!previous)\w+|commit_\w+|fence_proxy|begin_products|sync_first)|ring\.\w+|ptx::await"
)
STATEMENT = re.compile(rf"(?:{NAMES})(?:<[^>]*>)?\([^;\n]*\);")
HELPER = re.compile(r"POLYC_FN [^(]*?(\w+)\(")
SWITCH = """extern "C" char* getenv(const char*) noexcept;
extern "C" long strtol(const char*, char**, int) noexcept;
POLYC_UNWATCHED __attribute__((noinline)) static bool is_kept(long number) {
    return strtol(getenv("REMOVED"), nullptr, 10) != number;
}
"""


def is_called(kernel, place):
    """release() has a plain form and a template, and a kernel may use just one."""
    line = kernel.rfind("\n", 0, kernel.rfind("POLYC_FN void release", 0, place))
    return (".release<" if kernel[line:].lstrip().startswith("template") else ".release(") in kernel


def add_switches(source):
    shim, start, kernel = source.read_text().partition(KERNEL_START)
    statements = []

    def switched(match):
        helpers = HELPER.findall(kernel, 0, match.start())
        is_in_prelude = match.start() < kernel.index("__global__")
        if is_in_prelude and helpers[-1] == "release" and not is_called(kernel, match.start()):
            return match[0]
        statements.append(f"{match[0]} in {helpers[-1]}" if is_in_prelude else match[0])
        return f"if (is_kept({len(statements) - 1})) {match[0]}"

    if start:
        source.write_text(shim + SWITCH + start + STATEMENT.sub(switched, kernel))
        Path(os.environ["STATEMENTS"]).write_text("\n".join(statements))


if __name__ == "__main__":
    compiler = sys.argv[1:]
    for word in compiler:
        if word.endswith((".cpp", ".cc")):
            add_switches(Path(word))
    os.execvp(compiler[0], [*compiler, "-lc"] if "-shared" in compiler else compiler)
