"""From text to fparser's tree."""

from __future__ import annotations

import logging
import os
import re
import subprocess
from collections.abc import Sequence
from typing import Any

from .tree import FortranError

_LINE_MARKER = re.compile(r'# (\d+) "(.*)"')


def preprocess(text: str, flags: Sequence[str]) -> tuple[str, list[int]]:
    """Runs C's preprocessor as gfortran does. Also gives the line of `text` that each new line comes from, or 0."""
    command = [os.environ.get("POLYC_CC") or "cc", "-E", "-traditional-cpp", "-undef", "-nostdinc", "-w", *flags]
    result = subprocess.run(
        [*command, "-x", "c", "-"], input=text, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if result.returncode != 0:
        found = re.search(r"^(?:<stdin>:(\d+):)?.*error: (.*)", result.stderr, re.MULTILINE)
        raise FortranError(found[2], int(found[1] or 0)) if found else FortranError(result.stderr.strip())
    lines, origins, number, is_own = [], [], 0, True
    for line in result.stdout.split("\n"):
        if marker := _LINE_MARKER.match(line):
            is_own = marker[2] == "<stdin>"
            number = int(marker[1]) if is_own else number
            continue
        lines.append(line)
        origins.append(number)
        number += is_own
    return "\n".join(lines), origins


def parse(text: str, is_free_form: bool, include_folders: Sequence[str] = ()) -> Any:
    """Raises ImportError if there is no fparser."""
    from fparser.common.readfortran import FortranStringReader
    from fparser.common.sourceinfo import FortranFormat
    from fparser.two.parser import ParserFactory
    from fparser.two.utils import FparserException

    if not is_free_form:
        text = "\n".join(map(_fixed_line, text.split("\n")))
    reader = FortranStringReader(text, include_dirs=list(include_folders), ignore_comments=True)
    reader.set_format(FortranFormat(is_free_form, False))
    reader.exit_on_error = False
    log = logging.getLogger("fparser")
    level = log.level
    log.setLevel(logging.CRITICAL + 1)
    try:
        return ParserFactory().create(std="f2008")(reader)
    # It exits at some errors, and trips over its own assertions at others.
    except (FparserException, SystemExit, AssertionError, RecursionError) as error:
        found = re.match(r"at line (\d+)", str(error))
        raise FortranError(
            "fparser cannot read this as Fortran 2008", int(found[1]) if found else reader.linecount
        ) from None
    finally:
        log.setLevel(level)


def _fixed_line(line: str) -> str:
    """A tab skips to the statement, or to the mark of a continuation if a digit follows. Column 72 is the last."""
    tab = re.match(r"([\d ]{0,5})\t([1-9]?)", line)
    return (f"{tab[1]:5}{tab[2]:1}{line[tab.end() :]}" if tab else line)[:72]


def kind_of(node: Any) -> str:
    """The name of its rule in the standard's grammar."""
    return type(node).__name__


def items_of(node: Any) -> list[Any]:
    """Of a list, which may be absent or be its only item."""
    return [] if node is None else list(node.children) if kind_of(node).endswith("_List") else [node]


def parts_of(node: Any, *kinds: str) -> list[Any]:
    """The children of those of its children that have one of these kinds."""
    return [part for child in node.children if kind_of(child) in kinds for part in child.children]


def line_of(node: Any) -> int:
    """Of a statement or a construct. It is 0 in an included file."""
    while getattr(node, "item", None) is None:
        if not getattr(node, "content", None):
            return 0
        node = node.content[0]
    return int(node.item.span[0]) if kind_of(node.item.reader) == "FortranStringReader" else 0


def name_of(node: Any) -> str:
    return str(node).lower()
