"""Two kinds of Loopy's variables that polyc lacks: records, and temporaries that are one array under several names.

A record is a NumPy dtype with fields, such as OpenCL's float4 or a struct. Each field becomes a variable of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pymbolic.primitives as p

from ..._errors import refusal
from ..instruction import Assignment, InstructionBase
from ..symbolic import LinearSubscript, is_call, nodes_of, variable_of, with_parts
from .edits import substituted
from .inference import Types, field_named, vector_made_by
from .source import Source, Step, field_variable, fields_of, written_instructions


def in_plain_variables(types: Types) -> Types:
    """The same kernel with neither kind."""
    source = _with_shared_arrays(types.source)
    if source is not types.source:
        types = types.of_source(source)
    has_records = any(map(fields_of, types.known.values())) or any(map(_makes_vector, source.nodes()))
    return types.of_source(_Splitter(types).source()) if has_records else types


def _with_shared_arrays(source: Source) -> Source:
    """Temporaries of one `base_storage` that are declared alike have the same cells, unless a transform names them."""
    first: dict[Any, str] = {}
    aliases = {}
    for name, one in source.temporaries.items():
        if one.base_storage and isinstance(one.shape, tuple) and not source.is_named_by_step(name):
            layout = (one.base_storage, one.dtype, one.shape, one.address_space, *one.axis_order(len(one.shape)))
            if first.setdefault(layout, name) != name:
                aliases[name] = p.Variable(first[layout])
    if not aliases:
        return source
    # The single-writer rule goes by the names that were written.
    resolved = zip(source.instructions, written_instructions(source))
    instructions = tuple(one.copy(depends_on=other.depends_on, depends_on_is_final=True) for one, other in resolved)
    return substituted(replace(source, instructions=instructions), aliases)


def _makes_vector(node: Any) -> bool:
    return is_call(node) and vector_made_by(variable_of(node.function)) is not None


class _Splitter:
    def __init__(self, types: Types) -> None:
        self._types = types
        self._records = {name: dtype for name, dtype in types.known.items() if fields_of(dtype)}

    def source(self) -> Source:
        source = self._types.source
        temporaries = [part for one in source.temporaries.values() for part in self._variables(one)]
        groups = {one.id: list(self._instructions(one)) for one in source.instructions}
        parts = (replace(part, ids=frozenset(one.id for id in part.ids for one in groups[id])) for part in source.parts)
        return replace(
            source,
            arguments=tuple(part for one in source.arguments for part in self._variables(one)),
            temporaries={one.name: one for one in temporaries},
            instructions=tuple(one for group in groups.values() for one in group),
            rules={name: one.copy(expression=self._part(one.expression)) for name, one in source.rules.items()},
            parts=tuple(parts),
            steps=tuple(part for step in source.steps for part in self._steps(step)),
        )

    def _variables(self, variable: Any) -> Iterator[Any]:
        dtype: Any = self._records.get(variable.name)
        if dtype is None:
            yield variable
        for field in fields_of(dtype):
            cells = getattr(variable, "initializer", None)
            values = {} if cells is None else {"initializer": cells[field]}
            yield variable.copy(name=field_variable(variable.name, field), dtype=dtype[field], **values)

    def _steps(self, step: Step) -> Iterator[Step]:
        """A prefetch of a record is one of each field that is read."""
        found = re.fullmatch(r"\s*(\w+)(.*)", step.arguments["var_name"]) if step.transform == "add_prefetch" else None
        if found is None or found[1] not in self._records:
            yield step
            return
        for field in fields_of(self._records[found[1]]):
            named = ("temporary_name", "prefetch_insn_id", "rule_name")
            own = {key: field_variable(step.arguments[key], field) for key in named if step.arguments.get(key)}
            yield step.variant(field, var_name=field_variable(found[1], field) + found[2], **own)

    def _instructions(self, one: InstructionBase) -> Iterator[InstructionBase]:
        """The last has the id, and so is the one that others wait for."""
        fields = fields_of(self._types.of(one.assignee, {})) if isinstance(one, Assignment) else ()
        if not fields or not isinstance(one, Assignment):
            yield one.with_transformed_expressions(self._part)
            return
        mixes = [node for node in nodes_of(one.evaluated()) if isinstance(node, p.Lookup) or _is_dot(node)]
        if any(p.Variable(variable_of(one.assignee)) in nodes_of(node) for node in mixes):
            raise refusal(f"'{one}' mixes the fields of what it assigns to; compute them into a temporary first")
        earlier: list[str] = []
        for field in fields:
            id = str(one.id) if field == fields[-1] else field_variable(str(one.id), field)
            part = one.copy(assignee=self._part(one.assignee, field), expression=self._part(one.expression, field))
            yield part.with_transformed_expressions(self._part).copy(id=id, depends_on=one.depends_on.union(earlier))
            earlier = [id]

    def _part(self, expr: Any, field: str | None = None) -> Any:
        """The value of one field. A scalar is that of every field."""
        if isinstance(expr, p.Lookup):
            return self._part(expr.aggregate, field_named(self._types.of(expr.aggregate, {}), expr.name))
        if isinstance(expr, (p.Subscript, LinearSubscript)):
            return type(expr)(self._part(expr.aggregate, field), self._part(expr.index))
        if isinstance(expr, p.Variable) and expr.name in self._records:
            if field not in fields_of(self._records[expr.name]):
                raise refusal(f"'{expr.name}' has fields, and can only be used by field, or assigned to its like")
            return p.Variable(field_variable(expr.name, str(field)))
        if _makes_vector(expr) and field:
            return self._part(expr.parameters[min(int(field[1:], 16), len(expr.parameters) - 1)])
        if _is_dot(expr) and (fields := fields_of(self._types.of(expr.parameters[0], {}))):
            return p.Sum(tuple(self._part(p.Product(expr.parameters), one) for one in fields))
        if isinstance(expr, p.If):
            return p.If(self._part(expr.condition), self._part(expr.then, field), self._part(expr.else_, field))
        return with_parts(expr, lambda part: self._part(part, field))


def _is_dot(node: Any) -> bool:
    return is_call(node) and node.function == p.Variable("dot") and len(node.parameters) == 2
