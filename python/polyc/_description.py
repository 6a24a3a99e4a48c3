"""What the library says about a kernel."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from typing import Any

from . import _native
from ._library import Handle


@dataclass(frozen=True)
class ArgumentInfo:
    """An argument of a kernel."""

    name: str
    is_array: bool
    is_read: bool
    is_written: bool
    is_overwritten: bool
    """Each call writes all of its cells and reads none."""
    is_size: bool
    """An integer scalar that a domain, an assumption or a shape uses."""
    type: str | None
    """Such as "f32". None until it is given or inferred."""
    shape: tuple[str, ...]
    """One expression for each axis."""
    has_batch_axes: bool
    """Its first extent stands for any number of leading axes."""
    is_optional: bool = False
    """A call may leave it out, and the kernel then does without it."""


@dataclass(frozen=True)
class InstructionInfo:
    """An instruction of a kernel. A reduction appears as three: its start, its update and its end."""

    id: str
    text: str
    inames: tuple[str, ...]
    """Outermost first."""
    depends_on: tuple[str, ...]
    domain: str
    """An isl set."""


def _fill(record: Any, members: dict[str, Any]) -> Any:
    values = (members[field.name] for field in dataclasses.fields(record))
    return record(*(tuple(value) if isinstance(value, list) else value for value in values))


class Description:
    def __init__(self, handle: Handle) -> None:
        self.text = _native.describe(handle.native).decode(errors="replace")
        members = json.loads(self.text)
        self.name: str = members["name"]
        self.listing: str = members["listing"]
        self.schedules: tuple[str, ...] = tuple(members["schedules"])
        self.arguments: dict[str, ArgumentInfo] = {a["name"]: _fill(ArgumentInfo, a) for a in members["arguments"]}
        self.updated_in_place = tuple(a["name"] for a in members["arguments"] if a["is_updated_in_place"])
        self.inames: dict[str, str | None] = {iname["name"]: iname["tag"] or None for iname in members["inames"]}
        self.instructions: tuple[InstructionInfo, ...] = tuple(
            _fill(InstructionInfo, instruction) for instruction in members["instructions"]
        )
