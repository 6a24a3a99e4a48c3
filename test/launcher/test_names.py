"""Any identifier is a legal name, also one that the CUDA toolkit's headers or the host's have made a macro."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc

HOSTS_MACROS = ["I", "complex", "noreturn", "st_mtime", "sa_handler", "B0", "own"]
HOST = """
#include <complex.h>
#include <signal.h>
#include <sys/stat.h>
#include <termios.h>
#define noreturn _Noreturn
#define own 7
#include "hosted.h"
int still_defined[own + B0 + sizeof(I)];
"""
# What a launcher itself is made of.
OWN_WORDS = "Call Int call stream workspace host tables user polyc std size_t dim3 uint4 main fmaxf stream_v"


def kernel_with(name, arguments, temporaries=(), inames=("i",)):
    lines = [f"kernel {name}", *(f"domain {{ [{iname}] : 0 <= {iname} < 2 }}" for iname in inames)]
    lines += [f"arg {argument} : f32" for argument in arguments]
    lines += [f"<float32> {temporary} = 1" for temporary in temporaries]
    lines += [f"out0[{at}] = {each}" + " {dep=*}" for at, each in enumerate(arguments)]
    lines += [f"out1[{at}] = {each}" for at, each in enumerate(temporaries)]
    lines += [f"out2[{at}, {iname}] = maximum({arguments[0]}, {iname})" for at, iname in enumerate(inames)]
    return "\n".join([*lines, "end"])


def generate(workshop, name, text):
    source = workshop.folder / f"{name}.knl"
    source.write_text(text)
    done = workshop.generate(name, source, "--schedule=none")
    assert done.returncode == 0, done.stderr
    return source


@pytest.fixture(scope="module")
def macros(workshop):
    """Those that nvcc defines for a launcher: a few in capitals, and of the others all but the long families."""
    generate(workshop, "plain", "kernel plain\narg h : f16\nout[0] = h\nend")
    text = subprocess.check_output(
        ["nvcc", "-std=c++20", "-E", "-Xcompiler=-dM", workshop.folder / "plain.cu"], text=True
    )
    names = sorted(re.findall(r"^#define (\w+) ", text, re.M))
    families = {name[:4] if re.match(r"_|cuda|CU|SYS_|M_", name) else name: name for name in names}
    mixed = [name for name in families.values() if not name.isupper() or len(name) < 3]
    assert "math_errhandling" in mixed
    return sorted({"M_PIf", "EOF", "NULL", "INT64_MIN", "CUDART_VERSION", "I", *mixed[::8], *filter(is_public, mixed)})


def is_public(name):
    return not name.startswith("_")


def test_the_toolkits_macros_are_legal_names(workshop, macros, program):
    names = [*macros, *OWN_WORDS.split()]
    generate(workshop, "as_arguments", kernel_with("EOF", [name for name in names if name != "EOF"]))
    inames = ["I", "M_PIf", "stdin", "L_tmpnam"]
    temporaries = [name for name in names if name not in inames]
    source = generate(workshop, "as_locals", kernel_with("M_El", ["x"], temporaries, inames))
    library = workshop.build(["as_arguments", "as_locals"], "-arch=compute_90", "-std=c++20")
    assert library.as_locals_check(1 << 20, 2 << 20, 3 << 20, 1.0) is None

    text = workshop.folder / "text.cu"
    subprocess.run([program, source, "-o", text], check=True)
    subprocess.run(["nvcc", "-ptx", text, "-o", text.with_suffix(".ptx")], check=True)
    for device in ("cpu", "emu"):
        ones = np.zeros(len(temporaries), "f4")
        polyc.load(source).on(device)(x=0.5, out1=ones)
        assert (ones == 1).all()


@pytest.mark.parametrize("suffix", [".c", ".cpp"])
def test_the_header_can_follow_the_hosts_macros(workshop, suffix):
    generate(workshop, "hosted", kernel_with("hosted", HOSTS_MACROS))
    host = Path(workshop.folder / "host").with_suffix(suffix)
    host.write_text(HOST)
    subprocess.run(["nvcc", "-c", "-Xcompiler=-Wall,-Werror", host, "-o", host.with_suffix(".o")], check=True)


def test_floats_of_8_bits_have_cudas_own_types(workshop):
    arguments = "arg x : f8e4m3[n]\narg s : f8e5m2\narg t : f16"
    generate(
        workshop, "bytes", f"kernel bytes\ndomain {{ [i] : 0 <= i < n }}\n{arguments}\ny[i] = f8e5m2(x[i] * s + t)\nend"
    )
    header = (workshop.folder / "bytes.h").read_text()
    assert "const struct __nv_fp8_e4m3* x" in header
    assert "struct __nv_fp8_e5m2* y" in header
    assert "s" in workshop.build(["bytes"], "-arch=sm_89").bytes_launch.names
