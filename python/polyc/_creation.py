"""Where kernels come from: a .knl file, or Loopy's `make_kernel`."""

from __future__ import annotations

import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native
from ._builder import KernelBuilder
from ._calls import apply_transform
from ._errors import refusal
from ._expression import Expression
from ._function import Function, Kernel
from ._library import Handle, c_text


def _create(create: Any, *texts: str | None) -> Handle:
    return Handle(create(*map(c_text, texts)), texts).warned(frames=2)


def load(path: str | os.PathLike[str], kernel: str | None = None, schedule: str | None = None) -> Function:
    """Reads a .knl file.

    `kernel` is by default the first of the file. `schedule` is by default the first that fits each call, and "none"
    applies no schedule.
    """
    handle = _create(_native.load, os.fsdecode(path), kernel, schedule)
    if os.path.isfile(path):
        handle.recipe = (Path(path).read_bytes(), kernel, schedule)
    return Function(handle)


def load_text(text: str, kernel: str | None = None, schedule: str | None = None) -> Function:
    """As `load`, for the text of a .knl file."""
    return Function(_create(_native.load_text, text, kernel, schedule))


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


def _declare_array(builder: KernelBuilder, name: str, entry: GlobalArg) -> None:
    if entry.shape is None:
        return builder.array(name, entry.dtype)
    given = [entry.shape] if isinstance(entry.shape, (str, int)) else entry.shape
    extents = [text for extent in given if (text := str(extent).strip())]
    has_batch_axes = bool(extents) and extents[0].startswith("...")
    if has_batch_axes:
        extents[0] = extents[0].removeprefix("...")
    return builder.array(name, entry.dtype, extents, has_batch_axes=has_batch_axes)


def _declare(builder: KernelBuilder, kernel_data: Iterable[object]) -> None:
    for entry in kernel_data:
        if entry is ... or (isinstance(entry, str) and entry == "..."):
            continue
        if not isinstance(entry, (GlobalArg, ValueArg)):
            raise refusal(f"kernel_data takes GlobalArg, ValueArg and '...', not {entry!r}")
        for name in map(str.strip, entry.name.split(",")):
            if isinstance(entry, GlobalArg):
                _declare_array(builder, name, entry)
            else:
                builder.scalar(name, entry.dtype)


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
    seq_dependencies: bool = False,
    lang_version: object = None,
) -> Kernel:
    """A kernel with no schedule.

    `domains` are isl sets. `instructions` are any other lines of a .knl kernel, `arg`, `temp` and `const` included.
    `kernel_data` may declare arguments by `GlobalArg` and `ValueArg`; the rest are inferred. `preambles` are pairs of
    a tag, by which they are sorted, and the CUDA that defines the kernel's `function`s. With `seq_dependencies`, the
    instructions run in the order that they are written. `lang_version` is for Loopy's scripts, and has no effect.
    """
    builder = KernelBuilder(name)
    sets = "\n".join(_lines(domains))
    builder.domains(sets)
    builder.assumptions(assumptions)
    # Subscripts are checked before any transform, and need only be in range at the sizes that are fixed.
    for size, value in (fixed_parameters or {}).items():
        if size in re.findall(r"\w+", sets) and isinstance(value, numbers.Integral):
            builder.assume(Expression.variable(size) == int(value))
    builder.lines("\n".join(_lines(instructions)))
    if seq_dependencies:
        builder.seq_dependencies()
    _declare(builder, kernel_data)
    for _, code in sorted(dict(preambles).items()):
        builder.preamble(f"{code}\n")
    kernel = Kernel(builder._handle().warned())
    if fixed_parameters:
        kernel = apply_transform("fix_parameters", kernel, (), fixed_parameters)
    return kernel


make_function = make_kernel
"""Loopy's name for making a kernel that another will call."""


def make_einsum(
    spec: str,
    arg_names: str | Sequence[str],
    kernel_data: Iterable[object] = (...,),
    *,
    name: str | None = None,
    assumptions: str = "",
) -> Kernel:
    """Computes `out` from the named arrays as NumPy's `einsum` does for a `spec` such as "ik,kj->ij".

    The loop of the letter `i` is `i`, and its length is the parameter `Ni`. The rest is as in `make_kernel`.
    """
    builder = KernelBuilder(name)
    builder.einsum(spec, arg_names)
    builder.assumptions(assumptions)
    _declare(builder, kernel_data)
    return Kernel(builder._handle().warned())


def make_copy_kernel(new_dim_tags: str | Sequence[str], old_dim_tags: str | Sequence[str] | None = None) -> Kernel:
    """Copies `input` to `output`, which may both have any strides.

    The tags are those of `tag_array_axes`, and nest the loops `i0`, `i1`... in the order of the new layout.
    """
    builder = KernelBuilder()
    builder.copy(new_dim_tags, old_dim_tags)
    return Kernel(builder._handle().warned())
