"""Loading a kernel and calling it."""

from __future__ import annotations

import ctypes
import difflib
import functools
import os
import warnings
import weakref
from typing import Any, cast

from . import _library
from ._errors import KernelWarning, UnavailableError, refusal
from ._frameworks import HOST, GpuFramework, framework_of
from ._values import ABSENT, Layout, pack_address, pack_scalar

_DEVICES = {"cuda": _library.DEVICE_CUDA, "emu": _library.DEVICE_EMU, "ref": _library.DEVICE_REF}

_MOST_BATCH_AXES = 64  # As many axes as NumPy and PyTorch allow.


class _Handle:
    """Owns a polyc_function, which `create(*parameters, &result)` makes."""

    def __init__(self, create: Any, *parameters: Any) -> None:
        result = ctypes.c_void_p()
        if status := create(*parameters, ctypes.byref(result)):
            raise _library.last_error(status)
        self.address = result.value
        # At exit another thread may still be in a call, and CUDA may be gone.
        weakref.finalize(self, _library.release, self.address).atexit = False


def _c_text(text: str | None) -> bytes | None:
    if text is None:
        return None
    if "\0" in text:
        raise refusal("a name or a text has a NUL character in it")
    return text.encode(errors="surrogateescape")


class Function:
    """A kernel with its schedules, as `load` returns it. Call it with the kernel's arguments as keywords.

    It compiles a variant the first time that a call needs it. It is safe to call from several threads.
    """

    __module__ = "polyc"

    def __init__(self, handle: _Handle, device: int | None = None) -> None:
        self._handle = handle
        self._device = device
        self._host_device = _library.DEVICE_EMU if device is None else device
        indices = range(_library.argument_count(handle.address))
        self._names: tuple[str, ...] = tuple(_library.argument_name(handle.address, i).decode() for i in indices)
        self._flags: tuple[int, ...] = tuple(_library.argument_flags(handle.address, i) for i in indices)
        self._slots = {name: (i, bool(self._flags[i] & _library.IS_ARRAY)) for i, name in enumerate(self._names)}
        self._arrays = tuple(name for name, (_, is_array) in self._slots.items() if is_array)
        self._outputs = tuple(name for name in self._arrays if self._flags[self._slots[name][0]] & _library.IS_WRITTEN)

    @property
    def arguments(self) -> tuple[str, ...]:
        """The names of the kernel's arguments, in order."""
        return self._names

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the arrays that a call returns, in order."""
        return self._outputs

    def __repr__(self) -> str:
        return f"<polyc.Function ({', '.join(self._names)}) -> ({', '.join(self._outputs)})>"

    def on(self, device: str) -> Function:
        """The same function, always run on "cuda", "emu" or "ref"."""
        if device not in _DEVICES:
            raise refusal(f"the devices are 'cuda', 'emu' and 'ref', not {device!r}")
        return Function(self._handle, _DEVICES[device])

    def with_types(self, /, **types: str) -> Function:
        """The same function with types for arguments or type variables: `with_types(T="bf16")`."""
        handle = self._handle
        for name, type_name in types.items():
            if not isinstance(type_name, str):
                raise refusal(f"the type of '{name}' must be given by its name, such as 'f32'")
            handle = _Handle(_library.with_type, handle.address, _c_text(name), _c_text(type_name))
        return Function(handle, self._device)

    def __call__(self, /, **arguments: Any) -> Any:
        """Runs the kernel, and returns its output, or a tuple of them. Outputs that are not passed start as zeros."""
        # A launch takes a few microseconds, so the usual case stays in this one function.
        values = [ABSENT] * len(self._names)
        layouts = []  # `values` points into them.
        first: Any = None
        first_name, first_gpu = "", HOST
        for name, value in arguments.items():
            if name not in self._slots:
                raise self._unknown_argument(name)
            if value is None:
                continue
            index, is_array = self._slots[name]
            if not is_array:
                values[index] = pack_scalar(name, value)
                continue
            try:
                framework = framework_of(value.__class__)
                layout, address, gpu = framework.describe(value)
            except ValueError as problem:
                raise refusal(f"'{name}' {problem}") from None
            if first is None:
                first, first_name, first_framework, first_gpu = value, name, framework, gpu
            elif gpu != first_gpu:
                raise refusal(f"'{first_name}' is on {_place(first_gpu)}, but '{name}' is on {_place(gpu)}")
            elif gpu != HOST and framework.module is not first_framework.module:
                raise refusal(f"'{first_name}' and '{name}' belong to different frameworks, each with its own stream")
            layouts.append(layout)
            values[index] = layout.head + pack_address(address)

        packed = b"".join(values)
        if len(layouts) < len(self._arrays):
            return self(**{**arguments, **self._allocate_missing(arguments, packed, first)})
        if first_gpu == HOST:
            self._run_on_host(packed)
        else:
            self._run_on_gpu(packed, cast("GpuFramework", first_framework), first_gpu)
        if len(self._outputs) == 1:
            return arguments[self._outputs[0]]
        return tuple(arguments[name] for name in self._outputs)

    def _run_on_gpu(self, packed: bytes, framework: GpuFramework, gpu: int) -> None:
        if framework.current_gpu() != gpu:
            with framework.using_gpu(gpu):
                return self._run_on_gpu(packed, framework, gpu)
        device = self._device or _library.DEVICE_CUDA
        status = _library.call(self._handle.address, packed, len(self._names), device, framework.current_stream(gpu))
        if status:
            raise _library.last_error(status)
        return None

    def _run_on_host(self, packed: bytes) -> None:
        device = self._host_device
        status = _library.call(self._handle.address, packed, len(self._names), device, None)
        if not status:
            return
        error = _library.last_error(status)
        may_fall_back = self._device is None and device == _library.DEVICE_EMU and isinstance(error, UnavailableError)
        if not may_fall_back or _emulator_works():
            raise error
        self._host_device = _library.DEVICE_REF
        self._run_on_host(packed)

    def _allocate_missing(self, arguments: dict[str, Any], packed: bytes, like: Any) -> dict[str, Any]:
        missing = {name: self._slots[name][0] for name in self._arrays if arguments.get(name) is None}
        for name, index in missing.items():
            if self._flags[index] & _library.IS_READ and name not in self._outputs:
                raise refusal(f"the input '{name}' is missing")
        if like is None:
            raise refusal(f"pass the array '{next(iter(missing))}': no other shows where to allocate it")
        framework = framework_of(like.__class__)
        allocated = {}
        for name, index in missing.items():
            type_code = ctypes.c_int32()
            rank = ctypes.c_size_t(_MOST_BATCH_AXES + _library.argument_rank(self._handle.address, index))
            shape = (ctypes.c_int64 * rank.value)()
            handle = self._handle.address
            if status := _library.resolve(handle, packed, len(self._names), index, type_code, rank, shape):
                raise _library.last_error(status)
            try:
                allocated[name] = framework.zeros(
                    _library.TYPE_NAMES[type_code.value], tuple(shape[: rank.value]), like
                )
            except ValueError as problem:
                raise refusal(f"cannot allocate '{name}': {problem}") from None
        return allocated

    def _unknown_argument(self, name: str) -> Exception:
        meant = difflib.get_close_matches(name, self._names, n=1)
        advice = f"did you mean '{meant[0]}'?" if meant else f"it has {', '.join(self._names)}"
        return refusal(f"the kernel has no argument '{name}'; {advice}")


def _place(gpu: int) -> str:
    return "the CPU" if gpu == HOST else f"GPU {gpu}"


@functools.cache
def _emulator_works() -> bool:
    """Tells a machine with no host compiler from a run that failed, which may have changed its arrays."""
    text = "kernel probe\n domain { [i] : 0 <= i < 1 }\n arg a : i32[1]\n a[i] = 1\nend\n"
    probe = _Handle(_library.load_text, text.encode(), None, None)
    cell = (ctypes.c_int32 * 1)()
    layout = Layout(False, "int32", (1,), None, False)
    value = layout.head + pack_address(ctypes.addressof(cell))
    return not _library.call(probe.address, value, 1, _library.DEVICE_EMU, None)


def _load(create: Any, source: str, kernel: str | None, schedule: str | None) -> Function:
    handle = _Handle(create, _c_text(source), _c_text(kernel), _c_text(schedule))
    if text := _library.warnings(handle.address):
        warnings.warn(text.decode(errors="replace").rstrip(), KernelWarning, stacklevel=3)
    return Function(handle)


def load(path: str | os.PathLike[str], kernel: str | None = None, schedule: str | None = None) -> Function:
    """Reads a .knl file.

    `kernel` is by default the first of the file. `schedule` is by default the first that fits each call, and "none"
    applies no schedule.
    """
    return _load(_library.load, os.fsdecode(path), kernel, schedule)


def load_text(text: str, kernel: str | None = None, schedule: str | None = None) -> Function:
    """As `load`, for the text of a .knl file."""
    return _load(_library.load_text, text, kernel, schedule)
