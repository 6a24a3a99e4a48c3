"""What auto_schedule proposes for long, short and crossed rows, and that the printed schedule is right."""

import re
from pathlib import Path

import numpy as np
import pytest

import polyc

ROWS = Path(__file__).with_name("rows.knl")
CASES = [
    pytest.param(kernel, sizes.split(), arch, plan, id=f"{kernel}-{sizes}")
    for kernel, body in re.findall(r"^kernel (\w+)$(.*?)^end", ROWS.read_text("utf-8"), re.M | re.S)
    for sizes, arch, plan in re.findall(r"# at (.*) (sm_\w+): (.*)", body)
]
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]


@pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize(("kernel", "sizes", "arch", "plan"), CASES)
def test_proposal(kernel, sizes, arch, plan, device):
    largest = {name: int(value) for name, value in (size.split("=") for size in sizes)}
    proposal = polyc.load(ROWS, kernel=kernel, schedule="auto").compile(emit="schedule", parameters=largest, arch=arch)
    assert plan in proposal
    assert not re.search("refused|a bug", proposal)

    function = polyc.load_text(ROWS.read_text("utf-8") + proposal, kernel=kernel)
    # Long enough for several blocks, and with an edge in each direction.
    small = {"n": 2, "m": 20012} if largest["m"] > largest.get("n", 0) else {"n": 301, "m": min(largest["m"], 44)}
    generator = np.random.default_rng(0)
    inputs = {
        name: generator.random([small[extent] for extent in info.shape], "f4")
        for name, info in function.argument_info.items()
        if name not in function.outputs and info.is_array
    }
    found, expected = (function.on(where)(**inputs) for where in (device, "ref"))
    for one, other in zip(*(each if isinstance(each, tuple) else [each] for each in (found, expected))):
        np.testing.assert_allclose(one, other, 1e-3, 1e-5)
