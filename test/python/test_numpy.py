"""The package on NumPy arrays."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import polyc


def run_python(script, *words, **environment):
    command = [sys.executable, "-c", script, *map(str, words)]
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def load(kernels):
    return lambda kernel: polyc.load(kernels, kernel=kernel).on("ref")


@pytest.mark.parametrize("schedule", [None, "none", "unrolled"])
def test_an_output_is_written_in_place_and_returned(kernels, schedule):
    a, out = np.arange(37, dtype="f4"), np.empty(37, "f4")
    assert polyc.load(kernels, schedule=schedule)(a=a, out=out) is out
    assert np.array_equal(out, 2 * a)


@pytest.mark.parametrize("dtype", ["bool", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
def test_an_output_is_allocated_with_its_type_and_shape(load, dtype):
    source = np.arange(24).reshape(2, 3, 4).astype(dtype)
    np.testing.assert_array_equal(load("copy")(source=source), source, strict=True)


def test_outputs_come_in_order_and_start_as_zeros(load):
    function = load("two_outputs")
    less, total = function(a=np.float32([1, 2]), total=None)
    assert function.outputs == ("less", "total")
    assert (less.tolist(), total.tolist()) == ([0, 1], [1, 2])


def test_empty_arrays(load):
    assert load("twice")(a=np.empty(0, "f4")).shape == (0,)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("i8", -(2**63)), ("u8", 2**64 - 1), ("f8", 0.1), ("bool", True), ("bool", np.True_), ("f4", np.float32(0.1))],
)
def test_scalars_arrive_exactly(load, dtype, value):
    assert load("fill")(value=value, out=np.zeros(1, dtype))[0] == value


def test_given_types_are_enforced(load):
    source = np.ones((1, 1, 1), "f2")
    assert load("copy").with_types(T="f16")(source=source).dtype == np.float16
    with pytest.raises(polyc.RefusedError):
        load("copy").with_types(T="f32")(source=source)


@pytest.mark.parametrize("view", [slice(None, None, 2), slice(None, None, -1)])
def test_a_strided_view_is_never_read_as_if_dense(load, view):
    a = np.arange(10, dtype="f4")[view]
    try:
        outcome = load("twice")(a=a).tolist()
    except polyc.RefusedError as error:
        outcome = str(error)
    assert outcome == (2 * a).tolist() or "'a'" in outcome


def test_a_read_only_array_is_an_input_only(load):
    frozen = np.frombuffer(bytes(8), "f4")
    assert load("twice")(a=frozen).tolist() == [0, 0]
    with pytest.raises(polyc.RefusedError, match="'out'"):
        load("twice")(a=np.ones(2, "f4"), out=frozen)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": [1.0]}, "'a' takes a PyTorch, CuPy, JAX or NumPy array, not list"),
        ({"a": np.ones(2, ">f4")}, "byte order"),
        ({"a": np.ones(2, "m8[s]")}, "timedelta64"),
        ({"a": np.ones(9, "u1")[1:].view("f4")}, "not aligned"),
        ({"a": np.ones(2, "f4"), "n": "2"}, "takes a number"),
        ({"a": np.ones(2, "f4"), "n": 2**64}, "64 bits"),
        ({"a": np.ones(2, "f4"), "outt": None}, "did you mean 'out'"),
        ({"out": np.ones(2, "f4")}, "the input 'a' is missing"),
        ({"a": np.ones(2, "f4"), "out": np.ones(3, "f4")}, "error: "),
    ],
)
def test_wrong_arguments_are_refused(load, arguments, message):
    with pytest.raises(polyc.RefusedError, match=message):
        load("twice")(**arguments)


def test_a_call_with_no_array_gives_numpy_arrays(load):
    assert load("fill").with_types(T="f32")(n=2, value=1).tolist() == [1, 1]


def test_a_refusal_carries_its_diagnostic():
    with pytest.raises(polyc.RefusedError, match=r"(?s)<text>:3:\d+: error: .*\^"):
        polyc.load_text("kernel k\n domain { [i] : 0 <= i < n }\n a[i] = ? 1\nend\n")


def test_argument_names_collide_with_nothing():
    function = polyc.load_text("kernel names\n domain { [i] : 0 <= i < n }\n on[i] = 2 * self[i]\nend\n")
    assert function.on("ref")(self=np.float32([2])).tolist() == [4]


def test_threads_share_a_function(load):
    twice = load("twice")
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda n: twice(a=np.ones(n, "f4")).sum(), range(100)))
    assert totals == list(range(0, 200, 2))


def test_with_no_host_compiler_the_kernel_is_interpreted(build_dir, kernels):
    script = """
import sys, numpy, polyc
twice = polyc.load(sys.argv[1])
print(twice(a=numpy.float32([4]))[0])
try:
    twice.on("cpu")(a=numpy.float32([4]))
except polyc.UnavailableError:
    print("no cpu")
"""
    assert run_python(script, kernels, PYTHONPATH=str(build_dir / "python"), POLYC_CC="./absent") == "8.0\nno cpu\n"


def test_the_folder_works_alone_and_imports_no_framework(build_dir, kernels, tmp_path):
    shutil.copytree(build_dir / "python" / "polyc", tmp_path / "polyc", symlinks=True)
    script = """
import sys, polyc
polyc.load(sys.argv[1])
print({"numpy", "torch", "cupy", "jax"} & sys.modules.keys())
print({line.split(maxsplit=5)[5].rsplit("/", 1)[0] for line in open("/proc/self/maps") if "polyc/_native" in line})
"""
    assert run_python(script, kernels, PYTHONPATH=str(tmp_path)) == f"set()\n{{'{tmp_path / 'polyc'}'}}\n"
