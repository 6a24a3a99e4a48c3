"""Infers types as Loopy does, which is not always as polyc does: `0.5 * i` is float32, and `0.1 * x` float64."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pymbolic.primitives as p

from ..._errors import refusal
from ..callables import ScalarCallable
from ..instruction import MultiAssignmentBase
from ..symbolic import LinearSubscript, Reduction, SubArrayRef, TypeCast, as_tuple, is_call, is_number, variable_of
from .source import Source, fields_of

Dtype = Any
"""A NumPy dtype, or None for one that is not known."""
Scope = Mapping[str, Dtype]
"""The types of a rule's parameters."""
Library = Mapping[str, Any]
"""What a kernel can call: Sources and ScalarCallables, by name."""

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int32", "int64", "float32", "float64"))

CONSTANTS = {"INFINITY": np.float32("inf"), "NAN": np.float32("nan"), "HUGE_VAL": np.float64("inf"), "M_PI": np.pi}
CONSTANTS |= {"INT_MAX": 2**31 - 1, "INT_MIN": -(2**31), "LONG_MAX": 2**63 - 1}

KEEP_INTEGERS = frozenset({"abs", "min", "max", "minimum", "maximum", "clamp", "real", "imag", "conj"})
_GIVE_REALS = frozenset({"abs", "real", "imag"})
_TESTS = (p.Comparison, p.LogicalAnd, p.LogicalOr, p.LogicalNot)
_NOTHING = np.dtype("V")
"""The type of a variable in its own first update. It gives way to any other."""


def is_integral(dtype: Dtype) -> bool:
    return dtype is not None and dtype.kind in "iub"


def is_inexact(dtype: Dtype) -> bool:
    return dtype is not None and dtype.kind in "fc"


def real_part(dtype: Dtype) -> Dtype:
    return np.finfo(dtype).dtype if is_inexact(dtype) else dtype


def combined(dtypes: Iterable[Dtype]) -> Dtype:
    """As NumPy has it, except that int32 does not widen float32."""
    result = _NOTHING
    for dtype in dtypes:
        if dtype is None:
            return None
        if result is _NOTHING or dtype is _NOTHING:
            result = dtype if result is _NOTHING else result
        elif fields_of(result) or fields_of(dtype):
            result = result if fields_of(result) else dtype
        else:
            result = FLOAT32 if {result, dtype} == {INT32, FLOAT32} else np.result_type(result, dtype)
    return result


def type_of_number(number: Any) -> Dtype:
    if isinstance(number, (np.generic, bool)):
        return np.dtype(type(number))
    if isinstance(number, int):
        return INT32 if -(2**31) <= number < 2**31 else INT64 if number < 2**63 else np.dtype("uint64")
    single = np.complex64 if isinstance(number, complex) else np.float32
    with np.errstate(over="ignore"):
        return np.dtype(single if single(number).item() == number else type(number))


def type_named(name: str) -> Dtype:
    """The type that a call of this name converts to, if any."""
    found = re.fullmatch(r"(f|i|u|float|int|uint|complex)(8|16|32|64|128)", name)
    return np.dtype(f"{found[1][0]}{int(found[2]) // 8}") if found else None


def vector_made_by(name: str) -> Dtype:
    """For one of OpenCL's functions such as make_float4, the type that PyOpenCL has for it."""
    found = re.fullmatch(r"make_(u?)(char|short|int|long|float|double)(2|3|4|8|16)", name)
    if found is None:
        return None
    code = {"char": "b", "short": "h", "int": "i", "long": "q", "float": "f", "double": "d"}[found[2]]
    names = [f"s{lane:x}" for lane in range(int(found[3]))]
    titles = [*"xyzw"[: len(names)], *[None] * 12]
    names += ["padding0"] * (len(names) == 3)
    formats = [code.upper() if found[1] else code] * len(names)
    return np.dtype({"names": names, "formats": formats, "titles": titles[: len(names)]})


def field_named(dtype: Dtype, label: str) -> str:
    """A vector's fields have two labels each, such as s0 and x."""
    for field in fields_of(dtype):
        if label in (field, *dtype.fields[field][2:]):
            return field
    raise refusal(f"there is no field '{label}' in {'a type that is not known' if dtype is None else dtype}")


