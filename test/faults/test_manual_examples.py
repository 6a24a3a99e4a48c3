"""The manual's own examples are right on the inputs that users give them."""

import re
from pathlib import Path

import numpy as np
import pytest

import polyc

LANGUAGE = Path(__file__).resolve().parents[2] / "docs" / "language.md"


@pytest.mark.parametrize("masked", [slice(1, None, 2), slice(0, 70), slice(5, None)])
def test_the_online_softmax_survives_masked_logits(masked):
    definition = re.search(r"^ *rescaled\(.*?commutative\}", LANGUAGE.read_text("utf-8"), re.M | re.S)[0]
    kernel = polyc.make_kernel("{ [k] : 0 <= k < n }", definition + "\ntop, total = online_softmax(k, x[k], 1)")
    x = np.linspace(-1, 1, 96, dtype=np.float32)
    x[masked] = -np.inf
    for function in kernel.on("ref"), polyc.split_iname(kernel, "k", 32, inner_tag="l.0").on("emu"):
        total = dict(zip(function.outputs, function(x=x)))["total"]
        np.testing.assert_allclose(total, np.exp(x - x.max()).sum(), rtol=1e-5)
