"""The tiles that auto_schedule proposes for large contractions are right at awkward sizes."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import polyc

TEXT = Path(__file__).with_name("products.knl").read_text("utf-8")
BODIES = dict(re.findall(r"^kernel (\w+)$(.*?)^end", TEXT, re.M | re.S))
TYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]


def sizes_of(function, n, m):
    return {name: size for name, size in [("n", n), ("m", m)] if name in function.arguments}


def assert_same(function, reference, sizes):
    """Small whole numbers make each sum exact, in any order."""

    def results(one):
        generator = np.random.default_rng(0)
        arrays = {
            name: generator.integers(-2, 3, [eval(extent, {}, sizes) for extent in info.shape]).astype(TYPES[info.type])
            for name, info in function.argument_info.items()
            if info.is_array
        }
        one(**arrays, **sizes)
        return arrays

    np.testing.assert_equal(results(function), results(reference))


@functools.cache
def proposal_for(kernel):
    function = polyc.load_text(TEXT, kernel=kernel, schedule="auto")
    return function.compile("schedule", parameters=sizes_of(function, 1000, 1000))


@pytest.mark.parametrize("kernel", BODIES)
def test_proposal(kernel):
    assert "refused" not in proposal_for(kernel)
    for text in re.findall(r"# plan: (.*)", BODIES[kernel]):
        assert text in proposal_for(kernel)


@pytest.mark.parametrize(
    ("kernel", "device"),
    [("rank_two_update", "emu"), ("triangular", "emu")]
    + [pytest.param(one, "cuda", marks=needs_gpu) for one in BODIES],
)
def test_on_a_gpu(kernel, device):
    function = polyc.load_text(TEXT + proposal_for(kernel), kernel=kernel)
    for n, m in [(71, 37), (1, 1)] + [(260, 134), (131, 259)] * (device == "cuda"):
        # The larger sizes would take `ref` minutes.
        reference = polyc.load_text(TEXT, kernel=kernel, schedule="none").on("cpu" if device == "cuda" else "ref")
        assert_same(function.on(device), reference, sizes_of(function, n, m))


def test_on_a_cpu():
    function = polyc.load_text(TEXT, kernel="triangular", schedule="auto")
    sizes = sizes_of(function, 141, 70)
    assert "_tile" in function.compile("c", parameters=sizes)
    assert_same(function.on("cpu"), function.on("ref"), sizes)
