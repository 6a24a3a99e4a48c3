"""Functions that are written in C."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import refusal
from .data import Record
from .types import NumpyType


class ScalarCallable(Record):
    """A function of scalars, with one result or none. A subclass says what its types are, and may define it."""

    def __init__(
        self,
        name: str,
        arg_id_to_dtype: Mapping[int, Any] | None = None,
        arg_id_to_descr: Mapping[int, Any] | None = None,
        name_in_target: str | None = None,
    ) -> None:
        self.name = name
        self.arg_id_to_dtype = arg_id_to_dtype
        self.arg_id_to_descr = arg_id_to_descr
        self.name_in_target = name_in_target

    def with_types(self, arg_id_to_dtype: Mapping[int, Any], callables_table: Any) -> tuple[ScalarCallable, Any]:
        """A copy for arguments of these types, with the result's type at -1, and the table as it came."""
        raise refusal(f"the types of '{self.name}' are not known; its class has to define with_types")

    def generate_preambles(self, target: Any) -> Iterable[tuple[str, str]]:
        """Pairs of a tag, by which they are sorted, and C."""
        return ()

    def signature(self, passed: Sequence[Any]) -> tuple[ScalarCallable, list[Any], Any]:
        """For NumPy dtypes: the function that takes them, the dtypes of its parameters, and that of its result."""
        typed = self
        if self.arg_id_to_dtype is None:
            typed, _ = self.with_types({position: NumpyType(dtype) for position, dtype in enumerate(passed)}, {})
        dtypes = {position: one.dtype for position, one in (typed.arg_id_to_dtype or {}).items() if one is not None}
        return typed, [dtypes.get(position, dtype) for position, dtype in enumerate(passed)], dtypes.get(-1)


@dataclass(frozen=True)
class PreambleInfo:
    """What a preamble generator is called with."""

    kernel: Any
