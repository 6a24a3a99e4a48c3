"""The types of docs/language.md, and conversions between them, on Python's own numbers."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Union

Number = Union[int, float]

SIGNED = ("i8", "i16", "i32", "i64")
UNSIGNED = ("u8", "u16", "u32", "u64")
# The bits of the significand, and the exponent of two at which numbers become infinite.
FLOATS = {"f16": (11, 16), "bf16": (8, 128), "f32": (24, 128), "f64": (53, 1024)}
RANGES: dict[str, tuple[int, int]] = {
    "bool": (0, 1),
    **{name: (-(2 ** (int(name[1:]) - 1)), 2 ** (int(name[1:]) - 1) - 1) for name in SIGNED},
    **{name: (0, 2 ** int(name[1:]) - 1) for name in UNSIGNED},
}


class UnspecifiedError(Exception):
    """The manual does not say what the result is, so the generator has to draw again."""


class RoundedProduct(float):
    """A product that lost bits. A device may fuse it with an addition, and keep them."""


def fits(value: Number, type_: str) -> bool:
    lowest, highest = RANGES[type_]
    return lowest <= value <= highest


def computed_as(type_: str) -> str:
    if type_ in FLOATS:
        return "f64" if type_ == "f64" else "f32"
    return type_ if type_[1:] in ("32", "64") else "i32"


def common_type(first: str, second: str) -> str:
    both = {computed_as(first), computed_as(second)}
    if both == {"i32", "u32"}:
        return "i64"
    return next(type_ for type_ in ("f64", "f32", "u64", "i64", "u32", "i32") if type_ in both)


def type_of_value(value: Number) -> str:
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, float):
        return "f64"
    return "i32" if fits(value, "i32") else "i64"


def wrap(value: int, type_: str) -> int:
    lowest, highest = RANGES[type_]
    return (value - lowest) % (highest - lowest + 1) + lowest


def nearest(value: Number, type_: str) -> float:
    """Rounds once, with ties to even."""
    if type_ == "f64" or not math.isfinite(value):
        return float(value)
    bits, limit = FLOATS[type_]
    last_bit = max(math.frexp(value)[1], 3 - limit) - bits
    is_long = isinstance(value, int) and abs(value) > 2**53
    units = round(Fraction(value) / 2**last_bit) if is_long else round(math.ldexp(value, -last_bit))
    rounded = math.ldexp(units, last_bit)
    return rounded if abs(rounded) < 2.0**limit else math.copysign(math.inf, value)


def convert(value: Number, type_: str) -> Number:
    if type_ in FLOATS:
        rounded = nearest(value, type_)
        return RoundedProduct(rounded) if isinstance(value, RoundedProduct) else rounded
    if type_ == "bool":
        return int(value != 0)
    if isinstance(value, int):
        return wrap(value, type_)
    if not math.isfinite(value) or not fits(math.trunc(value), type_):
        raise UnspecifiedError("a float that the integer type cannot hold")
    return math.trunc(value)
