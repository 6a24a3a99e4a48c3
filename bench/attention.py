#!/usr/bin/env python3
"""Times the shipped attention kernels beside cuDNN, PyTorch's flash back end and FlexAttention, on Hopper."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from products import normal, race
from racing import KERNELS, Contender
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import polyc

Shape = tuple[int, int, int, int]
SHAPES: list[Shape] = [
    (4, 32, 1024, 128),
    (2, 32, 4096, 128),
    (1, 16, 16384, 128),
    (8, 16, 2048, 64),
    (2, 16, 4096, 256),
]
USUAL: Shape = (2, 32, 4096, 128)
STEPS = KERNELS.parent / "examples" / "attention_steps.knl"


def by_torch(backend: SDPBackend) -> Contender:
    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    return attend


def by_polyc(function: polyc.Function, **more: Any) -> Contender:
    return lambda q, k, v, out: function(q=q, k=k, v=v, out=out, **more)


CUDNN, FLASH = by_torch(SDPBackend.CUDNN_ATTENTION), by_torch(SDPBackend.FLASH_ATTENTION)


def race_forward(title: str, shape: Shape, contenders: dict[str, Contender]) -> None:
    """All are held to the first, whose first rows have values far above the average."""
    tensors = tuple(normal(*shape) for _ in range(4))
    race(f"{title} {shape}", contenders, tensors, next(iter(contenders.values()))(*tensors).float(), tolerance=0.5)


def forward(shape: Shape) -> None:
    ours = by_polyc(polyc.load(KERNELS / "attention.knl"))
    race_forward("causal", shape, {"cuDNN": CUDNN, "flash": FLASH, "polyc": ours})


def in_warps(shape: Shape) -> None:
    ours = by_polyc(polyc.load(KERNELS / "attention.knl", schedule="in_warps"))
    race_forward("mma.sync", shape, {"flash": FLASH, "polyc": ours})


def variant(name: str) -> None:
    _, heads, length, _ = USUAL
    slopes = 2 ** (-8 * torch.arange(1, heads + 1, device="cuda") / heads)
    window, cap = 1024, 30.0
    variants: dict[str, tuple[dict[str, Any], Callable[..., torch.Tensor] | None]] = {
        "window": ({"window": window}, None),
        "alibi": ({"slopes": slopes}, lambda logit, b, h, i, j: logit + slopes[h] * (j - i)),
        "capped": ({"cap": cap}, lambda logit, b, h, i, j: cap * torch.tanh(logit / cap)),
    }
    arguments, modified = variants[name]
    reach = window if name == "window" else length
    mask = create_block_mask(lambda b, h, i, j: (j <= i) & (i - j < reach), None, None, length, length)
    flex = torch.compile(flex_attention, dynamic=False)
    contenders: dict[str, Contender] = {
        "FlexAttention": lambda q, k, v, _: flex(q, k, v, score_mod=modified, block_mask=mask),
        "polyc": by_polyc(polyc.load(KERNELS / "attention.knl", kernel=f"{name}_attention"), **arguments),
    }
    race_forward(name, USUAL, contenders)


def backward(shape: Shape, function: polyc.Function | None = None) -> None:
    gradients = function or polyc.load(KERNELS / "attention_backward.knl")
    q, k, v, out_grad, q_grad, k_grad, v_grad = (normal(*shape) for _ in range(7))
    aten = torch.ops.aten
    out, lse, *_, seed, offset, _ = aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, 0.0, True)

    def by_cudnn(*_: torch.Tensor) -> torch.Tensor:
        rest = (seed, offset, None, None, None, shape[2], shape[2], 0.0, True)
        found: torch.Tensor = aten._scaled_dot_product_cudnn_attention_backward(out_grad, q, k, v, out, lse, *rest)[1]
        return found

    arguments = {"q": q, "k": k, "v": v, "out": out, "lse": lse.view(shape[:3])}
    arguments |= {"out_grad": out_grad, "q_grad": q_grad, "v_grad": v_grad}

    def by_gradients(k_grad: torch.Tensor) -> None:
        gradients(**arguments, k_grad=k_grad)

    contenders: dict[str, Contender] = {"cuDNN": by_cudnn, "polyc": by_gradients}
    race(f"backward {shape}", contenders, (k_grad,), by_cudnn().float(), tolerance=1)


def decode(batch: int, length: int, heads: int = 32, key_heads: int = 8, dim: int = 128, page: int = 16) -> None:
    """PyTorch gets the same keys in one piece for each sequence."""
    function = polyc.load(KERNELS / "paged_attention.knl")
    table = torch.randperm(batch * length // page, device="cuda", dtype=torch.int32).view(batch, -1)
    lengths = torch.full((batch,), length, device="cuda", dtype=torch.int32)
    q, out = (normal(batch, heads, dim) for _ in range(2))
    k, v = (normal(table.numel(), page, key_heads, dim) for _ in range(2))
    dense = [pages[table].flatten(1, 2).transpose(1, 2).contiguous() for pages in (k, v)]

    def unpaged(_: torch.Tensor, __: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *___: Any) -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(q[:, :, None], k, v, enable_gqa=True)[:, :, 0]

    contenders: dict[str, Contender] = {
        "SDPA, not paged": unpaged,
        "polyc": lambda k, v, _, __, out: function(q=q, k=k, v=v, table=table, lengths=lengths, out=out),
    }
    tensors = (k, v, *dense, out)
    race(f"decoding {batch} x {length}", contenders, tensors, unpaged(*tensors).float())


def steps(shape: Shape = (1, 16, 2048, 128)) -> None:
    names = ("online", "on_tensor_cores", "pipelined", "overlapped", "paired")
    contenders = {"cuDNN": CUDNN} | {name: by_polyc(polyc.load(STEPS, schedule=name)) for name in names}
    race_forward("the tutorial's steps", shape, contenders)


def errors(spread: float, shape: Shape = (1, 8, 2048, 128)) -> None:
    q, k, v, out = (normal(*shape) for _ in range(4))
    q *= spread
    exact = by_torch(SDPBackend.MATH)(q.double(), k.double(), v.double(), out)
    by_polyc(polyc.load(KERNELS / "attention.knl"))(q, k, v, out)
    print(f"errors against f64, with logits of spread {spread}")
    for name, found in {"flash": FLASH(q, k, v, out), "polyc": out}.items():
        error = (found - exact).abs()
        print(f"    {name:28}largest {float(error.max()):.2e}, mean {float(error.mean()):.2e}", flush=True)


def main() -> None:
    print(torch.cuda.get_device_name())
    for shape in SHAPES:
        forward(shape)
    for name in ("window", "alibi", "capped"):
        variant(name)
    for shape in SHAPES[:4]:
        in_warps(shape)
        backward(shape)
    for batch, length in ((1, 32768), (8, 8192), (64, 1024)):
        decode(batch, length)
    steps()
    for spread in (1, 16, 1024):
        errors(spread)


if __name__ == "__main__":
    main()
