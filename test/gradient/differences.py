"""Compares a derived kernel with finite differences of the kernel itself, in f64 on `ref`."""

import numpy as np

import polyc

STEP = 1e-6


def by_name(function, results):
    return dict(zip(function.outputs, [results] if len(function.outputs) == 1 else results))


def copies(arguments):
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}


def check_gradient(forward, arguments, backward=None):
    """`arguments` has the inputs and the scalars. Each input is moved in a random direction."""
    random = np.random.default_rng(1)
    forward = forward.on("ref")
    backward = backward or polyc.gradient(forward)
    outputs = by_name(forward, forward(**copies(arguments)))
    seeds = {name: random.normal(size=value.shape) for name, value in outputs.items() if value.dtype.kind == "f"}
    known = {**outputs, **arguments, **{f"{name}_grad": seed for name, seed in seeds.items()}}
    gradients = by_name(backward, backward(**copies({k: v for k, v in known.items() if k in backward.arguments})))

    def loss(name, change):
        moved = by_name(forward, forward(**copies({**arguments, name: arguments[name] + change})))
        return sum((moved[output] * seed).sum() for output, seed in seeds.items())

    inputs = [name for name, value in arguments.items() if isinstance(value, np.ndarray) and value.dtype.kind == "f"]
    assert sorted(gradients) == sorted(f"{name}_grad" for name in inputs)
    for name in inputs:
        direction = random.normal(size=arguments[name].shape)
        expected = (loss(name, STEP * direction) - loss(name, -STEP * direction)) / (2 * STEP)
        found = (gradients[f"{name}_grad"] * direction).sum()
        assert np.isfinite(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, err_msg=name)
