#!/usr/bin/env python3
"""Times what a call from Python costs the host: polyc beside Triton and PyTorch, on a softmax too small to matter.

    python_call.py      needs a GPU, PyTorch, Triton and CuPy

Each time is the median over rounds of calls that are queued with no wait between them. The contenders take turns.
The last ones never repeat a length, as in decoding, and have their variants compiled ahead.
"""

from __future__ import annotations

import statistics
import time
from typing import Any, Callable

import cupy
import torch
import triton
import triton.language as tl

import polyc

ROUNDS, CALLS = 15, 500  # Fewer calls than fill CUDA's queue, which would make the host wait.
ROWS = COLS = 64
LENGTHS = range(1, 1 + ROUNDS * CALLS)


@triton.jit  # type: ignore[untyped-decorator]
def triton_softmax(x, y, cols, block: tl.constexpr):  # type: ignore[no-untyped-def]
    row, j = tl.program_id(0), tl.arange(0, block)
    value = tl.load(x + row * cols + j, mask=j <= row, other=float("-inf"))
    e = tl.exp(value - tl.max(value))
    tl.store(y + row * cols + j, e / tl.sum(e), mask=j < cols)


def microseconds(call: Callable[[], Any]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) * 1e6 / CALLS


def main() -> None:
    softmax = polyc.load(polyc.KERNELS / "causal_softmax.knl")
    x = torch.randn(1, ROWS, COLS, device="cuda")
    y = torch.empty_like(x)
    cupy_x, cupy_y = cupy.asarray(x), cupy.asarray(y)
    triton_softmax[(ROWS,)](x, y, COLS, COLS)
    torch.testing.assert_close(softmax(x=x), y)
    softmax.precompile(({"batch": 1, "rows": 1, "cols": n} for n in LENGTHS), types={"T": "f16"})
    scores, results = (torch.zeros(1, 1, LENGTHS[-1], device="cuda", dtype=torch.float16) for _ in range(2))
    pairs = iter([(scores[..., :n], results[..., :n]) for n in LENGTHS])
    rows = iter([scores.view(1, -1)[..., :n] for n in LENGTHS])  # Another shape, so that these are new too.

    def decode() -> None:
        row, weights = next(pairs)
        softmax(x=row, y=weights)

    contenders: dict[str, Callable[[], Any]] = {
        "Triton": lambda: triton_softmax[(ROWS,)](x, y, COLS, COLS),
        "Triton, allocating": lambda: triton_softmax[(ROWS,)](x, torch.empty_like(x), COLS, COLS),
        "torch._softmax": lambda: torch._softmax(x, -1, False, out=y),
        "torch.softmax, allocating": lambda: torch.softmax(x, -1),
        "polyc on PyTorch": lambda: softmax(x=x, y=y),
        "polyc on PyTorch, allocating": lambda: softmax(x=x),
        "polyc on CuPy": lambda: softmax(x=cupy_x, y=cupy_y),
        "polyc on CuPy, allocating": lambda: softmax(x=cupy_x),
        "polyc, a new length": decode,
        "polyc, a new length, allocating": lambda: softmax(x=next(rows)),
    }
    rounds = [[microseconds(call) for call in contenders.values()] for _ in range(ROUNDS)]
    times = dict(zip(contenders, map(statistics.median, zip(*rounds))))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}")
    for name, each in times.items():
        peer = times["torch.softmax, allocating" if "allocating" in name else "torch._softmax"]
        print(f"{name:34}{each:6.1f} us{each / peer:7.2f} of PyTorch's")


if __name__ == "__main__":
    main()
