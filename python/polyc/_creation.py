"""Where kernels come from: a .knl file, or Loopy's `make_kernel`."""

from __future__ import annotations

import numbers
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _library
from ._calls import apply_transform
from ._errors import KernelWarning, refusal
from ._function import Function, Kernel
from ._library import Handle, c_text
from ._values import require_type_name


def _create(create: Any, *texts: str | None) -> Handle:
    handle = Handle(create, *map(c_text, texts), recipe=texts)
    if text := _library.warnings(handle.address):
        warnings.warn(text.decode(errors="replace").rstrip(), KernelWarning, stacklevel=3)
    return handle


def load(path: str | os.PathLike[str], kernel: str | None = None, schedule: str | None = None) -> Function:
    """Reads a .knl file.

    `kernel` is by default the first of the file. `schedule` is by default the first that fits each call, and "none"
    applies no schedule.
    """
    handle = _create(_library.load, os.fsdecode(path), kernel, schedule)
    if os.path.isfile(path):
        handle.recipe = (Path(path).read_bytes(), kernel, schedule)
    return Function(handle)


def load_text(text: str, kernel: str | None = None, schedule: str | None = None) -> Function:
    """As `load`, for the text of a .knl file."""
    return Function(_create(_library.load_text, text, kernel, schedule))


@dataclass(frozen=True)
class GlobalArg:
    """Declares array arguments to `make_kernel`: `GlobalArg("a, b", "f32", ("n", 4))`. What is None is inferred."""

    name: str
    dtype: Any = None
    shape: str | int | Sequence[str | int] | None = None


@dataclass(frozen=True)
class ValueArg:
    """Declares scalar arguments to `make_kernel`: `ValueArg("alpha", "f32")`."""

    name: str
    dtype: Any = None


def _checked(text: str, pattern: str, what: str) -> str:
    """Keeps a part of a declaration from ending it."""
    if not re.fullmatch(pattern, text):
        raise refusal(f"{text!r} cannot be {what}")
    return text


def _declare(kernel_data: Iterable[object]) -> tuple[list[str], dict[str, str]]:
    """Gives `arg` lines, and the types of the arrays that can have none, for want of a shape."""
    lines, types = [], {}
    for entry in kernel_data:
        if entry is ... or entry == "...":
            continue
        if not isinstance(entry, (GlobalArg, ValueArg)):
            raise refusal(f"kernel_data takes GlobalArg, ValueArg and '...', not {entry!r}")
        shape = entry.shape if isinstance(entry, GlobalArg) else None
        for word in entry.name.split(","):
            name = _checked(word.strip(), r"\w+", "the name of an argument")
            dtype = None if entry.dtype is None else _checked(require_type_name(name, entry.dtype), r"\w+", "a type")
            if shape is not None:
                extents = ", ".join(map(str, [shape] if isinstance(shape, (str, int)) else shape))
                extents = _checked(extents, r"[\w +*/%(),.-]*", "a shape")
                lines.append(f"arg {name} : {dtype or f'Type_of_{name}'}[{extents}]")
            elif dtype and isinstance(entry, ValueArg):
                lines.append(f"arg {name} : {dtype}")
            elif dtype:
                types[name] = dtype
    return lines, types


def _lines(text: str | Iterable[str]) -> list[str]:
    return [text] if isinstance(text, str) else list(map(str, text))


def make_kernel(
    domains: str | Iterable[str],
    instructions: str | Iterable[str],
    kernel_data: Iterable[object] = (...,),
    *,
    name: str | None = None,
    assumptions: str = "",
    fixed_parameters: Mapping[str, float] | None = None,
    preambles: Iterable[tuple[str, str]] = (),
    lang_version: object = None,
) -> Kernel:
    """A kernel with no schedule.

    `domains` are isl sets. `instructions` are any other lines of a .knl kernel, `arg`, `temp` and `const` included.
    `kernel_data` may declare arguments by `GlobalArg` and `ValueArg`; the rest are inferred. `preambles` are pairs of
    a tag, by which they are sorted, and the CUDA that defines the kernel's `function`s. `lang_version` is for Loopy's
    scripts, and has no effect.
    """
    declarations, types = _declare(kernel_data)
    for _, code in sorted(dict(preambles).items()):
        if '"""' in code:
            raise refusal("a preamble cannot have three double quotes in a row")
        declarations.append(f'preamble """{code}\n"""')
    sets = "\n".join(_lines(domains))
    # Subscripts are checked before any transform, and need only be in range at the sizes that are fixed.
    for size, value in (fixed_parameters or {}).items():
        if size in re.findall(r"\w+", sets) and isinstance(value, numbers.Integral):
            assumptions += f"\n{size} = {int(value)}"
    # Declarations come last, so that diagnostics count the instructions' own lines.
    body = "\n".join(_lines(instructions) + declarations)
    kernel = Kernel(_create(_library.make_kernel, sets, body, name, assumptions))
    if types:
        kernel = apply_transform("add_dtypes", kernel, (types,), {})
    if fixed_parameters:
        kernel = apply_transform("fix_parameters", kernel, (), fixed_parameters)
    return kernel


make_function = make_kernel
"""Loopy's name for making a kernel that another will call."""
