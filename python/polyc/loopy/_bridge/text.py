"""Reads Loopy's instruction language into its objects."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pymbolic.primitives as p

from ..._errors import RefusedError, refusal
from ..data import SubstitutionRule
from ..instruction import (
    Assignment,
    AtomicUpdate,
    BarrierInstruction,
    CallInstruction,
    InstructionBase,
    NoOpInstruction,
    Optional,
    Placement,
)
from ..symbolic import SubArrayRef, is_call, parse, to_names, variable_of


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """`separator` is a regular expression."""
    parts, depth, start = [], 0, 0
    for found in re.finditer(rf"([(\[])|([)\]])|{separator}", text):
        depth += bool(found[1]) - bool(found[2])
        if depth == 0 and not found[1] and not found[2]:
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


def _lines(items: Iterable[Any]) -> Iterator[Any]:
    """Objects stay as they are. A line goes on while a bracket is open."""
    pending = ""
    for item in items:
        if not isinstance(item, str):
            if pending:
                break
            yield item
            continue
        for line in item.lstrip("\ufeff").splitlines():
            pending = f"{pending} {line.partition('#')[0]}".strip()
            if pending and sum(map(pending.count, "([{")) <= sum(map(pending.count, ")]}")):
                yield pending
                pending = ""
    if pending:
        raise refusal(f"a bracket is never closed in '{pending}'")


@dataclass(frozen=True)
class _Scope:
    """What blocks and options say about an instruction."""

    options: dict[str, Any] = field(default_factory=dict)
    placement: Placement = field(default_factory=Placement)
    is_atomic: bool = False
    tests: tuple[Any, ...] = ()
    """In an arm of an `if`, the conditions up to its own. Empty in an `else`."""

    def with_options(self, **options: Any) -> _Scope:
        return replace(self, options={**self.options, **options})

    def adding(self, option: str, items: Iterable[Any]) -> _Scope:
        return self.with_options(**{option: self.options.get(option, frozenset()).union(items)})

    def placed(self, **changes: Any) -> _Scope:
        return replace(self, placement=replace(self.placement, **changes))

    def under(self, conditions: Iterable[Any]) -> _Scope:
        conditions = (*self.placement.conditions, *conditions)
        return self.placed(conditions=conditions).with_options(predicates=frozenset(conditions))


_KEPT_OPTIONS = {
    "tags": "tags",
    "groups": "groups",
    "conflicts": "conflicts_with_groups",
    "nosync": "no_sync_with",
    "nosync_query": "no_sync_with",
}


def _with_option(scope: _Scope, key: str, value: str) -> _Scope:
    items = [item.strip() for item in split_outside_brackets(value.lstrip("*+"), ":") if item.strip()]
    if key in _KEPT_OPTIONS:
        return scope.adding(_KEPT_OPTIONS[key], [value] if key == "nosync_query" else items)
    if key == "id":
        return scope.with_options(id=value)
    if key == "id_prefix":
        return scope.placed(id_prefix=value)
    if key == "priority" and value.lstrip("+-").isdigit():
        return scope.with_options(priority=int(value))
    if key == "dep":
        return (scope.with_options(depends_on_is_final=True) if value[:1] == "*" else scope).adding("depends_on", items)
    if key == "dep_query":
        return scope.placed(dependency_queries=(*scope.placement.dependency_queries, value))
    if key == "inames" and value[:1] == "+":
        return scope.adding("within_inames", items)
    if key == "inames":
        return scope.with_options(within_inames=frozenset(items), within_inames_is_final=True)
    if key == "dup":
        return scope.placed(duplicates=(*scope.placement.duplicates, *items))
    if key == "if":
        return scope.under(map(parse, items))
    if key == "atomic":
        return replace(scope, is_atomic=value != "init")
    if key in ("mem_kind", "init"):
        return scope
    raise refusal(f"cannot read the instruction option '{key}'")


def _with_options(scope: _Scope, text: str) -> _Scope:
    for option in filter(str.strip, split_outside_brackets(text, ",")):
        key, _, value = option.partition("=")
        scope = _with_option(scope, key.strip(), value.strip())
    return scope


def _rule(head: str, body: str) -> SubstitutionRule:
    found = re.fullmatch(r"\s*(\w+)\s*(?:\(([\w\s,]*)\))?\s*", head)
    if found is None:
        raise refusal("a rule starts with its name and its parameters, as in f(x, y) := ...")
    return SubstitutionRule(found[1], found[2] or (), parse(body))


def _instruction(text: str, scope: _Scope) -> InstructionBase:
    if found := re.fullmatch(r"([^{}]*)\{(.*)\}", text):
        text, scope = found[1].strip(), _with_options(scope, found[2])
    options = {**scope.options, "placement": scope.placement}
    if found := re.fullmatch(r"\.\.\.\s*(nop|gbarrier|lbarrier)", text):
        if found[1] == "nop":
            return NoOpInstruction(**options)
        return BarrierInstruction(synchronization_kind="global" if found[1] == "gbarrier" else "local", **options)
    *left, right = split_outside_brackets(text, r"(?<![<>=!])=(?!=)")
    value = parse(right)
    if len(left) > 1 or not (left or is_call(value)):
        raise refusal("an instruction is one assignment, or a call")
    targets, declared = [], []
    for target in split_outside_brackets(left[0], ",") if left else ():
        found = re.fullmatch(r"\s*<\s*(\w*)\s*>(.*)", target)
        declared.append(Optional(found[1] or None) if found else Optional())
        targets.append(parse(found[2] if found else target))
    if len(targets) != 1 or isinstance(targets[0], SubArrayRef):
        return CallInstruction(tuple(targets), value, temp_var_types=declared, **options)
    atomicity = [AtomicUpdate(variable_of(targets[0]))] if scope.is_atomic else []
    return Assignment(targets[0], value, temp_var_type=declared[0], atomicity=atomicity, **options)


def _enclosed(instruction: InstructionBase, scope: _Scope) -> InstructionBase:
    """An object that stands between the lines of a block."""
    if not scope.options:
        return instruction
    merged = {
        name: value | getattr(instruction, name) if isinstance(value, frozenset) else value
        for name, value in scope.options.items()
    }
    return instruction.copy(placement=scope.placement, **merged)


class _Reader:
    def __init__(self) -> None:
        self.instructions: list[InstructionBase] = []
        self.rules: list[SubstitutionRule] = []
        self.scopes = [_Scope()]
        self._block_numbers = itertools.count()

    def read(self, line: str) -> None:
        scope = replace(self.scopes[-1], tests=())
        is_statement = len(split_outside_brackets(line.partition("{")[0], r"(?<![<>=!])=(?!=)")) > 1
        found = None if is_statement else re.fullmatch(r"(for|if|elif|else|with|end)\b\s*(.*)", line)
        keyword, rest = found.groups() if found else ("", "")
        if keyword == "for" and to_names(rest):
            loops = [(iname, next(self._block_numbers)) for iname in to_names(rest)]
            scope = scope.placed(loops=(*scope.placement.loops, *loops)).adding("within_inames", to_names(rest))
            self.scopes.append(scope.with_options(within_inames_is_final=True))
        elif keyword == "with" and rest[:1] + rest[-1:] == "{}":
            self.scopes.append(_with_options(scope, rest[1:-1]))
        elif keyword in ("if", "elif") or line == "else":
            self._open_arm(keyword, rest)
        elif line == "end":
            if len(self.scopes) == 1:
                raise refusal("this 'end' closes no block")
            self.scopes.pop()
        elif ":=" in line:
            self.rules.append(_rule(*line.split(":=", 1)))
        else:
            self.instructions.append(_instruction(line, scope))

    def _open_arm(self, keyword: str, condition: str) -> None:
        if keyword != "if" and not self.scopes[-1].tests:
            raise refusal(f"this '{keyword}' follows no 'if'")
        failed = () if keyword == "if" else self.scopes.pop().tests
        own = () if keyword == "else" else (parse(condition),)
        scope = self.scopes[-1].under((*map(p.LogicalNot, failed), *own))
        self.scopes.append(replace(scope, tests=failed + own if own else ()))


def parse_instructions(items: Any) -> tuple[list[InstructionBase], list[SubstitutionRule]]:
    """For a text, or a list of texts, instructions and rules."""
    reader = _Reader()
    for item in _lines([items] if isinstance(items, (str, InstructionBase)) else items):
        if isinstance(item, SubstitutionRule):
            reader.rules.append(item)
        elif isinstance(item, InstructionBase):
            reader.instructions.append(_enclosed(item, reader.scopes[-1]))
        elif isinstance(item, str):
            try:
                reader.read(item)
            except RefusedError as error:
                raise RefusedError(f"{error}\n    in: {item}") from None
        else:
            raise refusal(f"expected an instruction, a rule or a string, not {item!r}")
    if len(reader.scopes) > 1:
        raise refusal("a block of the instructions has no 'end'")
    return reader.instructions, reader.rules
