"""Expressions: pymbolic's, with the nodes that Loopy adds to them, and their parser."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, Callable

import numpy as np
import pymbolic.mapper
import pymbolic.mapper.stringifier
import pymbolic.parser
import pymbolic.primitives as p
import pytools.lex

from .._errors import refusal
from .types import to_loopy_type

REDUCTIONS = frozenset({"sum", "product", "min", "max", "any", "all", "argmin", "argmax"})


def to_names(names: Any) -> tuple[str, ...]:
    """For "i, j", a variable, or a collection of names or variables. A set is sorted."""
    if isinstance(names, str):
        return tuple(name for part in names.split(",") if (name := part.strip()))
    items = names if isinstance(names, Iterable) and not isinstance(names, p.Variable) else [names]
    found: tuple[Any, ...] = tuple(getattr(item, "name", item) for item in items)
    return tuple(sorted(found)) if isinstance(names, Set) else found


class _Node(p.ExpressionNode):
    def make_stringifier(self, originating_stringifier: object = None) -> StringifyMapper:
        return StringifyMapper()


@p.expr_dataclass()
class Reduction(_Node):
    """`operation` is a name, such as "sum". `expr` is a tuple if it takes several values."""

    operation: str
    inames: tuple[str, ...]
    expr: Any
    allow_simultaneous: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "inames", to_names(self.inames))


@p.expr_dataclass()
class SubArrayRef(_Node):
    """`[i, j]: a[k, i, j]`, the cells that a call passes."""

    swept_inames: tuple[Any, ...]
    subscript: Any


@p.expr_dataclass()
class LinearSubscript(_Node):
    """`a[[i]]`"""

    aggregate: Any
    index: Any


@p.expr_dataclass()
class TypeCast(_Node):
    type: Any
    child: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "type", to_loopy_type(self.type))


@p.expr_dataclass()
class TaggedVariable(_Node, p.Variable):
    """`name$tag`"""

    tags: frozenset[str]


class StringifyMapper(pymbolic.mapper.stringifier.StringifyMapper):
    def map_reduction(self, expr: Reduction, *args: Any) -> str:
        values = ", ".join(str(value) for value in as_tuple(expr.expr))
        return f"reduce({expr.operation}, [{', '.join(expr.inames)}], {values})"

    def map_sub_array_ref(self, expr: SubArrayRef, *args: Any) -> str:
        return f"[{', '.join(to_names(expr.swept_inames))}]: {expr.subscript}"

    def map_linear_subscript(self, expr: LinearSubscript, *args: Any) -> str:
        return f"{expr.aggregate}[[{expr.index}]]"

    def map_type_cast(self, expr: TypeCast, *args: Any) -> str:
        return f"{expr.type.dtype}({expr.child})"

    def map_tagged_variable(self, expr: TaggedVariable, *args: Any) -> str:
        return "$".join([expr.name, *sorted(expr.tags)])


class CombineMapper(pymbolic.mapper.CombineMapper):
    """pymbolic's, for this module's nodes too."""

    def map_reduction(self, expr: Any, *args: Any, **kwargs: Any) -> Any:
        return self.combine([self.rec(part, *args, **kwargs) for part in parts_of(expr)])

    map_sub_array_ref = map_linear_subscript = map_type_cast = map_reduction


class IdentityMapper(pymbolic.mapper.IdentityMapper):
    """pymbolic's, for this module's nodes too."""

    def map_reduction(self, expr: Any, *args: Any, **kwargs: Any) -> Any:
        return with_parts(expr, lambda part: self.rec(part, *args, **kwargs))

    map_sub_array_ref = map_linear_subscript = map_type_cast = map_reduction


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def is_number(expr: Any) -> bool:
    return isinstance(expr, (int, float, complex, np.number, np.bool_))


_LABELS = frozenset({"name", "operation", "inames", "allow_simultaneous", "type", "tags", "operator", "data_type"})
_LABELS |= {"prefix", "scope"}
"""The fields of nodes that are not expressions."""


def _fields_of(expr: Any) -> dict[str, Any]:
    if not isinstance(expr, p.ExpressionNode):
        return {}
    return {field.name: getattr(expr, field.name) for field in dataclasses.fields(expr) if field.name not in _LABELS}


def parts_of(expr: Any) -> Iterable[Any]:
    if isinstance(expr, (tuple, list)):
        return expr
    return (expr if isinstance(expr, Mapping) else _fields_of(expr)).values()


def with_parts(expr: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(expr, (tuple, list)):
        return tuple(map(change, expr))
    if isinstance(expr, Mapping):
        return type(expr)({key: change(part) for key, part in expr.items()})  # type: ignore[call-arg]
    fields = _fields_of(expr)
    return dataclasses.replace(expr, **{name: change(part) for name, part in fields.items()}) if fields else expr


def nodes_of(expr: Any) -> Iterator[Any]:
    pending = [expr]
    while pending:
        yield (node := pending.pop())
        pending += parts_of(node)


def rewrite(expr: Any, change: Callable[[Any], Any]) -> Any:
    """Replaces each node by what `change` makes of it, from the leaves up."""
    return change(with_parts(expr, lambda part: rewrite(part, change)))


def substitute(expr: Any, values: Mapping[str, Any]) -> Any:
    return rewrite(expr, lambda node: values.get(node.name, node) if isinstance(node, p.Variable) else node)


def is_call(expr: Any) -> bool:
    return isinstance(expr, (p.Call, p.CallWithKwargs))


def variable_of(cell: Any) -> str:
    """The name of what an assignee, or an array in a call, is a part of."""
    while not isinstance(cell, p.Variable):
        if not isinstance(cell, (SubArrayRef, p.Subscript, LinearSubscript, p.Lookup)):
            raise refusal(f"'{cell}' is neither a variable nor a cell of an array")
        cell = cell.subscript if isinstance(cell, SubArrayRef) else cell.aggregate
    return str(cell.name)


def get_dependencies(expr: Any, rules: Mapping[str, frozenset[str]] | None = None) -> frozenset[str]:
    """The variables and the free inames in an expression. `rules` has those of each rule's body."""
    rules = rules or {}
    if isinstance(expr, p.Variable):
        return rules.get(expr.name, frozenset({expr.name}))
    if is_call(expr):
        passed = (expr.parameters, getattr(expr, "kw_parameters", ()))
        return get_dependencies(passed, rules) | rules.get(variable_of(expr.function), frozenset())
    found = frozenset[str]().union(*(get_dependencies(part, rules) for part in parts_of(expr)))
    return found.difference(to_names(getattr(expr, "inames", ())), to_names(getattr(expr, "swept_inames", ())))


