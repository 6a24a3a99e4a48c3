"""A differentiable call on PyTorch's tensors. Dynamo traces this, so it keeps to plain Python."""

from __future__ import annotations

import copy
from typing import Any

import torch

from ._errors import refusal
from ._pairing import Pairing, by_name
from ._tracing import is_compiling


def _own_copy(tensor: Any) -> Any:
    return tensor.clone(memory_format=torch.contiguous_format)


class _Call(torch.autograd.Function):  # type: ignore[misc]
    """It changes no tensor that is passed, since torch.compile cannot trace one that does."""

    @staticmethod
    def forward(ctx: Any, function: Pairing, names: tuple[str, ...], scalars: Any, *tensors: Any) -> Any:
        before = dict(zip(names, tensors))
        arguments = dict(before)
        for name in function.forward._outputs:
            if name in before:
                old = before[name]
                arguments[name] = old.new_empty(old.shape) if name in function._overwritten else old.clone()
        after = by_name(function.forward, function.forward(**arguments, **scalars))
        for name in function._updated:
            if name not in before:
                before[name] = torch.zeros_like(after[name])
        saved = function._saved(before, after)
        ctx.save_for_backward(*saved.values())
        if not is_compiling(torch):  # A NumPy array with no axes may change before the backward pass.
            scalars = {name: copy.copy(value) for name, value in scalars.items()}
        ctx.function, ctx.names, ctx.scalars, ctx.saved_names = function, names, scalars, tuple(saved)
        ctx.shapes = [tensor.shape for tensor in tensors]
        ctx.dtypes = [tensor.dtype for tensor in tensors]
        return tuple(after.values())

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> Any:
        function = ctx.function
        if torch.is_grad_enabled() and not is_compiling(torch):
            raise refusal("a backward kernel has no gradient of its own, so create_graph=True is refused")
        arrays = dict(zip(ctx.saved_names, ctx.saved_tensors))
        for name, seed in zip(function.forward._outputs, seeds):
            if name in function._seeds:
                dense = seed.to_dense().resolve_neg()
                arrays[name + "_grad"] = _own_copy(dense) if name in function._in_place else dense.contiguous()
        like = next(iter(arrays.values()))
        for name, shape, dtype in zip(ctx.names, ctx.shapes, ctx.dtypes):
            if function._gets_new_gradient(name, shape):
                allocate = torch.empty if name + "_grad" in function._overwritten else torch.zeros
                arrays[name + "_grad"] = allocate(shape, dtype=dtype, device=like.device)
        gradients = function._run_backward(arrays, ctx.scalars)
        return (None, None, None, *[gradients.get(name) for name in ctx.names])


def _with_kept_cells(function: Pairing, name: str, new: Any, arrays: dict[str, Any], scalars: Any) -> Any:
    def filled_run(number: int) -> Any:
        copies = {key: array.detach().clone() for key, array in arrays.items()}
        copies[name].fill_(number)
        return function.forward(**copies, **scalars)

    return torch.where(function._kept_cells(name, filled_run), arrays[name], new)


def _has_tangent(array: Any) -> bool:
    return isinstance(array, torch.Tensor) and torch.autograd.forward_ad.unpack_dual(array).tangent is not None


def call(function: Pairing, arrays: dict[str, Any], scalars: dict[str, Any]) -> Any:
    forward = function.forward
    if not is_compiling(torch) and any(map(_has_tangent, arrays.values())):
        raise refusal("a kernel is differentiated only in reverse mode, so the dual tensors of forward_ad are refused")
    passed = [name for name in forward._outputs if name in arrays]
    if not torch.is_grad_enabled() or not any(getattr(array, "requires_grad", False) for array in arrays.values()):
        results = forward(**arrays, **scalars)
        for name in passed:
            if not is_compiling(torch) and isinstance(arrays[name], torch.Tensor) and not arrays[name].is_inference():
                torch.autograd.graph.increment_version(arrays[name])
        return results
    inputs = {}
    for name, array in arrays.items():
        if not isinstance(array, torch.Tensor):
            raise refusal(f"autograd can record the call only if '{name}' is a tensor, not {type(array).__name__}")
        is_first_value = name in forward._outputs and name not in function._updated
        will_change = any(array is arrays[output] for output in passed)
        if is_first_value:
            inputs[name] = array.detach()
        else:
            inputs[name] = array.clone() if will_change and name in function._needed else array
    # Dynamo takes no tensor twice.
    tensors = list(inputs.values())
    tensors = [one.view_as(one) if any(one is other for other in tensors[:i]) else one for i, one in enumerate(tensors)]
    outputs = dict(zip(forward._outputs, _Call.apply(function, tuple(inputs), scalars, *tensors)))
    for name in passed:
        if arrays[name].requires_grad and function._passes_through(name):
            outputs[name] = _with_kept_cells(function, name, outputs[name], arrays, scalars)
    for name in passed:
        outputs[name] = arrays[name].copy_(outputs[name])
    return forward._results(outputs)
