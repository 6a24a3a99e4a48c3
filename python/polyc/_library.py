"""The declarations of polyc/polyc_c.h, for ctypes."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ._errors import Error, InternalError, RefusedError, UnavailableError

# In the order of polyc_type. NumPy, CuPy and PyTorch all use these names.
TYPE_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
DEVICE_CUDA, DEVICE_EMU, DEVICE_REF = 1, 2, 3
HOST_ARRAY, DEVICE_ARRAY, SIGNED, UNSIGNED, REAL, TRUTH = range(1, 7)
IS_ARRAY, IS_READ, IS_WRITTEN = 1, 2, 4

_PATH = Path(__file__).resolve().with_name("libpolyc.so")
try:
    _library = ctypes.CDLL(str(_PATH))
except OSError as error:
    raise ImportError(f"cannot load polyc's library: {error}. The build leaves the package in build/python.") from error


def _declare(name: str, result: Any, *parameters: Any) -> Any:
    function = getattr(_library, f"polyc_{name}")
    function.restype, function.argtypes = result, parameters
    return function


_version = _declare("version", c_char_p)
_has_gpu = _declare("has_gpu", c_int)
_last_error = _declare("last_error", c_char_p)
load = _declare("load", c_int, c_char_p, c_char_p, c_char_p, POINTER(c_void_p))
load_text = _declare("load_text", c_int, c_char_p, c_char_p, c_char_p, POINTER(c_void_p))
with_type = _declare("with_type", c_int, c_void_p, c_char_p, c_char_p, POINTER(c_void_p))
release = _declare("release", None, c_void_p)
warnings = _declare("warnings", c_char_p, c_void_p)
argument_count = _declare("argument_count", c_size_t, c_void_p)
argument_name = _declare("argument_name", c_char_p, c_void_p, c_size_t)
argument_flags = _declare("argument_flags", c_int, c_void_p, c_size_t)
argument_rank = _declare("argument_rank", c_size_t, c_void_p, c_size_t)
# Both take their array of polyc_value as bytes.
resolve = _declare(
    "resolve", c_int, c_void_p, c_char_p, c_size_t, c_size_t, POINTER(c_int32), POINTER(c_size_t), POINTER(c_int64)
)
call = _declare("call", c_int, c_void_p, c_char_p, c_size_t, c_int32, c_void_p)


def version() -> str:
    return str(_version().decode())


def has_gpu() -> bool:
    """Whether kernels can run on a GPU here."""
    return bool(_has_gpu())


def last_error(status: int) -> Error:
    """The exception for the call that has just returned `status` in this thread."""
    kind: type[Error] = {1: RefusedError, 3: UnavailableError}.get(status, InternalError)
    return kind(_last_error().decode(errors="replace"))
