"""Writes Loopy's expressions in polyc's language, with the conversions that give Loopy's arithmetic.

In Loopy a literal, and a quotient of integers, take the type of their *context*, which is mostly that of the assignee.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymbolic.primitives as p

from ..._errors import refusal
from ..callables import ScalarCallable
from ..symbolic import LinearSubscript, Reduction, SubArrayRef, TypeCast, as_tuple, is_call, is_number, variable_of
from ..types import auto
from .inference import (
    CONSTANTS,
    FLOAT32,
    FLOAT64,
    INT32,
    Dtype,
    Scope,
    Types,
    combined,
    is_inexact,
    is_integral,
    operands_of,
    real_part,
    type_named,
)
from .source import fresh_name

_SYMBOLS = {p.FloorDiv: "//", p.Remainder: "%", p.LeftShift: "<<", p.RightShift: ">>"}
_SYMBOLS |= {p.BitwiseAnd: "&", p.BitwiseOr: "|", p.BitwiseXor: "^", p.LogicalAnd: "and", p.LogicalOr: "or"}
_C_TYPES = {"float32": "float", "float64": "double", "bool": "int", "int8": "signed char", "int16": "short"}
_C_TYPES |= {"int32": "int", "int64": "long long", "uint8": "unsigned char", "uint16": "unsigned short"}
_C_TYPES |= {"uint32": "unsigned", "uint64": "unsigned long long"}


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name.isidentifier():
        raise refusal(f"{name!r} cannot be a name")
    return name


def number_text(number: Any) -> str:
    value = number.item() if isinstance(number, np.generic) else number
    if isinstance(value, complex):
        return f"({number_text(value.real)} + {value.imag!r}j)"
    if isinstance(value, float) and math.isnan(value):
        return "nan"
    return f"({value!r})" if value < 0 or str(value) == "-0.0" else repr(value)


def is_slice(expr: Any) -> bool:
    indices = as_tuple(expr.index) if isinstance(expr, p.Subscript) else ()
    return isinstance(expr, SubArrayRef) or any(isinstance(index, p.Slice) for index in indices)


def c_type(dtype: Dtype) -> str:
    if dtype is None or dtype.name not in _C_TYPES:
        raise refusal(f"C code takes and gives real scalars of known types, not {dtype or 'an unknown type'}")
    return _C_TYPES[dtype.name]


class Printer:
    """For the expressions of one kernel. It collects the rules and the functions in C that they use."""

    def __init__(self, types: Types) -> None:
        self.types = types
        self.source = source = types.source
        self.names = {*source.variables, *source.inames, *source.rules}
        self.rules: dict[str, tuple[tuple[str, ...], str]] = {}
        self.preambles: dict[str, str] = dict(source.preambles)
        self.functions: dict[str, tuple[str, str]] = {}
        """Each with its `function` line and its definition."""
        self._rule_names: dict[Any, str] = {}

    def text(self, expr: Any, context: Dtype = INT32, scope: Scope | None = None) -> str:
        """It needs no brackets as an operand."""
        scope = scope or {}
        if is_number(expr):
            return self._literal(expr, None, None)
        if isinstance(expr, p.Variable) or is_call(expr):
            return self._name(expr, context, scope)
        if isinstance(expr, (p.Subscript, LinearSubscript)):
            return self._cell(expr, scope)
        if isinstance(expr, SubArrayRef):
            return f"[{', '.join(map(self.text, expr.swept_inames))}]: {self.text(expr.subscript)}"
        if isinstance(expr, Reduction):
            return self._reduction(expr, context, scope)
        if isinstance(expr, TypeCast):
            return f"{expr.type.dtype}({self.text(expr.child, self.types.of(expr.child, scope), scope)})"
        if isinstance(expr, p.NaN):
            return "nan"
        if isinstance(expr, p.CommonSubexpression):
            return self.text(expr.child, context, scope)
        if isinstance(expr, p.If):
            then, otherwise = self._operands([expr.then, expr.else_], context, scope)
            return f"({then} if {self.text(expr.condition, INT32, scope)} else {otherwise})"
        return self._operation(expr, context, scope)

    def _literal(self, number: Any, context: Dtype, meets: Dtype) -> str:
        """In polyc it would take the type that it `meets`, or be float64 if that is an integer."""
        text = number_text(number)
        if isinstance(number, np.inexact):
            return text if number.dtype == meets else f"{number.dtype}({text})"
        if isinstance(number, np.integer) and number.dtype.itemsize == 8 and is_integral(meets) and meets != INT32:
            return f"{number.dtype}({text})"
        if not is_inexact(context) or meets is None or isinstance(number, (bool, np.bool_)):
            return text
        wanted = real_part(context)
        if (is_inexact(meets) and real_part(meets) == wanted) or (isinstance(number, int) and meets == FLOAT64):
            return text
        return f"{np.result_type(wanted, 1j) if isinstance(number, complex) else wanted}({text})"

    def _operands(self, operands: Sequence[Any], context: Dtype, scope: Scope) -> list[str]:
        meets = None
        if any(map(is_number, operands)):
            # An integer does not widen a float while they are computed with.
            others = [self.types.of(one, scope) for one in operands if not is_number(one)] or [INT32]
            meets = combined([one for one in others if not is_integral(one)] or others)
        return [
            self._literal(one, context, meets) if is_number(one) else self.text(one, context, scope) for one in operands
        ]

    def _operation(self, expr: Any, context: Dtype, scope: Scope) -> str:
        operands = operands_of(expr)
        if isinstance(expr, p.Sum):
            return self._sum(operands, context, scope)
        if isinstance(expr, p.Product):
            if self._is_negated(expr, context, scope):
                return f"(-{self.text(_without_sign(expr), context, scope)})"
            return f"({' * '.join(self._operands(operands, context, scope))})"
        if isinstance(expr, p.Quotient):
            return self._quotient(operands, context, scope)
        if isinstance(expr, p.Power):
            return self._power(expr, context, scope)
        if isinstance(expr, (p.Min, p.Max)):
            return _extreme(type(expr).__name__.lower(), self._operands(operands, context, scope))
        if isinstance(expr, p.Comparison):
            left, right = self._operands(operands, self.types.of(p.Sum(operands), scope), scope)
            return f"({left} {expr.operator} {right})"
        texts = [self.text(one, INT32, scope) for one in operands]
        if isinstance(expr, (p.LogicalNot, p.BitwiseNot)):
            return f"({'not ' if isinstance(expr, p.LogicalNot) else '~'}{texts[0]})"
        if type(expr) not in _SYMBOLS:
            raise refusal(f"'{expr}' has no meaning in an instruction")
        return f"({f' {_SYMBOLS[type(expr)]} '.join(texts)})"

    def _sum(self, terms: Sequence[Any], context: Dtype, scope: Scope) -> str:
        """pymbolic has no difference, but only a sum with a product of -1."""
        is_taken = [False, *(_is_negative(term) or self._is_negated(term, context, scope) for term in terms[1:])]
        plain = [_without_sign(term) if taken else term for term, taken in zip(terms, is_taken)]
        first, *rest = self._operands(plain, context, scope)
        signed = (f" - {text}" if taken else f" + {text}" for text, taken in zip(rest, is_taken[1:]))
        return f"({first}{''.join(signed)})"

    def _is_negated(self, expr: Any, context: Dtype, scope: Scope) -> bool:
        """Whether it is a product of -1, and that literal does not convert the other factors."""
        factors = operands_of(expr) if isinstance(expr, p.Product) else ()
        if len(factors) < 2 or type(factors[0]) is not int or factors[0] != -1:
            return False
        first = self.types.of(factors[1], scope) if is_inexact(context) else None
        return first is None or (is_inexact(first) and real_part(first).itemsize >= real_part(context).itemsize)

    def _quotient(self, operands: Sequence[Any], context: Dtype, scope: Scope) -> str:
        top, bottom = self._operands(operands, context, scope)
        if not is_integral(context) or not all(self._is_integer(one, scope) for one in operands):
            is_narrow = context is not None and real_part(context) == FLOAT32
            if is_narrow and all(is_integral(self.types.of(one, scope)) and not is_number(one) for one in operands):
                top = f"float32({top})"
            return f"({top} / {bottom})"
        # C's division, which rounds toward zero. The first form is affine.
        if isinstance(operands[1], (int, np.integer)) and operands[1] > 0:
            return f"(maximum({top}, 0) // {bottom} + (minimum({top}, 0) + {operands[1] - 1}) // {bottom})"
        return f"({top} // {bottom} + ({top} % {bottom} != 0 and ({top} < 0) != ({bottom} < 0)))"

    def _is_integer(self, expr: Any, scope: Scope) -> bool:
        """In an integer context, where quotients of integers are integers too."""
        if isinstance(expr, (p.Sum, p.Product, p.Quotient, p.FloorDiv, p.Remainder)):
            return all(self._is_integer(one, scope) for one in operands_of(expr))
        return is_integral(self.types.of(expr, scope))

    def _power(self, expr: Any, context: Dtype, scope: Scope) -> str:
        result = self.types.of(expr, scope)
        base_type, exponent_type = self.types.of(expr.base, scope), self.types.of(expr.exponent, scope)
        base, exponent = self._operands([expr.base, expr.exponent], INT32 if is_integral(result) else context, scope)
        if is_integral(exponent_type):
            exponent = self.text(expr.exponent, INT32, scope)
        if result is not None and result != base_type and not is_number(expr.exponent):
            base = f"{result}({base})"
        return f"({base} ** {exponent})"

    def _reduction(self, expr: Reduction, context: Dtype, scope: Scope) -> str:
        values = as_tuple(expr.expr)
        if not expr.inames and len(values) == 1:
            return self.text(values[0], context, scope)
        if not str(expr.operation).removeprefix("segmented(").removesuffix(")").isidentifier():
            raise refusal(f"there is no reduction '{expr.operation}'")
        texts = ", ".join(self.text(value, self.types.of(value, scope), scope) for value in values)
        return f"reduce({expr.operation}, ({', '.join(map(checked_name, expr.inames))}), {texts})"

    def _index(self, index: Any, scope: Scope) -> str:
        if not isinstance(index, p.Slice):
            return self.text(index, INT32, scope)
        ends = ["" if end is None else self.text(end, INT32, scope) for end in index.children]
        return ":".join(ends) or ":"

    def _cell(self, expr: Any, scope: Scope) -> str:
        name = checked_name(getattr(expr.aggregate, "name", str(expr.aggregate)))
        indices = as_tuple(expr.index)
        array = self.source.variables.get(name)
        shape = getattr(array, "shape", None)
        if (offset := getattr(array, "offset", 0)) not in (0, auto):
            if len(indices) != 1 or isinstance(indices[0], p.Slice):
                raise refusal(f"'{name}' has an offset, so it takes one subscript that is no slice")
            indices = (p.Sum((indices[0], offset)),)
        text = ", ".join(self._index(index, scope) for index in indices)
        if not isinstance(expr, LinearSubscript) or shape is None or (shape is not auto and len(shape) == 1):
            return f"{name}[{text}]" if indices else name
        strides = self._strides(array)
        if strides is None:
            return f"{name}[[{text}]]"
        slower = dict(zip(list(strides)[1:], strides.values()))
        digits = (f"{text} % {slower[axis]}" if axis in slower else text for axis in sorted(strides))
        return f"{name}[{', '.join(f'{rest} // {strides[axis]}' for axis, rest in enumerate(digits))}]"

    def _strides(self, array: Any) -> dict[int, str] | None:
        """In cells, by axis, the slowest first. None if polyc has to infer its shape, and it is in C order."""
        is_padded = any(
            step.transform == "add_padding" and step.arguments["variable"] == array.name for step in self.source.steps
        )
        is_open = auto in (array.order, array.strides) or any(tag[:7] == "stride:" for tag in array.dim_tags or ())
        has_shape = isinstance(array.shape, tuple)
        is_plain = array.order not in ("F", "f") and array.strides is None and set(array.dim_tags or ()) <= {"c", "C"}
        if is_padded or is_open or not (has_shape or is_plain):
            raise refusal(f"a position in '{array.name}' depends on its layout, so declare its shape and its strides")
        if not has_shape:
            return None
        order = array.axis_order(len(array.shape))
        if isinstance(array.strides, tuple):
            return {axis: self.text(array.strides[axis]) for axis in order}
        extents = [self.text(array.shape[axis]) for axis in order]
        return {axis: f"({' * '.join(['1', *extents[place + 1 :]])})" for place, axis in enumerate(order)}

    def _position(self, cell: Any, scope: Scope) -> str:
        """`indexof`"""
        strides, indices = self._strides(self.source.variables[variable_of(cell)]), as_tuple(cell.index)
        if strides is None or len(strides) != len(indices):
            return f"indexof({self._cell(cell, scope)})"
        return f"({' + '.join(f'{self._index(indices[axis], scope)} * {stride}' for axis, stride in strides.items())})"

    def _name(self, expr: Any, context: Dtype, scope: Scope) -> str:
        name = checked_name(variable_of(expr.function if is_call(expr) else expr))
        if (inner := self.types.rule_scope(expr, scope)) is not None:
            values = zip(getattr(expr, "parameters", ()), inner.values())
            texts = [self.text(value, INT32 if is_integral(dtype) else context, scope) for value, dtype in values]
            return self._rule(name, context, inner) + (f"({', '.join(texts)})" if texts else "")
        if is_call(expr):
            return self._call(name, expr, scope)
        if name in self.source.symbols:
            dtype, code = self.source.symbols[name]
            return self.c_function({}, dtype, f"return {code};") + "()"
        is_constant = name in CONSTANTS and name not in self.source.variables and name not in scope
        return self._literal(CONSTANTS[name], context, INT32) if is_constant else name

    def _rule(self, name: str, context: Dtype, scope: Scope) -> str:
        """Uses that need different conversions get a copy each."""
        use = (name, str(context), *map(str, scope.values()))
        if use not in self._rule_names:
            rule = (tuple(scope), self.text(self.source.rules[name].expression, context, scope))
            if (name, rule) not in self._rule_names:
                self._rule_names[name, rule] = fresh_name(name, self.names) if name in self.rules else name
                self.rules[self._rule_names[name, rule]] = rule
            self._rule_names[use] = self._rule_names[name, rule]
        return self._rule_names[use]

    def _call(self, name: str, call: Any, scope: Scope) -> str:
        values = call.parameters
        if isinstance(call, p.CallWithKwargs):
            raise refusal(f"only a kernel takes arguments by name, and there is no kernel '{name}'")
        if name in ("indexof", "indexof_vec") and len(values) == 1 and isinstance(values[0], p.Subscript):
            return self._position(values[0], scope)
        if any(map(is_slice, values)):
            raise refusal(f"there is no kernel '{name}'; merge it first, and call it in an instruction of its own")
        passed = [self.types.of(value, scope) for value in values]
        if isinstance(function := self.types.library.get(name), ScalarCallable):
            return self._foreign_call(function, values, passed, scope)
        if type_named(name) or name == "bitcast":
            return f"{name}({', '.join(self.text(value, dtype, scope) for value, dtype in zip(values, passed))})"
        taken = self.types.taken_by(name, passed)
        texts = self._operands(values, taken, scope)
        if is_inexact(taken) and all(map(is_integral, passed)):
            texts = [text if is_number(value) else f"{taken}({text})" for value, text in zip(values, texts)]
        if name == "clamp" and len(texts) == 3:
            return _extreme("min", [_extreme("max", texts[:2]), texts[2]])
        return _extreme(name, texts) if name in ("min", "max") and texts else f"{name}({', '.join(texts)})"

    def _foreign_call(self, function: ScalarCallable, values: Sequence[Any], passed: list[Dtype], scope: Scope) -> str:
        if any(dtype is None for dtype in passed):
            raise refusal(f"the types of the arguments of '{function.name}' are not known")
        typed, taken, result = function.signature(passed)
        self.preambles |= dict(typed.generate_preambles(self.source.target))
        parameters = {f"argument_{position}": dtype for position, dtype in enumerate(taken)}
        code = f"{typed.name_in_target or typed.name}({', '.join(parameters)});"
        wrapper = self.c_function(parameters, result or INT32, f"return {code}" if result else f"{code} return 0;")
        return f"{wrapper}({', '.join(self.text(value, dtype, scope) for value, dtype in zip(values, taken))})"

    def c_function(self, parameters: Scope, result: Dtype, body: str) -> str:
        """Defines a device function, and gives its name."""
        name = fresh_name(f"{self.source.name}_c", self.names)
        listed = ", ".join(f"{c_type(dtype)} {checked_name(parameter)}" for parameter, dtype in parameters.items())
        self.functions[name] = (
            f"function {name}({', '.join(map(str, parameters.values()))}) : {result}",
            f"__device__ {c_type(result)} {name}({listed}) {{\n{body}\n}}",
        )
        return name


def _is_negative(term: Any) -> bool:
    return isinstance(term, (int, float)) and term < 0


def _without_sign(term: Any) -> Any:
    if is_number(term):
        return -term
    _, *factors = operands_of(term)
    return factors[0] if len(factors) == 1 else p.Product(tuple(factors))


def _extreme(which: str, texts: Sequence[str]) -> str:
    return texts[0] if len(texts) == 1 else f"{which}imum({texts[0]}, {_extreme(which, texts[1:])})"
