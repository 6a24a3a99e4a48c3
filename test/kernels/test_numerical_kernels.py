"""The dense, stencil and sparse kernels of kernels/, against NumPy."""

from pathlib import Path

import numpy as np
import pytest

import polyc

KERNELS = Path(__file__).parents[2] / "kernels"
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
pytestmark = pytest.mark.parametrize("device", ["cpu", "emu", pytest.param("cuda", marks=needs_gpu)])


def load(name, device, schedule=None):
    return polyc.load(KERNELS / f"{name}.knl", schedule=schedule).on(device)


def normal(*shapes, dtype="f4"):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize(
    ("n", "m", "p", "dtype"), [(128, 256, 64, "f4"), (131, 5, 35, "f2"), (4, 4, 0, "f4"), (70, 100, 40, "f8")]
)
def test_matmul(device, n, m, p, dtype):
    a, b = (matrix.round() for matrix in normal((n, p), (p, m), dtype=dtype))
    np.testing.assert_array_equal(load("matmul", device)(a=a, b=b), a.astype("f8") @ b)


@pytest.mark.parametrize("shape", [(35, 11, 136), (3, 3, 3), (2, 9, 9)])
def test_stencil_keeps_the_faces(device, shape):
    u, out = normal(shape, shape)
    expected = out.copy()
    sides = sum(np.roll(u, step, axis) for step in (-1, 1) for axis in range(3))
    expected[1:-1, 1:-1, 1:-1] = (0.5 * u + 0.25 * sides)[1:-1, 1:-1, 1:-1]
    load("stencil_3d", device)(u=u, out=out, center=0.5, side=0.25)
    np.testing.assert_allclose(out, expected, atol=1e-5)


@pytest.mark.parametrize("schedule", ["node_per_thread", "any_order"])
def test_dg_gradient(device, schedule):
    d, j, u = normal((3, 20, 20), (110, 3, 3), (110, 20), dtype="f8")
    got = load("dg_gradient", device, schedule)(derivative=d, inverse_jacobian=j, u=u)
    np.testing.assert_allclose(got, np.einsum("exr,rji,ej->xei", j, d, u), atol=1e-11)


@pytest.mark.parametrize("density", [0.02, 0.6])
def test_csr_matvec(device, density):
    dense, x = normal((70, 90), 90)
    dense *= np.random.default_rng(1).random(dense.shape) < density
    rows, columns = dense.nonzero()
    starts = np.searchsorted(rows, range(71)).astype("i4")
    got = load("csr_matvec", device)(starts=starts, columns=columns.astype("i4"), values=dense[rows, columns], x=x)
    np.testing.assert_allclose(got, dense @ x, atol=1e-4)


def test_histogram_adds_to_the_counts(device):
    samples = np.random.default_rng(0).integers(256, size=70_001).astype("u1")
    counts = np.arange(256, dtype="i4")
    load("histogram", device)(samples=samples, counts=counts)
    np.testing.assert_array_equal(counts, np.arange(256) + np.bincount(samples))
