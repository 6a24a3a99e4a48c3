"""The kernels of plain.knl under `auto`. It needs a GPU.

python bench/plain.py [KERNEL...]           races each against PyTorch, eager and compiled
python bench/plain.py --ranks [KERNEL...]   times the plans that the cost model ranks highest
"""

from __future__ import annotations

import argparse
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any

import torch
from plain_cases import CASES, Case
from racing import microseconds, rotation
from torch import Tensor

RANKS = range(1, 7)


def prepared(case: Case, tensors: dict[str, Tensor], rank: int) -> Any:
    function = case.load(rank)
    function(**tensors)
    return function


def time_of(case: Case, function: Any, tensors: dict[str, Tensor]) -> float:
    tensors["y"].fill_(float("nan"))
    function(**tensors)
    if not case.is_right(tensors):
        raise RuntimeError(f"polyc is wrong on {case.name}")
    return microseconds(lambda *arrays: function(**dict(zip(tensors, arrays))), rotation(*tensors.values()))


def race(cases: list[Case]) -> None:
    ratios, ready = [], []
    for case in cases:
        tensors = case.tensors()
        peers = [case.program, torch.compile(case.program, dynamic=False)]
        for peer in peers:
            peer(*case.inputs(tensors))
        ready.append((case, tensors, prepared(case, tensors, 1), peers))
    for case, tensors, function, peers in ready:
        ours = time_of(case, function, tensors)
        eager, fused = (microseconds(peer, rotation(*case.inputs(tensors))) for peer in peers)
        ratios.append(min(eager, fused) / ours)
        print(f"{case.name:36} auto {ours:6.1f}  eager {eager:6.1f}  compiled {fused:6.1f} us", flush=True)
    print(f"best peer / auto: {statistics.geometric_mean(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")


def rank_plans(cases: list[Case]) -> None:
    data = {case: case.tensors() for case in cases}
    jobs = [(case, rank) for case in cases for rank in RANKS]
    with ThreadPoolExecutor() as pool:
        functions = dict(zip(jobs, pool.map(lambda job: prepared(job[0], data[job[0]], job[1]), jobs)))
    losses, errors, orders = [], [], []
    for case in cases:
        times = [time_of(case, functions[case, rank], data[case]) for rank in RANKS]
        text = functions[case, 1].compile(emit="schedule", parameters=case.sizes)
        estimate = float(re.findall(r"Estimate: ([\d.]+)", text)[0])
        losses.append(times[0] / min(times))
        errors.append(max(estimate / times[0], times[0] / estimate))
        orders += [a < b for a, b in combinations(times, 2) if max(a, b) > 1.05 * min(a, b)]
        print(f"{case.name:36} estimate {estimate:6.1f}  by rank", *(f"{time:6.1f}" for time in times), flush=True)
    print(f"first / fastest: {statistics.geometric_mean(losses):.3f}, at worst {max(losses):.2f}")
    print(f"estimate off by a factor of {statistics.geometric_mean(errors):.2f}, at worst {max(errors):.2f}")
    print(f"in the right order: {sum(orders)} of the {len(orders)} pairs that differ by over 5%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernels", nargs="*")
    parser.add_argument("--ranks", action="store_true")
    options = parser.parse_args()
    chosen = [case for case in CASES if case.kernel in options.kernels or not options.kernels]
    (rank_plans if options.ranks else race)(chosen)
