"""Runs random kernels of mixed types under random schedules, and compares their outputs with an oracle's.

POLYC_BUILD_DIR says which build to test. If it has no Python package, the installed one is tested.
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

BUILD_DIR = Path(os.environ.get("POLYC_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--count", type=int, default=500, help="how many seeds to try")
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument(
        "--devices", nargs="+", choices=["emu", "cpu", "cuda"], default=["emu", "cpu"], help="to run on"
    )
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many processes to use")
    parser.add_argument("--patience", type=float, default=60, help="the seconds after which a seed counts as hung")
    parser.add_argument("--shrink", action="store_true", help="make failing kernels and schedules smaller")
    parser.add_argument("--verbose", action="store_true", help="also count refusals and each transform")
    options = parser.parse_args()
    if options.count < 1 or options.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    # The workers inherit the path and the environment. No kernel comes twice, and idle threads must not spin.
    sys.path.insert(0, str(BUILD_DIR.resolve() / "python"))
    os.environ.update(POLYC_CACHE_MB="0", POLYC_TUNING="off", OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive")
    from values.tally import Tally
    from values.workers import Settings, outcomes

    import polyc

    if "cuda" in options.devices and not polyc.has_gpu():
        sys.exit("there is no GPU")
    print(f"testing {Path(polyc.__file__).parent} on {', '.join(options.devices)}")
    seeds = list(range(options.seed, options.seed + options.count))
    tally = Tally(vars(polyc.transforms)["__all__"])  # Its stub does not declare the list.
    for outcome in outcomes(seeds, Settings(options.devices, options.patience, options.shrink), options.jobs):
        tally.add(outcome)
        if outcome.failure:
            print(f"\nseed {outcome.seed}, {outcome.failure}: {outcome.report}\n", flush=True)
    complaints = list(tally.complaints())
    print(*(tally.details() if options.verbose else []), *complaints, tally.summary(), sep="\n")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
