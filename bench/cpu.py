#!/usr/bin/env python3
"""Races the `cpu` device against NumPy, PyTorch and bitsandbytes, and prints the table of docs/performance.md.

The last two race if they are installed. OMP_NUM_THREADS limits them all. Every contender is checked first.
"""

from __future__ import annotations

import argparse
import importlib
import math
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import numpy as np

import polyc

KERNELS = Path(__file__).parents[1] / "kernels"
PEERS = ("NumPy", "PyTorch", "bitsandbytes")
TURN_SECONDS = 0.1
# OpenBLAS's idle threads spin for a tenth of a second, and would take cores from the next contender.
REST_SECONDS = 0.15

Contender = Callable[[], Any]


@dataclass
class Race:
    case: str
    expected: Any
    tolerance: float
    contenders: dict[str, list[Contender]]  # Each counts with its fastest way.


def installed(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


torch = installed("torch")
bitsandbytes = installed("bitsandbytes.functional")
random = np.random.default_rng(0)


def softmax(batch: int, rows: int, cols: int) -> Race:
    x = random.standard_normal((batch, rows, cols), "f4")
    y = np.empty_like(x)
    masked = np.arange(cols) > np.arange(rows)[:, None] + cols - rows
    bias = np.where(masked, -np.inf, 0).astype("f4")
    kernel = polyc.load(KERNELS / "causal_softmax.knl").on("cpu")

    def with_numpy() -> Any:
        np.add(x, bias, out=y)
        np.subtract(y, y.max(-1, keepdims=True), out=y)
        np.exp(y, out=y)
        return np.multiply(y, 1 / y.sum(-1, keepdims=True), out=y)

    contenders: dict[str, list[Contender]] = {"polyc": [lambda: kernel(x=x, y=y)], "NumPy": [with_numpy]}
    if torch:
        scores, weights, offsets = (torch.from_numpy(array) for array in (x, y, bias))
        contenders["PyTorch"] = [lambda: torch.softmax(torch.add(scores, offsets, out=weights), -1, out=weights)]
        if not masked.any():
            contenders["PyTorch"].append(lambda: torch.softmax(scores, -1, out=weights))
    return Race(f"Causal softmax, {batch} x {rows} x {cols}", with_numpy().copy(), 1e-5, contenders)


def nf4(rows: int, cols: int, blocksize: int = 64) -> Race:
    packed = random.integers(256, size=rows * cols // 2, dtype="u1")
    absmax = random.random(rows * cols // blocksize, "f4")
    out = np.empty(rows * cols, "f4")
    kernel = polyc.load(KERNELS / "nf4_dequant.knl").on("cpu")
    each_code = np.arange(1, 256, 34, dtype="u1")
    levels = kernel.on("ref")(packed=each_code, absmax=np.ones(1, "f4"), out=np.empty(16, "f4"), blocksize=16)
    pairs = np.stack([np.repeat(levels, 16), np.tile(levels, 16)], -1).view("u8").ravel()

    def with_numpy() -> Any:
        """One lookup gives both values of a byte."""
        np.take(pairs, packed, out=out.view("u8"), mode="wrap")
        blocks = out.reshape(-1, blocksize)
        return np.multiply(blocks, absmax[:, None], out=blocks)

    contenders: dict[str, list[Contender]] = {
        "polyc": [lambda: kernel(packed=packed, absmax=absmax, out=out, blocksize=blocksize)],
        "NumPy": [with_numpy],
    }
    if bitsandbytes:
        codes, scales = torch.from_numpy(packed)[:, None], torch.from_numpy(absmax)
        state = bitsandbytes.QuantState(scales, (rows, cols), None, blocksize, "nf4", torch.float32)
        contenders["bitsandbytes"] = [lambda: bitsandbytes.dequantize_4bit(codes, state)]
    return Race(f"NF4 dequantization, {rows} x {cols}", with_numpy().copy(), 1e-6, contenders)


def matmul(n: int, p: int, m: int) -> Race:
    a, b, c = random.random((n, p), "f4"), random.random((p, m), "f4"), np.empty((n, m), "f4")
    kernel = polyc.load(KERNELS / "matmul.knl").on("cpu")
    contenders: dict[str, list[Contender]] = {
        "polyc": [lambda: kernel(a=a, b=b, c=c)],
        "NumPy": [lambda: np.matmul(a, b, out=c)],
    }
    if torch:
        left, right, product = (torch.from_numpy(array) for array in (a, b, c))
        contenders["PyTorch"] = [lambda: torch.matmul(left, right, out=product)]
    return Race(f"Matrix product, {n} x {p} x {m}", a.astype("f8") @ b.astype("f8"), 1e-4, contenders)


def races(groups: list[str]) -> Iterator[Race]:
    if "softmax" in groups:
        yield from (softmax(*shape) for shape in [(512, 128, 128), (16, 1024, 1024), (1, 4096, 4096), (256, 1, 32768)])
    if "nf4" in groups:
        yield from (nf4(*shape) for shape in [(1024, 1024), (4096, 4096), (4096, 14336)])
    if "matmul" in groups:
        yield from (matmul(*shape) for shape in [(512, 512, 512), (1000, 1000, 1000), (2048, 2048, 2048)])


def check(race: Race, name: str, contender: Contender) -> None:
    np.asarray(contender()).fill(np.nan)
    result = np.asarray(contender()).reshape(race.expected.shape)
    if not np.allclose(result, race.expected, race.tolerance, 1e-9):
        sys.exit(f"{name} gives a wrong result for {race.case}")


def shortest_call(contender: Contender) -> float:
    time.sleep(REST_SECONDS)
    shortest, end = math.inf, time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        contender()
        shortest = min(shortest, time.perf_counter() - start)
    return shortest


def milliseconds(race: Race, turns: int) -> dict[str, float]:
    """The contenders take turns, so that a busy spell of the machine falls on all of them."""
    entries = [(name, contender) for name, ways in race.contenders.items() for contender in ways]
    for name, contender in entries:
        check(race, name, contender)
    times = dict.fromkeys(race.contenders, math.inf)
    for name, contender in entries * turns:
        times[name] = min(times[name], 1e3 * shortest_call(contender))
    return times


def main() -> None:
    groups = ["softmax", "nf4", "matmul"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=groups, action="append")
    parser.add_argument("--turns", type=int, default=8, help="how many times each contender is timed (default: 8)")
    options = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores. Milliseconds, and in brackets their ratio to polyc's.\n")
    print("| f32 | polyc |", " | ".join(PEERS), "|\n| --- |" + " ---: |" * (1 + len(PEERS)))
    for race in races(options.only or groups):
        times = milliseconds(race, options.turns)
        cells = [f"{times[name]:.3g} ({times[name] / times['polyc']:.2f})" if name in times else "" for name in PEERS]
        print(f"| {race.case} | {times['polyc']:.3g} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