def operands_of(expr: Any) -> tuple[Any, ...]:
    """Of an arithmetic operator. Nested sums and products are one, as in the C that Loopy writes."""
    if isinstance(expr, (p.Sum, p.Product)):
        nested = (operands_of(child) if type(child) is type(expr) else (child,) for child in expr.children)
        return tuple(operand for operands in nested for operand in operands)
    names = ("children", "numerator", "denominator", "base", "exponent", "shiftee", "shift", "child", "left", "right")
    operands = tuple(part for name in names if hasattr(expr, name) for part in as_tuple(getattr(expr, name)))
    if not operands or not isinstance(expr, p.ExpressionNode) or isinstance(expr, p.Derivative):
        raise refusal(f"'{expr}' has no meaning in an instruction")
    return operands


def bind_call(call: MultiAssignmentBase, callee: Source) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a call passes for each of a kernel's inputs, and for each of its outputs."""
    named = dict(getattr(call.expression, "kw_parameters", {}))
    inputs = [argument.name for argument in callee.arguments if callee.is_input(argument)]
    outputs = [argument.name for argument in callee.arguments if callee.is_output(argument)]
    positional = [name for name in inputs if name not in named]
    fits = len(positional) == len(call.expression.parameters) and named.keys() <= set(inputs)
    if not fits or len(outputs) != len(call.assignees):
        takes = f"takes ({', '.join(inputs)}) and gives ({', '.join(outputs)})"
        raise refusal(f"'{callee.name}' {takes}, which does not fit '{call}'")
    return {**dict(zip(positional, call.expression.parameters)), **named}, dict(zip(outputs, call.assignees))


