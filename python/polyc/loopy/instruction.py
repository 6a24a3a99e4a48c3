"""Loopy's classes for instructions."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Callable, TypeVar

import pymbolic.primitives as p

from .data import Tagged, to_tags
from .symbolic import Reduction, as_expression, as_tuple, get_dependencies, nodes_of, to_names, variable_of

_Self = TypeVar("_Self", bound="InstructionBase")


@dataclass(frozen=True)
class AtomicUpdate:
    """In `atomicity`, makes the update of this variable atomic."""

    var_name: str


@dataclass(frozen=True)
class Optional:
    """As `temp_var_type`, declares the assignee as a temporary: `Optional(None)` is `<>`, and `Optional()` does not."""

    value: Any = ...

    @property
    def has_value(self) -> bool:
        return self.value is not ...


@dataclass(frozen=True)
class Placement:
    """What the text of an instruction says beyond Loopy's attributes."""

    loops: tuple[tuple[str, int], ...] = ()
    """The `for` blocks around it, outermost first: each iname with its block's number."""
    conditions: tuple[Any, ...] = ()
    """Its predicates in their order, since an outer one may guard an inner one's subscripts."""
    id_prefix: str = "insn"
    duplicates: tuple[str, ...] = ()
    dependency_queries: tuple[str, ...] = ()


class InstructionBase(Tagged):
    """`groups`, `conflicts_with_groups`, `no_sync_with` and `priority` are kept, and have no effect."""

    assignees: tuple[Any, ...]

    def __init__(
        self,
        id: str | None = None,
        *,
        depends_on: Any = None,
        happens_after: Any = None,
        depends_on_is_final: bool | None = None,
        within_inames: Any = None,
        within_inames_is_final: bool | None = None,
        predicates: Any = None,
        tags: Any = None,
        priority: int | None = None,
        groups: Any = None,
        conflicts_with_groups: Any = None,
        no_sync_with: Any = None,
        placement: Placement | None = None,
    ) -> None:
        self.id = id
        self.depends_on = frozenset(to_names(depends_on or ()) + to_names(happens_after or ()))
        self.depends_on_is_final = bool(depends_on_is_final)
        self.within_inames = frozenset(to_names(within_inames or ()))
        self.within_inames_is_final = bool(within_inames_is_final)
        self.predicates = frozenset(map(as_expression, predicates or ()))
        self.tags = to_tags(tags)
        self.priority = priority or 0
        self.groups = to_tags(groups)
        self.conflicts_with_groups = to_tags(conflicts_with_groups)
        self.no_sync_with = to_tags(no_sync_with)
        self.placement = placement or Placement()

    def assignee_var_names(self) -> tuple[str, ...]:
        return tuple(map(variable_of, getattr(self, "assignees", ())))

    def ordered_predicates(self) -> list[Any]:
        written = [condition for condition in self.placement.conditions if condition in self.predicates]
        return written + sorted(self.predicates.difference(written), key=str)

    def evaluated(self) -> tuple[Any, ...]:
        """All that it computes: its conditions, its value, and the subscripts of its assignees."""
        return (*self.predicates, *map(_subscripts_of, getattr(self, "assignees", ())))

    def read_dependency_names(self, rules: Mapping[str, frozenset[str]] | None = None) -> frozenset[str]:
        return get_dependencies(self.evaluated(), rules)

    def reduction_inames(self) -> frozenset[str]:
        reductions = (node for node in nodes_of(self.evaluated()) if isinstance(node, Reduction))
        return frozenset(iname for reduction in reductions for iname in reduction.inames)

    def with_transformed_expressions(self: _Self, change: Callable[[Any], Any]) -> _Self:
        fields = vars(self)
        changed: dict[str, Any] = {name: change(fields[name]) for name in ("assignee", "expression") if name in fields}
        if "assignees" in fields:
            changed["assignees"] = tuple(map(change, self.assignees))
        conditions = tuple(map(change, self.ordered_predicates()))
        placement = Placement(**{**vars(self.placement), "conditions": conditions})
        return self.copy(predicates=conditions, placement=placement, **changed)


