"""A procedure as loops, conditions and assignments of typed scalars. Subscripts count from 0."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Union

INTEGERS = ("i8", "i16", "i32", "i64")
REALS = ("f32", "f64")
COMPLEXES = ("c64", "c128")


class FortranError(Exception):
    """Something that no kernel can say. With no line, it is that of the statement at hand."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


@dataclass(eq=False)
class Variable:
    name: str
    type: str
    role: str
    """One of "argument", "local", "table", "counter", or "held" for a local that is assigned in one place."""
    line: int = 0
    shape: tuple[Expr | None, ...] = ()
    """None is an extent that the procedure does not know."""
    values: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Expr:
    """`op` is an operator of .knl, "neg", "select", "cast", or one of these, for which `value` says more.

    "constant": the number. "read": the Variable, with its subscripts in `args`. "call": the function's name.
    "reduce": the reduction's name, of `args[3]`, where the counter `args[0]` runs from `args[1]` to `args[2]`.
    """

    op: str
    type: str
    args: tuple[Expr, ...] = ()
    value: Any = None


@dataclass
class Assign:
    line: int
    target: Expr
    value: Expr


@dataclass
class Loop:
    line: int
    counter: Variable
    first: Expr
    last: Expr
    body: list[Statement]
    comment: str = ""


@dataclass
class If:
    line: int
    condition: Expr
    then: list[Statement]
    otherwise: list[Statement]


@dataclass
class Declare:
    """Where the shape of an array is evaluated."""

    line: int
    variable: Variable


@dataclass
class RequireEqual:
    line: int
    left: Expr
    right: Expr
    message: str


@dataclass
class Leave:
    """Skips the rest of a loop's body or of a procedure. It lasts only until that has been read."""

    line: int


Statement = Union[Assign, Loop, If, Declare, RequireEqual, Leave]


@dataclass
class Procedure:
    name: str
    line: int
    arguments: list[Variable] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    assumptions: list[Expr] = field(default_factory=list)


def constant(number: Any, type: str = "i32") -> Expr:
    if type == "f32":
        number = ctypes.c_float(number).value
    elif type == "c64":
        number = complex(ctypes.c_float(number.real).value, ctypes.c_float(number.imag).value)
    elif type in INTEGERS and not -(2 ** (int(type[1:]) - 1)) <= number < 2 ** (int(type[1:]) - 1):
        raise FortranError(f"{number} does not fit an integer of {type[1:]} bits")
    else:
        number = {"bool": bool, "f64": float, "c128": complex}.get(type, int)(number)
    return Expr("constant", type, value=number)


ZERO, ONE = constant(0), constant(1)


def read(variable: Variable, subscripts: Sequence[Expr] = ()) -> Expr:
    return Expr("read", variable.type, tuple(subscripts), variable)


def call(name: str, type: str, *args: Expr) -> Expr:
    if name in ("minimum", "maximum") and type in COMPLEXES:
        raise FortranError("complex numbers have no order")
    if name in ("minimum", "maximum") and all(arg.op == "constant" for arg in args):
        return constant((min if name == "minimum" else max)(arg.value for arg in args), type)
    return Expr("call", type, args, name)


def part_of(type: str) -> str:
    return REALS[COMPLEXES.index(type)] if type in COMPLEXES else type


def common_type(*types: str) -> str:
    if "bool" in types:
        raise FortranError("a logical value takes no part in arithmetic")
    widest = max(map(part_of, types), key=(INTEGERS + REALS).index)
    return COMPLEXES[REALS.index(widest)] if set(types) & set(COMPLEXES) else widest


