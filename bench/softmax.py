"""Causal softmax against hand-tuned CUDA, Triton and PyTorch."""

from __future__ import annotations

from collections.abc import Iterator

import torch
import triton
import triton.language as tl
from racing import (
    C_TYPES,
    KERNELS,
    Contender,
    Contenders,
    Floor,
    Race,
    case_name,
    compiled,
    launch_by_hand,
    race,
    rotation,
)

import polyc

TOLERANCE = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
CASES = [  # (batch, rows, cols), element type
    ((2048, 128, 128), torch.float16),
    ((128, 1024, 1024), torch.float16),
    ((28, 1031, 1031), torch.float16),
    ((32, 4096, 4096), torch.bfloat16),
    ((16, 4096, 4096), torch.float32),
    ((2, 16384, 16384), torch.bfloat16),
    ((32, 512, 8192), torch.bfloat16),
    ((2048, 1, 32768), torch.float16),
    ((32, 20, 512), torch.float16),
]


def torch_softmax(x: torch.Tensor) -> torch.Tensor:
    rows, cols = x.shape[-2:]
    masked = torch.arange(cols, device=x.device) > torch.arange(rows, device=x.device)[:, None] + (cols - rows)
    return x.masked_fill(masked, float("-inf")).softmax(-1)


@triton.jit  # type: ignore[untyped-decorator]
def triton_softmax(x, y, rows, cols, block: tl.constexpr):  # type: ignore[no-untyped-def]
    row, j = tl.program_id(0), tl.arange(0, block)
    at, length = row.to(tl.int64) * cols + j, cols - rows + row % rows + 1
    # Rounding the mask up to 16 lanes lets Triton keep its loads wide.
    value = tl.load(x + at, mask=(j < (length + 15) // 16 * 16) & (j < cols)).to(tl.float32)
    value = tl.where(j < length, value, float("-inf"))
    e = tl.exp(value - tl.max(value))
    tl.store(y + at, e * (1 / tl.sum(e)), mask=j < cols)


def softmax_contenders(shape: tuple[int, int, int], dtype: torch.dtype) -> Contenders:
    batch, rows, cols = shape
    lanes = 16 // dtype.itemsize
    shift = cols % lanes != 0
    vectors = -(-cols // lanes) + shift

    def by_hand(threads: int, packed: bool) -> Contender:
        tile = f"{C_TYPES[dtype]},{threads},{-(-vectors // threads)}"
        name = f"causal_softmax_packed<{tile}>" if packed else f"causal_softmax<{tile},{str(shift).lower()}>"
        height = 128 // threads if threads <= 32 else 1
        return lambda x, y: launch_by_hand(
            name, -(-batch * rows // height), (threads, height), x, y, batch * rows, rows, cols
        )

    def by_triton(warps: int) -> Contender:
        return lambda x, y: triton_softmax[(batch * rows,)](x, y, rows, cols, block, num_warps=warps)

    block = triton.next_power_of_2(cols)
    return {
        "PyTorch": {"": lambda x, y: torch_softmax(x)},
        "Triton": {f"warps={w}": by_triton(w) for w in (1, 2, 4, 8, 16, 32) if 4 <= block // (32 * w) <= 64},
        "by hand": {
            f"threads={t} vectors={-(-vectors // t)}{' packed' * packed}": by_hand(t, packed)
            for t in (4, 8, 16, 32, 64, 128, 256, 512, 1024)
            if 1 <= vectors / t <= 8.5
            for packed in {False, t > 32 and not shift}
        },
    }


def measure_case(shape: tuple[int, int, int], dtype: torch.dtype, floor: Floor, quick: bool) -> Race:
    batch, rows, cols = shape
    x = (3 * torch.randn(shape, device="cuda")).to(dtype)
    want = torch_softmax(x.double()).float()
    contenders = softmax_contenders(shape, dtype)
    if not quick:
        by_inductor = compiled(torch_softmax)
        contenders["torch.compile"] = {"": lambda x, y: by_inductor(x)}
    softmax = polyc.load(KERNELS / "causal_softmax.knl")
    contenders["polyc"] = {"": lambda x, y: softmax(x=x, y=y)}
    read = batch * (rows * cols - rows * (rows - 1) // 2) * dtype.itemsize
    return race(
        "Causal softmax",
        case_name(shape, dtype),
        contenders,
        rotation(x, torch.empty_like(x)),
        lambda y: torch.allclose(y.float(), want, rtol=TOLERANCE[dtype], atol=1e-7),
        floor(read, x.nbytes),
    )


def measure(floor: Floor, quick: bool) -> Iterator[Race]:
    return (measure_case(shape, dtype, floor, quick) for shape, dtype in CASES)
