"""The part of `polyc import` that runs in Python.

It takes a file to write, the Fortran text's file, the user's name for that, a procedure's name or "", and flags for the
preprocessor. Each line that it writes has a word, a line number of the Fortran and a text. The word is "kernel", "body"
or "schedule" before a line of .knl, "refused" before the reason, or "unavailable" before what is missing.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from . import source, tree
from .scopes import Scope, file_scope, located
from .simplify import simplify
from .statements import Translator, procedures_of
from .tree import FortranError, Procedure, Variable
from .writer import Line, Writer

_FIXED_FORMS = (".f", ".for", ".ftn", ".f77", ".fpp")


def _names_used_in(node: Any) -> set[str]:
    if source.kind_of(node) in ("Name", "Type_Name"):
        return {source.name_of(node)}
    parts = node if isinstance(node, (list, tuple)) else getattr(node, "children", ())
    return set().union(*map(_names_used_in, parts))


def _choose(file: Scope, wanted: str) -> list[tuple[Scope, Any]]:
    """The one that is named, or else all that no other calls."""
    procedures = {source.name_of(node.children[0].children[1]): (scope, node) for scope, node in procedures_of(file)}
    if not procedures:
        raise FortranError("the file has no subroutine and no function")
    if wanted and wanted.lower() not in procedures:
        raise FortranError(f"the file has no procedure '{wanted}'; it has {', '.join(procedures)}")
    called = {each for name, (_, node) in procedures.items() for each in _names_used_in(node) - {name}}
    names = [wanted.lower()] if wanted else [name for name in procedures if name not in called] or list(procedures)
    return [procedures[name] for name in names]


def _declaration(variable: Variable, writer: Writer) -> str:
    name = writer.name(variable)
    extents = [
        writer.text(extent, is_index=True)
        if extent
        else writer.name(Variable(f"{name}_shape_{axis}", "i32", "counter"))
        for axis, extent in enumerate(writer.in_memory_order(variable, variable.shape))
    ]
    text = f"{name} : {variable.type}" + (f"[{', '.join(extents)}]" if extents else "")
    if variable.role == "table":
        cells = (str(cell.value) if cell.type != "f32" else writer.literal(cell)[:-1] for cell in variable.values)
        return f"const {text} = [{', '.join(cells)}]"
    if variable.role != "argument":
        return f"temp {text}"
    return f"arg {text} strided" if len(extents) > 1 else f"arg {text}"


def _listing(procedure: Procedure) -> list[Line]:
    if not tree.written_in(procedure.body).intersection(procedure.arguments):
        raise FortranError(f"'{procedure.name}' changes none of its arguments")
    writer = Writer(procedure, is_for_loopy=False, tags={})
    line, name = procedure.line, procedure.name.replace("$", "_")
    variables = [variable for variable in writer.names if variable.role != "counter"]
    head = [
        *(
            Line(f"domain {each}" + (each.comment and f"  # {each.inames[0]} {each.comment}"), each.origin)
            for each in writer.domains
        ),
        *(Line(f"assume {writer.in_isl(each)}", line) for each in procedure.assumptions),
        *(Line(_declaration(variable, writer), variable.line) for variable in variables),
        *(Line(rule, line) for rule in writer.rules.values()),
    ]
    return [
        Line(f"kernel {name}", line),
        *(Line(f"    {text}", origin) for text, origin in head),
        *(Line(text, line) for text in ("", "    in_order")),
        *(Line(f"        {text}", origin) for text, origin in writer.lines),
        *(Line(text, line) for text in ("    end", "end")),
    ]


def translate(text: str, path: Path, wanted: str, flags: list[str]) -> list[str]:
    """The lines of the answer."""
    origins: list[int] = []

    def origin(line: int) -> int:
        return origins[min(line, len(origins)) - 1] if origins and line else line

    try:
        if flags or path.suffix[1:2] == "F" or path.suffix == ".fpp":
            text, origins = source.preprocess(text, [f"-I{path.parent}", *flags])
        folders = [str(path.parent), *(flag[2:] for flag in flags if flag.startswith("-I"))]
        program = source.parse(text, path.suffix.lower() not in _FIXED_FORMS, folders)
        if program is None:
            raise FortranError("the file has no subroutine and no function")
        answer = []
        for scope, node in _choose(file_scope(program), wanted):
            procedure = Translator(scope, node, is_for_loopy=False).procedure
            with located(procedure.line):
                simplify(procedure, is_for_loopy=False)
                head, *body = _listing(procedure)
            answer += [f"kernel {origin(head.origin)} {head.text}"]
            answer += [f"body {origin(line.origin)} {line.text}" for line in body]
            schedule = (f"schedule auto for {head.text.split()[1]}", "    auto_schedule()", "end")
            answer += [f"schedule 0 {line}" for line in schedule]
        return answer
    except FortranError as refusal:
        raise FortranError(str(refusal), origin(refusal.line)) from None


def main() -> None:
    output, copy, path, wanted, *flags = sys.argv[1:]
    try:
        answer = "\n".join(translate(Path(copy).read_text("utf-8", "replace"), Path(path), wanted, flags))
    except FortranError as refusal:
        answer = f"refused {refusal.line} {refusal}"
    except ImportError:
        answer = (
            f"unavailable 0 importing Fortran needs the package fparser; run: {sys.executable} -m pip install fparser"
        )
    except OSError as error:
        answer = f"unavailable 0 cannot run the C preprocessor: {error}"
    Path(output).write_text(answer, "utf-8", "replace")
