"""Random expressions. They lean towards places where a change of type changes the value."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace

from .arithmetic import COMPARISONS
from .description import Expr, Kernel, Rule, Variable, apply, cast, cell, literal, named
from .dice import Dice
from .scalars import FLOATS, RANGES, Number, type_of_value

INTEGER_TYPES = {"u32": 7, "i32": 3, "u64": 2, "i64": 2, "u8": 1, "i8": 1, "u16": 1, "i16": 1, "bool": 1}
# NumPy has no bf16 of its own, so only temporaries and conversions have that type.
FLOAT_TYPES = {"f32": 4, "f16": 2, "f64": 1}
INTEGER_OPERATORS = {"+": 3, "-": 6, "*": 3, "&": 1, "|": 1, "^": 1, "minimum": 1, "maximum": 1, "//": 1}
FLOAT_OPERATORS = {"+": 3, "-": 2, "*": 4, "/": 1, "minimum": 1, "maximum": 1}


@dataclass(frozen=True)
class Axis:
    """A subscript that stays below `extent`."""

    index: Expr
    extent: Expr


@dataclass
class Scope:
    """What an expression may use, besides the kernel's scalar arguments."""

    axes: list[Axis]
    integers: list[Expr] = field(default_factory=list)  # Inames, and the parameters of a rule.
    temporaries: list[Expr] = field(default_factory=list)
    may_use_rules: bool = True

    def within(self, axis: Axis, value: Expr) -> Scope:
        return replace(self, axes=[*self.axes, axis], integers=[*self.integers, value], temporaries=[*self.temporaries])