def _subscripts_of(cell: Any) -> Any:
    if isinstance(cell, p.Lookup):
        return _subscripts_of(cell.aggregate)
    if hasattr(cell, "swept_inames"):
        return type(cell)(cell.swept_inames, _subscripts_of(cell.subscript))
    return () if isinstance(cell, p.Variable) else cell.index


class MultiAssignmentBase(InstructionBase):
    expression: Any
    temp_var_types: tuple[Optional, ...]

    def evaluated(self) -> tuple[Any, ...]:
        return (*super().evaluated(), self.expression)

    def __str__(self) -> str:
        return f"{', '.join(map(str, self.assignees))} = {self.expression}  {{id={self.id}}}"


def _to_optional(declared: Any) -> Optional:
    return declared if isinstance(declared, Optional) else Optional() if declared is None else Optional(declared)


class Assignment(MultiAssignmentBase):
    def __init__(
        self,
        assignee: Any,
        expression: Any,
        id: str | None = None,
        *,
        temp_var_type: Any = None,
        atomicity: Any = (),
        **options: Any,
    ) -> None:
        super().__init__(id, **options)
        self.assignee = as_expression(assignee)
        self.expression = as_expression(expression)
        self.temp_var_type = _to_optional(temp_var_type)
        self.atomicity = tuple(atomicity)
        variable_of(self.assignee)

    @property
    def assignees(self) -> tuple[Any, ...]:  # type: ignore[override]
        return (self.assignee,)

    @property
    def temp_var_types(self) -> tuple[Optional, ...]:  # type: ignore[override]
        return (self.temp_var_type,)


class CallInstruction(MultiAssignmentBase):
    """Assigns any number of results of a kernel, a function or a reduction."""

    def __init__(
        self, assignees: Any, expression: Any, id: str | None = None, *, temp_var_types: Any = None, **options: Any
    ) -> None:
        super().__init__(id, **options)
        self.assignees = as_tuple(as_expression(assignees))
        self.expression = as_expression(expression)
        self.temp_var_types = tuple(map(_to_optional, temp_var_types or [None] * len(self.assignees)))
        self.assignee_var_names()


class CInstruction(InstructionBase):
    """Statements in C. They may use their inames and the scalars in `read_variables`, and assign to one scalar.

    `iname_exprs` has inames, or pairs of a name for the code and the expression that it stands for.
    """

    def __init__(
        self,
        iname_exprs: Any,
        code: str,
        read_variables: Any = frozenset(),
        assignees: Any = (),
        id: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(id, **options)
        entries = to_names(iname_exprs) if isinstance(iname_exprs, str) else iname_exprs
        pairs = ((entry, entry) if isinstance(entry, str) else entry for entry in entries)
        self.iname_exprs = tuple({name: as_expression(value) for name, value in pairs}.items())
        self.code = textwrap.dedent(code)
        self.read_variables = frozenset(to_names(read_variables))
        targets = filter(str.strip, assignees.split(";")) if isinstance(assignees, str) else assignees
        self.assignees = tuple(map(as_expression, targets))

    def inputs(self) -> dict[str, Any]:
        """What each name in the code stands for."""
        named = self.read_variables.intersection(re.findall(r"\w+", self.code))
        return {**{name: p.Variable(name) for name in sorted(named)}, **dict(self.iname_exprs)}

    def evaluated(self) -> tuple[Any, ...]:
        return (*super().evaluated(), *self.inputs().values())


class NoOpInstruction(InstructionBase):
    """Does nothing but carry dependencies."""


class BarrierInstruction(InstructionBase):
    def __init__(
        self, id: str | None = None, *, synchronization_kind: str = "global", mem_kind: str = "local", **options: Any
    ) -> None:
        super().__init__(id, **options)
        self.synchronization_kind = synchronization_kind
        self.mem_kind = mem_kind
