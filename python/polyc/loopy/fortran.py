"""Loopy's front end for Fortran. It needs the package fparser."""

from __future__ import annotations

import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._errors import UnavailableError
from .._fortran import source as reader
from .._fortran.scopes import file_scope, located
from .._fortran.simplify import simplify
from .._fortran.statements import Translator, procedures_of
from .._fortran.tree import FortranError, Procedure, Variable
from .._fortran.writer import Writer
from .creation import make_function, merge
from .data import GlobalArg, TemporaryVariable, ValueArg
from .diagnostic import LoopyError
from .kernel import TranslationUnit

_DIRECTIVE = re.compile(r"(?:\s*!|[cC*])\s*\$loopy (begin|end)(?: tagged:\s*(\S+))?\s*")
_DTYPES = {"i": "int", "f": "float", "c": "complex"}


@contextmanager
def _reported_in(filename: str) -> Iterator[None]:
    try:
        yield
    except FortranError as refusal:
        raise LoopyError(f"{filename}:{refusal.line}: error: {refusal}") from None


def _lines_of(source: str) -> list[str]:
    return re.split(r"\r\n?|\n", source.removeprefix("\ufeff"))


def _tags_by_line(lines: list[str]) -> dict[int, list[str]]:
    tags: list[str] = []
    by_line = {}
    for number, line in enumerate(lines, 1):
        if (directive := _DIRECTIVE.fullmatch(line)) and (tag := directive[2]):
            if (directive[1] == "begin") == (tag in tags):
                raise FortranError(f"the tag '{tag}' {'has already begun' if tag in tags else 'has not begun'}", number)
            tags = [each for each in tags if each != tag] if tag in tags else [*tags, tag]
        by_line[number] = tags
    return by_line


def _declaration(variable: Variable, writer: Writer) -> Any:
    name, kind = writer.name(variable), variable.type
    dtype = np.dtype(kind if kind == "bool" else _DTYPES[kind[0]] + kind[1:])
    shape = tuple(extent and writer.text(extent, is_index=True) for extent in variable.shape)
    if variable.role == "table":
        values = np.array([cell.value for cell in variable.values], dtype)
        return TemporaryVariable(name, dtype, shape=values.shape, initializer=values, read_only=True)
    if variable.role != "argument":
        return TemporaryVariable(name, dtype, shape=shape, order="F")
    if shape or variable in writer.written:
        return GlobalArg(name, dtype, shape=None if shape == (None,) else shape, order="F")
    return ValueArg(name, dtype)


def _kernel(procedure: Procedure, tags: dict[int, list[str]], **options: Any) -> TranslationUnit:
    with located(procedure.line):
        simplify(procedure, is_for_loopy=True)
        writer = Writer(procedure, is_for_loopy=True, tags=tags)
        data = [_declaration(variable, writer) for variable in list(writer.names) if variable.role != "counter"]
    return make_function(
        [str(domain) for domain in writer.domains] or ["{ : }"],
        "\n".join([*writer.rules.values(), *(line.text for line in writer.lines)]),
        data,
        name=procedure.name,
        assumptions=" and ".join(map(writer.in_isl, procedure.assumptions)),
        **options,
    )


def parse_fortran(
    source: str,
    filename: str = "<floopy code>",
    free_form: bool | None = None,
    strict: bool | None = None,
    seq_dependencies: bool | None = None,
    auto_dependencies: bool | None = None,
    target: Any = None,
) -> TranslationUnit:
    """A kernel for each procedure, with its calls inlined. Inames count from 0, and `strict` has no effect."""
    if seq_dependencies is not None and auto_dependencies is not None:
        raise TypeError("give seq_dependencies or auto_dependencies, not both")
    is_in_order = False not in (seq_dependencies, auto_dependencies)
    lines = _lines_of(source)
    with _reported_in(filename):
        try:
            program = reader.parse("\n".join(lines), free_form is not False, [os.path.dirname(filename) or "."])
        except ImportError as error:
            raise UnavailableError("reading Fortran needs the package fparser; run: pip install fparser") from error
        found = procedures_of(file_scope(program)) if program is not None else []
        if not found:
            raise FortranError("the text has no subroutine and no function", 1)
        tags = _tags_by_line(lines)
        procedures = [Translator(scope, node, is_for_loopy=True).procedure for scope, node in found]
        unit = merge([_kernel(each, tags, seq_dependencies=is_in_order, target=target) for each in procedures])
    return unit.with_entrypoints(procedures[0].name) if len(procedures) == 1 else unit


def _split_off_script(source: str) -> tuple[str, str]:
    """The Fortran, and the Python in its comments. Each keeps its line numbers."""
    fortran, script, is_inside = [], [], False
    for number, line in enumerate(_lines_of(source), 1):
        directive = _DIRECTIVE.fullmatch(line)
        is_border = directive is not None and directive[2] is None
        if directive and is_border:
            if is_inside == (directive[1] == "begin"):
                raise FortranError("'$loopy begin' and '$loopy end' must take turns", number)
            is_inside = not is_inside
        elif is_inside and line.strip() and not line.lstrip().startswith("!"):
            raise FortranError("only comments can stand between '$loopy begin' and '$loopy end'", number)
        fortran.append("" if is_inside or is_border else line)
        script.append(line.lstrip()[1:] if is_inside and not is_border else "")
    return "\n".join(fortran), textwrap.dedent("\n".join(script))


def parse_transformed_fortran(
    source: str,
    free_form: bool = True,
    strict: bool = True,
    pre_transform_code: str | None = None,
    transform_code_context: dict[str, Any] | None = None,
    filename: str = "<floopy code>",
) -> Any:
    """Runs the Python in the comments between `!$loopy begin` and `!$loopy end`, and returns its `RESULT`.

    That code sees `lp`, `np`, `SOURCE` and `FILENAME`. It can do anything, so only pass a text that you trust.
    """
    with _reported_in(filename):
        fortran, script = _split_off_script(source)
    names = {**(transform_code_context or {}), "lp": sys.modules[__name__.rpartition(".")[0]], "np": np}
    names.update(SOURCE=fortran, FILENAME=filename)
    path = sys.path
    sys.path = [*path, os.path.abspath(os.path.dirname(filename))]
    try:
        exec(compile(pre_transform_code or "", "<pre_transform_code>", "exec"), names)
        exec(compile(script, filename, "exec"), names)
    finally:
        sys.path = path
    if "RESULT" not in names:
        raise LoopyError(f"{filename}: error: no code between '$loopy begin' and '$loopy end' sets RESULT")
    return names["RESULT"]


def c_preprocess(
    source: str,
    defines: Iterable[str] | None = None,
    filename: str | None = None,
    include_paths: Iterable[str] | None = None,
) -> str:
    """Runs the system's C preprocessor. Each of `defines` is what would follow `#define`."""
    folders = [*([os.path.dirname(filename) or "."] if filename else []), *(include_paths or ())]
    macros = [re.sub(r"^\s*(\w+(?:\([^)]*\))?)\s*", r"-D\1=", define) for define in defines or ()]
    if not all(macro.startswith("-D") for macro in macros):
        raise LoopyError("each of the defines must start with a macro's name")
    with _reported_in(filename or "<floopy source>"):
        text, origins = reader.preprocess("\n".join(_lines_of(source)), [*(f"-I{each}" for each in folders), *macros])
    return "\n".join(line for line, origin in zip(text.split("\n"), origins) if origin > 0)


def specialize_fortran_division(t_unit: TranslationUnit) -> TranslationUnit:
    """`parse_fortran` already knows the type of each quotient, so nothing is left for this to settle."""
    return t_unit
