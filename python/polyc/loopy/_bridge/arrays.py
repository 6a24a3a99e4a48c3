"""The arrays of one call: those that it passes, of any library, and those that it makes."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._errors import refusal
from ..._frameworks import GpuFramework, NumPy, framework_of
from ..._values import to_type_name


def is_opencl(value: Any, kind: str) -> bool:
    """`kind` is a class such as "array.Array". Whoever has one has imported PyOpenCL."""
    module, _, name = f"pyopencl.{kind}".rpartition(".")
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def dtype_of(value: Any) -> Any:
    """None for a type that NumPy lacks."""
    if not hasattr(value, "dtype"):
        return np.dtype(np.int32 if type(value) is int and -(2**31) <= value < 2**31 else type(value))
    try:
        return value.dtype if isinstance(value.dtype, np.dtype) else np.dtype(to_type_name(value.dtype) or "")
    except TypeError:
        return None


def is_dense(array: Any) -> bool:
    return bool(array.flags.c_contiguous if hasattr(array, "flags") else array.is_contiguous())


class Event:
    """The end of a call. On the CPU that has come when the call returns."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def wait(self) -> None:
        device = getattr(self._array, "device", None)
        if hasattr(device, "synchronize"):
            device.synchronize()  # type: ignore[union-attr]
        elif getattr(self._array, "is_cuda", False):
            sys.modules["torch"].cuda.synchronize(device)


class Arrays:
    """polyc has no OpenCL device, so a kernel sees copies of PyOpenCL's arrays in the host's memory."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue if is_opencl(queue, "CommandQueue") else None
        self._like: Any = np.empty(0)
        self._copies: dict[int, Any] = {}
        self._kinds: set[str] = set()

    def view(self, name: str, array: Any) -> Any:
        """As polyc takes it."""
        if is_opencl(array, "array.Array"):
            self._kinds.add("opencl")
            self._queue = self._queue or array.queue
            return self._copy_of(array)
        try:
            framework = framework_of(array.__class__)
        except ValueError as problem:
            raise refusal(f"'{name}' {problem}") from None
        if not isinstance(framework, (NumPy, GpuFramework)):
            raise refusal(f"'{name}' is a JAX array, which cannot be written in place; call polyc's own kernel")
        self._kinds.add("own")
        self._like = array
        return array

    def _copy_of(self, array: Any) -> Any:
        if array.size == 0:
            return np.empty(array.shape, array.dtype)
        # Views of one buffer share a copy, so that polyc sees where they overlap.
        buffer = array.base_data
        if id(buffer) not in self._copies:
            array.finish()
            self._copies[id(buffer)] = np.empty(buffer.size, np.uint8)
            sys.modules["pyopencl"].enqueue_copy(self._queue, self._copies[id(buffer)], buffer)
        return np.ndarray(array.shape, array.dtype, self._copies[id(buffer)], array.offset, array.strides)

    def new(self, dtype: Any, shape: Sequence[int], order: Sequence[int]) -> Any:
        """Zeros, with the axes in this order in memory, where the call's other arrays are."""
        framework = framework_of(self._like.__class__)
        stored = tuple(shape[axis] for axis in order)
        name = dtype if isinstance(framework, NumPy) else getattr(dtype, "name", dtype)
        array = framework.allocate(name, stored, self._like, True)
        is_in_order = list(order) == sorted(order)
        return array if is_in_order else framework.module.moveaxis(array, tuple(range(len(order))), tuple(order))

    def joined(self, name: str, pieces: Any, axes: Sequence[int], counts: Sequence[int]) -> Any:
        """One array for the separate ones of an argument with `sep` axes."""
        views = [self.view(name, piece) for piece in separate(name, pieces, counts)]
        module = framework_of(views[0].__class__).module
        whole = module.stack(views).reshape(*counts, *views[0].shape)
        return module.moveaxis(whole, tuple(range(len(axes))), tuple(axes))

    def written(self, array: Any, values: Any = None) -> Any:
        """For an array that was passed, once the kernel has run. `values` are its new ones, unless it has them."""
        if values is not None:
            self.view("", array)[...] = values
        if is_opencl(array, "array.Array") and array.size:
            sys.modules["pyopencl"].enqueue_copy(self._queue, array.base_data, self._copies[id(array.base_data)])
        return array

    def result(self, array: Any, is_new: bool, out_host: bool | None) -> Any:
        """As in Loopy, a new output is in the queue's memory, unless the call passed only arrays of the host."""
        stays = self._kinds == {"own"} if out_host is None else out_host
        if is_opencl(array, "array.Array"):
            return self._copy_of(array) if out_host else array
        if self._queue is None or stays or not is_new or not isinstance(array, np.ndarray):
            return array
        import pyopencl.array

        return pyopencl.array.to_device(self._queue, array if array.flags.forc else array.copy())

    def event(self) -> Any:
        is_on_host = isinstance(self._like, np.ndarray)
        return sys.modules["pyopencl"].enqueue_marker(self._queue) if self._queue and is_on_host else Event(self._like)


def separate(name: str, pieces: Any, counts: Sequence[int]) -> list[Any]:
    """The arrays in nested sequences, in C order."""
    found = []
    for index in itertools.product(*map(range, counts)):
        piece = pieces
        for position, count in zip(index, counts):
            if len(piece) != count:
                raise refusal(f"'{name}' takes {count} separate arrays, not {len(piece)}")
            piece = piece[position]
        found.append(piece)
    return found
