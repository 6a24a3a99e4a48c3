"""Each function in cases/ is imported, and must leave what it leaves when the C compiler builds it.

The comments above it say how: `call:` has the scalars of each call and the shapes of buffers, `has:` and `lacks:` are
about the kernel's text, `rounded` allows floats to differ in their last bits, and `auto` runs it under that schedule
too. That must use several blocks where the sizes after `parallel:` are large. A function `call_NAME` is called for
`NAME`, with parameters that are named after the kernel's arguments.
"""

import ast
import ctypes
import functools
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc


def parameters_of(name, text):
    signature = re.search(rf"\bcall_{name}\(([^{{]*)\) \{{", text) or re.search(rf"\b{name}\(([^{{]*)\) \{{", text)
    return [re.findall(r"\w+", re.sub(r"\[.*?\]", "", part))[-1] for part in signature[1].split(",")]


CASES = {
    name: (path, re.findall(r"// (\w+):? ?(.*)", notes), parameters_of(name, text))
    for path in sorted((Path(__file__).parent / "cases").iterdir())
    for text in [path.read_text(encoding="utf-8")]
    for notes, name in re.findall(r"^(// call:.*\n(?://.*\n)*).*?(\w+)\([^{]*\) \{", text, re.M)
}
SCHEDULED = [name for name, (_, notes, _) in CASES.items() if ("auto", "") in notes]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    @functools.cache
    def library(path):
        built = tmp_path_factory.mktemp("c") / "cases.so"
        compiler = os.environ.get("CC", "cc") if path.suffix == ".c" else os.environ.get("CXX", "c++")
        subprocess.run([compiler, "-shared", "-fPIC", "-ffp-contract=off", path, "-lm", "-o", built], check=True)
        return ctypes.CDLL(str(built))

    return library


def dtype_of(name):
    return np.dtype(name if name == "bool" else {"f": "float", "i": "int", "u": "uint"}[name[0]] + name[1:])


def random_array(name, dtype, shape, sizes, random):
    if name == "starts":
        return np.sort(random.integers(0, sizes["count"] + 1, shape)).astype(dtype)
    if name == "order":
        return random.permutation(shape[0]).astype(dtype)
    if name == "places":
        return random.integers(0, sizes["n"], shape).astype(dtype)
    if dtype.kind == "f":
        return random.uniform(-1, 1, shape).astype(dtype)
    return random.integers(*{"i": (-9, 10), "u": (0, 256), "b": (0, 2)}[dtype.kind], shape).astype(dtype)


def arguments_for(function, call):
    sizes = {name: ast.literal_eval(value) for name, value in re.findall(r"(\w+)=(\S+)", call)}
    random = np.random.default_rng(0)
    arguments = {}
    for name, info in function.argument_info.items():
        if info.is_array and sizes.get(name, []) is None:
            arguments[name] = None
        elif info.is_array:
            shape = sizes[name] if name in sizes else [eval(extent, {}, sizes) for extent in info.shape]
            arguments[name] = np.asarray(random_array(name, dtype_of(info.type), shape, sizes, random))
        elif name in sizes:
            arguments[name] = dtype_of(info.type).type(sizes[name]).item()
    return arguments


def results_of_c(c_function, parameters, function, arguments):
    results = {name: value.copy() for name, value in arguments.items() if isinstance(value, np.ndarray)}
    c_type = {name: np.ctypeslib.as_ctypes_type(dtype_of(info.type)) for name, info in function.argument_info.items()}
    c_function.restype = c_type.get("result")
    names = [name if name in arguments else name.rstrip("_") for name in parameters]
    if not set(names) <= set(arguments):  # The kernel has had to rename one.
        names = list(arguments)[: len(names)]
    passed = {name: ctypes.c_void_p(array.ctypes.data) for name, array in results.items()}
    passed |= {name: c_type[name](value) for name, value in arguments.items() if np.isscalar(value)}
    returned = c_function(*(passed.get(name) for name in names))
    if "result" in results:
        results["result"][...] = returned
    return results


def compare(name, run_import, compiled, schedule, device):
    path, notes, parameters = CASES[name]
    text = run_import(path, "--function", name).stdout
    function = polyc.load_text(text, schedule=schedule).on(device)
    is_rounded = ("rounded", "") in notes or device == "cuda"
    for call in dict(notes)["call"].split("|")[: None if device == "ref" else 1]:
        arguments = arguments_for(function, call)
        c_function = getattr(compiled(path), f"call_{name}", None) or getattr(compiled(path), name)
        expected = results_of_c(c_function, parameters, function, arguments)
        function(**arguments)
        for array, values in expected.items():
            message = f"'{array}' at {call} in\n{text}"
            if is_rounded and values.dtype.kind == "f":
                np.testing.assert_allclose(arguments[array], values, rtol=1e-5, atol=1e-6, err_msg=message)
            else:
                np.testing.assert_array_equal(arguments[array], values, err_msg=message)
    return text


def test_every_case_is_found():
    assert len(CASES) == sum(path.read_text().count("// call:") for path in (Path(__file__).parent / "cases").iterdir())


@pytest.mark.parametrize("name", CASES)
def test_unscheduled(name, run_import, compiled):
    text = compare(name, run_import, compiled, "none", "ref")
    for kind, words in CASES[name][1]:
        assert kind not in ("has", "lacks") or (words in text) == (kind == "has"), f"{kind}: {words}\n{text}"
    assert f"schedule auto for {name}\n" in text
    if large := dict(CASES[name][1]).get("parallel", "").split():
        sizes = {size: 1 << 24 // len(large) for size in large}
        assert "blockIdx" in polyc.load_text(text, schedule="auto").compile(parameters=sizes), text


def test_an_output_may_be_its_input(run_import):
    text = run_import(CASES["in_place_under_a_test"][0], "--function", "in_place_under_a_test").stdout
    x = np.array([3, -3], np.int32)
    assert polyc.load_text(text).on("ref")(x=x, y=x).tolist() == [-1, 1]


@pytest.mark.parametrize("name", SCHEDULED)
def test_auto_emulated(name, run_import, compiled):
    compare(name, run_import, compiled, "auto", "emu")


@pytest.mark.gpu
@pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")
@pytest.mark.parametrize("name", [name for name in CASES if {"auto", "parallel"} & dict(CASES[name][1]).keys()])
def test_auto_on_the_gpu(name, run_import, compiled):
    compare(name, run_import, compiled, "auto", "cuda")
