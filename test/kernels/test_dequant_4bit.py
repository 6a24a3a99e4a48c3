"""kernels/dequant_4bit.knl: its results against NumPy, bit for bit, and its machine code."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc

DEQUANT = Path(__file__).parents[2] / "kernels" / "dequant_4bit.knl"
FP4_MAGNITUDES = np.float32([0, 0.0625, 8, 12, 4, 6, 2, 3]) / np.float32(12)
FP4_LEVELS = np.concatenate([FP4_MAGNITUDES, -FP4_MAGNITUDES])

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
devices = pytest.mark.parametrize("device", ["ref", "cpu", "emu", pytest.param("cuda", marks=needs_gpu)])
kernels = pytest.mark.parametrize("kernel", ["dequant_4bit", "dequant_4bit_nested"])


def random_scales(kernel, blocks, random):
    """The arguments that hold the scales, and the scales that they stand for."""
    if kernel == "dequant_4bit":
        absmax = random.random(blocks, "f4")
        return {"absmax": absmax}, absmax
    absmax = random.integers(256, size=blocks, dtype="u1")
    levels, groups = random.standard_normal(256, "f4"), random.random(-(-blocks // 256), "f4")
    arguments = {"absmax": absmax, "nested_levels": levels, "nested_absmax": groups, "nested_offset": 0.3}
    return arguments, levels[absmax] * groups[np.arange(blocks) // 256] + np.float32(0.3)


def check(dequant, kernel, n, blocksize, low_first, dtype):
    random = np.random.default_rng(n)
    packed = random.integers(256, size=(n + 1) // 2, dtype="u1")
    codes = np.stack([packed & 15, packed >> 4] if low_first else [packed >> 4, packed & 15], -1).ravel()[:n]
    arguments, scales = random_scales(kernel, -(-n // blocksize), random)
    out = np.full(n, np.nan, dtype)
    dequant(packed=packed, levels=FP4_LEVELS, out=out, blocksize=blocksize, low_first=low_first, **arguments)
    expected = (FP4_LEVELS[codes] * scales[np.arange(n) // blocksize]).astype(dtype)
    # As bytes, so that the sign of a zero counts.
    np.testing.assert_array_equal(out.view("u1"), expected.view("u1"))


@devices
@kernels
@pytest.mark.parametrize(("blocksize", "low_first", "dtype"), [(64, 0, "f4"), (64, 1, "f2"), (5, 1, "f4")])
def test_results_are_exact(device, kernel, blocksize, low_first, dtype):
    dequant = polyc.load(DEQUANT, kernel=kernel).on(device)
    for n in (0, 63, 256 * blocksize, 512 * blocksize + 1):
        check(dequant, kernel, n, blocksize, low_first, dtype)


@devices
@kernels
def test_a_block_size_and_an_order_that_are_not_fixed(device, kernel):
    dequant = polyc.load(DEQUANT, kernel=kernel, schedule="any_blocksize").on(device)
    for low_first in (0, 1):
        check(dequant, kernel, 5001, 6, low_first, "f4")


@kernels
@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
def test_each_wide_store_has_one_load_of_its_scale_and_nothing_is_fused(program, kernel, element):
    options = ["--kernel", kernel, "--type", f"T={element}", "--param=blocksize=64", "--param=low_first=0"]
    command = [program, "compile", DEQUANT, *options, f"--param=n={4096 * 4096}"]
    source = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert re.search(r"absmax_value\[i_step\] = absmax\[", source)
    assert not re.search(r"absmax\[[^]]*i_lane", source)
    ptx = subprocess.run([*command, "--emit", "ptx"], check=True, capture_output=True, text=True).stdout
    assert re.search(r"st\.global[\w.:]*\.v4\.[buf]32", ptx)
    assert ".local" not in ptx
    # The assembler may still fuse a multiplication that does not name its rounding.
    assert "fma." not in ptx
    assert ("mul.rn.f32" in ptx) == (kernel == "dequant_4bit_nested")
