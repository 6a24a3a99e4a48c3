"""NF4 quantization and the fused product, against NumPy."""

from pathlib import Path

import numpy as np
import pytest

import polyc

KERNELS = Path(__file__).parents[2] / "kernels"
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
pytestmark = pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=needs_gpu)])


def dequantized(packed, absmax, blocksize):
    out = np.empty(2 * packed.size, "f4")
    polyc.load(KERNELS / "nf4_dequant.knl").on("ref")(
        packed=packed.ravel(), absmax=absmax.ravel(), out=out, blocksize=blocksize
    )
    return out.reshape(len(packed), -1)


def levels():
    return dequantized(np.arange(1, 256, 0x22, dtype="u1")[None], np.ones(1, "f4"), 16)[0]


@pytest.mark.parametrize(
    ("schedule", "blocksize", "dtype"), [(None, 64, "f2"), (None, 6, "f4"), (None, 4096, "f4"), ("streamed", 300, "f4")]
)
def test_quantize_takes_the_nearest_level(device, schedule, blocksize, dtype):
    w = np.random.default_rng(0).standard_normal((37, blocksize)).astype(dtype)
    packed, absmax = polyc.load(KERNELS / "nf4_quantize.knl", schedule=schedule).on(device)(w=w)
    np.testing.assert_array_equal(absmax, np.abs(w).max(-1))
    nearest = np.abs(w[..., None] / absmax[:, None, None] - levels()).min(-1)
    np.testing.assert_allclose(np.abs(dequantized(packed, absmax, blocksize) - w) / absmax[:, None], nearest, atol=1e-6)


def test_quantize_rounds_a_midpoint_down_and_keeps_zeros(device):
    midpoints = ((levels()[:-1].astype("f8") + levels()[1:]) / 2).astype("f4")
    w = np.zeros((3, 16), "f4")
    w[0], w[1] = [*midpoints, 1], [*np.nextafter(midpoints, np.float32(1)), -1]
    packed, absmax = polyc.load(KERNELS / "nf4_quantize.knl").on(device)(w=w)
    np.testing.assert_array_equal(dequantized(packed, absmax, 16), [levels(), np.roll(levels(), -1), np.zeros(16)])


@pytest.mark.parametrize(
    ("schedule", "shape", "blocksize"),
    [(None, (7, 4160), 64), (None, (2, 16), 16), (None, (0, 64), 32), ("any_size", (9, 576), 48)],
)
def test_matvec_equals_dequantizing_first(device, schedule, shape, blocksize):
    random = np.random.default_rng(0)
    rows, cols = shape
    packed = random.integers(256, size=(rows, cols // 2), dtype="u1")
    absmax, x = random.random((rows, cols // blocksize), "f4"), random.standard_normal(cols, "f4")
    matvec = polyc.load(KERNELS / "nf4_matvec.knl", schedule=schedule).on(device)
    expected = dequantized(packed, absmax, blocksize).astype("f8") @ x if rows else []
    np.testing.assert_allclose(matvec(packed=packed, absmax=absmax, x=x, blocksize=blocksize), expected, atol=1e-4)
