"""block_recurrence, tile_through_time and tile_waves agree with `ref`, or refuse, and auto_schedule chooses them."""

import re
from pathlib import Path

import numpy as np
import pytest

import polyc

NESTS = Path(__file__).with_name("sequential_nests.knl")
SCHEDULES = re.findall(r"^schedule (\w+) for (\w+)$(.*?)^end", NESTS.read_text("utf-8"), re.M | re.S)
ACCEPTED = [(kernel, name) for name, kernel, body in SCHEDULES if "# refused" not in body]
REFUSED = [(kernel, name, why) for name, kernel, body in SCHEDULES for why in re.findall(r"# refused: (.*)", body)]
CHOICES = {"lu": "block_recurrence", "fields": "tile_through_time", "relaxation": "tile_waves"}
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]


def sizes_of(function, **sizes):
    return {name: size for name, size in sizes.items() if name in function.arguments}


def results(function, sizes):
    generator = np.random.default_rng(0)
    arrays = {
        name: generator.integers(1 << 32, size=[sizes[extent] for extent in info.shape], dtype=np.uint32)
        for name, info in function.argument_info.items()
        if info.is_array
    }
    function(**arrays, **sizes)
    return arrays


@pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize(("kernel", "name"), ACCEPTED)
def test_result(kernel, name, device):
    function = polyc.load(NESTS, kernel=kernel, schedule=name)
    for n, m, steps in [(1, 1, 1), (9, 5, 2), (19, 23, 6)]:
        sizes = sizes_of(function, n=n, m=m, steps=steps)
        np.testing.assert_equal(results(function.on(device), sizes), results(function.on("ref"), sizes))


@pytest.mark.parametrize(("kernel", "name", "why"), REFUSED)
def test_refusal(kernel, name, why):
    with pytest.raises(polyc.Error) as refusal:
        polyc.load(NESTS, kernel=kernel, schedule=name).compile()
    # The echoed source line holds the comment itself.
    assert why in str(refusal.value).splitlines()[0]


@pytest.mark.parametrize("kernel", CHOICES)
def test_auto_schedule_chooses_it(kernel):
    function = polyc.load(NESTS, kernel=kernel, schedule="auto")
    proposal = function.compile(emit="schedule", parameters=sizes_of(function, n=2047, m=2047, steps=511))
    assert CHOICES[kernel] in proposal
    assert "refused" not in proposal


@pytest.mark.gpu
@pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")
@pytest.mark.parametrize("kernel", CHOICES)
def test_proposal_on_a_gpu(kernel):
    function = polyc.load(NESTS, kernel=kernel, schedule="auto")
    sizes = sizes_of(function, n=531, m=415, steps=41)
    plain = polyc.load(NESTS, kernel=kernel, schedule="none")
    np.testing.assert_equal(results(function.on("cuda"), sizes), results(plain.on("cpu"), sizes))
