"""Compares two kernels on random data."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any, Callable

import numpy as np

from .._errors import refusal
from ._bridge.execution import Executor, evaluate_shape
from .codegen import generate_code_v2
from .data import ArrayArg
from .diagnostic import AutomaticTestFailure
from .kernel import LoopKernel, entry_of


def _random(generator: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    if dtype.fields:
        cells = np.zeros(shape, dtype)
        for field in dtype.names:
            cells[field] = _random(generator, shape, dtype[field])
        return cells
    if dtype.kind in "iub":
        return np.array(generator.integers(0, 2 if dtype.kind == "b" else 10, shape), dtype)
    return np.array(generator.random(shape) + (1j * generator.random(shape) if dtype.kind == "c" else 0), dtype)


def _agree(result: Any, reference: Any) -> tuple[bool, str]:
    if reference.dtype.fields:
        return min(_agree(result[field], reference[field]) for field in reference.dtype.names)
    is_exact = reference.dtype.kind in "iub" and result.dtype.kind in "iub"
    close = result == reference if is_exact else np.isclose(reference, result, 1e-3, 1e-3, equal_nan=True)
    if np.all(close):
        return True, ""
    cell = tuple(np.argwhere(~np.asarray(close))[0].tolist())
    return False, f"at {list(cell)} it is {result[cell]}, where the reference has {reference[cell]}"


class _Run:
    """One kernel with its data."""

    def __init__(self, kernel: LoopKernel, parameters: Mapping[str, Any], data: dict[str, Any]) -> None:
        """Takes its arrays from `data`, and adds random ones for those that it lacks."""
        self.executor: Executor = kernel.executor()
        variant = self.executor.variant(parameters)
        names = {argument.name for argument in variant.arguments}.difference(variant.arrays)
        self.scalars = {name: value for name, value in parameters.items() if name in names}
        self.outputs = [name for name, array in variant.arrays.items() if array.is_output]
        self.arrays = {}
        for name, array in variant.arrays.items():
            if array.dtype is None or array.shape is None or name not in variant.shapes:
                raise refusal(f"auto_test_vs_ref needs the type and the shape of '{name}'")
            shape = evaluate_shape(name, variant.shapes[name], parameters)
            if name not in data:
                data[name] = _random(np.random.default_rng(len(data)), shape, array.dtype.dtype)
            self.arrays[name] = _laid_out(data[name], array, shape)
        self._separate = {name: axes for name, array in variant.arrays.items() if (axes := array.separate_axes())}

    def __call__(self) -> float:
        """Gives the seconds that it took."""
        pieces = {name: np.moveaxis(self.arrays[name], axes, range(len(axes))) for name, axes in self._separate.items()}
        start = time.perf_counter()
        self.executor(None, **self.scalars, **{**self.arrays, **pieces})
        return time.perf_counter() - start


def _laid_out(values: Any, array: ArrayArg, shape: tuple[int, ...]) -> Any:
    """A copy. Where a transform has split an axis, the cells keep their places in C order."""
    order = array.axis_order(len(shape))
    copy = np.zeros([shape[axis] for axis in order], array.dtype and array.dtype.dtype).transpose(np.argsort(order))
    common = min(copy.size, values.size)
    copy.flat[:common] = values.flat[:common]
    return copy


def auto_test_vs_ref(
    ref_prog: Any,
    ctx: Any,
    test_prog: Any = None,
    op_count: Sequence[float] = (),
    op_label: Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
    print_ref_code: bool = False,
    print_code: bool = False,
    warmup_rounds: int = 0,
    *,
    do_check: bool = True,
    check_result: Callable[[Any, Any], tuple[bool, Any]] | None = None,
    quiet: bool = False,
    ref_entrypoint: str | None = None,
    test_entrypoint: str | None = None,
    **opencl_options: Any,
) -> dict[str, Any]:
    """Runs both kernels on the CPU with the same random arrays, and raises AutomaticTestFailure if an output differs.

    `parameters` has the scalar arguments. Returns the time of one more call of each. `ctx` is not used.
    """
    reference = entry_of(ref_prog, ref_entrypoint)
    tested = entry_of(ref_prog if test_prog is None else test_prog, test_entrypoint)
    for kernel, is_wanted in ((reference, print_ref_code), (tested, print_code)):
        if is_wanted and not quiet:
            print(generate_code_v2(kernel))
    data: dict[str, Any] = {}
    expected, run = (_Run(kernel, parameters or {}, data) for kernel in (reference, tested))
    expected()
    run()
    for name in expected.outputs if do_check else ():
        if name not in run.arrays:
            raise AutomaticTestFailure(f"polyc: error: '{tested.name}' lacks the output '{name}'")
        result, wanted = run.arrays[name], expected.arrays[name]
        if result.ndim != wanted.ndim:
            result, wanted = (one.flat[: min(result.size, wanted.size)] for one in (result, wanted))
        agrees, reason = (
            (check_result or _agree)(result, wanted) if result.shape == wanted.shape else (False, "in shape")
        )
        if not agrees:
            raise AutomaticTestFailure(f"polyc: error: the output '{name}' differs: {reason}")
    for _ in range(warmup_rounds):
        run()
    seconds, reference_seconds = run(), expected()
    if not quiet:
        rates = "".join(f", {count / seconds:g} {label}/s" for count, label in zip(op_count, op_label))
        print(f"elapsed: {seconds:g} s, reference {reference_seconds:g} s{rates}")
    return {"elapsed_wall": seconds, "ref_elapsed_wall": reference_seconds, "timing_rounds": 1}
