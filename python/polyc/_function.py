"""Calling a kernel, and looking into it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar, overload

from . import _library, _native
from ._caller import Caller
from ._description import ArgumentInfo, InstructionInfo
from ._differentiable import Differentiable
from ._errors import UnavailableError, refusal
from ._frameworks import HOST, XLA
from ._library import Handle, c_text
from ._tracing import is_compiling, is_differentiating, is_recording
from ._values import require_type_name

_Self = TypeVar("_Self", bound="Function")

_MOST_JOBS = 1024
_DEVICES = {
    "cuda": _library.DEVICE_CUDA,
    "cpu": _library.DEVICE_CPU,
    "emu": _library.DEVICE_EMU,
    "ref": _library.DEVICE_REF,
}


class Function(Caller):
    """A kernel with its schedules, as `load` returns it. Call it with the kernel's arguments as keywords.

    It compiles a variant the first time that a call needs it. It is safe to call from several threads.
    """

    @property
    def argument_info(self) -> dict[str, ArgumentInfo]:
        """The type, shape and use of each argument, in order."""
        return dict(self._description.arguments)

    @property
    def schedules(self) -> tuple[str, ...]:
        """Their names, in the order that a call tries them."""
        return self._description.schedules

    @property
    def kernel(self) -> Kernel:
        """The kernel before any of `schedules`, to be inspected or transformed."""
        return Kernel(Handle(_native.without_schedules(self._handle.native), self._handle.recipe), self._device)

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
        """The same function with types for arguments or type variables: `with_types(T="f16")`."""
        handle = self._handle
        for name, dtype in types.items():
            texts = (c_text(name), c_text(require_type_name(name, dtype)))
            handle = Handle(_native.with_type(handle.native, *texts), handle.recipe + texts)
        return type(self)(handle, self._device)

    def differentiable(self, backward: Function | None = None) -> Differentiable:
        """The same function, with calls that PyTorch's autograd and jax.grad see.

        `backward` names its arguments as `polyc.gradient` does. By default it is that kernel, under `auto_schedule`.
        """
        if backward is None:
            derived = self._gradient()._handle
            scheduled = Handle(_native.transform(derived.native, b"auto_schedule", ()), derived.recipe)
            backward = Kernel(scheduled, self._device)
        if not isinstance(backward, Function):
            raise refusal(f"a backward kernel is a Kernel or a loaded function, not {type(backward).__name__}")
        return Differentiable(self, backward)

    def _gradient(self) -> Kernel:
        recipe = (*self._handle.recipe, "gradient")
        return Kernel(Handle(_native.gradient(self._handle.native), recipe), self._device)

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
        code = _native.compile(typed, dict(parameters or {}), _library.EMITS.index(emit), c_text(arch))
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
        return _native.explain(typed, dict(arguments or {}), c_text(format), c_text(card)).decode(errors="replace")

    def schedule_for(self, /, **arguments: Any) -> str:
        """The name of the schedule that a call with these arguments would use, or "none". Nothing runs."""
        return self._schedule_on(self._usual_device(arguments), arguments)

    def precompile(
        self, calls: Iterable[Mapping[str, Any]], *, types: Mapping[str, Any] | None = None, jobs: int | None = None
    ) -> int:
        """Compiles and loads all that these calls would, in `jobs` threads or on all cores, and fills the disk cache.

        >>> softmax.precompile(({"batch": 32, "rows": 1, "cols": n} for n in range(1, 4097)), types={"T": "f16"})

        A call needs only its sizes, and an array that it leaves out counts as dense and aligned. Nothing runs. Returns
        how many variants the function has gained.
        """
        listed = list(calls) if isinstance(calls, Iterable) and not isinstance(calls, Mapping) else [None]
        each = tuple(dict(call) for call in listed if isinstance(call, Mapping))
        if len(each) < len(listed):
            raise refusal("precompile takes a list of calls, each a dictionary of arguments")
        if jobs is not None and not (isinstance(jobs, int) and 1 <= jobs <= _MOST_JOBS):
            raise refusal(f"jobs is a number from 1 to {_MOST_JOBS}, not {jobs!r}")
        device = self._device or self._usual_device(each[0] if each else {})
        return _native.precompile(self.with_types(**types or {}), each, device, jobs or 0)

    def _usual_device(self, arguments: dict[str, Any]) -> int:
        return self._host_device if _native.gpu_of(self, arguments) == HOST else _library.DEVICE_AUTO

    def __call__(self, /, **arguments: Any) -> Any:
        """Runs the kernel, and returns its output, or a tuple of them. Outputs that are not passed start as zeros."""
        torch = sys.modules.get("torch")
        # The usual answer takes as few steps as it can. Each tracer but Dynamo has a mode.
        try:
            may_be_traced = torch is not None and (torch.compiler.is_dynamo_compiling() or _native.has_mode(torch))
        except AttributeError:  # It is old, or another thread is still importing it.
            may_be_traced = True
        if may_be_traced and (is_compiling(torch) or is_recording(torch)):
            from . import _torch

            return _torch.call(self, arguments)
        # This is `_call`, less the time of one more frame.
        host_device = self._host_device
        try:
            return _native.call(self, arguments, self._may_warn)
        except UnavailableError:
            if not self._falls_back(host_device, arguments):
                raise
        return self._call(arguments)

    def _notice_gradient(self, arguments: dict[str, Any]) -> None:
        """The compiled module calls this if an array has `requires_grad`."""
        if is_differentiating(sys.modules["torch"], arguments):
            self._warn_of_lost_gradient(frames=2)

    def _call_elsewhere(self, arguments: dict[str, Any], framework: Any, gpu: int) -> Any:
        """The compiled module leaves to this the arrays that are not on the CPU or on their framework's current GPU."""
        if gpu == XLA:
            from . import _jax

            return self._results(_jax.call(self, arguments))
        with framework.using_gpu(gpu):
            _native.launch(self, arguments, self._gpu_device, framework.current_stream(gpu))
        return self._results(arguments)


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
