"""What differs between NumPy, CuPy and PyTorch. None is imported: whoever has one of its arrays has done that."""

from __future__ import annotations

import functools
import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Callable

from ._values import Layout

HOST = -1
"""Stands for the CPU where the number of a GPU is expected."""

_remember_layouts = functools.lru_cache(maxsize=1024)


class Framework(ABC):
    def __init__(self, module: Any) -> None:
        self.module = module

    @abstractmethod
    def describe(self, array: Any) -> tuple[Layout, int, int]:
        """Its layout, address and GPU. A ValueError completes the sentence that starts with the array's name."""

    @abstractmethod
    def zeros(self, type_name: str, shape: tuple[int, ...], like: Any) -> Any:
        """A new array where `like` is."""


class GpuFramework(Framework):
    current_gpu: Callable[[], int]
    current_stream: Callable[[int], int]
    using_gpu: Callable[[int], AbstractContextManager[Any]]


@_remember_layouts
def _ndarray_layout(
    on_gpu: bool, dtype: Any, shape: tuple[int, ...], byte_strides: tuple[int, ...] | None, read_only: bool
) -> Layout:
    if not dtype.isnative:
        raise ValueError("is not in this machine's byte order")
    width = max(dtype.itemsize, 1)
    if byte_strides and any(stride % width for stride in byte_strides):
        raise ValueError("has strides that are not whole elements")
    strides = [stride // width for stride in byte_strides] if byte_strides else None
    return Layout(on_gpu, dtype.name, shape, strides, read_only)


def _ndarray_zeros(module: Any, type_name: str, shape: tuple[int, ...]) -> Any:
    try:
        dtype = module.dtype(type_name)
    except TypeError:
        raise ValueError(f"{module.__name__} knows {type_name} only once ml_dtypes is imported") from None
    return module.zeros(shape, dtype)


class NumPy(Framework):
    def describe(self, array: Any) -> tuple[Layout, int, int]:
        flags = array.flags
        if not flags.aligned:
            raise ValueError("is not aligned to the size of its elements")
        strides = None if flags.c_contiguous else array.strides
        return _ndarray_layout(False, array.dtype, array.shape, strides, not flags.writeable), array.ctypes.data, HOST

    def zeros(self, type_name: str, shape: tuple[int, ...], like: Any) -> Any:
        return _ndarray_zeros(self.module, type_name, shape)


class CuPy(GpuFramework):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.current_gpu = module.cuda.runtime.getDevice
        self.current_stream = lambda _: module.cuda.get_current_stream().ptr
        self.using_gpu = module.cuda.Device

    def describe(self, array: Any) -> tuple[Layout, int, int]:
        strides = None if array.flags.c_contiguous else array.strides
        data = array.data
        return _ndarray_layout(True, array.dtype, array.shape, strides, False), data.ptr, data.device_id

    def zeros(self, type_name: str, shape: tuple[int, ...], like: Any) -> Any:
        with like.device:
            return _ndarray_zeros(self.module, type_name, shape)


@_remember_layouts
def _tensor_layout(on_gpu: bool, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...] | None) -> Layout:
    return Layout(on_gpu, str(dtype).removeprefix("torch."), shape, strides, False)


class PyTorch(GpuFramework):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.current_gpu = module.cuda.current_device
        # The public way builds a Stream object, which takes longer than a launch.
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
        try:
            strides = None if array.is_contiguous() else array.stride()
            layout = _tensor_layout(on_gpu, array.dtype, array.shape, strides)
            return layout, array.data_ptr(), array.get_device() if on_gpu else HOST
        except RuntimeError as error:
            raise ValueError(f"is not a plain tensor in memory: {error}") from None

    def zeros(self, type_name: str, shape: tuple[int, ...], like: Any) -> Any:
        dtype = getattr(self.module, type_name, None)
        if dtype is None:
            raise ValueError(f"this PyTorch lacks {type_name}")
        return self.module.zeros(shape, dtype=dtype, device=like.device)


_ARRAY_CLASSES: tuple[tuple[str, str, Callable[[Any], Framework]], ...] = (
    ("torch", "Tensor", PyTorch),
    ("cupy", "ndarray", CuPy),
    ("numpy", "ndarray", NumPy),
)


@functools.cache
def framework_of(array_class: type) -> Framework:
    for module_name, class_name, make_framework in _ARRAY_CLASSES:
        module = sys.modules.get(module_name)
        if module is not None and issubclass(array_class, getattr(module, class_name)):
            return make_framework(module)
    raise ValueError(f"takes a PyTorch, CuPy or NumPy array, not {array_class.__name__}")
