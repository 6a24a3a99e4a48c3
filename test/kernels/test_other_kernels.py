"""The rest of kernels/, against NumPy."""

from pathlib import Path

import numpy as np
import pytest

import polyc

KERNELS = Path(__file__).parents[2] / "kernels"
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
pytestmark = [
    pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=needs_gpu)]),
    pytest.mark.parametrize(
        ("shape", "dtype"), [((3, 1), "f4"), ((70, 136), "f2"), ((5, 1031), "f4"), ((2, 70000), "f2")]
    ),
]


def normal(shape, dtype, seed):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_close(got, expected):
    tolerance = 2e-3 if got.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(got, expected, tolerance, tolerance * np.abs(expected).mean() + 1e-7)


def test_rms_norm(device, shape, dtype):
    x, weight = normal(shape, dtype, 0), normal(shape[1], dtype, 1)
    exact = x.astype("f8")
    expected = exact / np.sqrt((exact**2).mean(-1, keepdims=True) + 0.5) * weight
    assert_close(polyc.load(KERNELS / "rms_norm.knl").on(device)(x=x, weight=weight, eps=0.5), expected)


def test_softmax_backward(device, shape, dtype):
    y, dy = np.abs(normal(shape, dtype, 0)) / np.sqrt(shape[1]).astype(dtype), normal(shape, dtype, 1)
    expected = y * (dy - (y.astype("f8") * dy).sum(-1, keepdims=True))
    assert_close(polyc.load(KERNELS / "softmax_backward.knl").on(device)(y=y, dy=dy), expected)


def test_transpose(device, shape, dtype):
    transpose = polyc.load(KERNELS / "transpose.knl").on(device)
    for a in normal(shape, dtype, 0), normal((264, 136), dtype, 1):
        np.testing.assert_array_equal(transpose(a=a), a.T)
