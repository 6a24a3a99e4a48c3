"""Fortran's intrinsic functions."""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Sequence
from typing import Callable

from .names import type_of_kind
from .scopes import Value, scalar
from .tree import (
    COMPLEXES,
    INTEGERS,
    ONE,
    REALS,
    ZERO,
    Expr,
    FortranError,
    Variable,
    arithmetic,
    call,
    common_type,
    compare,
    constant,
    convert,
    minus,
    negative,
    part_of,
    plus,
    read,
    select,
)

_CLASSIC = ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh")
_OF_FLOATS = {
    **{name: name for name in (*_CLASSIC, "asinh", "acosh", "atanh", "erf", "erfc", "hypot")},
    **{"gamma": "tgamma", "log_gamma": "lgamma", "aint": "trunc", "anint": "round", "conjg": "conj"},
}
# FORTRAN 77 has a name for each type.
_OLD_NAMES = {
    **{f"d{name}": name for name in (*_CLASSIC, "abs", "sign", "mod", "dim", "erf", "erfc", "conjg")},
    **{f"{prefix}{name}": name for prefix in ("c", "z", "cd") for name in ("sqrt", "exp", "log", "sin", "cos", "abs")},
    **{name: name[1:] for name in ("iabs", "isign", "idim", "amod", "alog", "alog10")},
    **{name: name[-4:-1] for name in ("max0", "min0", "amax1", "amin1", "dmax1", "dmin1")},
    **{"float": "real", "sngl": "real", "dfloat": "dble", "dreal": "dble", "dimag": "aimag", "ifix": "int"},
    **{"idint": "int", "idnint": "nint", "dint": "aint", "dnint": "anint"},
}
_BITWISE = {"iand": "&", "ior": "|", "ieor": "^"}
_LIMITS = {  # huge, tiny and epsilon
    "f32": (float.fromhex("0x1.fffffep127"), 2.0**-126, 2.0**-23),
    "f64": (sys.float_info.max, sys.float_info.min, sys.float_info.epsilon),
}


def elementwise(operation: Callable[..., Expr], *operands: Value) -> Value:
    arrays = [operand for operand in operands if operand.extents]
    if not arrays:
        return scalar(operation(*(operand.at(()) for operand in operands)))
    require_conforming(*arrays)

    def at(subscripts: Sequence[Expr]) -> Expr:
        return operation(*(operand.at(subscripts if operand.extents else ()) for operand in operands))

    return Value(at([read(_counter())] * len(arrays[0].extents)).type, at, arrays[0].extents)


def require_conforming(*arrays: Value) -> None:
    """As in Fortran, extents that are not constant are the user's promise."""
    for array in arrays:
        if None in array.extents:
            raise FortranError("an array whose extent is not known cannot be used whole")
        lengths = zip(map(_length, array.extents), map(_length, arrays[0].extents))
        if len(array.extents) != len(arrays[0].extents) or any(
            None not in pair and pair[0] != pair[1] for pair in lengths
        ):
            raise FortranError("these arrays do not have the same shape")


def _length(extent: Expr | None) -> int | None:
    return max(int(extent.value), 0) if extent and extent.op == "constant" else None


def complex_of(real: Expr, imaginary: Expr, type: str) -> Expr:
    parts = convert(real, part_of(type)), convert(imaginary, part_of(type))
    if all(part.op == "constant" for part in parts):
        return constant(complex(parts[0].value, parts[1].value), type)
    return call("complex", type, *parts)


def _counter() -> Variable:
    return Variable("k", "i32", "counter")


def _constant_of(value: Value, what: str) -> int:
    if value.extents or value.at(()).op != "constant":
        raise FortranError(f"{what} must be a constant")
    return int(value.at(()).value)


def _kind(family: str, kind: Expr | None, otherwise: str) -> str:
    return otherwise if kind is None else type_of_kind(family, _constant_of(scalar(kind), "a kind"))


def _in_common(*args: Expr) -> list[Expr]:
    return [convert(arg, common_type(*(each.type for each in args))) for arg in args]


def _of_floats(name: str, x: Expr, y: Expr | None = None) -> Expr:
    args = _in_common(x, y) if y else [x]
    if args[0].type not in REALS + COMPLEXES or (y is not None) != (name in ("atan2", "hypot")):
        raise FortranError(f"'{name}' is not given the real arguments that it takes")
    return call(name, args[0].type, *args)


def _extreme(name: str, first: Expr, *others: Expr) -> Expr:
    return functools.reduce(lambda a, b: call(name, a.type, a, b), _in_common(first, *others))


