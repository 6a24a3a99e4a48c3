"""Calls a kernel by Loopy's conventions."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pymbolic
import pymbolic.primitives as p

from ..._calls import apply_transform
from ..._errors import refusal
from ..._function import Kernel
from ..._values import to_number
from ..data import ArrayArg
from ..symbolic import get_dependencies, nodes_of
from .arrays import Arrays, dtype_of, is_dense, separate
from .inference import Library
from .inspection import argument_info, arguments_of, description_of, numpy_name, read_expression
from .lowering import infer, lower
from .source import Source, field_variable, fields_of

_FUNCTIONS = {"minimum": min, "maximum": max, "min": min, "max": max}


def evaluate_shape(name: str, shape: Iterable[Any], sizes: Mapping[str, Any]) -> tuple[int, ...]:
    if unknown := sorted(get_dependencies(tuple(shape)).difference(sizes)):
        raise refusal(f"the shape of '{name}' needs the value of '{unknown[0]}'")
    return tuple(max(int(pymbolic.evaluate(extent, {**sizes, **_FUNCTIONS})), 0) for extent in shape)


def _as_size(name: str, value: Any) -> int:
    number = to_number(value)
    if number is None or isinstance(number, complex) or number % 1 != 0:
        raise refusal(f"'{name}' is a size, so it takes an integer, not {value!r}")
    return int(number)


def _solve(equations: list[tuple[Any, int]], sizes: dict[str, Any]) -> None:
    """Adds the sizes that follow from extents and their values. polyc then checks all the shapes."""
    for extent, length in equations:
        unknown = get_dependencies(extent).difference(sizes)
        if len(unknown) != 1 or any(isinstance(node, p.QuotientBase) for node in nodes_of(extent)):
            continue
        (name,) = unknown
        far = 2**40  # Beyond the bend of a maximum.
        low, high = (pymbolic.evaluate(extent, {**sizes, **_FUNCTIONS, name: size}) for size in (far, far + 1))
        if low != high and (size := far + Fraction(length - low, high - low)).denominator == 1:
            sizes[name] = int(size)
            return _solve(equations, sizes)
    return None


class Variant:
    """A kernel for one set of types."""

    def __init__(self, source: Source, library: Library, given: Mapping[str, Any]) -> None:
        types = infer(source, library, given)
        self.kernel = lower(types)
        self.info = argument_info(types, self.kernel)
        self.arguments = arguments_of(types, self.kernel)
        self.arrays = {one.name: one for one in self.arguments if isinstance(one, ArrayArg)}
        self.shapes = {name: one.shape for name, one in self.arrays.items() if isinstance(one.shape, tuple)}
        self.shapes |= {name: tuple(map(read_expression, info.shape)) for name, info in self.info.items()}
        inames = description_of(self.kernel)["inames"]
        self.sizes_blocks = any(one["tag"] in ("l.0", "l.1", "l.2") and not one["has_constant_ends"] for one in inames)
        self._specialized: dict[Any, Kernel] = {}

    def is_size(self, name: str) -> bool:
        return name in self.info and self.info[name].is_size

    def specialized(self, values: Mapping[str, Any], device: str | None) -> Kernel:
        """For arrays that are not dense. A block's size is a constant in polyc, so that may fix the sizes too."""
        strided = tuple(
            name for name in self.arrays if name in values and self.shapes[name] and not is_dense(values[name])
        )
        sizes = {name: value for name, value in values.items() if self.is_size(name) and self.sizes_blocks}
        key = (device, strided, *sizes.items())
        if key not in self._specialized:
            kernel = apply_transform("fix_parameters", self.kernel, (), sizes) if sizes else self.kernel
            for name in strided:
                kernel = apply_transform("tag_array_axes", kernel, (name, ["stride:auto"] * len(self.shapes[name])), {})
            self._specialized[key] = kernel.on(device) if device else kernel
        return self._specialized[key]


class Executor:
    """Runs a kernel, and keeps what it has compiled. `device` is one of polyc's; by default the arrays decide."""

    def __init__(self, source: Source, library: Library, device: str | None = None) -> None:
        self._source, self._library, self._device = source, library, device
        self._variants: dict[Any, Variant] = {}

    def variant(self, arguments: Mapping[str, Any]) -> Variant:
        given = {}
        for argument in self._source.arguments:
            value = arguments.get(self._source.outer_name(argument.name))
            if argument.dtype is None and value is not None:
                for _ in argument.separate_axes() if isinstance(argument, ArrayArg) else ():
                    value = value[0]
                dtype = dtype_of(value)
                given[argument.name] = dtype if dtype is not None and dtype.kind in "biufcV" else None
        key = tuple(given.items())
        if key not in self._variants:
            self._variants[key] = variant = Variant(self._source, self._library, given)
            if self._source.options.write_code:
                _show_code(variant, self._source)
        return self._variants[key]

    def __call__(
        self,
        queue: Any = None,
        /,
        *,
        allocator: Any = None,
        wait_for: Iterable[Any] | None = None,
        out_host: bool | None = None,
        **arguments: Any,
    ) -> tuple[Any, Any]:
        """Returns an event, and the outputs in the order of the kernel's arguments."""
        if "queue" not in self._source.variables:
            queue = arguments.pop("queue", queue)
        for event in wait_for or ():
            event.wait()
        passed = {name: value for name, value in arguments.items() if value is not None}
        for name, value in self._source.fixed.items():
            if passed.pop(name, value) != value:
                raise refusal(f"'{name}' is fixed as {value}, but the call passes {arguments[name]}")
        call = _Call(self.variant(passed), Arrays(queue), passed)
        call.run(self._device)
        outputs = call.outputs(out_host)
        return call.arrays.event(), outputs if self._source.options.return_dict else tuple(outputs.values())


