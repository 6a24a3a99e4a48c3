"""The library and a launcher follow one description of a launch, so they ask the same of CUDA."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import pytest

KERNELS = Path(__file__).parent / "launches.knl"
LAUNCHERS = {
    "sweeps": ["--kernel=sweeps"],
    "corner": ["--kernel=corner"],
    "in_turns": ["--kernel=staged", "--schedule=in_turns"],
    "at_once": ["--kernel=staged", "--schedule=at_once"],
}
PROBE = """
extern "C" bool corner_is_wide(int n, int m) {
    polyc_launcher_corner::host::Call call = {};
    call.out = (int32_t*)16, call.n = n, call.m = m;
    return choose_variant(call).variant->is_wide;
}
"""


@pytest.fixture(scope="module")
def library(workshop):
    for name, words in LAUNCHERS.items():
        done = workshop.generate(name, KERNELS, *words)
        assert done.returncode == 0, done.stderr
    with (workshop.folder / "corner.cu").open("a") as source:
        source.write(PROBE)
    return workshop.build_with_spy(list(LAUNCHERS))


def parameters(sizes):
    return [f"--param={name}={value}" for name, value in sizes.items()]


@pytest.mark.parametrize(
    ("name", "sizes", "expected"),
    [
        ("sweeps", {"n": 70, "steps": 8}, "allocate 2304"),
        ("corner", {"n": 3, "m": 65_535}, "launch grid 3,65535,1 block 1,1,1 shared 0 early 1"),
        ("corner", {"n": 3, "m": 65_536}, "launch grid 196608,1,1 block 1,1,1 shared 0 early 1"),
        ("corner", {"n": 100_001, "m": 100_001}, "launch grid 2000040001,5,1 block 1,1,1 shared 0 early 1"),
        ("corner", {"n": 0, "m": 100_000}, None),
        ("in_turns", {}, "launch grid 1,1,1 block 32,1,1 shared 0 early 0"),
        ("at_once", {}, "launch grid 1,1,1 block 32,1,1 shared 65536 early 1"),
    ],
)
def test_both_make_the_same_requests(library, program, build_dir, capfd, name, sizes, expected):
    launch = getattr(library, f"{name}_launch")
    addresses = {"u": 1 << 44, "a": 2 << 44, "out": 3 << 44, "stream": None}
    assert launch(*({**addresses, **sizes}[parameter] for parameter in launch.names)) == 0
    ahead = [re.sub(r"0x\S+ ", "", line) for line in capfd.readouterr().out.splitlines() if line != "free"]
    assert ahead[:1] == [expected] * bool(expected)

    mock = {"POLYC_LIBCUDA": str(next(build_dir.rglob("libpolyc_mock_libcuda.so"))), "MOCK_PRINTS_REQUESTS": "1"}
    command = [program, "run", KERNELS, "--device=cuda", "--seed=0", *LAUNCHERS[name], *parameters(sizes)]
    done = subprocess.run(command, env=os.environ | mock, capture_output=True, text=True, check=True)
    requests = re.findall(r"^(?:allocate|launch) .*", done.stderr, re.M)
    # The library also allocates a copy of each array, after the workspace.
    arrays = len(addresses.keys() & launch.names) - 1
    workspaces = sum(request.startswith("allocate") for request in ahead)
    assert requests[:workspaces] + requests[workspaces + arrays :] == ahead


def test_both_take_wide_indices_from_the_same_sizes_on(library, program):
    library.corner_is_wide.restype = ctypes.c_bool
    ahead, in_library = [], []
    for n in range(2**20 - 3, 2**20 + 2):
        ahead.append(library.corner_is_wide(n, 1024))
        command = [program, "compile", KERNELS, "--kernel=corner", *parameters({"n": n, "m": 1024})]
        in_library.append("long long n" in subprocess.check_output(command, text=True))
    assert ahead == in_library
    assert (ahead[0], ahead[-1]) == (False, True)
