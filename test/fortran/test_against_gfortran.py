"""Imported Fortran gives what gfortran's code does."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc

CASES = Path(__file__).parent / "cases"
RANDOM = np.random.default_rng(3)


def reals(*shape, dtype="f8"):
    return np.array(RANDOM.uniform(-1, 1, shape), dtype, order="F")


def integers(*shape):
    return np.array(RANDOM.integers(-9, 10, shape), "i4", order="F")


def positive_definite(n):
    factor = reals(n, n)
    return np.asfortranarray(factor @ factor.T + n * np.eye(n))


# The arguments in order, for a size. One that is written is an array, even if it has no axes.
ARGUMENTS = {
    "cholesky.f90": lambda n: [n, positive_definite(n)],
    "stencil.f": lambda n: [n, 6, 3, 1.3, reals(n + 2, 8), reals(n, 6), reals()],
    "arithmetic.f90": lambda n: [
        *(n, integers(n), reals(n), reals(n, dtype="f4"), reals(n) + 1j * reals(n)),
        *(integers(n, 6), reals(n, 8), reals(n, dtype="c16")),
    ],
    "control.f90": lambda n: [n, 2, integers(n), reals(n), reals(n), integers()],
    "leading_dimension.f": lambda n: [n, 5, 2, reals(n + 3, 7), n + 3, reals(9), reals(n)],
    "arrays.f90": lambda n: [n, 4, reals(n, 4), reals(4, 4), reals(n), reals()],
}
RUNS = [("none", "ref"), ("none", "cpu"), ("auto", "cpu"), ("auto", "emu")]


def compare(run_import, folder, case, runs):
    if not shutil.which("gfortran"):
        pytest.skip("there is no gfortran")
    subprocess.run(["gfortran", "-w", "-shared", "-fPIC", CASES / case, "-o", "case.so"], cwd=folder, check=True)
    run_import(CASES / case, "-o", "case.knl")
    kernels = {schedule: polyc.load(folder / "case.knl", schedule=schedule) for schedule, _ in runs}
    names = next(iter(kernels.values())).arguments
    native = getattr(ctypes.CDLL(str(folder / "case.so")), next(iter(kernels.values())).name.lower() + "_")
    for size in (1, 37):
        given = ARGUMENTS[case](size)
        expected = [np.array(each, "i4" if isinstance(each, int) else None, order="F") for each in given]
        native(*(ctypes.c_void_p(each.ctypes.data) for each in expected))
        for schedule, device in runs if size > 1 else runs[:1]:
            got = [each.copy("F") if isinstance(each, np.ndarray) else each for each in given]
            kernels[schedule].on(device)(**dict(zip(names, got)))
            for name, value, wanted in zip(names, got, expected):
                np.testing.assert_allclose(value, wanted, 1e-12, 1e-13, err_msg=f"{name}, {schedule}, {device}")


@pytest.mark.parametrize("case", ARGUMENTS)
def test_results_are_gfortrans(run_import, tmp_path, case):
    compare(run_import, tmp_path, case, RUNS if case in ("cholesky.f90", "stencil.f") else RUNS[::2])


@pytest.mark.parametrize(("order", "iname"), [("F", "i"), ("C", "j")])
def test_auto_lays_threads_along_the_cells_that_are_neighbours(run_import, tmp_path, order, iname):
    (tmp_path / "f.f90").write_text("subroutine f(n, a)\nreal a(n, n)\na = 2 * a\nend\n")
    run_import("f.f90", "-o", "f.knl")
    report = polyc.load(tmp_path / "f.knl").explain(arguments={"a": np.zeros((1024, 1024), "f4", order)})
    assert re.search(r"for ([ij])\w* in \S+ +\[l\.0\]", report)[1] == iname


@pytest.mark.gpu
@pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")
@pytest.mark.parametrize("case", ["cholesky.f90", "stencil.f"])
def test_results_on_a_gpu(run_import, tmp_path, case):
    compare(run_import, tmp_path, case, [("auto", "cuda")])
