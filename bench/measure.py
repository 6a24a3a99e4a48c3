#!/usr/bin/env python3
"""Times the reference workloads on a GPU: polyc beside its peers and the memory floor.

    measure.py [--quick] [--only softmax|nf4]      needs PyTorch, Triton and CuPy

Each time is the median over replays of a CUDA graph that rotates through buffers several times the size
of the L2 cache. Every contender is checked against a reference first. The floor is the time that this
card needs to move the unmasked input once and the output once, at its measured copy and fill rates.
"""

from __future__ import annotations

import argparse
import functools
import re
import statistics
from pathlib import Path
from typing import Any, Callable

import cupy
import numpy as np
import torch
import triton
import triton.language as tl

import polyc

Contender = Callable[..., Any]
Floor = Callable[[int, int], float]  # bytes read, bytes written -> microseconds
KERNELS = Path(__file__).parents[1] / "kernels"
SOURCE = Path(__file__).with_name("yardstick.cu").read_text()
LEVELS = [float(v) for v in re.findall(r"(-?\d\.\d+)f", SOURCE.split("#define NF4_LEVELS")[1])[:16]]
C_TYPES = {torch.float32: "float", torch.float16: "__half", torch.bfloat16: "__nv_bfloat16"}
TOLERANCE = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
ROTATION_BYTES = 1 << 29
SOFTMAX_CASES = [  # (batch, rows, cols), element type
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
NF4_CASES = [  # weights, element type
    (4096 * 4096, torch.bfloat16),
    (4096 * 14336, torch.bfloat16),
    (8192 * 28672, torch.float16),
    (4096 * 14336, torch.float32),
]


def microseconds(contender: Contender, buffers: list[tuple[torch.Tensor, ...]]) -> float:
    launches = buffers * -(-8 // len(buffers))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for arguments in launches:
            contender(*arguments)
    times = []
    for _ in range(9):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / len(launches))
    return float(statistics.median(times[2:]))


def measure_floor() -> Floor:
    a, b = (torch.rand(1 << 28, device="cuda") for _ in range(2))
    copy = 2 * a.nbytes / microseconds(lambda x, y: torch.neg(x, out=y), [(a, b)])
    fill = a.nbytes / microseconds(lambda t: t.fill_(1.5), [(b,)])
    print(f"{torch.cuda.get_device_name()}: copy {copy / 1e6:.2f} TB/s, fill {fill / 1e6:.2f} TB/s")
    return lambda read, written: 2 * read / copy + (written - read) / fill


@functools.cache
def cuda_kernel(name: str) -> Any:
    return cupy.RawModule(code=SOURCE, options=("-std=c++17",), name_expressions=[name]).get_function(name)


def launch(name: str, grid: int, block: tuple[int, ...], *arguments: Any) -> None:
    raw = tuple(np.uint64(a.data_ptr()) if torch.is_tensor(a) else np.int32(a) for a in arguments)
    with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
        cuda_kernel(name)((grid,), block, raw)


def race(
    title: str,
    contenders: dict[str, dict[str, Contender]],
    buffers: list[tuple[torch.Tensor, ...]],
    is_right: Callable[[torch.Tensor], bool],
    floor: float,
) -> None:
    """Prints each contender's best configuration. It writes the last buffer or returns its result."""
    print(f"{title}: floor {floor:.1f} us")
    for name, configurations in contenders.items():
        times = {}
        for label, contender in configurations.items():
            output = buffers[0][-1].fill_(float("nan"))
            returned = contender(*buffers[0])
            if is_right(returned if torch.is_tensor(returned) else output):
                times[label] = microseconds(contender, buffers)
            else:
                print(f"    {name:15} WRONG RESULT {label}")
        if times:
            best = min(times, key=times.__getitem__)
            print(f"    {name:15}{times[best]:9.1f} us {floor / times[best]:5.0%} of the roofline  {best}", flush=True)


def rotation(*tensors: torch.Tensor) -> list[tuple[torch.Tensor, ...]]:
    count = min(64, -(-ROTATION_BYTES // sum(t.nbytes for t in tensors)))
    return [tensors] + [tuple(t.clone() for t in tensors) for _ in range(count - 1)]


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


def softmax_contenders(shape: tuple[int, int, int], dtype: torch.dtype) -> dict[str, dict[str, Contender]]:
    batch, rows, cols = shape
    lanes = 16 // dtype.itemsize
    shift = cols % lanes != 0
    vectors = -(-cols // lanes) + shift

    def by_hand(threads: int, packed: bool) -> Contender:
        tile = f"{C_TYPES[dtype]},{threads},{-(-vectors // threads)}"
        name = f"causal_softmax_packed<{tile}>" if packed else f"causal_softmax<{tile},{str(shift).lower()}>"
        height = 128 // threads if threads <= 32 else 1
        return lambda x, y: launch(name, -(-batch * rows // height), (threads, height), x, y, batch * rows, rows, cols)

    def by_triton(warps: int) -> Contender:
        return lambda x, y: triton_softmax[(batch * rows,)](x, y, rows, cols, block, num_warps=warps)

    block = triton.next_power_of_2(cols)
    return {
        "torch": {"": lambda x, y: torch_softmax(x)},
        "triton": {f"warps={w}": by_triton(w) for w in (1, 2, 4, 8, 16, 32) if 4 <= block // (32 * w) <= 64},
        "by hand": {
            f"threads={t} vectors={-(-vectors // t)}{' packed' * packed}": by_hand(t, packed)
            for t in (4, 8, 16, 32, 64, 128, 256, 512, 1024)
            if 1 <= vectors / t <= 8.5
            for packed in {False, t > 32 and not shift}
        },
    }


def torch_nf4(packed: torch.Tensor, absmax: torch.Tensor, levels: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    codes = torch.stack([packed >> 4, packed & 15], -1).view(-1, 64).int()
    return (levels[codes] * absmax[:, None]).to(dtype).view(-1)


def nf4_contenders(n: int, dtype: torch.dtype) -> dict[str, dict[str, Contender]]:
    def by_hand(threads: int, steps: int, table: int) -> Contender:
        name = f"nf4_dequant<{C_TYPES[dtype]},{threads},{steps},{table}>"
        return lambda *tensors: launch(name, n * dtype.itemsize // (16 * threads * steps), (threads,), *tensors)

    return {
        f"by hand, {where}": {
            f"threads={t} vectors={s}": by_hand(t, s, table)
            for t, s in ((256, 1), (256, 2), (128, 4), (256, 4), (256, 8))
        }
        for table, where in enumerate(("global", "shared", "const"))
    }


def compiled(function: Contender) -> Contender:
    torch.compiler.reset()
    result: Contender = torch.compile(function, dynamic=False)
    return result


def measure_softmax(shape: tuple[int, int, int], dtype: torch.dtype, floor: Floor, quick: bool) -> None:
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
    race(
        f"causal softmax {shape} {dtype}",
        contenders,
        rotation(x, torch.empty_like(x)),
        lambda y: torch.allclose(y.float(), want, rtol=TOLERANCE[dtype], atol=1e-7),
        floor(read, x.nbytes),
    )


def measure_nf4(n: int, dtype: torch.dtype, floor: Floor, quick: bool) -> None:
    levels = torch.tensor(LEVELS, device="cuda")
    packed = torch.randint(256, (n // 2,), device="cuda", dtype=torch.uint8)
    absmax = torch.rand(n // 64, device="cuda") + 0.1
    want = torch_nf4(packed, absmax, levels, dtype)
    contenders = nf4_contenders(n, dtype)
    if not quick:
        by_inductor = compiled(torch_nf4)
        contenders["torch.compile"] = {"": lambda p, a, o: by_inductor(p, a, levels, dtype)}
    dequant = polyc.load(KERNELS / "nf4_dequant.knl")
    contenders["polyc"] = {"": lambda p, a, o: dequant(packed=p, absmax=a, out=o, blocksize=64)}
    race(
        f"NF4 dequant {n} {dtype}",
        contenders,
        rotation(packed, absmax, torch.empty_like(want)),
        lambda out: torch.equal(out, want),
        floor(packed.nbytes + absmax.nbytes, want.nbytes),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["softmax", "nf4"])
    parser.add_argument("--quick", action="store_true", help="leave out torch.compile, which is slow to start")
    options = parser.parse_args()
    floor = measure_floor()
    for shape, dtype in SOFTMAX_CASES if options.only != "nf4" else []:
        measure_softmax(shape, dtype, floor, options.quick)
    for n, dtype in NF4_CASES if options.only != "softmax" else []:
        measure_nf4(n, dtype, floor, options.quick)


if __name__ == "__main__":
    main()
