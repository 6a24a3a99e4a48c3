"""What differs between the array libraries. Whoever has one of a library's arrays has imported it."""

from __future__ import annotations

import functools
import importlib
import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Callable, NamedTuple

from ._errors import refusal
from ._library import TYPE_CODES

HOST = -1
"""Stands for the CPU where the number of a GPU is expected."""
XLA = -2
"""Stands for wherever JAX will run the call."""

_FAR_ADDRESS = 2**40
"""Beyond any offset, and below most memory."""


class View(NamedTuple):
    """Where an array's cells are. A call takes one for an array. A plain tuple is quicker to make."""

    type_code: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    """In cells, unless it is dense."""
    address: int = 0
    gpu: int = HOST
    is_read_only: bool = False


@functools.cache
def type_code(dtype: Any) -> int:
    """The polyc_type of any framework's dtype. A ValueError is as for `Framework.describe`."""
    if not getattr(dtype, "isnative", True):
        raise ValueError("is not in this machine's byte order")
    name = getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    if name not in TYPE_CODES:
        raise ValueError(f"has the type {name}, which polyc lacks")
    return TYPE_CODES[name]


class Framework(ABC):
    def __init__(self, module: Any) -> None:
        self.module = module

    @abstractmethod
    def describe(self, array: Any) -> tuple[Any, ...]:
        """The fields of its `View`. A ValueError completes the sentence that starts with the array's name."""

    @abstractmethod
    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        """A new array where `like` is."""

    def allocator(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Callable[[], Any] | None:
        """A quicker way to `allocate` again and again, for as long as the GPU of `like` is the current one."""
        return None

    def is_plain(self, array_class: type) -> bool:
        """Whether lib/python/arrays.cpp may read such arrays by itself."""
        return False


class Views(Framework):
    def describe(self, array: Any) -> tuple[Any, ...]:
        return tuple(array)

    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        raise ValueError("a view belongs to no framework")


class GpuFramework(Framework):
    current_gpu: Callable[[], int]
    current_stream: Callable[[int], int]
    using_gpu: Callable[[int], AbstractContextManager[Any]]


def _cell_strides(array: Any) -> tuple[int, ...]:
    width = array.itemsize
    if any(stride % width for stride in array.strides):
        raise ValueError("has strides that are not whole elements")
    return tuple(stride // width for stride in array.strides)


class NdarrayFramework(Framework):
    def allocator(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Callable[[], Any]:
        try:
            dtype = self.module.dtype(type_name)
        except TypeError:
            raise ValueError(f"{self.module.__name__} knows {type_name} only once ml_dtypes is imported") from None
        return functools.partial(self.module.zeros if cleared else self.module.ndarray, shape, dtype)


class NumPy(NdarrayFramework):
    def describe(self, array: Any) -> tuple[Any, ...]:
        flags = array.flags
        if not flags.aligned:
            raise ValueError("is not aligned to the size of its elements")
        code = type_code(array.dtype)
        strides = () if flags.c_contiguous else _cell_strides(array)
        return code, array.shape, strides, array.ctypes.data, HOST, not flags.writeable

    def is_plain(self, array_class: type) -> bool:
        return array_class is self.module.ndarray

    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        return self.allocator(type_name, shape, like, cleared)()


class CuPy(GpuFramework, NdarrayFramework):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.current_gpu = module.cuda.runtime.getDevice
        self.current_stream = lambda _: module.cuda.get_current_stream().ptr
        self.using_gpu = module.cuda.Device

    def describe(self, array: Any) -> tuple[Any, ...]:
        code, data = type_code(array.dtype), array.data
        strides = () if array.flags.c_contiguous else _cell_strides(array)
        return code, array.shape, strides, data.ptr, data.device_id, False

    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        with like.device:
            return self.allocator(type_name, shape, like, cleared)()


def _dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides, cells = [], 1
    for length in reversed(shape):
        strides.append(cells)
        cells *= max(length, 1)
    return tuple(reversed(strides))


class PyTorch(GpuFramework):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        # The public ways take longer than a launch.
        self.current_gpu = getattr(module._C, "_cuda_getDevice", module.cuda.current_device)
        self.current_stream = getattr(
            module._C, "_cuda_getCurrentRawStream", lambda gpu: module.cuda.current_stream(gpu).cuda_stream
        )
        self.using_gpu = module.cuda.device
        # The code of torch.compile allocates by this, in less than half of the time of `new_empty`.
        guards = getattr(getattr(module._C, "_dynamo", None), "guards", None)
        self._empty_on_current_gpu = getattr(guards, "_empty_strided_cuda", None)

    def describe(self, array: Any) -> tuple[Any, ...]:
        on_gpu = array.is_cuda
        if not on_gpu and array.device.type != "cpu":
            raise ValueError(f"is on the device '{array.device}', which is neither a CUDA GPU nor the CPU")
        if array.is_neg():
            raise ValueError("is a lazily negated view; call resolve_neg() on it")
        if array.is_conj():
            raise ValueError("is a lazily conjugated view; call resolve_conj() on it")
        try:
            strides = () if array.is_contiguous() else array.stride()
            code, shape = type_code(array.dtype), array.shape
            address = array.data_ptr()
            # A fake or a functionalized tensor gives its offset from the address 0.
            if address < _FAR_ADDRESS and array.numel() and address == array.storage_offset() * array.element_size():
                raise ValueError("is not a plain tensor in memory: it has no data")
            return code, shape, strides, address, array.get_device() if on_gpu else HOST, False
        except RuntimeError as error:
            raise ValueError(f"is not a plain tensor in memory: {error}") from None

    def is_plain(self, array_class: type) -> bool:
        return array_class in (self.module.Tensor, self.module.nn.Parameter)

    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        dtype = getattr(self.module, type_name, None)
        if dtype is None:
            raise ValueError(f"this PyTorch lacks {type_name}")
        return (like.new_zeros if cleared else like.new_empty)(shape, dtype=dtype)

    def allocator(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Callable[[], Any] | None:
        dtype = getattr(self.module, type_name, None)
        if cleared or dtype is None or not (self._empty_on_current_gpu and self.is_plain(type(like)) and like.is_cuda):
            return None
        return functools.partial(self._empty_on_current_gpu, shape, _dense_strides(shape), dtype)


class Jax(Framework):
    """Only XLA may touch its buffers, so the call itself is left to `_jax`."""

    def describe(self, array: Any) -> tuple[Any, ...]:
        if self.module.dtypes.issubdtype(array.dtype, self.module.dtypes.extended):
            raise ValueError(f"has the type {array.dtype}, which polyc lacks")
        return View(type_code(array.dtype), array.shape, gpu=XLA)

    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        """Only its description: XLA allocates it as a result."""
        dtype = self.module.numpy.dtype(type_name)
        if self.module.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(f"JAX has {type_name} only with the option jax_enable_x64")
        return View(type_code(dtype), shape, gpu=XLA)


_ARRAY_CLASSES: tuple[tuple[str, str, Callable[[Any], Framework]], ...] = (
    ("torch", "Tensor", PyTorch),
    ("cupy", "ndarray", CuPy),
    ("numpy", "ndarray", NumPy),
    ("jax", "Array", Jax),
    ("jax.core", "Tracer", Jax),
    (__name__, "View", Views),
)


def default_framework() -> Framework:
    """For the outputs of a call that passes no array."""
    try:
        return framework_of(importlib.import_module("numpy").ndarray)
    except ImportError:
        raise refusal("pass an output: no array shows where to allocate it, and NumPy is not installed") from None


@functools.cache
def _the_framework(make_framework: Callable[[Any], Framework], package: str) -> Framework:
    return make_framework(sys.modules[package])


@functools.cache
def framework_of(array_class: type) -> Framework:
    for module_name, class_name, make_framework in _ARRAY_CLASSES:
        # Another thread may still be importing the module.
        if issubclass(array_class, getattr(sys.modules.get(module_name), class_name, ())):
            return _the_framework(make_framework, module_name.partition(".")[0])
    raise ValueError(f"takes a PyTorch, CuPy, JAX or NumPy array, not {array_class.__name__}")
