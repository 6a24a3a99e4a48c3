"""A differentiable call on JAX's arrays."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp

from ._pairing import Pairing, by_name


def call(function: Pairing, arrays: dict[str, Any], scalars: dict[str, Any]) -> Any:
    forward = function.forward
    layouts = {name: (array.shape, array.dtype) for name, array in arrays.items()}

    def run(given: dict[str, Any]) -> dict[str, Any]:
        return by_name(forward, forward(**given, **scalars))

    def run_and_save(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        after = run(given)
        cleared = {name: jnp.zeros_like(after[name]) for name in function._updated if name not in given}
        return after, function._saved({**given, **cleared}, after)

    def run_backward(saved: dict[str, Any], seeds: dict[str, Any]) -> tuple[dict[str, Any]]:
        inputs = (name for name, (shape, _) in layouts.items() if function._gets_new_gradient(name, shape))
        fresh = {f"{name}_grad": jnp.zeros(*layouts[name]) for name in inputs}
        given = {f"{name}_grad": jnp.asarray(seeds[name]) for name in function._seeds}
        gradients = function._run_backward({**saved, **fresh, **given}, scalars)
        return ({name: gradients.get(name) for name in layouts},)

    def filled_run(name: str, number: int) -> Any:
        return forward(**{**jax.lax.stop_gradient(arrays), name: jnp.full_like(arrays[name], number)}, **scalars)

    differentiable = jax.custom_vjp(run)
    differentiable.defvjp(run_and_save, run_backward)
    outputs = differentiable(arrays)
    for name, array in arrays.items():
        if function._passes_through(name) and isinstance(array, jax.core.Tracer):
            kept = function._kept_cells(name, functools.partial(filled_run, name))
            outputs[name] = jnp.where(kept, array, outputs[name])
    return forward._results(outputs)
