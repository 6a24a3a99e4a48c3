#!/usr/bin/env python3
"""Compares what `polyc explain` predicts with what Nsight Compute counts, and prints the table of docs/explain.md.

It needs a GPU, `ncu` and NumPy. It fails if a prediction is more than 10% off.
"""

from __future__ import annotations

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import polyc

OWN = Path(__file__).with_name("explained.knl")
TOLERANCE = 0.1
SECTORS = [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{kind}.sum" for kind in ("ld", "st", "red", "atom")]
# The hardware's own counter also counts turns that an access loses to other traffic, whatever its addresses.
CONFLICTS = "derived__memory_l1_wavefronts_shared_excessive"
COUNTED_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"
OCCUPANCY = "sm__maximum_warps_per_active_cycle_pct"
ACHIEVED_OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"


class Case(NamedTuple):
    kernel: str
    schedule: str
    inputs: dict[str, tuple[str, tuple[int, ...]]]
    scalars: dict[str, float] | None = None

    def function(self) -> polyc.Function:
        shipped = polyc.KERNELS / f"{self.kernel}.knl"
        return polyc.load(shipped if self.scalars is not None else OWN, kernel=self.kernel, schedule=self.schedule)

    def arguments(self) -> dict[str, Any]:
        random = np.random.default_rng(0)
        arrays = {name: random.integers(0, 256, shape).astype(dtype) for name, (dtype, shape) in self.inputs.items()}
        return {**arrays, **(self.scalars or {})}


def floats(*shape: int) -> tuple[str, tuple[int, ...]]:
    return "float32", shape


CASES = [
    *(Case("transpose", schedule, {"a": floats(2000, 3000)}) for schedule in ("direct", "tiled", "padded")),
    *(
        Case("matmul", schedule, {"a": floats(1000, 1000), "b": floats(1000, 1000)})
        for schedule in ("direct", "tiled", "crossed")
    ),
    *(
        Case("matmul", schedule, {"a": floats(1024, 1024), "b": floats(1024, 1024)})
        for schedule in ("in_registers", "small_squares")
    ),
    Case("row_sums", "thread_per_row", {"a": floats(3000, 3000), "weight": floats(3000)}),
    Case("stencil", "by_columns", {"u": ("float64", (1502, 1502))}),
    Case("reverse", "whole_row", {"a": floats(1000, 8192)}),
    # Those with scalars, even none, are the kernels that come with polyc.
    Case("causal_softmax", "weights_in_registers", {"x": ("float16", (8, 1001, 1001))}, {}),
    Case("rms_norm", "row_in_registers", {"x": floats(2048, 4096), "weight": floats(4096)}, {"eps": 1e-5}),
    Case(
        "nf4_dequant",
        "wide",
        {"packed": ("uint8", (1 << 22,)), "absmax": floats(1 << 17), "out": ("float16", (1 << 23,))},
        {"blocksize": 64},
    ),
    Case("transpose", "squares", {"a": ("float16", (2048, 3072))}, {}),
]


def predict(case: Case, card: str) -> dict[str, Any]:
    (launch,) = json.loads(case.function().explain("json", arguments=case.arguments(), card=card))["launches"]
    return dict(launch)


def profile(log: Path) -> None:
    metrics = ",".join([*SECTORS, COUNTED_CONFLICTS])
    options = ["--clock-control", "none", "--csv", "--page", "raw", "--print-units", "base", "--log-file", str(log)]
    sections = ["--section", "Occupancy", "--section", "SourceCounters", "--metrics", metrics]
    subprocess.run(["ncu", *options, *sections, sys.executable, __file__, "--launch"], check=True)


def read_counters(log: Path) -> list[dict[str, str]]:
    lines = [line for line in log.read_text(encoding="utf-8").splitlines() if line.startswith('"')]
    _units, *launches = csv.DictReader(lines)
    return launches


def compare(predictions: list[dict[str, Any]], counters: list[dict[str, str]]) -> float:
    """Prints the table, and returns the largest error."""
    if [launch["name"] for launch in predictions] != [launch["Kernel Name"] for launch in counters]:
        sys.exit("the profile does not hold one launch for each case")
    print("| Kernel, schedule | Sectors | Bank conflicts | Occupancy | Hardware's conflicts | Achieved occupancy |")
    print("| --- | --- | --- | --- | --- | --- |")
    errors = []
    for case, predicted, counted in zip(CASES, predictions, counters):
        names = [*SECTORS, CONFLICTS, COUNTED_CONFLICTS, OCCUPANCY, ACHIEVED_OCCUPANCY]
        value = {name: float(counted[name].replace(",", "")) for name in names}
        pairs = [
            (predicted["sectors"], sum(value[name] for name in SECTORS), ""),
            (predicted["bank_conflicts"], value[CONFLICTS], ""),
            (100 * predicted["occupancy"], value[OCCUPANCY], "%"),
        ]
        errors += [abs(ours - theirs) / max(theirs, 1) for ours, theirs, _ in pairs]
        cells = [f"{ours:,.0f}{unit} / {theirs:,.0f}{unit}" for ours, theirs, unit in pairs]
        cells += [f"{value[COUNTED_CONFLICTS]:,.0f}", f"{value[ACHIEVED_OCCUPANCY]:.0f}%"]
        print(f"| `{case.kernel}`, `{case.schedule}` | {' | '.join(cells)} |")
    return float(max(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--card", default="h200", help="the GPU of this machine, as explain names it")
    parser.add_argument("--log", type=Path, metavar="FILE.csv", help="keep the profile here, or use the one there")
    parser.add_argument("--launch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.launch:
        for case in CASES:
            case.function().on("cuda")(**case.arguments())
        return
    with ProcessPoolExecutor() as pool:
        predictions = list(pool.map(predict, CASES, repeat(options.card)))
    with tempfile.TemporaryDirectory() as folder:
        log = options.log or Path(folder, "profile.csv")
        if not log.exists():
            profile(log)
        error = compare(predictions, read_counters(log))
    print(f"\nEach pair is predicted / measured. The largest error is {error:.1%}.")
    sys.exit(error > TOLERANCE)


if __name__ == "__main__":
    main()
