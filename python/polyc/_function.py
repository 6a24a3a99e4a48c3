"""Calling a kernel, and looking into it."""

from __future__ import annotations

import ctypes
import difflib
import functools
import itertools
import sys
import weakref
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeVar, overload

from . import _library
from ._description import ArgumentInfo, Description, InstructionInfo
from ._errors import UnavailableError, refusal
from ._frameworks import HOST, XLA, framework_of
from ._library import Handle, c_text, heed_ctrl_c
from ._tracing import is_compiling, is_recording
from ._values import ABSENT, Layout, pack_address, pack_scalar, require_type_name

_Self = TypeVar("_Self", bound="Function")

_DEVICES = {
    "cuda": _library.DEVICE_CUDA,
    "cpu": _library.DEVICE_CPU,
    "emu": _library.DEVICE_EMU,
    "ref": _library.DEVICE_REF,
}
_MOST_BATCH_AXES = 64  # As many axes as NumPy and PyTorch allow.
_MOST_REMEMBERED_SIGNATURES = 1024

FUNCTIONS: weakref.WeakValueDictionary[str, Function] = weakref.WeakValueDictionary()
"""By their tokens, since a traced graph can hold a string and not an object."""
_serial_numbers = itertools.count()


class NewArray(NamedTuple):
    """An array that a call lacks."""

    name: str
    type_name: str
    shape: tuple[int, ...]
    cleared: bool


class Function:
    """A kernel with its schedules, as `load` returns it. Call it with the kernel's arguments as keywords.

    It compiles a variant the first time that a call needs it. It is safe to call from several threads.
    """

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
    def argument_info(self) -> dict[str, ArgumentInfo]:
        """The type, shape and use of each argument, in order."""
        return dict(self._description.arguments)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the arrays that a call returns, in order."""
        return self._outputs

    @property
    def schedules(self) -> tuple[str, ...]:
        """Their names, in the order that a call tries them."""
        return self._description.schedules

    @property
    def kernel(self) -> Kernel:
        """The kernel before any of `schedules`, to be inspected or transformed."""
        return Kernel(
            Handle(_library.without_schedules, self._handle.address, recipe=self._handle.recipe), self._device
        )

    def __repr__(self) -> str:
        return f"<polyc.{type(self).__name__} ({', '.join(self._names)}) -> ({', '.join(self._outputs)})>"

    def __deepcopy__(self: _Self, memo: object) -> _Self:
        return self

    def on(self: _Self, device: str) -> _Self:
        """The same function, always run on "cuda", "cpu", "emu" or "ref"."""
        if device not in _DEVICES:
            raise refusal(f"the devices are 'cuda', 'cpu', 'emu' and 'ref', not {device!r}")
        return type(self)(self._handle, _DEVICES[device])

    def with_types(self: _Self, /, **types: Any) -> _Self:
        """The same function with types for arguments or type variables: `with_types(T="bf16")`."""
        handle = self._handle
        for name, dtype in types.items():
            texts = (c_text(name), c_text(require_type_name(name, dtype)))
            handle = Handle(_library.with_type, handle.address, *texts, recipe=handle.recipe + texts)
        return type(self)(handle, self._device)

    @overload
    def compile(
        self,
        emit: Literal["cuda", "ptx", "c", "kernel", "schedule"] = ...,
        *,
        types: Mapping[str, Any] | None = ...,
        parameters: Mapping[str, float] | None = ...,
        arch: str = ...,
    ) -> str: ...

    @overload
    def compile(
        self,
        emit: Literal["cubin"],
        *,
        types: Mapping[str, Any] | None = ...,
        parameters: Mapping[str, float] | None = ...,
        arch: str = ...,
    ) -> bytes: ...

    def compile(
        self,
        emit: str = "cuda",
        *,
        types: Mapping[str, Any] | None = None,
        parameters: Mapping[str, float] | None = None,
        arch: str = "sm_90",
    ) -> str | bytes:
        """CUDA, PTX or C text, the bytes of a cubin, or the listing of the scheduled kernel. It needs no GPU.

        `types` and `parameters` choose the schedule and the variant, as at a call with dense, aligned arrays.
        """
        if emit not in _library.EMITS:
            raise refusal(f"polyc emits 'cuda', 'ptx', 'cubin', 'c', 'kernel' or 'schedule', not {emit!r}")
        typed = self.with_types(**types or {})
        values, _signature, *_ = self._gather(parameters or {})
        options = (_library.EMITS.index(emit), c_text(arch))
        code = _library.bytes_from(_library.compile, typed._handle.address, b"".join(values), len(values), *options)
        return code if emit == "cubin" else code.decode()

    def explain(
        self,
        format: Literal["text", "json", "html"] = "text",
        *,
        types: Mapping[str, Any] | None = None,
        arguments: Mapping[str, Any] | None = None,
        card: str = "h200",
    ) -> str:
        """How a call would use a GPU, and what to try where it would be slow. It needs no GPU and runs nothing.

        `arguments` has any of the call's scalars and arrays. The report says which sizes it assumed.
        """
        typed = self.with_types(**types or {})
        values, _signature, *_ = self._gather(arguments or {})
        call = (typed._handle.address, b"".join(values), len(values))
        return _library.bytes_from(_library.explain, *call, c_text(format), c_text(card)).decode(errors="replace")

    def schedule_for(self, /, **arguments: Any) -> str:
        """The name of the schedule that a call with these arguments would use, or "none". Nothing runs."""
        values, _signature, array_count, _like, _framework, gpu = self._gather(arguments)
        return self._schedule_on(self._host_device if array_count and gpu == HOST else _library.DEVICE_AUTO, values)

    def _schedule_on(self, usual_device: int, values: list[bytes]) -> str:
        call = (self._handle.address, b"".join(values), len(values), self._device or usual_device)
        return _library.bytes_from(_library.schedule_for, *call).decode()

    def __call__(self, /, **arguments: Any) -> Any:
        """Runs the kernel, and returns its output, or a tuple of them. Outputs that are not passed start as zeros."""
        torch = sys.modules.get("torch")
        if torch is not None and (is_compiling(torch) or is_recording(torch)):
            from . import _torch

            return _torch.call(self, arguments)
        return self._call(arguments)

    # The rest is the path of each call, which must not take much longer than the launch's few microseconds.

    def _call(self, arguments: dict[str, Any]) -> Any:
        values, signature, array_count, like, framework, gpu = self._gather(arguments)
        if array_count < len(self._arrays):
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
            from . import _jax

            arguments = _jax.call(self, arguments, values)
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
                signature[index] = float if type(value) is float and value % 1 else values[index]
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
            if self._flags[index] & _library.IS_READ and name not in self._outputs:
                raise refusal(f"the input '{name}' is missing")
        if missing and len(missing) == len(self._arrays):
            raise refusal(f"pass the array '{self._arrays[0]}': no other shows where to allocate it")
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


class Kernel(Function):
    """A computation and the transforms applied to it so far. It never changes: each transform returns a new one."""

    @property
    def inames(self) -> dict[str, str | None]:
        """Each loop index with its tag, if it has one."""
        return dict(self._description.inames)

    @property
    def instructions(self) -> tuple[InstructionInfo, ...]:
        """Each comes after those that it depends on."""
        return self._description.instructions

    def __str__(self) -> str:
        """A listing for people to read. Its form may change."""
        return self._description.listing


def generate_cuda(kernel: Function) -> str:
    """The CUDA text of a kernel whose input types are known."""
    return kernel.compile()


def generate_c(kernel: Function) -> str:
    """Its C text, likewise."""
    return kernel.compile("c")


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
