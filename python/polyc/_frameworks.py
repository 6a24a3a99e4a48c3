"""What differs between the array libraries. Whoever has one of a library's arrays has imported it."""

from __future__ import annotations

import functools
import importlib
import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Callable

from ._errors import refusal
from ._values import Layout

HOST = -1
"""Stands for the CPU where the number of a GPU is expected."""
XLA = -2
"""Stands for wherever JAX will run the call."""

_FAR_ADDRESS = 2**40
"""Beyond any offset, and below most memory."""

_remember_layouts = functools.lru_cache(maxsize=1024)


class Framework(ABC):
    def __init__(self, module: Any) -> None:
        self.module = module

    @abstractmethod
    def describe(self, array: Any) -> tuple[Layout, int, int]:
        """Its layout, address and GPU. A ValueError completes the sentence that starts with the array's name."""

    @abstractmethod
    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        """A new array where `like` is."""


class GpuFramework(Framework):
    current_gpu: Callable[[], int]
    current_stream: Callable[[int], int]
    using_gpu: Callable[[int], AbstractContextManager[Any]]


@_remember_layouts
def ndarray_layout(
    on_gpu: bool, dtype: Any, shape: tuple[int, ...], byte_strides: tuple[int, ...] | None, read_only: bool
) -> Layout:
    if not dtype.isnative:
        raise ValueError("is not in this machine's byte order")
    width = max(dtype.itemsize, 1)
    if byte_strides and any(stride % width for stride in byte_strides):
        raise ValueError("has strides that are not whole elements")
    strides = [stride // width for stride in byte_strides] if byte_strides else None
    return Layout(on_gpu, dtype.name, shape, strides, read_only)


def _new_ndarray(module: Any, type_name: str, shape: tuple[int, ...], cleared: bool) -> Any:
    try:
        dtype = module.dtype(type_name)
    except TypeError:
        raise ValueError(f"{module.__name__} knows {type_name} only once ml_dtypes is imported") from None
    return (module.zeros if cleared else module.empty)(shape, dtype)


class NumPy(Framework):
    def describe(self, array: Any) -> tuple[Layout, int, int]:
        flags = array.flags
        if not flags.aligned:
            raise ValueError("is not aligned to the size of its elements")
        strides = None if flags.c_contiguous else array.strides
        return ndarray_layout(False, array.dtype, array.shape, strides, not flags.writeable), array.ctypes.data, HOST

    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        return _new_ndarray(self.module, type_name, shape, cleared)


class CuPy(GpuFramework):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.current_gpu = module.cuda.runtime.getDevice
        self.current_stream = lambda _: module.cuda.get_current_stream().ptr
        self.using_gpu = module.cuda.Device

    def describe(self, array: Any) -> tuple[Layout, int, int]:
        strides = None if array.flags.c_contiguous else array.strides
        data = array.data
        return ndarray_layout(True, array.dtype, array.shape, strides, False), data.ptr, data.device_id

    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        with like.device:
            return _new_ndarray(self.module, type_name, shape, cleared)


@_remember_layouts
def tensor_layout(on_gpu: bool, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...] | None) -> Layout:
    return Layout(on_gpu, str(dtype).removeprefix("torch."), shape, strides, False)


class PyTorch(GpuFramework):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        # The public ways take longer than a launch.
        self.current_gpu = getattr(module._C, "_cuda_getDevice", module.cuda.current_device)
        self.current_stream = getattr(
            module._C, "_cuda_getCurrentRawStream", lambda gpu: module.cuda.current_stream(gpu).cuda_stream
        )
        self.using_gpu = module.cuda.device

    def describe(self, array: Any) -> tuple[Layout, int, int]:
        on_gpu = array.is_cuda
        if not on_gpu and array.device.type != "cpu":
            raise ValueError(f"is on the device '{array.device}', which is neither a CUDA GPU nor the CPU")
        if array.is_neg():
            raise ValueError("is a lazily negated view; call resolve_neg() on it")
        if array.is_conj():
            raise ValueError("is a lazily conjugated view; call resolve_conj() on it")
        try:
            strides = None if array.is_contiguous() else array.stride()
            layout = tensor_layout(on_gpu, array.dtype, array.shape, strides)
            address = array.data_ptr()
            # A fake or a functionalized tensor gives its offset from the address 0.
            if address < _FAR_ADDRESS and array.numel() and address == array.storage_offset() * array.element_size():
                raise ValueError("is not a plain tensor in memory: it has no data")
            return layout, address, array.get_device() if on_gpu else HOST
        except RuntimeError as error:
            raise ValueError(f"is not a plain tensor in memory: {error}") from None

    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        dtype = getattr(self.module, type_name, None)
        if dtype is None:
            raise ValueError(f"this PyTorch lacks {type_name}")
        return (like.new_zeros if cleared else like.new_empty)(shape, dtype=dtype)


class Jax(Framework):
    """Only XLA may touch its buffers, so the call itself is left to `_jax`."""

    def describe(self, array: Any) -> tuple[Layout, int, int]:
        if self.module.dtypes.issubdtype(array.dtype, self.module.dtypes.extended):
            raise ValueError(f"has the type {array.dtype}, which polyc lacks")
        return ndarray_layout(False, array.dtype, array.shape, None, False), 0, XLA

    def allocate(self, type_name: str, shape: tuple[int, ...], like: Any, cleared: bool) -> Any:
        """Only its description: XLA allocates it as a result."""
        dtype = self.module.numpy.dtype(type_name)
        if self.module.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(f"JAX has {type_name} only with the option jax_enable_x64")
        return self.module.ShapeDtypeStruct(shape, dtype)


_ARRAY_CLASSES: tuple[tuple[str, str, Callable[[Any], Framework]], ...] = (
    ("torch", "Tensor", PyTorch),
    ("cupy", "ndarray", CuPy),
    ("numpy", "ndarray", NumPy),
    ("jax", "Array", Jax),
    ("jax.core", "Tracer", Jax),
)


def default_framework() -> Framework:
    """For the outputs of a call that passes no array."""
    try:
        return framework_of(importlib.import_module("numpy").ndarray)
    except ImportError:
        raise refusal("pass an output: no array shows where to allocate it, and NumPy is not installed") from None


@functools.cache
def framework_of(array_class: type) -> Framework:
    for module_name, class_name, make_framework in _ARRAY_CLASSES:
        module = sys.modules.get(module_name)
        if module is not None and issubclass(array_class, getattr(module, class_name)):
            return make_framework(sys.modules[module_name.partition(".")[0]])
    raise ValueError(f"takes a PyTorch, CuPy, JAX or NumPy array, not {array_class.__name__}")
