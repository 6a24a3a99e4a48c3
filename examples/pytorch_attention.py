"""Causal attention in PyTorch with polyc's softmax: eagerly, with gradients, and under torch.compile.

It runs on the GPU, or else on the CPU.
"""

from __future__ import annotations

from typing import Any

import torch

import polyc

softmax = polyc.load(polyc.KERNELS / "causal_softmax.knl").differentiable()


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return softmax(x=q @ k.mT * q.shape[-1] ** -0.5) @ v


def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = [torch.randn(2, 2, 32, 16, device=device, requires_grad=True) for _ in range(3)]

    def result_and_gradients(function: Any) -> list[torch.Tensor]:
        result = function(*inputs)
        return [result, *torch.autograd.grad(result.square().sum(), inputs)]

    expected = result_and_gradients(reference)
    for name, function in [("eager", attention), ("torch.compile", torch.compile(attention, fullgraph=True))]:
        torch.testing.assert_close(result_and_gradients(function), expected, rtol=1e-4, atol=1e-4)
        print(f"{name} on {device}: the result and its gradients agree with PyTorch's")


if __name__ == "__main__":
    main()
