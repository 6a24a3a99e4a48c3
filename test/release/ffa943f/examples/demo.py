"""Compiles the two reference kernels, runs them on the GPU or else on the CPU, and checks them against NumPy."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import polyc

KERNELS = Path(__file__).resolve().parents[1] / "kernels"
NF4_LEVELS = np.array(
    [
        *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635),
        *(-0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725),
        *(0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
    ],
    np.float32,
)


@dataclass
class Case:
    kernel: str
    title: str
    arguments: dict[str, Any]
    expected: NDArray[Any]
    tolerance: float


def softmax_case(shape: tuple[int, int, int], dtype: str, tolerance: float) -> Case:
    _, rows, cols = shape
    x = (3 * np.random.default_rng(0).standard_normal(shape)).astype(dtype)
    visible = np.arange(cols) <= np.arange(rows)[:, None] + (cols - rows)
    scores = np.where(visible, x.astype(np.float64), -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    arguments = {"x": x, "y": np.full_like(x, np.nan)}
    title = f"{' x '.join(map(str, shape))} {dtype}"
    return Case("causal_softmax", title, arguments, weights / weights.sum(axis=-1, keepdims=True), tolerance)


def nf4_case(n: int, dtype: str, blocksize: int = 64) -> Case:
    random = np.random.default_rng(0)
    packed = random.integers(256, size=(n + 1) // 2, dtype=np.uint8)
    absmax = random.uniform(0.1, 1.1, -(-n // blocksize)).astype(np.float32)
    codes = np.stack([packed >> 4, packed & 15], axis=-1).reshape(-1)[:n]
    expected = (NF4_LEVELS[codes] * absmax[np.arange(n) // blocksize]).astype(dtype)
    arguments = {"packed": packed, "absmax": absmax, "out": np.full(n, np.nan, dtype), "blocksize": blocksize}
    return Case("nf4_dequant", f"{n} {dtype}", arguments, expected, tolerance=0)


def cases(on_gpu: bool) -> Iterator[Case]:
    yield softmax_case((8, 1024, 1024) if on_gpu else (2, 32, 256), "float16", tolerance=2e-3)
    yield softmax_case((3, 20, 131), "float32", tolerance=1e-5)
    yield nf4_case(4096 * 4096 if on_gpu else 65536, "float16")
    yield nf4_case(10001, "float32")


def run_and_report(case: Case, device: str) -> bool:
    start = time.perf_counter()
    result = polyc.load(KERNELS / f"{case.kernel}.knl").on(device)(**case.arguments).astype(np.float64)
    seconds = time.perf_counter() - start
    expected = case.expected.astype(np.float64)
    is_right = bool(np.allclose(result, expected, rtol=case.tolerance, atol=1e-7 if case.tolerance else 0))
    error = np.abs(result - expected).max()
    print(f"{case.kernel:16}{case.title:26}{seconds:13.2f} s{error:15.1e}  {'ok' if is_right else 'WRONG'}", flush=True)
    return is_right


def main() -> int:
    on_gpu = polyc.has_gpu()
    place = "on the GPU" if on_gpu else "with no GPU: the kernels run on the CPU, as generated C"
    print(f"polyc {polyc.__version__}, {place}\n")
    print(f"{'kernel':16}{'data':26}{'compile and run':>15}{'largest error':>15}", flush=True)
    try:
        verdicts = [run_and_report(case, "cuda" if on_gpu else "cpu") for case in cases(on_gpu)]
    except polyc.Error as error:
        print(error, file=sys.stderr)
        return 1
    print(f"\n{sum(verdicts)} of {len(verdicts)} agree with NumPy. To read the CUDA:")
    print("    build/bin/polyc kernels/causal_softmax.knl --type T=f16 --param cols=1024")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
