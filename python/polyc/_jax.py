"""Calls on JAX arrays. They never change, and XLA owns the stream, so a call is an operation that XLA calls back."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import jax

from . import _library
from ._caller import Caller
from ._errors import UnavailableError
from ._frameworks import ndarray_layout
from ._values import ABSENT, pack_address

try:
    from jax.experimental.buffer_callback import buffer_callback
except ImportError as error:
    raise UnavailableError(f"polyc: error: this JAX is too old for polyc: {error}") from error

_DLPACK_CPU = 1
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _address(buffer: Any) -> int:
    """A DLManagedTensor starts with it, and XLA adds no offset."""
    capsule = buffer.__dlpack__()
    return ctypes.c_uint64.from_address(_capsule_pointer(capsule, b"dltensor")).value


def _run(function: Caller, scalars: tuple[bytes, ...], buffers: dict[str, Any], context: Any) -> None:
    on_gpu = next(iter(buffers.values())).__dlpack_device__()[0] != _DLPACK_CPU
    layouts = {name: ndarray_layout(on_gpu, each.dtype, each.shape, None, False) for name, each in buffers.items()}
    values = list(scalars)
    for name, layout in layouts.items():
        values[function._slots[name][0]] = layout.head + pack_address(_address(buffers[name]))
    if on_gpu:
        function._run_on_gpu(values, context.stream)
    else:
        function._run_on_host(values)


@functools.lru_cache(maxsize=256)
def _operation(
    function: Caller, scalars: tuple[bytes, ...], arrays: tuple[tuple[Any, ...], ...], passed: tuple[str, ...]
) -> Any:
    """Takes the arrays that were `passed`. Returns the others and the outputs, by name."""
    types = {name: jax.ShapeDtypeStruct(shape, dtype) for name, shape, dtype in arrays}
    # What is refused inside the callback would surface later, as an error of JAX's.
    layouts = {name: ndarray_layout(False, dtype, shape, None, False) for name, shape, dtype in arrays}
    values = [
        layouts[name].head + pack_address(0) if name in layouts else scalars[i]
        for i, name in enumerate(function.arguments)
    ]
    function._schedule_on(_library.DEVICE_CPU if jax.default_backend() == "cpu" else _library.DEVICE_CUDA, values)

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


def call(function: Caller, arguments: dict[str, Any], values: list[bytes]) -> dict[str, Any]:
    """`arguments` has a jax.ShapeDtypeStruct for each array that was not passed. Returns the outputs, by name."""
    arrays = {name: arguments[name] for name in function._arrays}
    passed = {name: array for name, array in arrays.items() if not isinstance(array, jax.ShapeDtypeStruct)}
    scalars = tuple(ABSENT if name in arrays else value for name, value in zip(function.arguments, values))
    types = tuple((name, array.shape, array.dtype) for name, array in arrays.items())
    outputs: dict[str, Any] = _operation(function, scalars, types, tuple(passed))(passed)
    return outputs
