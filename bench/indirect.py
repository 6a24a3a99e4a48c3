"""Times the kernels of indirect.knl under `auto`, and eager PyTorch, on a GPU. Each result is checked first."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import polyc

BF16 = torch.bfloat16


@dataclass
class Case:
    kernel: str
    arguments: dict[str, Tensor]  # The output is the last.
    peer: Callable[[], Tensor]


def numbers(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Small integers, whose sums are the same in any order."""
    return torch.randint(-2, 3, shape, dtype=torch.int8, device="cuda").to(dtype)


def below(limit: int, count: int, dtype: torch.dtype = torch.int32) -> Tensor:
    return torch.randint(limit, (count,), dtype=dtype, device="cuda")


def starts_of(segments: int, total: int) -> Tensor:
    starts = below(total, segments + 1).sort().values
    starts[0], starts[-1] = 0, total
    return starts


def embedding_backward(dtype: torch.dtype, dim: int) -> Case:
    ids, dy, dw = below(32000, 16384, torch.int64), numbers(16384, dim, dtype=dtype), numbers(32000, dim, dtype=dtype)
    return Case("embedding_backward", {"ids": ids, "dy": dy, "dw": dw}, partial(dw.clone().index_add_, 0, ids, dy))


def combine_experts() -> Case:
    place = torch.randperm(32768, device="cuda").view(8192, 4).int() - 5
    gate, x = numbers(8192, 4), numbers(32768, 4096, dtype=BF16)
    arguments = {"place": place, "gate": gate, "x": x, "y": numbers(8192, 4096, dtype=BF16)}
    return Case("combine_experts", arguments, lambda: (x[place] * (gate * (place >= 0)).to(BF16)[..., None]).sum(1))


def expert_bias() -> Case:
    starts, x, bias = starts_of(8, 32768), numbers(32768, 2048, dtype=BF16), numbers(8, 2048, dtype=BF16)
    experts = torch.repeat_interleave(starts.diff())
    return Case("expert_bias", {"starts": starts, "x": x, "bias": bias, "y": x.clone()}, lambda: x + bias[experts])


def segment_sum() -> Case:
    starts, x = starts_of(8192, 1 << 18), numbers(1 << 18, 512, dtype=BF16)
    peer = partial(torch.segment_reduce, x, "sum", offsets=starts.long(), unsafe=True)
    return Case("segment_sum", {"starts": starts, "x": x, "y": numbers(8192, 512, dtype=BF16)}, peer)


def sparse_product(rows: int, in_a_row: int, *width: int) -> Case:
    count = rows * in_a_row
    starts, columns, values, x = starts_of(rows, count), below(rows, count), numbers(count), numbers(rows, *width)
    matrix = torch.sparse_csr_tensor(starts, columns, values, (rows, rows), check_invariants=False)
    arguments = {"starts": starts, "columns": columns, "values": values, "x": x, "y": x.clone()}
    return Case("sparse_times_matrix" if width else "sparse_times_vector", arguments, lambda: matrix @ x)


def histogram(bins: int, dtype: torch.dtype) -> Case:
    x, counts = below(bins, 1 << 26, dtype), torch.zeros(bins, dtype=torch.int32, device="cuda")
    return Case("histogram", {"x": x, "counts": counts}, lambda: torch.bincount(x, minlength=bins))


def class_sums() -> Case:
    label, x, sums = below(16, 1 << 20), numbers(1 << 20, 64), numbers(16, 64)
    return Case("class_sums", {"label": label, "x": x, "sums": sums}, partial(sums.clone().index_add_, 0, label, x))


def two_stages() -> Case:
    x = numbers(1 << 25)
    count = torch.tensor([len(x)], dtype=torch.int32, device="cuda")
    return Case("two_stages", {"count": count, "x": x, "y": x.clone(), "z": x.clone()}, lambda: (2 * x).flip(0))


CASES: dict[str, Callable[[], Case]] = {
    "embedding backward, f32": partial(embedding_backward, torch.float32, 2048),
    "embedding backward, bf16": partial(embedding_backward, BF16, 2048),
    "embedding backward, bf16, odd rows": partial(embedding_backward, BF16, 2047),
    "combine experts": combine_experts,
    "expert bias": expert_bias,
    "segment sum": segment_sum,
    "sparse times vector, short rows": partial(sparse_product, 1 << 21, 8),
    "sparse times vector, long rows": partial(sparse_product, 1 << 16, 256),
    "sparse times matrix": partial(sparse_product, 1 << 17, 16, 128),
    "histogram, 256 bins": partial(histogram, 256, torch.uint8),
    "histogram, 10000 bins": partial(histogram, 10000, torch.int32),
    "class sums": class_sums,
    "two stages": two_stages,
}


def checked_call(case: Case) -> Callable[[], object]:
    function = polyc.load(Path(__file__).with_suffix(".knl"), kernel=case.kernel, schedule="auto")
    function(**case.arguments)
    output = list(case.arguments.values())[-1]
    torch.testing.assert_close(output, case.peer().to(output.dtype))
    return partial(function, **case.arguments)


def microseconds(call: Callable[[], object]) -> float:
    """The median of nine calls, each queued behind a wait so that the host's time does not count."""
    times = []
    for _ in range(9):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(1_000_000)
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3)
    return float(statistics.median(times))


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, in microseconds")
    for name, make in CASES.items():
        case = make()
        print(f"{name:36} auto {microseconds(checked_call(case)):7.1f}  PyTorch {microseconds(case.peer):7.1f}")


if __name__ == "__main__":
    main()
