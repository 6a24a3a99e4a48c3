"""The path of each call, which must not take much longer than the launch's few microseconds."""

from __future__ import annotations

import ctypes
import difflib
import functools
import itertools
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _library
from ._description import Description
from ._errors import KernelWarning, UnavailableError, refusal
from ._frameworks import HOST, XLA, default_framework, framework_of
from ._library import Handle, heed_ctrl_c
from ._values import ABSENT, Layout, pack_address, pack_scalar

_MOST_BATCH_AXES = 64  # As many axes as NumPy and PyTorch allow.
_MOST_REMEMBERED_SIGNATURES = 1024

FUNCTIONS: weakref.WeakValueDictionary[str, Caller] = weakref.WeakValueDictionary()
"""By their tokens, since a traced graph can hold a string and not an object."""
_serial_numbers = itertools.count()


class NewArray(NamedTuple):
    """An array that a call lacks."""

    name: str
    type_name: str
    shape: tuple[int, ...]
    cleared: bool


class Caller(ABC):
    """The part of `Function` that the modules for PyTorch and JAX use."""

    def __init__(self, handle: Handle, device: int | None = None) -> None:
        self._handle = handle
        self._device = device
        self._host_device = _library.DEVICE_CPU if device is None else device
        indices = range(_library.argument_count(handle.address))
        self._names: tuple[str, ...] = tuple(_library.argument_name(handle.address, i).decode() for i in indices)
        self._flags: tuple[int, ...] = tuple(_library.argument_flags(handle.address, i) for i in indices)
        self._slots = {name: (i, bool(self._flags[i] & _library.IS_ARRAY)) for i, name in enumerate(self._names)}
        self._arrays = tuple(name for name, (_, is_array) in self._slots.items() if is_array)
        self._outputs = tuple(name for name in self._arrays if self._flags[self._slots[name][0]] & _library.IS_WRITTEN)
        self._new_arrays: dict[tuple[Any, ...], list[NewArray]] = {}
        self._known_description: Description | None = None
        self._may_warn = True
        self._token = str(next(_serial_numbers))
        FUNCTIONS[self._token] = self

    @property
    def _description(self) -> Description:
        # Before Python 3.12 `functools.cached_property` takes a lock, which the child of a fork could inherit.
        if self._known_description is None:
            self._known_description = Description(self._handle)
        return self._known_description

    @property
    def name(self) -> str:
        """The kernel's name."""
        return self._description.name

    @property
    def arguments(self) -> tuple[str, ...]:
        """The names of the kernel's arguments, in order."""
        return self._names

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the arrays that a call returns, in order."""
        return self._outputs

    def _warn_of_lost_gradient(self) -> None:
        may_warn, self._may_warn = self._may_warn, False
        types = (self._description.arguments[name].type or "f" for name in self._outputs)
        if may_warn and any(name.startswith(("f", "bf", "c")) for name in types):
            advice = "call its .differentiable() instead, or detach the tensors"
            warnings.warn(f"autograd does not see '{self.name}', so no gradient passes; {advice}", KernelWarning, 3)

    def _schedule_on(self, usual_device: int, values: list[bytes]) -> str:
        call = (self._handle.address, b"".join(values), len(values), self._device or usual_device)
        return _library.bytes_from(_library.schedule_for, *call).decode()

    @abstractmethod
    def _call_under_xla(self, arguments: dict[str, Any], values: list[bytes]) -> dict[str, Any]:
        """Returns the outputs, by name."""

    def _call(self, arguments: dict[str, Any]) -> Any:
        values, signature, array_count, like, framework, gpu = self._gather(arguments)
        if array_count < len(self._arrays):
            if not array_count:
                framework = default_framework()
            for name, type_name, shape, cleared in self._lacking(values, signature):
                try:
                    array = arguments[name] = framework.allocate(type_name, shape, like, cleared)
                except ValueError as problem:
                    raise refusal(f"cannot allocate '{name}': {problem}") from None
                layout, address, _ = framework.describe(array)
                index = self._slots[name][0]
                signature[index], values[index] = layout, layout.head + pack_address(address)
        if gpu == HOST:
            self._run_on_host(values)
        elif gpu == XLA:
            arguments = self._call_under_xla(arguments, values)
        elif framework.current_gpu() == gpu:
            self._run_on_gpu(values, framework.current_stream(gpu))
        else:
            with framework.using_gpu(gpu):
                self._run_on_gpu(values, framework.current_stream(gpu))
        return self._results(arguments)

    def _gather(self, arguments: Mapping[str, Any]) -> tuple[list[bytes], list[Any], int, Any, Any, int]:
        """The polyc_values; their signature; how many are arrays; and the first of those, with its framework and GPU.

        A signature has all of a call that types and shapes can follow from. The values point into it.
        """
        slots = self._slots
        values = [ABSENT] * len(slots)
        signature: list[Any] = [None] * len(slots)
        array_count, first, first_name, first_gpu = 0, None, "", HOST
        first_framework: Any = None
        for name, value in arguments.items():
            if name not in slots:
                raise self._unknown_argument(name)
            if value is None:
                continue
            index, is_array = slots[name]
            if not is_array:
                values[index] = pack_scalar(name, value)
                # No size is a fraction, so all of those are alike.
                is_fraction = type(value) is complex or (type(value) is float and value % 1)
                signature[index] = type(value) if is_fraction else values[index]
                continue
            try:
                framework = framework_of(value.__class__)
                layout, address, gpu = framework.describe(value)
            except ValueError as problem:
                raise refusal(f"'{name}' {problem}") from None
            if first is None:
                first, first_name, first_framework, first_gpu = value, name, framework, gpu
            elif gpu != first_gpu:
                raise refusal(f"'{first_name}' is {_place(first_gpu)}, but '{name}' is {_place(gpu)}")
            elif gpu != HOST and framework.module is not first_framework.module:
                raise refusal(f"'{first_name}' and '{name}' belong to different frameworks, each with its own stream")
            array_count += 1
            signature[index], values[index] = layout, layout.head + pack_address(address)
        return values, signature, array_count, first, first_framework, first_gpu

    def _lacking(self, values: list[bytes], signature: list[Any]) -> list[NewArray]:
        key = tuple(signature)
        found = self._new_arrays.get(key)
        if found is None:
            if len(self._new_arrays) >= _MOST_REMEMBERED_SIGNATURES:
                self._new_arrays.clear()
            found = self._new_arrays[key] = self._resolve(values)
        return found

    def _resolve(self, values: list[bytes]) -> list[NewArray]:
        missing = {name: self._slots[name][0] for name in self._arrays if values[self._slots[name][0]] is ABSENT}
        for name, index in missing.items():
            is_input = self._flags[index] & _library.IS_READ and name not in self._outputs
            if is_input and not self._description.arguments[name].is_optional:
                raise refusal(f"the input '{name}' is missing")
        handle, packed, found = self._handle.address, b"".join(values), []
        heed_ctrl_c()
        for name, index in missing.items():
            type_code = ctypes.c_int32()
            rank = ctypes.c_size_t(_MOST_BATCH_AXES + _library.argument_rank(handle, index))
            shape = (ctypes.c_int64 * rank.value)()
            if status := _library.resolve(handle, packed, len(values), index, type_code, rank, shape):
                raise _library.last_error(status)
            cleared = not self._description.arguments[name].is_overwritten
            found.append(NewArray(name, _library.TYPE_NAMES[type_code.value], tuple(shape[: rank.value]), cleared))
        return found

    def _run_on_gpu(self, values: list[bytes], stream: int) -> None:
        device = self._device or _library.DEVICE_CUDA
        heed_ctrl_c()
        if status := _library.call(self._handle.address, b"".join(values), len(values), device, stream):
            raise _library.last_error(status)

    def _run_on_host(self, values: list[bytes]) -> None:
        device = self._host_device
        heed_ctrl_c()
        status = _library.call(self._handle.address, b"".join(values), len(values), device, None)
        if not status:
            return
        error = _library.last_error(status)
        may_fall_back = self._device is None and device == _library.DEVICE_CPU and isinstance(error, UnavailableError)
        if not may_fall_back or _c_compiler_works():
            raise error
        self._host_device = _library.DEVICE_REF
        self._run_on_host(values)

    def _results(self, arguments: Mapping[str, Any]) -> Any:
        if len(self._outputs) == 1:
            return arguments[self._outputs[0]]
        return tuple(arguments[name] for name in self._outputs)

    def _unknown_argument(self, name: str) -> Exception:
        meant = difflib.get_close_matches(name, self._names, n=1)
        advice = f"did you mean '{meant[0]}'?" if meant else f"it has {', '.join(self._names)}"
        return refusal(f"the kernel has no argument '{name}'; {advice}")


def _place(gpu: int) -> str:
    return {HOST: "on the CPU", XLA: "a JAX array"}.get(gpu, f"on GPU {gpu}")


@functools.cache
def _c_compiler_works() -> bool:
    """Tells a machine with no C compiler from a run that failed, which may have changed its arrays."""
    text = "kernel probe\n domain { [i] : 0 <= i < 1 }\n arg a : i32[1]\n a[i] = 1\nend\n"
    probe = Handle(_library.load_text, text.encode(), None, None)
    cell = (ctypes.c_int32 * 1)()
    layout = Layout(False, "int32", (1,), None, False)
    value = layout.head + pack_address(ctypes.addressof(cell))
    return not _library.call(probe.address, value, 1, _library.DEVICE_CPU, None)
