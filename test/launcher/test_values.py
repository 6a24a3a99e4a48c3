"""On a GPU, launchers give the values of the conformance cases, and those of the library."""

import os
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import polyc

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]

HERE = Path(__file__).parent
CONFORMANCE = HERE.parent / "conformance"
RULES = runpy.run_path(str(CONFORMANCE / "run.py"))


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy")


def sizes_of(function, shapes, given):
    """A launcher is told its sizes, where a case leaves them to the shapes."""
    sizes = dict(given)
    extents = [
        (extent, length)
        for name, shape in shapes.items()
        for extent, length in zip(function.argument_info[name].shape, shape)
    ]
    for extent, length in sorted(extents, key=lambda pair: not pair[0].isidentifier()) * 2:
        unknown = [name for name in function.arguments if name not in sizes and name in re.findall(r"\w+", extent)]
        if len(unknown) == 1:
            tried = [length] if extent == unknown[0] else range(4 * length + 64)
            fits = [size for size in tried if length_of(extent, {**sizes, unknown[0]: size}) == length]
            sizes.update({unknown[0]: fits[0]} if len(fits) == 1 else {})
    return sizes


def length_of(extent, sizes):
    text = re.sub(r"\w+", lambda word: f"({sizes[word[0]]})" if word[0] in sizes else word[0], extent)
    return eval(text, {"minimum": min, "maximum": max})


class Case:
    def __init__(self, path, schedule):
        self.path, self.schedule, self.name = path, schedule, f"{path.stem}_{schedule}"
        data = dict(np.load(path.with_suffix(".npz")))
        self.expected = {key[4:]: value for key, value in data.items() if key.startswith("out.")}
        inputs = {key[3:]: value for key, value in data.items() if key.startswith("in.")}
        self.scalars = {name: value.item() for name, value in inputs.items() if value.ndim == 0}
        self.inputs = {name: value for name, value in inputs.items() if value.ndim > 0}
        self.arrays = {name: np.zeros_like(value) for name, value in self.expected.items()} | self.inputs

    def generate(self, workshop):
        words = [f"--type={name}={value.dtype.name}" for name, value in self.inputs.items()]

        def generate_for(values):
            given = [f"--param={name}={value!r}" for name, value in values.items() if name not in self.arrays]
            return workshop.generate(self.name, self.path, f"--schedule={self.schedule}", *words, *given)

        # Code for any size, unless the schedule needs to know them.
        done = generate_for(self.scalars)
        return generate_for(self.arguments()) if "depends on" in done.stderr else done

    def arguments(self):
        function = polyc.load(self.path)
        values = sizes_of(function, {name: array.shape for name, array in self.arrays.items()}, self.scalars)
        return values | self.arrays

    def fault(self, library, cupy):
        arguments = self.arguments()
        on_gpu = {name: cupy.asarray(array) for name, array in self.arrays.items()}
        arguments |= {name: array.data.ptr for name, array in on_gpu.items()}
        launch, check = (getattr(library, f"{self.name}_{suffix}") for suffix in ("launch", "check"))
        # A name that C++ has a use for is given a suffix.
        words = [arguments[name if name in arguments else re.sub("_?v$", "", name)] for name in check.names]
        if status := launch(*words, None):
            return f"status {status}: {check(*words)}"
        stated = re.search(r"^# tolerance: (\S+)", self.path.read_text(), re.M)
        tolerance = float(stated[1]) if stated else 1e-5
        faults = (RULES["mismatch"](on_gpu[name].get(), want, tolerance) for name, want in self.expected.items())
        return next(filter(None, faults), None)


def accepted_cases():
    return [
        Case(path, schedule)
        for path in sorted((CONFORMANCE / "cases").glob("*.knl"))
        for schedule in re.findall(r"^schedule (\w+)", path.read_text(), re.M)
        if not RULES["refusal_rule"](path.read_text(), schedule)
    ]


@pytest.mark.filterwarnings("ignore::polyc.KernelWarning")
def test_the_conformance_cases(workshop, cupy):
    def build(batch):
        names = [case.name for case in batch]
        return dict.fromkeys(names, workshop.build(names, "-arch=native"))

    cases, jobs = accepted_cases(), len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = list(pool.map(lambda case: case.generate(workshop), cases))
        refused = {case.name: done.stderr for case, done in zip(cases, outcomes) if done.returncode != 0}
        cases = [case for case in cases if case.name not in refused]
        batches = pool.map(build, filter(None, (cases[start::jobs] for start in range(jobs))))
        libraries = {name: library for batch in batches for name, library in batch.items()}
    faults = {case.name: fault for case in cases if (fault := case.fault(libraries[case.name], cupy))}
    print(f"{len(cases) - len(faults)} of {len(cases) + len(refused)} schedules gave the expected values")
    assert (faults, refused) == ({}, {})


@pytest.fixture(scope="module")
def library(workshop):
    for name, *words in [
        ("softmax", polyc.KERNELS / "causal_softmax.knl", "--type=T=f16", "--variant=cols=1024"),
        ("heat", HERE / "kernels.knl"),
        ("picky", HERE / "kernels.knl", "--kernel=picky"),
    ]:
        assert workshop.generate(name, *words).returncode == 0
    return workshop.build(["softmax", "heat", "picky"], "-arch=native")


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("shape", "offset"),
    [
        ((3, 50, 1024), 0),
        ((3, 50, 520), 0),
        ((3, 9, 1001), 0),
        ((3, 9, 64), 1),
        ((70_000, 2, 8), 0),
        ((9, 16384, 16384), 0),
    ],
)
def test_the_softmax_agrees_with_the_library(library, cupy, shape, offset, in_place):
    x = cupy.empty(offset + np.prod(shape), "f2")[offset:].reshape(shape)
    x[...] = cupy.asarray(np.random.default_rng(0).normal(size=(1, *shape[1:]) if shape[1] < 99 else shape[2]), "f2")
    wanted = polyc.load(polyc.KERNELS / "causal_softmax.knl")(x=x)
    y = x if in_place else cupy.full(shape, np.nan, "f2")
    assert library.softmax_launch(x.data.ptr, y.data.ptr, *shape, None) == 0
    assert cupy.allclose(y, wanted, rtol=2e-3, atol=2e-7)


def test_a_half_scalar_is_rounded(library, cupy):
    a, out = cupy.ones((5, 3), "f4"), cupy.zeros(5, "f4")
    assert library.picky_launch(a.data.ptr, out.data.ptr, 5, 0.1, -3, None) == 0
    assert out.get().tolist() == [np.float32(np.float16(0.1)) - np.float32(3)] * 5


def test_a_graph_replays_a_host_loop(library, cupy):
    start = cupy.asarray(np.random.default_rng(0).random(100_000, "f4"))
    wanted = polyc.load(HERE / "kernels.knl")(u=start.copy(), steps=20)
    u = cupy.empty_like(start)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        assert library.heat_launch(u.data.ptr, u.size, 20, stream.ptr) == 0
        graph = stream.end_capture()
        for _ in range(2):
            u[...] = start
            graph.launch(stream)
            assert cupy.array_equal(u, wanted)