class ExpressionWriter:
    """Adds the arguments and rules that its expressions need to the kernel."""

    def __init__(self, dice: Dice, kernel: Kernel, *, types_everything: bool = False) -> None:
        self.dice = dice
        self.kernel = kernel
        self.types_everything = types_everything
        self.rule_scopes: dict[str, list[Axis]] = {}

    def any_type(self, is_float: bool) -> str:
        return self.dice.weighted(FLOAT_TYPES if is_float else INTEGER_TYPES)

    def length(self, extent: Expr) -> int:
        return int(self.kernel.variables[extent.name].data[()] if extent.name else extent.value)

    def add_variable(self, prefix: str, role: str, type_: str | None, shape: tuple[Expr, ...] = ()) -> Variable:
        variable = Variable(f"{prefix}{len(self.kernel.variables)}", role, type_, shape)
        self.kernel.variables[variable.name] = variable
        if type_ and role != "temporary":
            is_awkward = self.dice.percent(20 if type_ in ("i32", "i64") else 45)
            subscripts = itertools.product(*(range(self.length(extent)) for extent in shape))
            variable.data = {where: self.dice.number(type_, is_awkward) for where in subscripts}
        return variable

    def existing(self, shape: tuple[Expr, ...], is_float: bool) -> Variable | None:
        inputs = self.kernel.having_role("input")
        alike = [one for one in inputs if one.shape == shape and (one.type in FLOATS) == is_float]
        return self.dice.one_of(alike) if alike and self.dice.percent(55) else None

    def scalar(self, is_float: bool) -> Expr:
        variable = self.existing((), is_float)
        if variable is None:
            variable = self.add_variable("s", "input", self.dice.one_of(["f32", "f64"]) if is_float else None)
            if not is_float:
                self.give_integer(variable)
            is_natural = variable.type == type_of_value(variable.data[()])
            variable.is_typed = self.types_everything or not is_natural or self.dice.percent(30)
        return named(variable.name)

    def give_integer(self, variable: Variable) -> None:
        variable.type = self.any_type(is_float=False)
        value = min(self.dice.number(variable.type, self.dice.percent(20)), RANGES["i64"][1])
        variable.data = {(): bool(value) if variable.type == "bool" else value}

    def subscript(self, axis: Axis) -> Expr:
        if self.dice.percent(88):
            return axis.index
        return apply("-", apply("-", axis.extent, literal(1)), axis.index)

    def element(self, scope: Scope, is_float: bool) -> Expr:
        axes = [axis for axis in scope.axes if self.dice.percent(70)][-2:] or scope.axes[-1:]
        shape = tuple(axis.extent for axis in axes)
        variable = self.existing(shape, is_float)
        if variable is None:
            variable = self.add_variable("a", "input", self.any_type(is_float), shape)
            variable.is_typed = self.types_everything or self.dice.percent(75)
        return cell(variable.name, *map(self.subscript, axes))

    def literal(self, is_float: bool) -> Expr:
        values: list[Number] = [0.1, 0.3, 0.5, 0.25, -1.5, 2.0] if is_float else [1, 2, 3, 5, 5, 7, -1, -3]
        return literal(self.dice.one_of([2**31, 2**32 - 1, 2**33, 70000] if self.dice.percent(5) else values))

    def leaf(self, scope: Scope, is_float: bool) -> Expr:
        if scope.temporaries and self.dice.percent(30):
            return self.dice.one_of(scope.temporaries)
        kind = self.dice.weighted({"element": 9, "scalar": 3, "literal": 3, "integer": 1 if is_float else 5})
        if kind == "element":
            return self.element(scope, is_float)
        if kind == "integer":
            return self.dice.one_of(scope.integers)
        return self.scalar(is_float) if kind == "scalar" else self.literal(is_float)

    def index_arithmetic(self, scope: Scope) -> Expr:
        """Mostly affine, and often below zero, where unsigned arithmetic would wrap."""
        value = self.scalar(is_float=False)
        if self.dice.percent(35):
            other = self.dice.one_of([self.scalar(is_float=False), self.dice.one_of(scope.integers), literal(2)])
            value = apply(self.dice.one_of(["*", "*", "+", "-"]), value, other)
        return apply("-", value, literal(self.dice.between(1, 9)))

    def condition(self, scope: Scope, depth: int) -> Expr:
        kind = self.dice.weighted({"index": 5, "parity": 2, "values": 4, "temporary": 4, "logic": 2, "scalar": 1})
        op = self.dice.one_of([*COMPARISONS, "<", ">"])
        if kind == "logic":
            parts = [self.condition(scope, 0) for _ in range(self.dice.between(1, 2))]
            return apply("not" if len(parts) == 1 else self.dice.one_of(["and", "or"]), *parts)
        if kind == "parity":
            return apply("==", apply("%", self.dice.one_of(scope.integers), literal(2)), literal(0))
        if kind == "scalar":
            return self.scalar(is_float=False)
        if kind == "temporary" and scope.temporaries:
            return apply(op, self.dice.one_of(scope.temporaries), self.dice.one_of([literal(10), *scope.integers]))
        if kind == "values":
            is_float = self.dice.percent(35)
            return apply(op, self.value(scope, is_float, depth), self.value(scope, is_float, 0))
        return apply(op, self.dice.one_of(scope.integers), self.index_arithmetic(scope))

    def add_rule(self, scope: Scope, is_float: bool) -> str:
        """Its parameter `p` stands for the innermost subscript, and `v` for any value."""
        parameters = self.dice.one_of([("p",), ("p",), ("v",), ("v",), ("p", "v")])
        axes = [*scope.axes[:-1], replace(scope.axes[-1], index=named("p"))] if "p" in parameters else scope.axes
        inner = Scope(axes, [*scope.integers[:-1], *map(named, parameters * 2)], may_use_rules=False)
        if self.dice.percent(25):
            body = apply("select", self.condition(inner, 0), self.literal(is_float), self.literal(is_float))
        else:
            operator = self.dice.one_of(["*", "-", "+"])
            body = apply(operator, self.value(inner, is_float, 1), named(parameters[-1]))
            body = body if is_float else self.revealed(body)
        name = f"rule{len(self.kernel.rules)}"
        self.kernel.rules[name] = Rule(parameters, body)
        self.rule_scopes[name] = scope.axes
        return name

    def rule_use(self, scope: Scope, is_float: bool) -> Expr:
        known = [name for name in self.kernel.rules if self.rule_scopes[name] == scope.axes]
        name = self.dice.one_of(known) if known and self.dice.percent(70) else self.add_rule(scope, is_float)
        values = [literal(self.dice.between(1, 7))] * 4 + [self.dice.one_of(scope.integers), self.leaf(scope, False)]
        arguments = {"p": scope.axes[-1].index, "v": self.dice.one_of(values)}
        return Expr("rule", tuple(arguments[parameter] for parameter in self.kernel.rules[name].parameters), name)

    def revealed(self, integer: Expr) -> Expr:
        """Sums and products have the same low bits in every type. A division or a shift brings the others down."""
        op = self.dice.one_of(["//", "//", ">>", "%"])
        return apply(op, integer, literal(self.dice.one_of([1, 4, 16, 33] if op == ">>" else [2, 3, 7])))

    def value(self, scope: Scope, is_float: bool, depth: int) -> Expr:
        """`is_float` is a leaning only: a temporary or a rule has the type that it has."""
        if scope.may_use_rules and self.dice.percent(17):
            return self.rule_use(scope, is_float)
        if depth == 0:
            return self.leaf(scope, is_float)

        def operand(holds_float: bool = is_float) -> Expr:
            return self.value(scope, holds_float, depth - 1 if self.dice.percent(75) else 0)

        kind = self.dice.weighted({"binary": 10, "revealed": 3, "select": 4, "cast": 2, "unary": 1, "truth": 1})
        if kind == "select":
            return apply("select", self.condition(scope, depth - 1), operand(), operand())
        if kind == "cast":
            type_ = "bf16" if is_float and self.dice.percent(25) else self.any_type(is_float)
            return cast(type_, operand(self.dice.percent(50)))
        if kind == "unary":
            return apply(self.dice.one_of(["negative", "abs", *(["floor", "rint"] if is_float else "~")]), operand())
        if kind == "truth":
            return self.condition(scope, depth - 1)
        if is_float:
            return apply(self.dice.weighted(FLOAT_OPERATORS), operand(), operand(self.dice.percent(70)))
        if kind == "revealed" and self.dice.percent(20):
            return apply("<<", operand(), literal(self.dice.one_of([1, 3, 31, 32])))
        result = apply(self.dice.weighted(INTEGER_OPERATORS), operand(), operand())
        return self.revealed(result) if kind == "revealed" else result
