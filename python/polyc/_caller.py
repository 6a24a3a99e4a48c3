"""What the compiled module needs of a function to call it. lib/python/call.cpp has the path of a call."""

from __future__ import annotations

import array
import difflib
import functools
import itertools
import warnings
import weakref
from collections.abc import Mapping
from typing import Any

from . import _library, _native
from ._description import Description
from ._errors import Error, KernelWarning, UnavailableError, refusal
from ._frameworks import HOST, View, default_framework, framework_of, type_code
from ._library import Handle
from ._values import to_scalar

_native.connect(framework_of, default_framework, to_scalar)

FUNCTIONS: weakref.WeakValueDictionary[str, Caller] = weakref.WeakValueDictionary()
"""By their tokens, since a traced graph can hold a string and not an object."""
_serial_numbers = itertools.count()


class Caller:
    """The part of `Function` that the compiled module and those for PyTorch and JAX use."""

    def __init__(self, handle: Handle, device: int | None = None) -> None:
        self._handle = handle
        self._capsule = handle.native
        self._device = device
        self._gpu_device = device or _library.DEVICE_CUDA
        self._host_device = device or _library.DEVICE_CPU
        arguments = _native.arguments(handle.native)
        self._names = tuple(name for name, _, _ in arguments)
        self._arrays = tuple(name for name, is_array, _ in arguments if is_array)
        self._outputs = tuple(name for name, _, is_output in arguments if is_output)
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

    def _warn_of_lost_gradient(self, frames: int = 1) -> None:
        may_warn, self._may_warn = self._may_warn, False
        types = (self._description.arguments[name].type or "f" for name in self._outputs)
        if may_warn and any(name.startswith(("f", "bf", "c")) for name in types):
            advice = "call its .differentiable() instead, or detach the tensors"
            text = f"autograd does not see '{self.name}', so no gradient passes; {advice}"
            warnings.warn(text, KernelWarning, 2 + frames)

    def _schedule_on(self, usual_device: int, arguments: dict[str, Any]) -> str:
        return _native.schedule_for(self, arguments, self._device or usual_device).decode()

    def _call(self, arguments: dict[str, Any]) -> Any:
        """Adds the arrays that it allocates to `arguments`."""
        host_device = self._host_device
        try:
            return _native.call(self, arguments, False)
        except UnavailableError:
            if not self._falls_back(host_device, arguments):
                raise
        return self._call(arguments)

    def _falls_back(self, tried: int, arguments: dict[str, Any]) -> bool:
        """After an UnavailableError. If there is no C compiler, calls on the CPU are interpreted from now on."""
        chose_cpu = self._device is None and tried == _library.DEVICE_CPU
        if not chose_cpu or _native.gpu_of(self, arguments) not in (None, HOST) or _c_compiler_works():
            return False
        self._host_device = _library.DEVICE_REF
        return True

    def _starts_cleared(self, name: str) -> bool:
        """Of an array that a call leaves out."""
        info = self._description.arguments[name]
        if info.is_read and not info.is_written and not info.is_optional:
            raise refusal(f"the input '{name}' is missing")
        return not info.is_overwritten

    def _results(self, arguments: Mapping[str, Any]) -> Any:
        if len(self._outputs) == 1:
            return arguments[self._outputs[0]]
        return tuple(arguments[name] for name in self._outputs)

    def _unknown_argument(self, name: str) -> Exception:
        meant = difflib.get_close_matches(name, self._names, n=1)
        advice = f"did you mean '{meant[0]}'?" if meant else f"it has {', '.join(self._names)}"
        return refusal(f"the kernel has no argument '{name}'; {advice}")


@functools.cache
def _c_compiler_works() -> bool:
    """Tells a machine with no C compiler from a run that failed, which may have changed its arrays."""
    text = "kernel probe\n domain { [i] : 0 <= i < 1 }\n arg a : i32[1]\n a[i] = 1\nend\n"
    probe = Caller(Handle(_native.load_text(text.encode(), None, None)), _library.DEVICE_CPU)
    cell = array.array("i", [0])
    try:
        probe._call({"a": View(type_code("int32"), (1,), address=cell.buffer_info()[0])})
    except Error:
        return False
    return True
