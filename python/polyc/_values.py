"""The numbers and the types of any library, as Python's own."""

from __future__ import annotations

import numbers
from typing import Any

from . import _library
from ._errors import refusal

_PYTHON_TYPES = {int: "int64", float: "float64", complex: "complex128"}  # As NumPy takes them.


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


def to_scalar(name: str, value: Any) -> complex:
    """Python's own number for the value of a scalar argument."""
    number: complex | None = to_number(value)
    if isinstance(number, int) and not -(2**63) <= number < 2**64:
        raise refusal(f"the value of '{name}' does not fit into 64 bits")
    if number is None and (number := to_complex(value)) is None:
        raise refusal(f"'{name}' is a scalar, so it takes a number, not {type(value).__name__}")
    return number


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
