"""Expressions that pick instructions, as objects and as text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from .._errors import refusal
from .instruction import InstructionBase


class MatchExpressionBase:
    def __call__(self, kernel: Any, instruction: InstructionBase) -> bool:
        """`kernel` has a `name`."""
        raise NotImplementedError

    def __and__(self, other: MatchExpressionBase) -> And:
        return And((self, other))

    def __or__(self, other: MatchExpressionBase) -> Or:
        return Or((self, other))

    def __invert__(self) -> Not:
        return Not(self)


@dataclass(frozen=True)
class And(MatchExpressionBase):
    children: tuple[MatchExpressionBase, ...] = ()

    def __call__(self, kernel: Any, instruction: InstructionBase) -> bool:
        return all(child(kernel, instruction) for child in self.children)


All = And


@dataclass(frozen=True)
class Or(MatchExpressionBase):
    children: tuple[MatchExpressionBase, ...]

    def __call__(self, kernel: Any, instruction: InstructionBase) -> bool:
        return any(child(kernel, instruction) for child in self.children)


@dataclass(frozen=True)
class Not(MatchExpressionBase):
    child: MatchExpressionBase

    def __call__(self, kernel: Any, instruction: InstructionBase) -> bool:
        return not self.child(kernel, instruction)


@dataclass(frozen=True)
class ObjTagged(MatchExpressionBase):
    """Has this object among its tags."""

    tag: Any

    def __call__(self, kernel: Any, instruction: InstructionBase) -> bool:
        return self.tag in instruction.tags


@dataclass(frozen=True)
class _Glob(MatchExpressionBase):
    glob: str

    def _names(self, kernel: Any, instruction: InstructionBase) -> Any:
        raise NotImplementedError

    def __call__(self, kernel: Any, instruction: InstructionBase) -> bool:
        return any(isinstance(name, str) and fnmatchcase(name, self.glob) for name in self._names(kernel, instruction))


class Id(_Glob):
    def _names(self, kernel: Any, instruction: InstructionBase) -> Any:
        return [instruction.id]


class Tagged(_Glob):
    def _names(self, kernel: Any, instruction: InstructionBase) -> Any:
        return instruction.tags


class Writes(_Glob):
    def _names(self, kernel: Any, instruction: InstructionBase) -> Any:
        return instruction.assignee_var_names()


class Reads(_Glob):
    def _names(self, kernel: Any, instruction: InstructionBase) -> Any:
        return instruction.read_dependency_names()


class Iname(_Glob):
    def _names(self, kernel: Any, instruction: InstructionBase) -> Any:
        return instruction.within_inames


class InKernel(_Glob):
    def _names(self, kernel: Any, instruction: InstructionBase) -> Any:
        return [kernel.name]


_KEYWORDS = {"id": Id, "tag": Tagged, "writes": Writes, "reads": Reads, "iname": Iname, "in_kernel": InKernel}


def parse_match(match: Any) -> MatchExpressionBase:
    """For a text such as "id:load_* or not tag:edge". None and "" pick all instructions."""
    if isinstance(match, MatchExpressionBase):
        return match
    if not match:
        return All()
    tokens = ["", *reversed(re.findall(r"[()]|[^\s()]+", match))]

    def joined(word: str) -> MatchExpressionBase:
        parts = []
        while True:
            parts.append(joined("and") if word == "or" else operand())
            if tokens[-1] != word:
                return parts[0] if len(parts) == 1 else (Or if word == "or" else And)(tuple(parts))
            tokens.pop()

    def closed_by(end: str) -> MatchExpressionBase:
        inner = joined("or")
        if tokens.pop() != end:
            raise refusal(f"cannot read the match '{match}'")
        return inner

    def operand() -> MatchExpressionBase:
        token = tokens.pop()
        if token in ("not", "("):
            return Not(operand()) if token == "not" else closed_by(")")
        keyword, _, glob = token.partition(":")
        if keyword not in _KEYWORDS or not glob:
            raise refusal(f"cannot read the match '{match}'; its keywords are {', '.join(_KEYWORDS)}")
        return _KEYWORDS[keyword](glob)

    return closed_by("")
