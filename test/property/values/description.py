"""The generator's own description of a kernel. `knl.py` prints it, and `oracle.py` runs it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Union

from .scalars import SIGNED, Number

Cells = dict[tuple[int, ...], Number]
"""A variable's values by their subscripts. A scalar has the one subscript `()`."""


@dataclass(frozen=True)
class Expr:
    """`op` is an operator, a function, or one of these:

    literal  `value`, with a `name` if it has been passed to a rule
    name     the iname, scalar or rule's parameter `name`
    cell     the array `name` at `args`
    rule     the rule `name` of `args`
    cast     `args[0]` as the type `name`
    select   `args[1] if args[0] else args[2]`
    reduce   the reduction `name` of `args[1]` over the iname `args[0]`
    """

    op: str
    args: tuple[Expr, ...] = ()
    name: str = ""
    value: Number = 0

    def nodes(self) -> Iterator[Expr]:
        yield self
        for arg in self.args:
            yield from arg.nodes()

    def substituted(self, values: Mapping[str, Expr]) -> Expr:
        if self.op == "name":
            return values.get(self.name, self)
        return replace(self, args=tuple(arg.substituted(values) for arg in self.args)) if self.args else self


def literal(value: Number) -> Expr:
    return Expr("literal", value=value)


def named(name: str) -> Expr:
    return Expr("name", name=name)


def cell(array: str, *subscripts: Expr) -> Expr:
    return Expr("cell", subscripts, array)


def apply(op: str, *args: Expr) -> Expr:
    return Expr(op, args)


def cast(type_: str, value: Expr) -> Expr:
    return Expr("cast", (value,), type_)


def marked_as_passed(argument: Expr) -> Expr:
    if argument.op == "literal":
        return replace(argument, name="passed")
    return replace(argument, args=tuple(map(marked_as_passed, argument.args))) if is_constant(argument) else argument


def is_constant(expr: Expr) -> bool:
    return all(node.op not in ("name", "cell") for node in expr.nodes())


@dataclass
class Variable:
    name: str
    role: str  # "input", "output" or "temporary"
    type: str | None  # None if it follows from what is stored.
    shape: tuple[Expr, ...] = ()
    is_typed: bool = True  # Otherwise the text leaves an input's type to the call.
    data: Cells = field(default_factory=dict)  # What the call passes.
    may_alias: str = ""
    is_size: bool = False

    @property
    def is_parameter(self) -> bool:
        """Besides sizes, scalar arguments that are declared as integers which fit an i64."""
        is_integer = self.is_typed and self.type in (*SIGNED, "u8", "u16", "u32")
        return self.is_size or (self.role == "input" and not self.shape and is_integer)


@dataclass(frozen=True)
class Rule:
    parameters: tuple[str, ...]
    body: Expr


@dataclass(frozen=True)
class Range:
    first: Expr
    end: Expr  # One past the last.


@dataclass(frozen=True)
class Assign:
    id: str
    target: Expr
    value: Expr
    is_atomic: bool = False
    after: tuple[str, ...] = ()


@dataclass(frozen=True)
class If:
    condition: Expr
    body: Sequence[Statement]
    otherwise: Sequence[Statement] = ()


@dataclass(frozen=True)
class For:
    iname: str
    body: Sequence[Statement]


@dataclass(frozen=True)
class KernelCall:
    """Passes whole arrays with one axis, which `iname` sweeps. The keys are the callee's names."""

    callee: Kernel
    iname: str
    target: str
    arrays: Mapping[str, str]
    scalars: Mapping[str, Expr]


Statement = Union[Assign, If, For, KernelCall]


@dataclass
class Kernel:
    name: str
    variables: dict[str, Variable] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)
    rules: dict[str, Rule] = field(default_factory=dict)
    body: list[Statement] = field(default_factory=list)

    def having_role(self, role: str) -> list[Variable]:
        return [variable for variable in self.variables.values() if variable.role == role]

    def expanded(self, expr: Expr) -> Expr:
        if not expr.args:
            return expr
        args = tuple(map(self.expanded, expr.args))
        if expr.op != "rule":
            return replace(expr, args=args)
        rule = self.rules[expr.name]
        args = tuple(marked_as_passed(arg) for arg in args)
        return self.expanded(rule.body.substituted(dict(zip(rule.parameters, args))))

    def nodes(self, body: Sequence[Statement]) -> Iterator[Expr]:
        """Every part of the expressions of these statements, and of the rules that they use."""
        for statement in statements(body):
            for root in expressions(statement):
                for node in root.nodes():
                    yield node
                    if node.op == "rule":
                        yield from self.rules[node.name].body.nodes()


def statements(body: Sequence[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, (For, If)):
            yield from statements(statement.body)
        if isinstance(statement, If):
            yield from statements(statement.otherwise)


def assignments(body: Sequence[Statement]) -> list[Assign]:
    return [statement for statement in statements(body) if isinstance(statement, Assign)]


def expressions(statement: Statement) -> list[Expr]:
    if isinstance(statement, Assign):
        return [statement.target, statement.value]
    if isinstance(statement, If):
        return [statement.condition]
    if isinstance(statement, For):
        return [named(statement.iname)]
    arrays = [statement.target, *statement.arrays.values()]
    return [*(cell(array, named(statement.iname)) for array in arrays), *statement.scalars.values()]
