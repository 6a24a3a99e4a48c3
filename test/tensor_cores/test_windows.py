"""auto_schedule puts convolutions on the tensor cores, and they give NumPy's results."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import polyc

from .arrays import integers

ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
SIZES = {"ins": 40, "outs": 72, "rows": 19}

pytestmark = pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=ON_GPU)])


def convolve(kernel, device, cols=35, **arrays):
    function = polyc.load(Path(__file__).with_name("windows.knl"), kernel, "auto")
    assert "multiply_in_warp" in function.compile(
        parameters=SIZES | {"cols": cols} | ({"batch": 1} if arrays["x"].ndim == 4 else {})
    )
    function.on(device)(**arrays)
    return arrays["y"]


def test_channels_first_with_padding(device):
    x, w = integers(1, 40, 19, 40), integers(72, 40, 3, 3)
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    y = convolve("channels_first", device, 40, x=x.astype("f2"), w=w.astype("f2"), y=np.empty((1, 72, 19, 40), "f2"))
    np.testing.assert_array_equal(y, np.einsum("bcijde,ocde->boij", windows, w).astype("f2"))


def test_channels_last_with_bias(device):
    x, w, bias = integers(1, 21, 37, 40), integers(3, 3, 40, 72), integers(72)
    arrays = {"x": x.astype("f2"), "w": w.astype("f2"), "bias": bias.astype("f4"), "y": np.empty((1, 19, 35, 72), "f4")}
    expected = np.einsum("bijcde,deco->bijo", sliding_window_view(x, (3, 3), (1, 2)), w) + bias
    np.testing.assert_array_equal(convolve("channels_last_with_bias", device, **arrays), expected)


def test_integers_with_a_stride(device):
    x, w = integers(19, 40, 73), integers(72, 40, 5)
    y = convolve("strided_integers", device, x=x.astype("i1"), w=w.astype("i1"), y=np.empty((19, 72, 35), "i4"))
    np.testing.assert_array_equal(y, np.einsum("icjd,ocd->ioj", sliding_window_view(x, 5, 2)[:, :, ::2], w))
