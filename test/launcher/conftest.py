"""Builds launchers with nvcc, and calls them as their headers declare them."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SCALARS = {
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    **{f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
RESULTS = {"cudaError_t": ctypes.c_int, "const char*": ctypes.c_char_p, "size_t": ctypes.c_size_t}


class Workshop:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def generate(self, name, file, *words):
        command = [self.program, file, "--emit", "launcher", "--name", name, "-o", self.folder / f"{name}.cu", *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)

    def build(self, names, *flags):
        """As one source file, since nvcc is slow to start."""
        source, library = (self.folder / f"all_{names[0]}{suffix}" for suffix in (".cu", ".so"))
        source.write_text("".join(f'#include "{name}.h"\n#include "{name}.cu"\n' for name in names))
        warnings = ["-Werror", "all-warnings", "-Xcompiler", "-fPIC,-Wall,-Wextra,-Werror"]
        subprocess.run(["nvcc", "-shared", *warnings, source, *flags, "-o", library], check=True)
        loaded = ctypes.CDLL(str(library))
        for name in names:
            header = (self.folder / f"{name}.h").read_text()
            for result, symbol, parameters in re.findall(r"^([\w *]+) (\w+)\(([^)]*)\);", header, re.M):
                function = getattr(loaded, symbol)
                function.restype = RESULTS[result]
                kinds, function.names = zip(*(parameter.strip().rsplit(None, 1) for parameter in parameters.split(",")))
                function.argtypes = [SCALARS.get(kind, ctypes.c_void_p) for kind in kinds]
        return loaded

    def build_with_spy(self, names):
        """It needs no GPU, and prints what it asks of CUDA."""
        spy = Path(__file__).parent / "spy.cc"
        wrap = "-Xlinker=" + ",".join(f"--wrap={name}" for name in re.findall(r"__wrap_(\w+)", spy.read_text()))
        return self.build(names, spy, wrap, "-arch=compute_90")


@pytest.fixture(scope="module")
def workshop(program, tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")
    return Workshop(program, tmp_path_factory.mktemp("launchers"))