def _abs(a: Expr) -> Expr:
    return constant(abs(a.value), part_of(a.type)) if a.op == "constant" else call("abs", part_of(a.type), a)


def _mod(a: Expr, p: Expr) -> Expr:
    a, p = _in_common(a, p)
    if a.type in INTEGERS and a.op == p.op == "constant":
        return arithmetic("-", a, arithmetic("*", arithmetic("/", a, p), p))
    return call("int_mod" if a.type in INTEGERS else "fmod", a.type, a, p)


def _sign(a: Expr, b: Expr) -> Expr:
    a, b = _in_common(a, b)
    return (
        select(compare(">=", b, ZERO), _abs(a), negative(_abs(a)))
        if a.type in INTEGERS
        else call("copysign", a.type, a, b)
    )


def _cmplx(x: Expr, y: Expr | None = None, kind: Expr | None = None) -> Expr:
    type = _kind("COMPLEX", kind, "c64")
    return convert(x, type) if y is None else complex_of(x, y, type)


def _rounded(name: str) -> Callable[..., Expr]:
    return lambda a, kind=None: convert(_of_floats(name, a), _kind("INTEGER", kind, "i32"))


_ELEMENTAL: dict[str, Callable[..., Expr]] = {
    **{name: functools.partial(_of_floats, own) for name, own in _OF_FLOATS.items()},
    **{name: functools.partial(arithmetic, op) for name, op in _BITWISE.items()},
    "atan": lambda x, y=None: _of_floats("atan2" if y else "atan", x, y),
    "atan2": lambda y, x: _of_floats("atan2", y, x),
    "abs": _abs,
    "min": functools.partial(_extreme, "minimum"),
    "max": functools.partial(_extreme, "maximum"),
    "mod": _mod,
    "modulo": lambda a, p: arithmetic("%", a, p),
    "sign": _sign,
    "dim": lambda x, y: _extreme("maximum", arithmetic("-", x, y), ZERO),
    "int": lambda a, kind=None: convert(a, _kind("INTEGER", kind, "i32")),
    "real": lambda a, kind=None: convert(a, _kind("REAL", kind, "f64" if a.type == "c128" else "f32")),
    "dble": lambda a: convert(a, "f64"),
    "dprod": lambda x, y: arithmetic("*", convert(x, "f64"), y),
    "cmplx": _cmplx,
    "dcmplx": lambda x, y=None: _cmplx(x, y, constant(8)),
    "aimag": lambda z: call("imag", part_of(z.type), z),
    "nint": _rounded("round"),
    "floor": _rounded("floor"),
    "ceiling": _rounded("ceil"),
    "merge": lambda tsource, fsource, mask: select(mask, tsource, fsource),
    "not": lambda i: arithmetic("^", i, constant(-1, i.type)),
    "shiftl": lambda i, shift: Expr("<<", i.type, (i, shift)),
    "shifta": lambda i, shift: Expr(">>", i.type, (i, shift)),
    "btest": lambda i, pos: compare("!=", arithmetic("&", Expr(">>", i.type, (i, pos)), ONE), ZERO),
    "isnan": lambda x: call("isnan", "bool", x),
}


def _axis(array: Value, dim: Value) -> int:
    axis = _constant_of(dim, "'dim'") - 1
    if not 0 <= axis < len(array.extents):
        raise FortranError(f"this array has no axis {axis + 1}")
    return axis


def _reduced(name: str, array: Value, dim: Value | None = None, mask: Value | None = None) -> Value:
    if dim is not None and dim.type == "bool":
        dim, mask = None, dim
    if not array.extents or (array.type == "bool") != (name in ("any", "all")):
        raise FortranError("this reduction is not given the kind of array that it takes")
    if mask is not None:
        huge = _limit(0, scalar(constant(0, part_of(array.type)))).at(())
        lowest = negative(huge) if array.type in REALS else minus(negative(huge), ONE)
        nothing = {"sum": ZERO, "product": ONE, "min": huge, "max": lowest}[name]
        array = elementwise(lambda cell, holds: select(holds, cell, nothing), array, mask)
    require_conforming(array)
    axes = range(len(array.extents)) if dim is None else [_axis(array, dim)]

    def at(positions: Sequence[Expr]) -> Expr:
        rest = iter(positions)
        subscripts = [read(_counter()) if axis in axes else next(rest) for axis in range(len(array.extents))]
        result = array.at(subscripts)
        for axis in axes:
            bounds = (subscripts[axis], ZERO, minus(array.extents[axis] or ZERO, ONE))
            result = Expr("reduce", array.type, (*bounds, result), name)
        return result

    return Value(array.type, at, tuple(each for axis, each in enumerate(array.extents) if axis not in axes))


