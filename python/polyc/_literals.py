"""Flattens Python's values into what the compiled module makes an array of polyc_literal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any

from . import _library
from ._errors import refusal
from ._expression import Expression
from ._library import c_text
from ._values import to_number, to_scalar, to_type_name

_DEEPEST = 32  # Only a list that holds itself gets this far.


class Literals:
    """Each item is None, a number, or a polyc_literal_kind with its text or its count."""

    def __init__(self) -> None:
        self._items: list[object] = []

    def items(self) -> tuple[object, ...]:
        return tuple(self._items)

    def extend(self, other: Literals) -> None:
        self._items += other._items

    def add_keyword(self, name: str, keyword: str, value: Any) -> None:
        self._add_text(_library.KEYWORD, keyword)
        self.add(name, value)

    def add(self, name: str, value: Any, depth: int = 0) -> None:
        """`name` is that of the function that takes it."""
        parts: Iterable[Any] = ()
        if depth > _DEEPEST:
            raise refusal(f"an argument of {name} is nested too deeply")
        if value is None:
            self._items.append(None)
        elif isinstance(value, Expression):
            self._add_expression(name, value)
        elif isinstance(value, Mapping):
            self._items.append((_library.DICT, len(value)))
            parts = (part for entry in value.items() for part in entry)
        elif isinstance(value, (list, tuple, range, Set)):
            self._items.append((_library.LIST, len(value)))
            # A set's own order differs from one process to the next.
            parts = sorted(value, key=str) if isinstance(value, (set, frozenset)) else value
        elif to_number(value) is not None:
            self._items.append(to_scalar(name, value))
        elif (text := to_type_name(value)) is not None:
            self._add_text(_library.TEXT, text)
        else:
            raise refusal(f"{name} takes strings, numbers, dtypes, and lists and dictionaries of them, not {value!r}")
        for part in parts:
            self.add(name, part, depth + 1)

    def _add_expression(self, name: str, expression: Expression) -> None:
        """With no recursion, since a long sum is deeper than Python's stack."""
        pending = [expression]
        while pending:
            node = pending.pop()
            if node._leaf is not None:
                self.add(name, node._leaf)
                continue
            self._items.append((_library.LIST, len(node._head) + len(node._operands)))
            for text in node._head:
                self._add_text(_library.TEXT, text)
            pending += reversed(node._operands)

    def _add_text(self, kind: int, text: str) -> None:
        self._items.append((kind, c_text(text) or b""))
