"""The constants of polyc/polyc_c.h, and the handle of a function."""

from __future__ import annotations

from typing import NoReturn
from warnings import warn

from ._errors import KernelWarning, refusal

try:
    from . import _native
except ImportError as error:
    raise ImportError(f"cannot load polyc's library: {error}. The build leaves the package in build/python.") from error

DEVICE_AUTO, DEVICE_CUDA, DEVICE_EMU, DEVICE_REF, DEVICE_CPU = range(5)
TEXT, LIST, DICT, KEYWORD = range(16, 20)
EMITS = ("cuda", "ptx", "cubin", "kernel", "c", "schedule")
TYPE_CODES = {name: code for code, name in enumerate(_native.type_names())}
"""The polyc_type of each name that NumPy, CuPy, JAX and PyTorch use."""


def version() -> str:
    return _native.version()


def has_gpu() -> bool:
    """Whether kernels can run on a GPU here."""
    return _native.has_gpu()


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


class Handle:
    """A polyc_function, in the capsule that owns it."""

    def __init__(self, capsule: object, recipe: tuple[object, ...] = ()) -> None:
        self.native = capsule
        self.recipe = recipe
        """What it was made from, beyond what its description shows: its schedules' text, and types that were given."""

    def warned(self, known: bytes = b"", frames: int = 1) -> Handle:
        """Issues its warnings past those that are `known`, at the line that called the last `frames` of polyc."""
        if text := _native.warnings(self.native).removeprefix(known):
            warn(text.decode(errors="replace").rstrip(), KernelWarning, stacklevel=2 + frames)
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a polyc function cannot be pickled; load it in each process")
