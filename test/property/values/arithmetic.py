"""One operation on numbers that already have the type in which it is computed."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from .scalars import FLOATS, RANGES, UNSIGNED, Number, RoundedProduct, UnspecifiedError, fits, nearest, wrap

COMPARISONS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "negative": operator.neg,
    "abs": abs,
    "minimum": min,
    "maximum": max,
}
ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "~": operator.invert,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
# Only functions that every device rounds correctly.
ON_FLOATS: dict[str, Callable[..., Any]] = {"/": operator.truediv, "floor": math.floor, "rint": round}
# Only kernels that keep its argument a whole number use this one.
ON_FLOATS["exp2"] = lambda power: math.ldexp(1, int(power))
OPERATIONS = {**ON_NUMBERS, **ON_INTEGERS, **ON_FLOATS}


def exactly(op: str, operands: Sequence[Number]) -> Any:
    if op in ("/", "//", "%") and operands[1] == 0:
        raise UnspecifiedError("a division by zero")
    if op in ("<<", ">>") and not 0 <= operands[1] <= 100:
        raise UnspecifiedError("a shift by a negative or a huge count")
    return OPERATIONS[op](*operands)


def on_integers(op: str, operands: Sequence[Number], type_: str) -> int:
    result: int = exactly(op, operands)
    if type_ in UNSIGNED:
        return wrap(result, type_)
    if not fits(result, type_) or (op == "%" and not fits(operands[0] // operands[1], type_)):
        raise UnspecifiedError("signed overflow")
    return result


def on_floats(op: str, operands: Sequence[Number], type_: str) -> float:
    if not all(map(math.isfinite, operands)):
        raise UnspecifiedError("arithmetic on infinities")
    may_fuse = any(isinstance(operand, RoundedProduct) for operand in operands)
    if may_fuse and op in ("+", "-"):
        raise UnspecifiedError("a product and a sum that may be fused")
    # An f64 has over twice the bits of an f32, so rounding twice gives what rounding once does.
    result = nearest(exactly(op, operands), type_)
    if may_fuse or (op == "*" and result != Fraction(operands[0]) * Fraction(operands[1])):
        return RoundedProduct(result)
    return result


def sums_in_any_order(values: Sequence[Number], type_: str) -> bool:
    if type_ not in FLOATS:
        return type_ in UNSIGNED or fits(sum(map(abs, values)), type_)
    if any(isinstance(value, RoundedProduct) or not math.isfinite(value) for value in values):
        return False
    finest = max((Fraction(value).denominator for value in values), default=1)
    return bool(sum(abs(Fraction(value)) for value in values) * finest <= 2 ** FLOATS[type_][0])


def reduce(op: str, values: Sequence[Number], type_: str) -> Number:
    if op in ("any", "all"):
        return int(any(values) if op == "any" else all(values))
    if op in ("min", "max"):
        lowest, highest = RANGES.get(type_, (-math.inf, math.inf))
        return min(values, default=highest) if op == "min" else max(values, default=lowest)
    if not sums_in_any_order(values, type_):
        raise UnspecifiedError("a sum that depends on its order")
    return float(sum(values)) if type_ in FLOATS else wrap(int(sum(values)), type_)
