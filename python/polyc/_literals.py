"""Packs Python's values as an array of polyc_literal."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterable, Mapping, Set
from typing import Any

from . import _library
from ._errors import refusal
from ._expression import Expression
from ._library import c_text
from ._values import pack_scalar, to_number, to_type_name

_LITERAL = struct.Struct("=iIQ")  # kind, count, value
_DEEPEST = 32  # Only a list that holds itself gets this far.


class Literals:
    """An array of polyc_literal, and the texts that it points to."""

    def __init__(self) -> None:
        self.values: list[object] = []
        """The same with no addresses in it, so it is alike in each process."""
        self._packed: list[bytes] = []
        self._texts: list[Any] = []

    def array(self) -> tuple[bytes, int]:
        """Its bytes and its length, which are valid as long as this object is."""
        return b"".join(self._packed), len(self._packed)

    def extend(self, other: Literals) -> None:
        self.values += other.values
        self._packed += other._packed
        self._texts += other._texts

    def add_keyword(self, name: str, keyword: str, value: Any) -> None:
        self._add_text(_library.KEYWORD, keyword)
        self.add(name, value)

    def add(self, name: str, value: Any, depth: int = 0) -> None:
        """`name` is that of the function that takes it."""
        parts: Iterable[Any] = ()
        if depth > _DEEPEST:
            raise refusal(f"an argument of {name} is nested too deeply")
        if value is None:
            self._add_packed(bytes(_LITERAL.size))
        elif isinstance(value, Expression):
            self._add_expression(name, value)
        elif isinstance(value, Mapping):
            self._add_packed(_LITERAL.pack(_library.DICT, len(value), 0))
            parts = (part for entry in value.items() for part in entry)
        elif isinstance(value, (list, tuple, range, Set)):
            self._add_packed(_LITERAL.pack(_library.LIST, len(value), 0))
            # A set's own order differs from one process to the next.
            parts = sorted(value, key=str) if isinstance(value, (set, frozenset)) else value
        elif to_number(value) is not None:
            scalar = pack_scalar(name, value)  # A polyc_value too starts with its kind and ends with its bits.
            self._add_packed(scalar[:8] + scalar[-8:])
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
            self._add_packed(_LITERAL.pack(_library.LIST, len(node._head) + len(node._operands), 0))
            for text in node._head:
                self._add_text(_library.TEXT, text)
            pending += reversed(node._operands)

    def _add_packed(self, packed: bytes) -> None:
        self._packed.append(packed)
        self.values.append(packed)

    def _add_text(self, kind: int, text: str) -> None:
        self._texts.append(ctypes.create_string_buffer(c_text(text) or b""))
        self._packed.append(_LITERAL.pack(kind, 0, ctypes.addressof(self._texts[-1])))
        self.values.append(text)