def _dot_product(vector_a: Value, vector_b: Value) -> Value:
    def term(a: Expr, b: Expr) -> Expr:
        return arithmetic("*", call("conj", a.type, a) if a.type in COMPLEXES else a, b)

    return _reduced("sum", elementwise(term, vector_a, vector_b))


def _matmul(matrix_a: Value, matrix_b: Value) -> Value:
    a, b = matrix_a, matrix_b
    if sorted((len(a.extents), len(b.extents))) not in ([1, 2], [2, 2]):
        raise FortranError("'matmul' takes two matrices, or a matrix and a vector")
    require_conforming(Value(a.type, a.at, a.extents[-1:]), Value(b.type, b.at, b.extents[:1]))
    inner = len(a.extents) - 1
    terms = Value(
        common_type(a.type, b.type),
        lambda subscripts: arithmetic("*", a.at(subscripts[: inner + 1]), b.at(subscripts[inner:])),
        a.extents + b.extents[1:],
    )
    return _reduced("sum", terms, scalar(constant(inner + 1)))


def _transpose(matrix: Value) -> Value:
    if len(matrix.extents) != 2:
        raise FortranError("'transpose' takes a matrix")
    return Value(matrix.type, lambda subscripts: matrix.at(subscripts[::-1]), matrix.extents[::-1])


def _size(array: Value, dim: Value | None = None) -> Value:
    extents = array.extents if dim is None else [array.extents[_axis(array, dim)]]
    if not extents or None in extents:
        raise FortranError("this size is not known")
    lengths = [convert(call("maximum", each.type, each, ZERO), "i32") for each in extents if each]
    return scalar(functools.reduce(functools.partial(arithmetic, "*"), lengths))


def _lbound(array: Value, dim: Value) -> Value:
    return scalar(array.lows[_axis(array, dim)] if array.lows else ONE)


def _limit(which: int, x: Value) -> Value:
    if x.type in INTEGERS and which == 0:
        return scalar(constant(2 ** (int(x.type[1:]) - 1) - 1, x.type))
    if x.type not in REALS:
        raise FortranError("this function takes a real number")
    return scalar(constant(_LIMITS[x.type][which], x.type))


def _selected_real_kind(p: Value | None = None, r: Value | None = None) -> Value:
    digits, exponent = (0 if each is None else _constant_of(each, "a precision") for each in (p, r))
    return scalar(constant(4 if digits <= 6 and exponent <= 37 else 8 if digits <= 15 and exponent <= 307 else 16))


def _selected_int_kind(r: Value) -> Value:
    digits = _constant_of(r, "a range")
    return scalar(constant(next((kind for kind in (1, 2, 4, 8) if digits <= math.log10(2 ** (8 * kind - 1))), 16)))


_OF_WHOLE_VALUES: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(_reduced, name.removesuffix("val")) for name in ("sum", "product", "minval", "maxval")},
    **{name: functools.partial(_limit, which) for which, name in enumerate(("huge", "tiny", "epsilon"))},
    "any": lambda mask, dim=None: _reduced("any", mask, dim),
    "all": lambda mask, dim=None: _reduced("all", mask, dim),
    "count": lambda mask, dim=None: _reduced("sum", elementwise(lambda holds: select(holds, ONE, ZERO), mask), dim),
    "dot_product": _dot_product,
    "matmul": _matmul,
    "transpose": _transpose,
    "size": _size,
    "lbound": _lbound,
    "ubound": lambda array, dim: scalar(minus(plus(_lbound(array, dim).at(()), _size(array, dim).at(())), ONE)),
    "kind": lambda x: scalar(constant(4 if x.type == "bool" else int(part_of(x.type)[1:]) // 8)),
    "selected_real_kind": _selected_real_kind,
    "selected_int_kind": _selected_int_kind,
}


def exists(name: str) -> bool:
    return name in _OLD_NAMES or name in _ELEMENTAL or name in _OF_WHOLE_VALUES


def apply(name: str, positional: list[Value], named: dict[str, Value]) -> Value:
    generic = _OLD_NAMES.get(name, name)
    function = _ELEMENTAL.get(generic) or _OF_WHOLE_VALUES[generic]
    try:
        inspect.signature(function).bind(*positional, **named)
    except TypeError:
        raise FortranError(f"polyc does not have '{name}' with these arguments") from None
    if generic in _OF_WHOLE_VALUES:
        return _OF_WHOLE_VALUES[generic](*positional, **named)

    def operation(*args: Expr) -> Expr:
        return _ELEMENTAL[generic](*args[: len(positional)], **dict(zip(named, args[len(positional) :])))

    return elementwise(operation, *positional, *named.values())
