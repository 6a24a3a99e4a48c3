"""Packs arguments as the bytes of polyc_value, which is several times faster than filling ctypes structures."""

from __future__ import annotations

import ctypes
import functools
import numbers
import struct
from collections.abc import Sequence
from typing import Any

from . import _library
from ._errors import refusal

_HEAD = struct.Struct("=iiiiQQ")  # kind, type, rank, read_only, shape, strides
_SIGNED, _UNSIGNED, _REAL = (struct.Struct(f"=i28x{code}") for code in "qQd")
_PYTHON_TYPES = {int: "int64", float: "float64", complex: "complex128"}  # As NumPy takes them.

ABSENT = bytes(_SIGNED.size)
pack_address = struct.Struct("=Q").pack


class Layout:
    """All of an array's polyc_value but the address of its data. `head` points into this object."""

    __slots__ = ("_numbers", "head")

    def __init__(
        self, on_gpu: bool, type_name: str, shape: Sequence[int], strides: Sequence[int] | None, read_only: bool
    ) -> None:
        if type_name not in _library.TYPE_CODES:
            raise ValueError(f"has the type {type_name}, which polyc lacks")
        rank = len(shape)
        self._numbers = (ctypes.c_int64 * (2 * rank))(*shape, *(strides or ()))
        address = ctypes.addressof(self._numbers)
        kind = _library.DEVICE_ARRAY if on_gpu else _library.HOST_ARRAY
        type_code = _library.TYPE_CODES[type_name]
        self.head = _HEAD.pack(kind, type_code, rank, read_only, address, address + 8 * rank if strides else 0)


def to_number(value: Any) -> bool | int | float | None:
    """Python's own number for one of any library, or None for what is no number."""
    if isinstance(value, (bool, float)):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    # NumPy's other scalars and its 0-d arrays. A GPU array has `item` too, but that would wait for the GPU.
    if hasattr(value, "__array_interface__") and getattr(value, "ndim", None) == 0:
        item = value.item()
        if isinstance(item, (int, float)):
            return item
    return None


def to_complex(value: Any) -> complex | None:
    """The same for a complex number, and None for a real one too."""
    if hasattr(value, "__array_interface__") and getattr(value, "ndim", None) == 0:
        value = value.item()
    return complex(value) if isinstance(value, complex) else None


class _ComplexValue(bytes):
    """The polyc_value of an array with no axes, which keeps its one cell alive."""

    cell: Any


@functools.lru_cache(maxsize=256)  # JAX knows a call again by these bytes.
def _pack_complex(parts: bytes) -> bytes:
    cell = ctypes.create_string_buffer(parts)
    head = _HEAD.pack(_library.HOST_ARRAY, _library.TYPE_CODES["complex128"], 0, True, 0, 0)
    packed = _ComplexValue(head + pack_address(ctypes.addressof(cell)))
    packed.cell = cell
    return packed


def pack_scalar(name: str, value: Any) -> bytes:
    if type(value) is int:
        if -(2**63) <= value < 2**63:
            return _SIGNED.pack(_library.SIGNED, value)
        if 0 <= value < 2**64:
            return _UNSIGNED.pack(_library.UNSIGNED, value)
        raise refusal(f"the value of '{name}' does not fit into 64 bits")
    if isinstance(value, float):
        return _REAL.pack(_library.REAL, value)
    if isinstance(value, bool):
        return _SIGNED.pack(_library.TRUTH, value)
    number = to_number(value)
    if number is not None:
        return pack_scalar(name, number)
    if (parts := to_complex(value)) is None:
        raise refusal(f"'{name}' is a scalar, so it takes a number, not {type(value).__name__}")
    return _pack_complex(struct.pack("=dd", parts.real, parts.imag))


def to_type_name(value: Any) -> str | None:
    """For a name, or a type of NumPy, CuPy, JAX or PyTorch. None for anything else."""
    if isinstance(value, str):
        return value
    if isinstance(value, type) and value in _PYTHON_TYPES:
        return _PYTHON_TYPES[value]
    names = (str(value).removeprefix("torch."), getattr(value, "__name__", "").rstrip("_"))
    return next((name for name in names if name in _library.TYPE_CODES), None)


def require_type_name(name: str, value: Any) -> str:
    type_name = to_type_name(value)
    if type_name is None:
        raise refusal(f"the type of '{name}' must be a name such as 'f32', or a dtype that polyc has, not {value!r}")
    return type_name
