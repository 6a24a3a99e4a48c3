"""Each function in cases/ is imported, and must leave what it leaves when the C compiler builds it.

The comments above it say how: `call:` has the scalars of each call, `has:` and `lacks:` are about the kernel's text,
`rounded` allows floats to differ in their last bits, and `auto` runs it under that schedule too.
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

CASES = {
    name: (path, re.findall(r"// (\w+):? ?(.*)", notes), parameters.count(",") + 1)
    for path in sorted((Path(__file__).parent / "cases").iterdir())
    for notes, name, parameters in re.findall(
        r"^(// call:.*\n(?://.*\n)*).*?(\w+)\(([^{]*)\) \{", path.read_text(encoding="utf-8"), re.M
    )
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
        if info.is_array:
            shape = [eval(extent, {}, sizes) for extent in info.shape]
            arguments[name] = np.asarray(random_array(name, dtype_of(info.type), shape, sizes, random))
        else:
            arguments[name] = dtype_of(info.type).type(sizes[name]).item()
    return arguments


def results_of_c(c_function, count, function, arguments):
    results = {name: value.copy() for name, value in arguments.items() if isinstance(value, np.ndarray)}
    c_type = {name: np.ctypeslib.as_ctypes_type(dtype_of(info.type)) for name, info in function.argument_info.items()}
    c_function.restype = c_type.get("result")
    returned = c_function(
        *(
            ctypes.c_void_p(results[name].ctypes.data) if name in results else c_type[name](value)
            for name, value in list(arguments.items())[:count]
        )
    )
    if "result" in results:
        results["result"][...] = returned
    return results


def compare(name, run_import, compiled, schedule, device):
    path, notes, count = CASES[name]
    text = run_import(path, "--function", name).stdout
    function = polyc.load_text(text, schedule=schedule).on(device)
    is_rounded = ("rounded", "") in notes or device == "cuda"
    for call in dict(notes)["call"].split("|")[: None if device == "ref" else 1]:
        arguments = arguments_for(function, call)
        expected = results_of_c(getattr(compiled(path), name), count, function, arguments)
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
    assert text.endswith(f"schedule auto for {name}\n    auto_schedule()\nend\n")


@pytest.mark.parametrize("name", SCHEDULED)
def test_auto_emulated(name, run_import, compiled):
    compare(name, run_import, compiled, "auto", "emu")


@pytest.mark.gpu
@pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")
@pytest.mark.parametrize("name", SCHEDULED)
def test_auto_on_the_gpu(name, run_import, compiled):
    compare(name, run_import, compiled, "auto", "cuda")
