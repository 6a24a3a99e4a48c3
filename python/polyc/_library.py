"""The declarations of polyc/polyc_c.h, for ctypes."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import threading
import weakref
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NoReturn
from warnings import warn

from ._errors import Error, InternalError, KernelWarning, RefusedError, UnavailableError, refusal

DEVICE_AUTO, DEVICE_CUDA, DEVICE_EMU, DEVICE_REF, DEVICE_CPU = range(5)
HOST_ARRAY, DEVICE_ARRAY, SIGNED, UNSIGNED, REAL, TRUTH = range(1, 7)
TEXT, LIST, DICT, KEYWORD = range(16, 20)
EMITS = ("cuda", "ptx", "cubin", "kernel", "c", "schedule")
IS_ARRAY, IS_READ, IS_WRITTEN = 1, 2, 4
_INTERRUPTED = 130

_PATH = Path(__file__).resolve().with_name("libpolyc.so")
try:
    _library = ctypes.CDLL(str(_PATH))
except OSError as error:
    raise ImportError(f"cannot load polyc's library: {error}. The build leaves the package in build/python.") from error


class _Bytes(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


def _declare(name: str, result: Any, *parameters: Any) -> Any:
    function = getattr(_library, f"polyc_{name}")
    function.restype, function.argtypes = result, parameters
    return function


_version = _declare("version", c_char_p)
_has_gpu = _declare("has_gpu", c_int)
_stop_on_sigint = _declare("stop_on_sigint", None, c_int)
_last_error = _declare("last_error", c_char_p)
load = _declare("load", c_int, c_char_p, c_char_p, c_char_p, POINTER(c_void_p))
load_text = _declare("load_text", c_int, c_char_p, c_char_p, c_char_p, POINTER(c_void_p))
without_schedules = _declare("without_schedules", c_int, c_void_p, POINTER(c_void_p))
gradient = _declare("gradient", c_int, c_void_p, POINTER(c_void_p))
merge = _declare("merge", c_int, POINTER(c_void_p), c_size_t, POINTER(c_void_p))
describe_transforms = _declare("describe_transforms", c_int, POINTER(_Bytes))
_list_types = _declare("list_types", c_int, POINTER(_Bytes))
describe = _declare("describe", c_int, c_void_p, POINTER(_Bytes))
with_type = _declare("with_type", c_int, c_void_p, c_char_p, c_char_p, POINTER(c_void_p))
_release = _declare("release", None, c_void_p)
_release_bytes = _declare("release_bytes", None, POINTER(_Bytes))
warnings = _declare("warnings", c_char_p, c_void_p)
argument_count = _declare("argument_count", c_size_t, c_void_p)
argument_name = _declare("argument_name", c_char_p, c_void_p, c_size_t)
argument_flags = _declare("argument_flags", c_int, c_void_p, c_size_t)
argument_rank = _declare("argument_rank", c_size_t, c_void_p, c_size_t)
# These take their array of polyc_literal or polyc_value as bytes.
build_kernel = _declare("build_kernel", c_int, c_char_p, c_char_p, c_size_t, POINTER(c_void_p))
transform = _declare("transform", c_int, c_void_p, c_char_p, c_char_p, c_size_t, POINTER(c_void_p))
fuse_kernels = _declare("fuse_kernels", c_int, POINTER(c_void_p), c_size_t, c_char_p, c_size_t, POINTER(c_void_p))
schedule_for = _declare("schedule_for", c_int, c_void_p, c_char_p, c_size_t, c_int32, POINTER(_Bytes))
compile = _declare("compile", c_int, c_void_p, c_char_p, c_size_t, c_int32, c_char_p, POINTER(_Bytes))
explain = _declare("explain", c_int, c_void_p, c_char_p, c_size_t, c_char_p, c_char_p, POINTER(_Bytes))
resolve = _declare(
    "resolve", c_int, c_void_p, c_char_p, c_size_t, c_size_t, POINTER(c_int32), POINTER(c_size_t), POINTER(c_int64)
)
call = _declare("call", c_int, c_void_p, c_char_p, c_size_t, c_int32, c_void_p)


def version() -> str:
    return str(_version().decode())


def has_gpu() -> bool:
    """Whether kernels can run on a GPU here."""
    return bool(_has_gpu())


_known_handler: object = None


def heed_ctrl_c() -> None:
    """Comes before what may take long. Ctrl-C ends that if it raises KeyboardInterrupt, and not if the program has a
    handler of its own, which may mean to go on."""
    global _known_handler
    handler = _signal.getsignal(_signal.SIGINT)  # `signal.getsignal` takes as long as a launch.
    if handler is not _known_handler and threading.get_ident() == threading.main_thread().ident:
        _stop_on_sigint(handler is _signal.default_int_handler)
        _known_handler = handler


def _forget_handler() -> None:
    """The child of a fork may have another main thread."""
    global _known_handler
    _known_handler = None


os.register_at_fork(after_in_child=_forget_handler)


def last_error(status: int) -> BaseException:
    """The exception for the call that has just returned `status` in this thread."""
    if status == _INTERRUPTED:
        return KeyboardInterrupt()
    kind: type[Error] = {1: RefusedError, 3: UnavailableError}.get(status, InternalError)
    return kind(_last_error().decode(errors="replace"))


def c_text(text: str | None) -> bytes | None:
    if text is None:
        return None
    if not isinstance(text, str):
        raise refusal(f"expected a string, not {type(text).__name__}")
    if "\0" in text:
        raise refusal("a name or a text has a NUL character in it")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeError:
        raise refusal("a name or a text has half of a surrogate pair in it") from None


def bytes_from(function: Any, *parameters: Any) -> bytes:
    """What `function(*parameters, &result)` leaves in a polyc_bytes."""
    result = _Bytes()
    heed_ctrl_c()
    if status := function(*parameters, result):
        raise last_error(status)
    try:
        return ctypes.string_at(result.data, result.size)
    finally:
        _release_bytes(result)


TYPE_NAMES = {int(code): name for code, _, name in map(str.split, bytes_from(_list_types).decode().splitlines())}
"""By polyc_type. NumPy, CuPy, JAX and PyTorch all use these names."""
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}


class Handle:
    """Owns a polyc_function, which `create(*parameters, &result)` makes."""

    def __init__(self, create: Any, *parameters: Any, recipe: tuple[object, ...] = ()) -> None:
        self.recipe = recipe
        """What it was made from, beyond what its description shows: its schedules' text, and types that were given."""
        result = c_void_p()
        heed_ctrl_c()
        if status := create(*parameters, ctypes.byref(result)):
            raise last_error(status)
        self.address = result.value
        # At exit another thread may still be in a call, and CUDA may be gone.
        weakref.finalize(self, _release, self.address).atexit = False

    def warned(self, known: bytes = b"", frames: int = 1) -> Handle:
        """Issues its warnings past those that are `known`, at the line that called the last `frames` of polyc."""
        if text := warnings(self.address).removeprefix(known):
            warn(text.decode(errors="replace").rstrip(), KernelWarning, stacklevel=2 + frames)
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a polyc function cannot be pickled; load it in each process")
