"""RMSNorm."""

from __future__ import annotations

from typing import Any

import torch

from . import _kernels


def rms_norm(x: Any, weight: Any, eps: float) -> Any:
    """In the wider of the two types."""
    dtype = torch.promote_types(x.dtype, weight.dtype)
    return _kernels.rms_norm(x=x.to(dtype).contiguous(), weight=weight.to(dtype), eps=eps)


class RMSNorm(torch.nn.Module):  # type: ignore[misc]
    """Divides the last axis by its root mean square, and multiplies it by `weight`."""

    def __init__(self, features: int, eps: float = 1e-6, *, device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(features, device=device, dtype=dtype))
        self.eps = eps

    def forward(self, x: Any) -> Any:
        return rms_norm(x, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, eps={self.eps}"


def switched_forward(norm: Any, hidden_states: Any) -> Any:
    return rms_norm(hidden_states, norm.weight, norm.variance_epsilon)
