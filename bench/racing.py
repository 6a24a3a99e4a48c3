"""Times contenders against each other and against the memory floor.

Each time is the median over replays of a CUDA graph that rotates through buffers several times the size of the L2
cache. Every contender is checked against a reference first.
"""

from __future__ import annotations

import functools
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import cupy
import numpy as np
import torch

Contender = Callable[..., Any]
Contenders = dict[str, dict[str, Contender]]  # by name, and then by configuration
Floor = Callable[[int, int], float]  # bytes read, bytes written -> microseconds

KERNELS = Path(__file__).parents[1] / "kernels"
YARDSTICK = Path(__file__).with_name("yardstick.cu").read_text()
C_TYPES = {torch.float32: "float", torch.float16: "__half", torch.bfloat16: "__nv_bfloat16"}
SHORT_NAMES = {torch.float64: "f64", torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
ROTATION_BYTES = 1 << 29


@dataclass
class Race:
    """In microseconds. A contender that gave a wrong result has no time."""

    workload: str
    case: str
    floor: float
    times: dict[str, float]


def case_name(shape: tuple[int, ...], dtype: torch.dtype) -> str:
    return f"{' x '.join(map(str, shape))} {SHORT_NAMES[dtype]}"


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
    # What is read and written in equal parts goes at the copy rate, and so do any further reads.
    return lambda read, written: (read + min(read, written)) / copy + max(written - read, 0) / fill


@functools.cache
def cuda_kernel(name: str) -> Any:
    return cupy.RawModule(code=YARDSTICK, options=("-std=c++17",), name_expressions=[name]).get_function(name)


def launch_by_hand(name: str, grid: int, block: tuple[int, ...], *arguments: Any) -> None:
    raw = tuple(np.uint64(a.data_ptr()) if torch.is_tensor(a) else np.int32(a) for a in arguments)
    with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
        cuda_kernel(name)((grid,), block, raw)


def race(
    workload: str,
    case: str,
    contenders: Contenders,
    buffers: list[tuple[torch.Tensor, ...]],
    is_right: Callable[[torch.Tensor], bool],
    floor: float,
) -> Race:
    """Times each contender's best configuration. It writes the last buffer or returns its result."""
    print(f"{workload} {case}: floor {floor:.1f} us")
    result = Race(workload, case, floor, {})
    for name, configurations in contenders.items():
        times = {}
        for label, contender in configurations.items():
            output = buffers[0][-1]
            output.fill_(float("nan") if output.is_floating_point() else 0)
            returned = contender(*buffers[0])
            if is_right(returned if torch.is_tensor(returned) else output):
                times[label] = microseconds(contender, buffers)
            else:
                print(f"    {name:15} WRONG RESULT {label}")
        if times:
            best = min(times, key=times.__getitem__)
            result.times[name] = times[best]
            print(f"    {name:15}{times[best]:9.1f} us {floor / times[best]:5.0%} of the roofline  {best}", flush=True)
    return result


def rotation(*tensors: torch.Tensor) -> list[tuple[torch.Tensor, ...]]:
    count = min(64, -(-ROTATION_BYTES // sum(t.nbytes for t in tensors)))
    return [tensors] + [tuple(t.clone() for t in tensors) for _ in range(count - 1)]


def compiled(function: Contender) -> Contender:
    torch.compiler.reset()
    result: Contender = torch.compile(function, dynamic=False)
    return result
