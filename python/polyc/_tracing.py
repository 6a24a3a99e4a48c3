"""Tells when PyTorch is tracing. It has no public test for most of its tracers."""

from __future__ import annotations

from typing import Any


def is_compiling(torch: Any) -> bool:
    """Under torch.compile or torch.export."""
    test = getattr(getattr(torch, "compiler", None), "is_compiling", None)
    return test is not None and bool(test())


def is_differentiating(torch: Any, arguments: dict[str, Any]) -> bool:
    """Whether autograd would record an operator with these arguments."""
    if not torch.is_grad_enabled():
        return False
    return any(isinstance(value, torch.Tensor) and value.requires_grad for value in arguments.values())


def is_recording(torch: Any) -> bool:
    """Whether a kernel that ran on the tensors' memory would be missing from a graph, or find no memory."""
    core = getattr(torch, "_C", None)
    if core is None:  # Another thread is still importing it.
        return False
    if core._get_tracing_state() is not None:
        return True
    if not hasattr(core, "_TorchDispatchModeKey"):  # Before 2.1, modes cannot be told apart.
        return bool(getattr(core, "_len_torch_dispatch_stack", int)())
    return bool(core._len_torch_dispatch_stack() or core._is_torch_function_mode_enabled()) and _has_tracing_mode(torch)


def _has_tracing_mode(torch: Any) -> bool:
    """Other modes, such as that of `torch.set_default_device`, record nothing."""
    keys, find = torch._C._TorchDispatchModeKey, torch._C._get_dispatch_mode
    find_before_dispatch = getattr(torch._ops, "_get_dispatch_mode_pre_dispatch", find)
    return any(mode is not None for mode in (find(keys.FAKE), find(keys.PROXY), find_before_dispatch(keys.PROXY)))