class _Parser(pymbolic.parser.Parser):
    _BINDS_A_CELL = 230  # The precedence of unary operators.

    def parse_float(self, s: str) -> Any:
        number = re.fullmatch(r"([\d.]+(?:([eEdD])[+-]?\d+)?)(j?)([fd]?)(j?)", s)
        if number is None:
            raise ValueError(f"'{s}' is not a number")
        digits, exponent, imaginary, width, imaginary_last = number.groups()
        single = width == "f"
        value = float(digits.lower().replace("d", "e"))
        if imaginary or imaginary_last:
            return (np.complex64 if single else np.complex128)(1j * value)
        return np.float32(value) if single else np.float64(value) if width or exponent in ("d", "D") else value

    def parse_terminal(self, pstate: Any) -> Any:
        if pstate.next_str() == "if" or "$" in pstate.next_str():
            name, *tags = pstate.next_str_and_advance().split("$")
            return TaggedVariable(name, frozenset(tags)) if tags else p.Variable(name)
        return super().parse_terminal(pstate)

    def parse_prefix(self, pstate: Any) -> Any:
        found = super().parse_prefix(pstate)
        if not isinstance(found, list) or pstate.is_at_end() or pstate.next_str() != ":":
            return found
        pstate.advance()
        return SubArrayRef(tuple(found), self.parse_expression(pstate, self._BINDS_A_CELL))

    def parse_postfix(self, pstate: Any, min_precedence: int, left_exp: Any) -> tuple[Any, bool]:
        found, is_new = super().parse_postfix(pstate, min_precedence, left_exp)
        if not is_new:
            return found, False
        if isinstance(found, p.Sum) and isinstance(found.children[0], p.Sum):  # A long one would overflow the stack.
            return p.Sum((*found.children[0].children, *found.children[1:])), True
        if isinstance(found, p.Subscript) and isinstance(found.index, list) and len(found.index) == 1:
            return LinearSubscript(found.aggregate, found.index[0]), True
        return _special_form(found) if isinstance(found, p.Call) else found, True


def _special_form(call: Any) -> Any:
    """What a call stands for, if it is no function's."""
    name, values = getattr(call.function, "name", None), call.parameters
    if name == "if" and len(values) == 3:
        return p.If(*values)
    if name == "cse" and values:
        return values[0]
    if name in ("reduce", "simul_reduce") and len(values) >= 3:
        operation, values = str(values[0]), values[1:]
    elif name in REDUCTIONS and len(values) >= 2:
        operation = name
    else:
        return call
    inames = as_tuple(values[0])
    if not all(isinstance(iname, p.Variable) for iname in inames):
        return call
    return Reduction(operation, inames, values[1] if len(values) == 2 else values[1:], name == "simul_reduce")


def parse(text: str) -> Any:
    """An expression of Loopy's language, with Loopy's precedence, which is pymbolic's."""
    try:
        return _Parser()(text.replace("\r", " "))
    except (pytools.lex.ParseError, pytools.lex.InvalidTokenError, ValueError, TypeError, AssertionError) as error:
        raise refusal(f"cannot read the expression '{text.strip()}': {error or 'it is malformed'}") from None
    except RecursionError:
        raise refusal(f"the expression '{text.strip()[:40]}...' nests too deeply for pymbolic's parser") from None


def as_expression(value: Any) -> Any:
    return parse(value) if isinstance(value, str) else value
