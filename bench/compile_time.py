#!/usr/bin/env python3
"""Times polyc and Loopy from a .knl file's text to CUDA text, and how polyc scales with the file and with threads.

Needs Loopy (pip install loopy) and no GPU. Each time is the least processor time of several rounds, in this process,
with the caches of both compilers off. Threads are timed by the clock instead, which needs two idle cores. The exit
status is 1 if a ratio misses its target.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import multiprocessing
import os
import re
import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

from make_large import large_file

import polyc

CASES = Path(__file__).resolve().parents[1] / "test" / "conformance" / "cases"
LARGE = [("chain", 1000), ("nests", 40), ("unroll", 256)]
LEAST_ON_LARGE, LEAST_AT_MEDIAN, MOST_GROWTH, LEAST_WITH_TWO_THREADS = 10, 3, 15, 1.6


def with_polyc(text: str, schedule: str) -> None:
    polyc.load_text(text, schedule=schedule).compile()


def with_loopy(text: str, schedule: str) -> None:
    # Late, since Loopy reads LOOPY_NO_CACHE when it is imported.
    import loopy
    from knl_to_loopy import parse, to_loopy

    with contextlib.redirect_stdout(io.StringIO()):  # It prints each kernel that it refuses.
        loopy.generate_code_v2(to_loopy(parse(text), schedule, loopy.CudaTarget())).device_code()


def seconds(compiler: Callable[[str, str], None], text: str, schedule: str, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        compiler(text, schedule)
        times.append(time.process_time() - start)
    return min(times)


def peak_bytes() -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def cost(shape: str, size: int, rounds: int) -> tuple[float, int]:
    """The time, and how far compiling raises the peak of resident memory. It needs a fresh process."""
    text, before = large_file(shape, size), peak_bytes()
    return seconds(with_polyc, text, "gpu", rounds), peak_bytes() - before


def case_times(rounds: int) -> Iterator[tuple[float, float]]:
    """For each case, of its first schedule that both compile."""
    for path in sorted(CASES.glob("*.knl")):
        text = path.read_text()
        for schedule in re.findall(r"^schedule (\w+)", text, re.MULTILINE) or ["none"]:
            try:
                ours = seconds(with_polyc, text, schedule, rounds)
            except polyc.RefusedError:
                continue
            try:
                yield ours, seconds(with_loopy, text, schedule, rounds)
            except Exception:  # Loopy refuses with many kinds of exception.
                continue
            break


def race(rounds: int) -> bool:
    with_loopy(large_file("chain", 2), "gpu")  # Its imports are no part of a compile.
    rows = []
    for shape, size in LARGE:
        ours, theirs = (seconds(one, large_file(shape, size), "gpu", rounds) for one in (with_polyc, with_loopy))
        rows.append((f"{shape} {size}", LEAST_ON_LARGE, ours, theirs))
    cases = list(case_times(rounds))
    ours, theirs = (statistics.median(case[side] for case in cases) for side in (0, 1))
    rows.append((f"Median of {len(cases)} conformance cases", LEAST_AT_MEDIAN, ours, theirs))
    print("| Input | polyc, ms | Loopy, ms | Loopy / polyc |\n| --- | ---: | ---: | ---: |")
    for name, _, ours, theirs in rows:
        print(f"| {name} | {1e3 * ours:.1f} | {1e3 * theirs:.0f} | {theirs / ours:.1f} |", flush=True)
    return all(theirs / ours >= target for _, target, ours, theirs in rows)


def growth(rounds: int) -> bool:
    print("| Input | Time, ms | Memory, MB | Growth of time | Growth of memory |\n| --- | ---: | ---: | ---: | ---: |")
    ratios = []
    for shape, size in LARGE[:2]:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            small, large = (pool.apply(cost, (shape, count, rounds)) for count in (size, 10 * size))
        ratios += [large[0] / small[0], large[1] / small[1]]
        print(
            f"| {shape} {size} to {10 * size} | {1e3 * small[0]:.0f} to {1e3 * large[0]:.0f} "
            f"| {small[1] / 1e6:.1f} to {large[1] / 1e6:.1f} | {ratios[-2]:.1f} | {ratios[-1]:.1f} |",
            flush=True,
        )
    return max(ratios) <= MOST_GROWTH


def side_by_side(text: str, threads: int, compiles: int) -> tuple[float, float]:
    """The time on the clock, and the processor time, for threads that share out the compiles of one file."""
    start, start_of_work = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(with_polyc, [text] * compiles, ["gpu"] * compiles))
    return time.perf_counter() - start, time.process_time() - start_of_work


def threading(rounds: int) -> bool:
    print("| Input | One thread, ms | Two threads, ms | Speed-up | Growth of processor time |")
    print("| --- | ---: | ---: | ---: | ---: |")
    speed_ups = []
    for shape, size in LARGE:
        text = large_file(shape, size)
        one, two = (min(side_by_side(text, threads, 8) for _ in range(rounds)) for threads in (1, 2))
        speed_ups.append(one[0] / two[0])
        print(
            f"| 8 times {shape} {size} | {1e3 * one[0]:.0f} | {1e3 * two[0]:.0f} "
            f"| {speed_ups[-1]:.2f} | {two[1] / one[1]:.2f} |",
            flush=True,
        )
    return min(speed_ups) >= LEAST_WITH_TWO_THREADS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, choices=range(1, 21), default=3, metavar="N")
    parser.add_argument("--growth-only", action="store_true", help="leave Loopy and the threads out")
    parser.add_argument("--threads-only", action="store_true", help="only compare two threads with one")
    options = parser.parse_args()
    os.environ.update(POLYC_CACHE_MB="0", POLYC_TUNING="off", LOOPY_NO_CACHE="1")
    warnings.simplefilter("ignore")
    parts = [growth] if options.growth_only else [threading] if options.threads_only else [growth, threading, race]
    missed = False
    for part in parts:
        missed |= not part(options.rounds)
        print()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
