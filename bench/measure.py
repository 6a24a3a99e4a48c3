#!/usr/bin/env python3
"""Races the kernels of kernels/ against their peers on a GPU, and prints the tables of docs/performance.md.

It needs PyTorch, Triton and CuPy. bitsandbytes races if it is installed.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import automatic
import nf4
import numerics
import other_kernels
import softmax
import torch
from racing import measure_floor
from report import draw_chart, tables

GROUPS = {
    "softmax": softmax.measure,
    "nf4": nf4.measure,
    "others": other_kernels.measure,
    "numerics": numerics.measure,
    "auto": automatic.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=list(GROUPS), action="append")
    parser.add_argument("--quick", action="store_true", help="leave out torch.compile, which is slow to start")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the README's chart; needs Matplotlib")
    options = parser.parse_args()
    floor = measure_floor()
    races = [race for group in options.only or GROUPS for race in GROUPS[group](floor, options.quick)]
    print("", tables(races), sep="\n")
    if options.chart:
        draw_chart(races, torch.cuda.get_device_name(), options.chart)
    if any("polyc" not in race.times for race in races):
        sys.exit("polyc gave a wrong result")


if __name__ == "__main__":
    main()
