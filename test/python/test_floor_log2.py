"""On a GPU, floor(log2(x)) comes from the bits of x."""

import numpy as np
import pytest

import polyc

KERNEL = """kernel exponents
    domain { [i] : 0 <= i < n }
    arg x : f32[n]
    plain[i] = floor(log2(x[i]))
    clamped[i] = maximum(floor(log2(x[i])), -6)
end"""
on_gpu = pytest.param(
    "cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
)


@pytest.mark.parametrize("device", ["emu", on_gpu])
def test_it_is_exact_around_each_power_of_two(device):
    powers = np.ldexp(1.0, np.arange(-149, 128)).astype("f4")
    odd = np.array([0, -0.0, -1, -1e-40, np.inf, -np.inf, np.nan], "f4")
    x = np.concatenate([powers, np.nextafter(powers, np.float32(0)), np.nextafter(powers, np.float32(np.inf)), odd])
    plain, clamped = np.empty_like(x), np.empty_like(x)
    polyc.load_text(KERNEL).on(device)(x=x, plain=plain, clamped=clamped)
    with np.errstate(all="ignore"):
        expected = np.floor(np.log2(x.astype("f8")))
    np.testing.assert_array_equal(plain, expected)
    np.testing.assert_array_equal(clamped, np.fmax(expected, -6))
