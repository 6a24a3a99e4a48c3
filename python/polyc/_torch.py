"""Under PyTorch's tracers, a call becomes a custom operator, which is registered when it is first traced."""

from __future__ import annotations

import functools
import hashlib
import re
from typing import Any, NamedTuple

import torch

from . import _native
from ._caller import FUNCTIONS, Caller
from ._errors import refusal
from ._frameworks import View, type_code
from ._library import version
from ._tracing import is_compiling, is_differentiating, is_recording
from ._values import to_number

_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


class NewArray(NamedTuple):
    """An array that a call lacks."""

    name: str
    type_name: str
    shape: tuple[int, ...]


def _example(number: Any) -> Any:
    """The value that a symbol has in the call that is being traced. Asking for it adds no guard."""
    if not isinstance(number, _SYMBOLS):
        return number
    if number.node.hint is None:
        raise refusal("a size that depends on data is not known in time to allocate an output; pass the outputs")
    return number.node.hint


def _integer_symbols(arguments: dict[str, Any]) -> list[Any]:
    groups = (value.shape if isinstance(value, torch.Tensor) else [value] for value in arguments.values())
    return [number for group in groups for number in group if isinstance(number, torch.SymInt)]


def _lacking(function: Caller, arguments: dict[str, Any]) -> list[NewArray]:
    examples = {}
    for name, value in arguments.items():
        if name not in function._arrays:
            examples[name] = _example(value)
            continue
        try:
            examples[name] = View(type_code(value.dtype), tuple(map(_example, value.shape)))
        except ValueError as problem:
            raise refusal(f"'{name}' {problem}") from None
    for symbol in _integer_symbols(arguments):
        bool(-(2**31) <= symbol < 2**31)  # Ties the graph to whether it is an i32, which types can follow from.
    return [NewArray(*array) for array in _native.lacking(function, examples)]


def _symbolic_shape(function: Caller, arguments: dict[str, Any], array: NewArray) -> list[Any]:
    """In the arguments' own sizes if it is declared with their extents, so that one graph serves all sizes."""
    infos = function._description.arguments
    extents: dict[tuple[str, bool], list[Any]] = {}  # The axes that each stands for, by whether it is a batch.
    for name, value in arguments.items():
        info = infos[name]
        if not info.is_array:
            extents[name, False] = [value]
            continue
        batch_rank = value.dim() - len(info.shape) + 1 if info.has_batch_axes else 0
        if info.has_batch_axes:
            extents.setdefault((info.shape[0], True), list(value.shape[:batch_rank]))
        for extent, size in zip(info.shape[info.has_batch_axes :], value.shape[batch_rank:]):
            extents.setdefault((extent, False), [size])
    shape = []
    for axis, extent in enumerate(infos[array.name].shape):
        is_batch = axis == 0 and infos[array.name].has_batch_axes
        shape += extents.get((extent, is_batch), [int(extent) if extent.isdecimal() else None])
    if all(size is not None for size in shape) and tuple(map(_example, shape)) == array.shape:
        return shape
    for symbol in _integer_symbols(arguments):
        int(symbol)  # Ties the graph to its present value.
    return list(array.shape)


@functools.cache
def _register(function: Caller, passed: tuple[str, ...]) -> str:
    """The operator takes the arguments that are `passed`, and returns the outputs that are not."""
    returned = [name for name in function.outputs if name not in passed]
    mutated = [f"arg{i}" for i, name in enumerate(passed) if name in function.outputs]
    parameters = ", ".join(
        f"Tensor(a{i}!) arg{i}"
        if name in function.outputs
        else f"{'Tensor' if name in function._arrays else 'Scalar'} arg{i}"
        for i, name in enumerate(passed)
    )
    # PyTorch's caches on disk know an operator by its name alone.
    meaning = (version(), function._handle.recipe, function._description.text, passed)
    digest = hashlib.sha256(ascii(meaning).encode()).hexdigest()[:16]
    operator_name = f"{re.sub('[^A-Za-z0-9]', '_', function.name)}_{digest}_{function._token}"

    def as_results(tensors: list[Any]) -> Any:
        return tuple(tensors) if len(tensors) > 1 else tensors[0] if tensors else None

    def run(*values: Any) -> Any:
        arguments = dict(zip(passed, values))
        function._call(arguments)
        return as_results([arguments[name] for name in returned])

    def describe(*values: Any) -> Any:
        if not returned:
            return None
        arguments = dict(zip(passed, values))
        lacking = [array for array in _lacking(function, arguments) if array.name in returned]
        like = next(value for value in values if isinstance(value, torch.Tensor))
        return as_results(
            [
                like.new_empty(_symbolic_shape(function, arguments, array), dtype=getattr(torch, array.type_name))
                for array in lacking
            ]
        )

    schema = f"({parameters}) -> ({', '.join('Tensor' for _ in returned)})"
    torch.library.custom_op(f"polyc::{operator_name}", run, mutates_args=mutated, schema=schema).register_fake(describe)
    return operator_name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _operator_name(token: str, passed: tuple[str, ...]) -> str:
    return _register(FUNCTIONS[token], passed)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _warn_while_tracing(token: str) -> bool:
    FUNCTIONS[token]._warn_of_lost_gradient()
    return True


def _fits_an_operator(function: Caller, name: str, value: Any) -> bool:
    kinds = torch.Tensor if name in function._arrays else (int, float, complex, *_SYMBOLS)
    return name in function._names and (value is None or isinstance(value, kinds))


def _call_as_operator(function: Caller, arguments: dict[str, Any]) -> Any:
    passed = tuple(name for name in function._names if arguments.get(name) is not None)
    # Autograd sees no call outside a graph either.
    values = [arguments[name].detach() if name in function._arrays else arguments[name] for name in passed]
    results = getattr(torch.ops.polyc, _operator_name(function._token, passed))(*values)
    returned = [name for name in function._outputs if name not in passed]
    outputs = {**arguments, **dict(zip(returned, [results] if len(returned) == 1 else results or ()))}
    return function._results(outputs)


def _call_without_dynamo(function: Caller, arguments: dict[str, Any]) -> Any:
    if not is_recording(torch) or not any(isinstance(value, torch.Tensor) for value in arguments.values()):
        return function._call(arguments)
    plain = {}
    for name, value in arguments.items():
        if name not in function._names:
            raise function._unknown_argument(name)
        number = None if name in function._arrays else to_number(value)
        plain[name] = value if number is None else number
        if not _fits_an_operator(function, name, plain[name]):
            wanted = "a tensor" if name in function._arrays else "a number"
            raise refusal(f"PyTorch can trace the call only if '{name}' is {wanted}, not {type(value).__name__}")
    if not hasattr(torch.library, "custom_op"):
        raise refusal("tracing a call needs PyTorch 2.4 or later")
    return _call_as_operator(function, plain)


_call_outside_the_graph = torch.compiler.disable(_call_without_dynamo)


def call(function: Caller, arguments: dict[str, Any]) -> Any:
    """Dynamo traces this, so it keeps to plain Python."""
    if is_differentiating(torch, arguments):
        _warn_while_tracing(function._token)
    if not is_compiling(torch):
        return _call_without_dynamo(function, arguments)
    if all(_fits_an_operator(function, name, value) for name, value in arguments.items()):
        return _call_as_operator(function, arguments)
    return _call_outside_the_graph(function, arguments)
