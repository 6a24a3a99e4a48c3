"""Independent points in short odd rows get vectors that reach from row to row."""

import numpy as np
import pytest

import polyc

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
IMAGES = """
kernel images
    domain {{ [b, c, i, j] : 0 <= b < batch and 0 <= c < channels and 0 <= i, j < side }}
    arg x, y : f16[batch, channels, side, side]
    arg gain : f32[channels]
    arg bias : f32[side, side]
    {}
end
"""
BODIES = {
    "scale": "y[b, c, i, j] = maximum(x[b, c, i, j] * gain[c], bias[j, i])",
    "temporary": "<> own = gain[c] + b\n<> twice = 2 * own\ny[b, c, i, j] = x[b, c, i, j] * twice + bias[i, j]",
}
LARGE = {"batch": 256, "channels": 2048, "side": 7}


@pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("body", BODIES)
def test_runs(body, device):
    text = IMAGES.format(BODIES[body])
    proposal = polyc.load_text(text, schedule="auto").compile("schedule", parameters=LARGE)
    assert 'join_inames("c, i, j"' in proposal
    function = polyc.load_text(text + proposal)
    assert "load_input<16>" in function.compile(parameters=LARGE)

    generator = np.random.default_rng(0)
    for channels in (104, 3):
        shapes = {"x": (2, channels, 7, 7), "gain": channels, "bias": (7, 7)}
        inputs = {name: generator.integers(-9, 9, shape).astype("f4") for name, shape in shapes.items()}
        inputs["x"] = inputs["x"].astype("f2")
        np.testing.assert_array_equal(function.on(device)(**inputs), function.on("ref")(**inputs))


def test_a_condition_on_the_place_keeps_the_rows():
    text = IMAGES.format("y[b, c, i, j] = x[b, c, i, j] * gain[c] + bias[i, j] if j <= i else 0")
    assert "joined" not in polyc.load_text(text, schedule="auto").compile("schedule", parameters=LARGE)
