"""The shipped attention kernels give what their definitions give in f64."""

from pathlib import Path

import numpy as np
import pytest

import polyc

from .references import KERNELS, assert_close, attention, causal, gradients, inputs, weights_of

ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]


@pytest.fixture(params=["emu", pytest.param("cuda", marks=ON_GPU)])
def device(request):
    return request.param


def run(device, arguments, kernel="attention", file="attention.knl", **options):
    out = np.full_like(arguments["q"], np.nan)
    polyc.load(KERNELS / file, kernel=kernel, **options).on(device)(**arguments, out=out)
    return out


@pytest.mark.parametrize(
    ("shape", "schedule"),
    [
        ((2, 1, 140, 290, 128), None),
        ((1, 1, 70, 70, 256), None),
        ((2, 2, 130, 200, 64), "in_warps"),
        ((2, 1, 9, 21, 24), None),
        ((1, 1, 7, 37, 64), "any_size"),  # The first rows have no key in the last tile.
    ],
)
def test_any_lengths_and_large_logits(device, shape, schedule):
    arguments = inputs(*shape, spread=20)
    assert_close(run(device, arguments, schedule=schedule), attention(**arguments))


def test_on_the_cpu():
    arguments = inputs(2, 1, 70, 90, 16, batch=2, spread=20)
    assert_close(run("cpu", arguments), attention(**arguments))


def test_views_with_the_heads_inside_and_the_lse(device):
    arguments = {
        name: array.swapaxes(1, 2).copy().swapaxes(1, 2) for name, array in inputs(2, 2, 33, 33, 64, batch=2).items()
    }
    lse = np.zeros((2, 2, 33), np.float32)
    assert_close(run(device, arguments | {"lse": lse}, "attention_with_lse"), attention(**arguments))
    np.testing.assert_allclose(lse, weights_of(arguments["q"], arguments["k"])[1], atol=1e-4)


STARTS = np.repeat(np.int32([0, 7, 150]), [7, 143, 120])
VARIANTS = {
    "unmasked": ({}, lambda logits, i, j: logits),
    "window": ({"window": 100}, lambda logits, i, j: causal(np.where(i - j < 100, logits, -np.inf), i, j)),
    "alibi": ({"slopes": np.float32([0.05])}, lambda logits, i, j: causal(logits + 0.05 * (j - i), i, j)),
    "capped": ({"cap": 2.0}, lambda logits, i, j: causal(2 * np.tanh(logits / 2), i, j)),
    "packed": ({"starts": STARTS[None]}, lambda logits, i, j: causal(np.where(j >= STARTS[i], logits, -np.inf), i, j)),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants(device, name):
    more, modified = VARIANTS[name]
    arguments = inputs(1, 1, 270, 270, 64, spread=3)
    assert_close(run(device, arguments | more, f"{name}_attention"), attention(**arguments, modified=modified))


def test_gradients(device):
    arguments = inputs(2, 1, 136, 150, 64)
    out_grad = np.random.default_rng(0).standard_normal(arguments["q"].shape).astype(np.float16)
    found = {f"{name}_grad": np.full_like(array, np.nan) for name, array in arguments.items()}
    polyc.load(KERNELS / "attention_backward.knl").on(device)(
        **arguments,
        **found,
        out=attention(**arguments).astype(np.float16),
        lse=weights_of(arguments["q"], arguments["k"])[1].astype(np.float32),
        out_grad=out_grad,
    )
    for name, wanted in gradients(**arguments, out_grad=out_grad).items():
        assert_close(found[name], wanted)


def test_decoding_reads_only_the_keys_of_each_sequence(device):
    lengths, page = np.int32([1, 203]), 16
    dense = inputs(3, 1, 1, 13 * page, 64, batch=2, spread=5)
    table = np.random.default_rng(0).permutation(26).astype(np.int32).reshape(2, 13)
    cache = {name: np.empty((26, page, 1, 64), np.float16) for name in "kv"}
    for name, pages in cache.items():
        filled = np.where(np.arange(13 * page)[:, None] < lengths[:, None, None, None], dense[name], np.nan)
        pages[table] = filled.reshape(2, 13, page, 1, 64)
    table[0, 1:] = -1
    arguments = cache | {"q": dense["q"][:, :, 0], "table": table, "lengths": lengths}
    wanted = attention(
        **dense, modified=lambda logits, i, j: np.where(j < lengths[:, None, None, None], logits, -np.inf)
    )
    assert_close(run(device, arguments, "paged_attention", "paged_attention.knl"), wanted[:, :, 0])


def test_auto_merges_the_parts_that_a_kernel_makes_itself(device):
    """With more rows for each key than one warp takes."""
    function = polyc.load(Path(__file__).with_name("in_parts.knl"), schedule="auto")
    source = function.compile(parameters={"parts": 3})
    assert "multiply_in_warp" in source
    assert "block (16, 1, 1)" in source
    arguments = inputs(20, 1, 1, 3 * 32, 64, spread=5)
    out = np.full((20, 64), np.nan, np.float16)
    function.on(device)(q=arguments["q"][0, :, 0], k=arguments["k"][0, 0], v=arguments["v"][0, 0], out=out)
    assert_close(out, attention(**arguments)[0, :, 0])