def _show_code(variant: Variant, source: Source) -> None:
    if all(info.type or info.is_size for info in variant.info.values()) and not variant.sizes_blocks:
        print(variant.kernel.compile("c" if source.target.language == "c" else "cuda"))


class _Call:
    def __init__(self, variant: Variant, arrays: Arrays, passed: Mapping[str, Any]) -> None:
        self._variant, self.arrays, self._passed = variant, arrays, passed
        known = [argument.name for argument in variant.arguments]
        if unknown := [name for name in passed if name not in known and name not in variant.info]:
            raise refusal(f"the kernel has no argument '{unknown[0]}'; it has {', '.join(known)}")
        self._scalars = {name: value for name, value in passed.items() if name not in variant.arrays}
        self._sizes = {
            name: int(value) for name, value in self._scalars.items() if isinstance(value, (int, np.integer))
        }
        for name, info in variant.info.items():
            if name in known and name not in variant.arrays and not info.is_size and name not in passed:
                raise refusal(f"the input '{name}' is missing")
            if info.is_size and name in passed and name not in self._sizes and np.ndim(passed[name]) == 0:
                self._sizes[name] = _as_size(name, passed[name])
        self._views = {name: self._view(array) for name, array in variant.arrays.items() if name in passed}
        _solve(list(self._equations()), self._sizes)
        for name, array in variant.arrays.items():
            if name not in passed:
                self._supply(array)
            elif array.shape is None and name in variant.info:
                self._views[name] = self._touched_part(name)

    def _separate_counts(self, array: ArrayArg) -> tuple[int, ...]:
        shape = self._variant.shapes[array.name]
        return evaluate_shape(array.name, [shape[axis] for axis in array.separate_axes()], self._sizes)

    def _view(self, array: ArrayArg) -> Any:
        name, value = array.name, self._passed[array.name]
        if axes := array.separate_axes():
            return self.arrays.joined(name, value, axes, self._separate_counts(array))
        view = self.arrays.view(name, np.array(value) if isinstance(value, np.generic) else value)
        is_flat = array.shape is None and len(self._variant.shapes.get(name, ())) == 1 and is_dense(view)
        return view.reshape(-1) if is_flat else view

    def _equations(self) -> Iterable[tuple[Any, int]]:
        for name, view in self._views.items():
            shape = self._variant.shapes.get(name, ())
            for axis, (extent, length) in enumerate(zip(shape, view.shape) if len(shape) == view.ndim else ()):
                if self._variant.arrays[name].shape is not None or extent == p.Variable(f"{name}_shape_{axis}"):
                    yield extent, length

    def _touched_part(self, name: str) -> Any:
        """Of an array with no shape. polyc has inferred one."""
        view, shape = self._views[name], evaluate_shape(name, self._variant.shapes[name], self._sizes)
        return view[tuple(map(slice, shape))] if shape and len(shape) == view.ndim else view

    def _supply(self, array: ArrayArg) -> None:
        name, info = array.name, self._variant.info.get(array.name)
        if array.is_input and info:
            raise refusal(f"the input '{name}' is missing")
        if array.is_output or info:
            dtype = array.dtype.dtype if array.dtype else info and info.type and numpy_name(info.type)
            if array.shape is None or name not in self._variant.shapes or not dtype:
                raise refusal(f"pass the output '{name}', since its shape or its type is not known")
            shape = evaluate_shape(name, self._variant.shapes[name], self._sizes)
            self._views[name] = self.arrays.new(dtype, shape, array.axis_order(len(shape)))

    def run(self, device: str | None) -> None:
        info = self._variant.info
        values = {
            name: value for name, value in {**self._scalars, **self._sizes, **self._views}.items() if name in info
        }
        for name in self._views.keys() & info:
            if not info[name].is_array:
                values[name] = values[name].item()
        records = {name: values.pop(name) for name, value in list(values.items()) if fields_of(dtype_of(value))}
        fields = [(name, field) for name, record in records.items() for field in fields_of(record.dtype)]
        fields = [one for one in fields if field_variable(*one) in self._variant.kernel.arguments]
        values |= {field_variable(name, field): records[name][field].copy() for name, field in fields}
        self._variant.specialized(values, device)(**values)
        for name, field in fields:
            if info[name].is_written:
                records[name][field] = values[field_variable(name, field)]

    def outputs(self, out_host: bool | None) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, array in self._variant.arrays.items():
            if not array.is_output and not (name in self._variant.info and self._variant.info[name].is_written):
                continue
            results = self._pieces(array) if array.separate_axes() else {name: self._whole(name)}
            if array.is_output:
                is_new = name not in self._passed
                found |= {key: self.arrays.result(result, is_new, out_host) for key, result in results.items()}
        return found

    def _whole(self, name: str) -> Any:
        is_passed = name in self._passed and not isinstance(self._passed[name], np.generic)
        return self.arrays.written(self._passed[name]) if is_passed else self._views[name]

    def _pieces(self, array: ArrayArg) -> dict[str, Any]:
        """Each array of an argument with `sep` axes is an output of its own."""
        name, axes, counts = array.name, array.separate_axes(), self._separate_counts(array)
        passed = separate(name, self._passed[name], counts) if name in self._passed else None
        found = {}
        for number, index in enumerate(itertools.product(*map(range, counts))):
            chosen = dict(zip(axes, index))
            piece = self._views[name][(*(chosen.get(axis, slice(None)) for axis in range(max(axes) + 1)), ...)]
            key = "_s".join([name, "_".join(map(str, index))])
            found[key] = self.arrays.written(passed[number], piece) if passed else piece
        return found
