#!/usr/bin/env python3
"""Times the shipped matrix products beside cuBLAS. It needs a Hopper GPU and PyTorch.

Long bursts on the tensor cores reach the card's power limit, so the contenders take turns and rest after each burst.
"""

from __future__ import annotations

import statistics
import time

import torch
from racing import KERNELS, Contender, rotation

import polyc

ROUNDS = 7
LINEAR_SHAPES = [
    (4096, 4096, 4096),
    (8192, 8192, 8192),
    (4000, 4000, 4000),
    (8192, 14336, 4096),
    (128, 14336, 4096),
    (16, 14336, 4096),
    (1024, 1024, 1024),
]


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device="cuda").to(dtype)


def race(
    title: str,
    contenders: dict[str, Contender],
    tensors: tuple[torch.Tensor, ...],
    want: torch.Tensor,
    tolerance: float = 0.1,
) -> None:
    """Each contender writes the last tensor or returns its result. The speeds are relative to the first's."""
    buffers = rotation(*tensors)
    launches = buffers * -(-8 // len(buffers))
    scale = want.square().mean().sqrt()
    graphs = {name: torch.cuda.CUDAGraph() for name in contenders}
    errors = {}
    for name, contender in contenders.items():
        returned = contender(*tensors[:-1], tensors[-1].fill_(float("nan")))
        errors[name] = float((((returned if torch.is_tensor(returned) else tensors[-1]) - want).abs() / scale).max())
        with torch.cuda.graph(graphs[name]):
            for arguments in launches:
                contender(*arguments)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, graph in graphs.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            graph.replay()
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times[name].append(start.elapsed_time(end) * 1e3 / len(launches))
            time.sleep(6 * start.elapsed_time(end) / 1e3)
    medians = {name: statistics.median(rounds) for name, rounds in times.items()}
    first = next(iter(medians.values()))
    print(title)
    for name, median in medians.items():
        verdict = f"error {errors[name]:.1e}" if errors[name] < tolerance else "WRONG RESULT"
        print(f"    {name:28}{median:8.1f} us {first / median:5.0%}  {verdict}", flush=True)


def linear(n: int, m: int, p: int, schedule: str | None = None) -> None:
    a, b = normal(n, p), normal(m, p)
    kernel = polyc.load(KERNELS / "linear.knl", schedule=schedule)
    contenders: dict[str, Contender] = {
        "cuBLAS": lambda a, b, c: torch.matmul(a, b.T, out=c),
        f"polyc {schedule or ''}": lambda a, b, c: kernel(a=a, b=b, c=c),
    }
    race(f"linear {n} x {m} x {p}", contenders, (a, b, normal(n, m)), a.float() @ b.float().T)


def matmul(side: int, dtype: torch.dtype) -> None:
    a, b, c = (normal(side, side, dtype=dtype) for _ in range(3))
    kernel = polyc.load(KERNELS / "matmul.knl")
    contenders: dict[str, Contender] = {
        "cuBLAS": lambda a, b, c: torch.matmul(a, b, out=c),
        "polyc": lambda a, b, c: kernel(a=a, b=b, c=c),
    }
    race(f"matmul {side} cubed, {dtype}", contenders, (a, b, c), a.float() @ b.float())


def with_gelu(side: int) -> None:
    a, b, bias = normal(side, side), normal(side, side) / side**0.5, normal(side)
    kernel = polyc.load(KERNELS / "linear.knl", kernel="linear_with_bias")
    contenders: dict[str, Contender] = {
        "cuBLASLt": lambda a, b, _: torch._addmm_activation(bias, a, b.T, use_gelu=True),
        "polyc": lambda a, b, c: kernel(a=a, b=b, bias=bias, c=c, activation=2),
    }
    want = torch.nn.functional.gelu(a.float() @ b.float().T + bias, approximate="tanh")
    race(f"linear with bias and GELU, {side} cubed", contenders, (a, b, normal(side, side)), want)


def scaled(side: int) -> None:
    a, b = (normal(side, side, dtype=torch.float8_e4m3fn) for _ in range(2))
    ones = torch.ones(side, device="cuda")
    kernel = polyc.load(KERNELS / "scaled_linear.knl")

    def by_torch(is_fast: bool) -> Contender:
        return lambda a, b, c: torch._scaled_mm(a, b.T, ones[0], ones[0], out_dtype=c.dtype, use_fast_accum=is_fast)

    contenders: dict[str, Contender] = {
        "_scaled_mm, fast sums": by_torch(True),
        "_scaled_mm": by_torch(False),
        "polyc": lambda a, b, c: kernel(a=a, b=b, a_scale=ones, b_scale=ones, c=c),
    }
    race(f"f8e4m3, {side} cubed", contenders, (a, b, normal(side, side)), a.float() @ b.float().T)


def nf4(n: int, m: int = 14336, p: int = 4096) -> None:
    dequantize, kernel = (polyc.load(KERNELS / f"nf4_{name}.knl") for name in ("dequant", "linear"))
    packed = torch.randint(256, (m, p // 2), device="cuda", dtype=torch.uint8)
    absmax = torch.rand(m, p // 64, device="cuda") + 0.5

    def expanded(packed: torch.Tensor, absmax: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        dequantize(packed=packed.view(-1), absmax=absmax.view(-1), out=out.view(-1), blocksize=64)
        return out

    x, weights, scratch = normal(n, p), expanded(packed, absmax, normal(m, p)), normal(m, p)
    contenders: dict[str, Contender] = {
        "cuBLAS on bf16 weights": lambda x, w, q, s, y: torch.matmul(x, w.T, out=y),
        "nf4_dequant, then cuBLAS": lambda x, w, q, s, y: torch.matmul(x, expanded(q, s, scratch).T, out=y),
        "polyc": lambda x, w, q, s, y: kernel(x=x, packed=q, absmax=s, y=y, blocksize=64),
    }
    tensors = (x, weights, packed, absmax, normal(n, m))
    race(f"nf4_linear {n} x {m} x {p}", contenders, tensors, x.float() @ weights.float().T)


def main() -> None:
    print(torch.cuda.get_device_name())
    for shape in LINEAR_SHAPES:
        linear(*shape)
    linear(4096, 4096, 4096, "in_warps")
    matmul(4096, torch.float16)
    for side in (4096, 4000, 2048):
        matmul(side, torch.float32)
    with_gelu(4096)
    scaled(4096)
    for rows in (1, 16, 64, 512, 4096):
        nf4(rows)


if __name__ == "__main__":
    main()