class Types:
    """Those of a kernel's variables, with `given` for the arguments that declare none.

    Unless `is_final`, a call may yet give types, so an array that is updated in place gets none from its updates.
    """

    def __init__(self, source: Source, library: Library, given: Scope, is_final: bool) -> None:
        self.source, self.library, self._is_final = source, library, is_final
        self.known: dict[str, Dtype] = dict.fromkeys(source.inames | source.sizes, INT32)
        self.known |= {name: dtype for name, dtype in given.items() if dtype is not None and name not in self.known}
        self.known |= {name: one.dtype.dtype for name, one in source.variables.items() if one.dtype}
        self.known |= {name: dtype for name, (dtype, _) in source.symbols.items()}
        self._rule_types: dict[Any, Dtype] = {}
        self._callees: dict[Any, Types] = {}
        self._infer()

    def of_source(self, source: Source) -> Types:
        """For a kernel that has been rewritten."""
        given = {one.name: self.known.get(one.name) for one in source.arguments}
        return Types(source, self.library, given, self._is_final)

    def _infer(self) -> None:
        waiting = {argument.name for argument in self.source.arguments if self.source.is_input(argument)}
        writers: dict[str, list[tuple[MultiAssignmentBase, int]]] = {}
        for one in self.source.instructions:
            for position, name in enumerate(one.assignee_var_names() if isinstance(one, MultiAssignmentBase) else ()):
                if name not in self.known and (self._is_final or name not in waiting):
                    writers.setdefault(name, []).append((one, position))  # type: ignore[arg-type]
        for _ in range(len(writers) + 2):
            before = dict(self.known)
            for name, own in writers.items():
                self._set(name, _NOTHING)
                # Updates come last, so that they see what the variable starts as.
                for one, position in sorted(own, key=lambda write: name in write[0].read_dependency_names()):
                    self._set(name, combined([self.known[name], self._stored(one, position) or _NOTHING]))
                if self.known[name] is _NOTHING:
                    self._set(name, None)
            if str(sorted(before.items())) == str(sorted(self.known.items())):
                break
        # A type that leaves out one of the writers could be too narrow.
        while lacking := [
            name for name, own in writers.items() if self.known[name] and not all(self._stored(*write) for write in own)
        ]:
            for name in lacking:
                self._set(name, None)

    def _set(self, name: str, dtype: Dtype) -> None:
        self.known[name] = dtype
        self._rule_types.clear()

    def _stored(self, instruction: MultiAssignmentBase, position: int) -> Dtype:
        value = instruction.expression
        if callee := self.callee_of(instruction):
            return callee.known.get(list(bind_call(instruction, callee.source)[1])[position])
        if isinstance(value, Reduction) and position < len(as_tuple(value.expr)) > 1:
            return self.of(value.expr[position], {})
        return self.of(value, {}) if position == 0 else None

    def callee_of(self, instruction: Any) -> Types | None:
        """The types of the kernel that it calls, if any, in that call."""
        value = getattr(instruction, "expression", None)
        callee = self.library.get(variable_of(value.function)) if value is not None and is_call(value) else None
        if not isinstance(callee, Source):
            return None
        inputs, outputs = bind_call(instruction, callee)
        passed = {name: self.of(cell, {}) for name, cell in {**inputs, **outputs}.items()}
        given = {name: dtype for name, dtype in passed.items() if dtype is not None and dtype is not _NOTHING}
        key = (callee.name, *given.items())
        if key not in self._callees:
            others = {name: one for name, one in self.library.items() if name != self.source.name}
            self._callees[key] = Types(callee, others, given, self._is_final)
        return self._callees[key]

    def rule_scope(self, use: Any, scope: Scope) -> dict[str, Dtype] | None:
        """The types of the parameters, if this is the use of a rule."""
        name = variable_of(use.function if is_call(use) else use)
        if name not in self.source.rules or name in scope:
            return None
        parameters, values = self.source.rules[name].arguments, getattr(use, "parameters", ())
        if len(parameters) != len(values):
            raise refusal(f"the rule '{name}' takes ({', '.join(parameters)}), which does not fit '{use}'")
        return {parameter: self.of(value, scope) for parameter, value in zip(parameters, values)}

    def of(self, expr: Any, scope: Scope) -> Dtype:
        if is_number(expr):
            return type_of_number(expr)
        if isinstance(expr, p.Variable) or is_call(expr):
            return self._of_name(expr, scope)
        if isinstance(expr, (p.Subscript, LinearSubscript, SubArrayRef)):
            return self.known.get(variable_of(expr))
        if isinstance(expr, _TESTS) or (getattr(expr, "operation", None) in ("any", "all") and expr.inames):
            return BOOL
        if isinstance(expr, Reduction):
            return self.of(as_tuple(expr.expr)[0], scope)
        if isinstance(expr, TypeCast):
            return expr.type.dtype
        if isinstance(expr, p.Lookup):
            record = self.of(expr.aggregate, scope)
            return record if record is None or record is _NOTHING else record[field_named(record, expr.name)]
        if isinstance(expr, p.NaN):
            return np.dtype(expr.data_type or FLOAT32)
        if isinstance(expr, p.If):
            return combined([self.of(expr.then, scope), self.of(expr.else_, scope)])
        operands = operands_of(expr)
        if isinstance(expr, (p.Sum, p.Product)):
            large = combined(self.of(one, scope) for one in operands if not _is_small(one))
            has_small = any(map(_is_small, operands)) and (large is _NOTHING or is_integral(large))
            return combined([large, INT32]) if has_small else large
        result = combined(self.of(one, scope) for one in operands)
        if isinstance(expr, p.Quotient) and {*map(type, operands)} in ({float}, {float, int}) and operands[1]:
            return type_of_number(operands[0] / operands[1])
        return FLOAT64 if isinstance(expr, p.Quotient) and is_integral(result) else result

    def _of_name(self, expr: Any, scope: Scope) -> Dtype:
        name = variable_of(expr.function if is_call(expr) else expr)
        if (inner := self.rule_scope(expr, scope)) is not None:
            key = (name, *map(str, inner.values()))
            if key not in self._rule_types:
                self._rule_types[key] = self.of(self.source.rules[name].expression, inner)
            return self._rule_types[key]
        if not is_call(expr):
            if name in CONSTANTS and name not in self.source.variables:
                return type_of_number(CONSTANTS[name])
            return scope[name] if name in scope else self.known.get(name)
        if name in ("indexof", "indexof_vec") or name in ("isnan", "isinf"):
            return INT32
        passed = [self.of(value, scope) for value in expr.parameters]
        if isinstance(function := self.library.get(name), ScalarCallable):
            return function.signature(passed)[2] if all(passed) else None
        if type_named(name) or name == "bitcast":
            return type_named(str(expr.parameters[0]) if name == "bitcast" else name)
        if vector_made_by(name):
            return vector_made_by(name)
        result = self.taken_by(name, passed)
        if name == "dot" and fields_of(result):
            return result[0]
        return real_part(result) if name in _GIVE_REALS else result

    @staticmethod
    def taken_by(function: str, passed: Iterable[Dtype]) -> Dtype:
        """The type that a built-in function converts its arguments to."""
        common = combined(passed)
        return FLOAT32 if is_integral(common) and function not in KEEP_INTEGERS else common


def _is_small(operand: Any) -> bool:
    return type(operand) is int and abs(operand) < 1024
