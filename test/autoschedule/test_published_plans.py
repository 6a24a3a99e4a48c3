"""Where the docs publish a time that rests on auto_schedule, its plan for Hopper is the one that was timed.

Only a GPU can tell whether another plan is slower. So golden/ holds the timed ones, and POLYC_REFRESH_GOLDEN=1 rewrites
those.
"""

import difflib
import os
import re
from pathlib import Path

import pytest

import polyc

ROOT = Path(__file__).resolve().parents[2]
GOLDEN = Path(__file__).with_name("golden")

# The benchmark that times a call, and the page that has the time.
AUTO = ("bench/measure.py --only auto", "docs/auto-scheduling.md")
PRODUCTS = ("bench/products.py", "docs/performance.md")
GRADIENTS = ("bench/gradients.py rms_norm", "docs/performance.md")
LLAMA = ("bench/llama.py", "docs/models.md")

BF16 = {"T": "bf16"}
CUBE = {"n": 4096, "m": 4096, "p": 4096}
WEIGHTS = {"m": 14336, "p": 4096}


def shipped(file, schedule, kernel=None):
    return lambda: polyc.load(ROOT / "kernels" / f"{file}.knl", kernel=kernel, schedule=schedule)


def calls():
    """Each is a name, what loads the function, its types, its sizes, and where it is timed."""
    for n in (1, 16, 64, 512):
        yield f"nf4_linear_{n}", shipped("nf4_linear", "fused"), BF16, {"n": n, **WEIGHTS, "blocksize": 64}, PRODUCTS
    for n in (16, 128):
        yield f"linear_{n}", shipped("linear", "any_size"), BF16, {"n": n, **WEIGHTS}, PRODUCTS
    with_bias = shipped("linear", "one_activation", "linear_with_bias")
    yield "linear_with_gelu", with_bias, BF16, {**CUBE, "activation": 2}, PRODUCTS
    yield "scaled_linear", shipped("scaled_linear", "any_size"), {**BF16, "Q": "f8e4m3"}, CUBE, PRODUCTS

    # A plan for attention takes seconds, so one call stands for the others and for paged_attention.knl.
    decoding = shipped("masked_attention", "any_size", "masked_decoding")
    yield "masked_decoding", decoding, BF16, {"batch": 1, "heads": 32, "key_heads": 8, "dim": 128, "keys": 1024}, LLAMA

    for batch, side, dtype in ((128, 1024, "f16"), (16, 4096, "f32"), (28, 1031, "f16")):
        sizes = {"batch": batch, "rows": side, "cols": side}
        yield f"causal_softmax_{side}_{dtype}", shipped("causal_softmax", "auto"), {"T": dtype}, sizes, AUTO
    yield "nf4_dequant", shipped("nf4_dequant", "auto"), BF16, {"n": 4096 * 14336, "blocksize": 64}, AUTO
    for file in ("rms_norm", "transpose"):
        for rows, cols, dtype in ((16384, 4096, "f32"), (65536, 1024, "f16")):
            yield f"{file}_{cols}_{dtype}", shipped(file, "auto"), {"T": dtype}, {"rows": rows, "cols": cols}, AUTO

    def gradient():
        return polyc.gradient(polyc.load(ROOT / "kernels" / "rms_norm.knl"))

    yield "rms_norm_gradient", gradient, BF16, {"rows": 16384, "cols": 4096}, GRADIENTS


CALLS = {name: call for name, *call in calls()}


@pytest.mark.parametrize("name", CALLS)
def test_the_plan_is_the_one_that_was_timed(name):
    load, types, sizes, (benchmark, page) = CALLS[name]
    proposal = load().compile("schedule", types=types, parameters=sizes, arch="sm_90")
    heading = "# " + ", ".join(f"{key}={value}" for key, value in {**types, **sizes}.items())
    # The cost model may change its estimate, as long as it makes the same choice.
    proposed = heading + "\n" + re.sub(r"\n *# Estimate: .*\n", "", proposal)

    golden = GOLDEN / f"{name}.schedule"
    if "POLYC_REFRESH_GOLDEN" in os.environ:
        golden.write_text(proposed, "utf-8")
    timed = golden.read_text("utf-8") if golden.exists() else ""
    if proposed != timed:
        diff = difflib.unified_diff(
            timed.splitlines(True), proposed.splitlines(True), str(golden.relative_to(ROOT)), "proposed now"
        )
        pytest.fail(
            f"auto_schedule no longer proposes the plan whose time is in {page}.\n\n{''.join(diff)}\n"
            f"Rerun {benchmark} on a Hopper GPU, with this change and without it.\n"
            "If the new plan is no slower, update that page, and then the stored plan:\n"
            f"    POLYC_REFRESH_GOLDEN=1 .venv/bin/python -m pytest {Path(__file__).resolve().relative_to(ROOT)}",
            pytrace=False,
        )
