"""Explaining a call from Python."""

import json

import numpy as np
import pytest

import polyc


@pytest.fixture
def twice():
    kernel = polyc.make_kernel("{ [i] : 0 <= i < n }", "out[i] = 2*a[i]", name="twice")
    return polyc.distribute(kernel, "i", [(None, "g.0"), (32, "l.0"), (4, "vec")])


def load_of(report):
    (load,) = (access for access in json.loads(report)["launches"][0]["accesses"] if access["kind"] == "load")
    return load["bytes"], load["width"], load["width_limit"]


def test_arrays_give_their_types_sizes_and_alignment(twice):
    a = np.zeros(257, "f4")
    assert load_of(twice.explain("json", arguments={"a": a[:256]})) == (1024, 16, "hardware")
    assert load_of(twice.explain("json", arguments={"a": a[1:]})) == (1024, 4, "alignment")
    assert load_of(twice.explain("json", types={"a": "f16"}, arguments={"n": 256})) == (512, 8, "few lanes")


def test_the_formats(twice):
    assert "on a100" in twice.explain(card="a100")
    page = twice.explain("html")
    assert page.startswith("<!DOCTYPE html>")
    assert "out[i] = 2*a[i]" in page
    with pytest.raises(polyc.RefusedError, match="the formats are"):
        twice.explain("pdf")
