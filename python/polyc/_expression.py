"""Expressions of the kernel language, as objects."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable, NoReturn, Union

from ._errors import refusal
from ._values import to_complex, to_number

ExpressionLike = Union["Expression", str, complex]
"""A string is parsed, as in "a[i] + 1"."""

_MOST_OPERATIONS = 200_000  # The library's limit. Parts that are used twice at each level get there in a few steps.


def _operator(symbol: str, is_reflected: bool = False) -> Callable[[Expression, ExpressionLike], Expression]:
    def apply(self: Expression, other: ExpressionLike) -> Expression:
        return Expression.operation(symbol, (other, self) if is_reflected else (self, other))

    return apply


class Expression:
    """An expression for a `KernelBuilder`. It never changes, and Python's operators make larger ones.

    `Expression("a[i] + 1")` is text that the builder parses, and `Expression(2)` is a number.
    """

    __slots__ = ("_head", "_leaf", "_operands", "_size")
    __array_ufunc__ = None  # NumPy's scalars then leave their operators to this class.

    def __init__(self, value: str | complex) -> None:
        leaf = value if isinstance(value, str) else to_number(value)
        number = to_complex(value) if leaf is None else None
        if leaf is None and number is None:
            raise refusal(f"an expression is an Expression, a string or a number, not {type(value).__name__}")
        self._leaf: str | float | None = leaf
        self._head: tuple[str, ...] = ()
        self._operands: tuple[Expression, ...] = ()
        self._size = 1
        if number is not None:
            self._head, self._operands = ("call", "complex"), (Expression(number.real), Expression(number.imag))

    @staticmethod
    def variable(name: str) -> Expression:
        """An iname or a scalar."""
        return _node(("variable", name), ())

    @staticmethod
    def element(array: str, subscripts: Iterable[ExpressionLike]) -> Expression:
        """A cell of an array."""
        return _node(("element", array), subscripts)

    @staticmethod
    def call(name: str, arguments: Iterable[ExpressionLike]) -> Expression:
        """Of a function, a type, a rule or a kernel, or of a reduction, which takes its iname or a tuple first."""
        return _node(("call", name), arguments)

    @staticmethod
    def operation(symbol: str, operands: Iterable[ExpressionLike]) -> Expression:
        """`symbol` is an operator of the language, such as "and", or else one of four.

        "if" takes a condition and two values, "," makes a tuple, and ":" slices a cell by a tuple of inames.
        "::" is the subscript `start:stop:step`, in which an empty tuple leaves a part out.
        """
        return _node((symbol,), operands)

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Expression:
        return Expression.operation("-", (self,))

    def __bool__(self) -> NoReturn:
        raise refusal("an Expression has no truth value; write `0 <= i < n` as two comparisons")


def as_expression(value: Any) -> Expression:
    return value if isinstance(value, Expression) else Expression(value)


def as_expressions(values: Any) -> list[Expression]:
    """One stands for a list of one."""
    return list(
        map(as_expression, values if isinstance(values, Iterable) and not isinstance(values, str) else [values])
    )


def _node(head: tuple[str, ...], operands: Iterable[ExpressionLike]) -> Expression:
    node = Expression(0)
    node._leaf, node._head, node._operands = None, head, tuple(as_expressions(operands))
    node._size += sum(operand._size for operand in node._operands)
    if node._size > _MOST_OPERATIONS:
        raise refusal(f"this expression grows past the limit of {_MOST_OPERATIONS} operations")
    return node
