"""Factors of 4-bit codes, which reach the tensor cores through a table for each byte."""

import numpy as np
import pytest

import polyc

ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]

INT4 = """
kernel int4
    domain { [i, j, k] : 0 <= i < 8 and 0 <= j < 16 and 0 <= k < 32 }
    arg x : f16[8, 32]
    arg packed : u8[16, 16]
    y[i, j] = sum(k, f16(FACTOR) * x[i, k])
end
schedule one_warp for int4
    distribute("j", [(2, "ilp"), (8, "l.1")])
    distribute("i", [(4, "l.0"), (2, "vec")])
    add_prefetch("packed", "j_step, j_thread, k", temporary_address_space="local")
    use_tensor_cores("k", instruction="mma.sync")
end
"""
CODE = "(packed[j, k // 2] >> 4 * (k & 1) & 15)"


@pytest.mark.parametrize(
    ("factor", "has_table"),
    [
        (f"{CODE} - 8", True),
        (f"{CODE} - j", False),
        (f"{CODE} * (k % 4)", False),
        (f"100 // {CODE}", False),
        ("packed[j, k % 16] & 15", False),
    ],
)
def test_only_a_function_of_one_byte_is_looked_up(factor, has_table):
    assert ("polyc::look_up" in polyc.load_text(INT4.replace("FACTOR", factor)).compile()) == has_table


@pytest.mark.parametrize(("m", "blocks"), [(64, 2), (7, 8), (12288, 3)])
def test_linear_4bit_takes_less_than_a_tile(m, blocks):
    linear = polyc.load(polyc.KERNELS / "linear_4bit.knl")
    assert "polyc::look_up" not in linear.compile(types={"T": "f16"}, parameters={"n": 16, "m": m, "blocks": blocks})


@pytest.mark.parametrize(
    ("device", "n", "m", "p", "schedule"),
    [
        ("emu", 3, 20, 576, "in_warps"),
        pytest.param("cuda", 1, 4096, 1024, "in_warps", marks=ON_GPU),
        pytest.param("cuda", 19, 1000, 576, "in_warps", marks=ON_GPU),
        pytest.param("cuda", 21, 12300, 320, None, marks=ON_GPU),
    ],
)
def test_linear_4bit(device, n, m, p, schedule):
    random = np.random.default_rng(0)
    levels = random.permutation(16).astype("f4") / 8 - 1
    packed = random.integers(256, size=(m, p // 2), dtype="u1")
    absmax = random.uniform(0.5, 2, (m, p // 64)).astype("f4")
    x, addend = (random.integers(-2, 3, (n, length)).astype("f2") for length in (p, m))
    weights = levels[np.stack([packed >> 4, packed & 15], -1).reshape(m, p)] * absmax.repeat(64, 1)
    linear = polyc.load(polyc.KERNELS / "linear_4bit.knl", schedule=schedule).on(device)
    found = linear(x=x, packed=packed, absmax=absmax, levels=levels, addend=addend)
    np.testing.assert_allclose(found, x @ weights.T + addend, rtol=1e-3, atol=1e-3)
