"""Each file in c/ defines the function that it is named after, as people write them.

Its first line is a comment in Python: the arguments in order, and then the names of the outputs. `r(SHAPE)` is a random
array of doubles, which is passed with the shape that the C caller has, flat or not.
"""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc

SOURCES = sorted((Path(__file__).parent / "c").glob("*.c"))
SIZES = {"n", "m", "k", "h", "w"}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("c") / "all.so"
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", *SOURCES, "-lm", "-o", built], check=True)
    return ctypes.CDLL(str(built))


def inputs_of(source):
    random = np.random.default_rng(0)
    return eval(source.read_text().splitlines()[0][3:], {"np": np, "r": lambda *shape: random.random(shape) + 0.5})


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
@pytest.mark.parametrize(("schedule", "device"), [("none", "ref"), pytest.param("auto", "cuda", marks=pytest.mark.gpu)])
def test_gives_what_c_gives(source, schedule, device, library, run_import):
    if device == "cuda" and not polyc.has_gpu():
        pytest.skip("there is no GPU")
    (expected, outputs), (actual, _) = inputs_of(source), inputs_of(source)
    getattr(library, source.stem)(
        *(ctypes.c_void_p(v.ctypes.data) if isinstance(v, np.ndarray) else v for v in expected.values())
    )
    text = run_import(source, "--function", source.stem).stdout
    polyc.load_text(text, schedule=schedule).on(device)(**actual)
    for name in outputs:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-9, err_msg=text)
    sizes = SIZES & actual.keys()
    large = {name: 1 << 24 // len(sizes) for name in sizes}
    assert "blockIdx" in polyc.load_text(text, schedule="auto").compile(parameters=large), text
