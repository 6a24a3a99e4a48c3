"""Calls on JAX arrays. They never change, and XLA owns the stream, so a call is an operation that XLA calls back."""

from __future__ import annotations

import functools
import pickle
from typing import Any

import jax

from . import _library, _native
from ._caller import Caller
from ._errors import UnavailableError
from ._frameworks import HOST, View, type_code
from ._values import to_scalar

try:
    from jax.experimental.buffer_callback import buffer_callback
except ImportError as error:
    raise UnavailableError(f"polyc: error: this JAX is too old for polyc: {error}") from error

_DLPACK_CPU = 1
_TYPE_NAMES = _native.type_names()


def _run(function: Caller, scalars: dict[str, Any], buffers: dict[str, Any], context: Any) -> None:
    device_type, number = next(iter(buffers.values())).__dlpack_device__()
    gpu = HOST if device_type == _DLPACK_CPU else number
    arguments = dict(scalars)
    for name, each in buffers.items():
        address = _native.dlpack_address(each.__dlpack__())
        arguments[name] = View(type_code(each.dtype), tuple(each.shape), address=address, gpu=gpu)
    if gpu == HOST:
        function._call(arguments)
    else:
        _native.launch(function, arguments, function._gpu_device, context.stream)


@functools.lru_cache(maxsize=256)
def _operation(function: Caller, pickled: bytes, arrays: tuple[tuple[str, View], ...], passed: tuple[str, ...]) -> Any:
    """Takes the arrays that were `passed`. Returns the others and the outputs, by name.

    The scalars are `pickled`, since 1 and 1.0 would be one key, as would 0.0 and -0.0.
    """
    scalars = pickle.loads(pickled)
    types = {
        name: jax.ShapeDtypeStruct(view.shape, jax.numpy.dtype(_TYPE_NAMES[view.type_code])) for name, view in arrays
    }
    # What is refused inside the callback would surface later, as an error of JAX's.
    device = _library.DEVICE_CPU if jax.default_backend() == "cpu" else _library.DEVICE_CUDA
    function._schedule_on(device, {**scalars, **dict(arrays)})

    results = [name for name in types if name in function.outputs or name not in passed]
    # A result that keeps some of its cells starts as an operand: XLA copies that, unless nothing else needs it.
    kept = [name for name in results if not function._description.arguments[name].is_overwritten]
    operands = kept + [name for name in passed if name not in results]

    def callback(context: Any, outputs: list[Any], *inputs: Any) -> None:
        _run(function, scalars, {**dict(zip(operands, inputs)), **dict(zip(results, outputs))}, context)

    run = buffer_callback(
        callback,
        [types[name] for name in results],
        vmap_method="sequential",
        input_output_aliases={i: results.index(name) for i, name in enumerate(kept)},
    )

    def operation(given: dict[str, Any]) -> dict[str, Any]:
        inputs = (
            given[name] if name in given else jax.numpy.zeros(types[name].shape, types[name].dtype) for name in operands
        )
        return dict(zip(results, run(*inputs)))

    # An output that is passed says where to run, even if its values are not needed.
    return jax.jit(operation, keep_unused=True)


def call(function: Caller, arguments: dict[str, Any]) -> dict[str, Any]:
    """`arguments` has a `View` for each array that was not passed. Returns the outputs, by name."""
    arrays = {name: arguments[name] for name in function._arrays}
    passed = {name: array for name, array in arrays.items() if not isinstance(array, View)}
    views = tuple(
        (name, View(type_code(array.dtype) if name in passed else array.type_code, array.shape))
        for name, array in arrays.items()
    )
    names = [name for name in function.arguments if name not in arrays and arguments.get(name) is not None]
    scalars = pickle.dumps({name: to_scalar(name, arguments[name]) for name in names})
    outputs: dict[str, Any] = _operation(function, scalars, views, tuple(passed))(passed)
    return outputs