def convert(expr: Expr, type: str) -> Expr:
    if expr.type == type:
        return expr
    if "bool" in (expr.type, type):
        raise FortranError("a logical value and a number do not convert to each other")
    if expr.type in COMPLEXES and type not in COMPLEXES:
        return convert(call("real", part_of(expr.type), expr), type)
    return constant(expr.value, type) if expr.op == "constant" else Expr("cast", type, (expr,))


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_FOLDED: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def arithmetic(op: str, a: Expr, b: Expr) -> Expr:
    """As in Fortran, `/` of two integers rounds toward zero."""
    type = common_type(a.type, b.type)
    a, b = convert(a, type), convert(b, type)
    if a.op == b.op == "constant":
        if op in _FOLDED:
            return constant(_FOLDED[op](a.value, b.value), type)
        if op in ("/", "//") and b.value == 0:
            raise FortranError("this divides a constant by zero")
        if op == "/":
            return constant(_truncated(a.value, b.value) if type in INTEGERS else a.value / b.value, type)
        if op == "//":
            return constant(a.value // b.value, type)
        if op == "**" and type in INTEGERS:
            # Past 64, only the parity of the exponent can matter.
            power = a.value ** min(abs(b.value), 64 + b.value % 2)
            return constant(power if b.value >= 0 or abs(power) == 1 else 0, type)
    return Expr(op, type, (a, b))


def negative(a: Expr) -> Expr:
    return constant(-a.value, a.type) if a.op == "constant" else Expr("neg", common_type(a.type), (a,))


def compare(op: str, a: Expr, b: Expr) -> Expr:
    type = common_type(a.type, b.type)
    if type in COMPLEXES and op not in ("==", "!="):
        raise FortranError("complex numbers have no order")
    return Expr(op, "bool", (convert(a, type), convert(b, type)))


def as_condition(expr: Expr) -> Expr:
    if expr.type != "bool":
        raise FortranError("a logical value is needed here")
    return expr


def logical(op: str, *args: Expr) -> Expr:
    return Expr(op, "bool", tuple(map(as_condition, args)))


def select(condition: Expr, a: Expr, b: Expr) -> Expr:
    return Expr("select", a.type, (as_condition(condition), a, convert(b, a.type)))


def terms_of(expr: Expr, factor: int = 1) -> dict[Expr, int]:
    """An integer as a sum: the factor of each term, among which ONE stands for the constant."""
    args, terms = expr.args, dict[Expr, int]()
    if expr.op == "constant":
        parts = [{ONE: factor * expr.value}]
    elif expr.op in ("+", "-"):
        parts = [terms_of(args[0], factor), terms_of(args[1], factor if expr.op == "+" else -factor)]
    elif expr.op == "neg":
        parts = [terms_of(args[0], -factor)]
    elif expr.op == "*" and "constant" in (args[0].op, args[1].op):
        number, other = args if args[0].op == "constant" else args[::-1]
        parts = [terms_of(other, factor * number.value)]
    elif expr.op == "cast" and args[0].type in INTEGERS[: INTEGERS.index(expr.type)]:
        parts = [terms_of(args[0], factor)]
    else:
        parts = [{expr: factor}]
    for part in parts:
        for term, count in part.items():
            terms[term] = terms.get(term, 0) + count
    return {term: count for term, count in terms.items() if count}


def index_sum(*parts: tuple[int, Expr]) -> Expr:
    """The sum of these multiples, in its shortest form. It is for indices, which .knl computes exactly."""
    terms: dict[Expr, int] = {}
    for factor, expr in parts:
        for term, count in terms_of(expr, factor).items():
            terms[term] = terms.get(term, 0) + count
    type = common_type("i32", *(term.type for term in terms))
    total = None
    for term, count in sorted(terms.items(), key=lambda entry: (entry[0] == ONE, entry[1] < 0)):
        if count == 0:
            continue
        size = Expr("constant", type, value=count if total is None else abs(count))
        item = size if term == ONE else term if size.value == 1 else Expr("*", type, (size, term))
        if total is None:
            total = negative(term) if count == -1 else item
        else:
            total = Expr("+" if count > 0 else "-", type, (total, item))
    return total or ZERO


def plus(a: Expr, b: Expr) -> Expr:
    return index_sum((1, a), (1, b))


def minus(a: Expr, b: Expr) -> Expr:
    return index_sum((1, a), (-1, b))


def last_step(first: Expr, last: Expr, step: Expr) -> Expr:
    """The number of the last value of `first:last:step`, from 0. It is negative if there is none."""
    if step.op != "constant":
        return arithmetic("//", minus(last, first), step)
    if step.value == 0:
        raise FortranError("a step cannot be 0")
    distance = minus(last, first) if step.value > 0 else minus(first, last)
    return distance if abs(step.value) == 1 else arithmetic("//", distance, constant(abs(step.value), step.type))


def nodes_of(expr: Expr) -> Iterator[Expr]:
    yield expr
    for arg in expr.args:
        yield from nodes_of(arg)


def variables_in(*exprs: Expr) -> list[Variable]:
    return [node.value for expr in exprs for node in nodes_of(expr) if node.op == "read"]


def rewrite(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """From the leaves up."""
    return change(replace(expr, args=tuple(rewrite(arg, change) for arg in expr.args)) if expr.args else expr)


def walk(block: Sequence[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if isinstance(statement, Loop):
            yield from walk(statement.body)
        elif isinstance(statement, If):
            yield from walk(statement.then + statement.otherwise)


def written_in(block: Sequence[Statement]) -> set[Variable]:
    return {statement.target.value for statement in walk(block) if isinstance(statement, Assign)}


def read_by(statement: Statement) -> list[Variable]:
    """Without the statements inside it."""
    if isinstance(statement, Assign):
        return variables_in(statement.value, *statement.target.args)
    if isinstance(statement, Loop):
        return variables_in(statement.first, statement.last)
    return variables_in(statement.condition) if isinstance(statement, If) else []
