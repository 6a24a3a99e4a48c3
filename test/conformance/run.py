#!/usr/bin/env python3
"""Runs conformance cases through the polyc command line. Needs NumPy.

    run.py POLYC [--device emu] [--cases DIR] [-j JOBS] [--cubins] [NAME_PATTERN ...]

A case is NAME.knl and NAME.npz. The archive holds `in.ARG` (inputs; a 0-d one goes as --param) and
`out.ARG` (expected outputs). The unscheduled kernel and each schedule in the file must give those
outputs, except where a comment line says otherwise:

    # tolerance: 1e-5              for floats, relative to each value plus the array's median magnitude
    # refuse SCHEDULE: WORD ...    exit status 1, no output file, and a message that has each WORD
    # either SCHEDULE: WORD ...    the expected outputs, or that refusal
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

TIME_LIMIT_S = 120
ENVIRONMENT_LACKS_SOMETHING = 3
SKIPPED = 77

# Every case is compiled afresh, and leaves the user's cache alone.
os.environ["POLYC_CACHE_MB"] = "0"


def mismatch(got: np.ndarray, want: np.ndarray, tolerance: float) -> str | None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
    if want.dtype.kind == "f":
        finite = np.abs(want[np.isfinite(want)], dtype=np.float64)
        floor = tolerance * (float(np.median(finite)) if finite.size else 0.0)
        wrong = ~np.isclose(got, want, rtol=tolerance, atol=floor, equal_nan=True)
    else:
        wrong = got != want
    if not wrong.any():
        return None
    at = tuple(int(i) for i in np.argwhere(wrong)[0])
    return f"has {int(wrong.sum())} wrong values; at {at}: {got[at]}, expected {want[at]}"


def judge_refusal(done: subprocess.CompletedProcess[str], words: list[str], outputs: list[Path]) -> str | None:
    if done.returncode != 1:
        return f"exit status {done.returncode}, expected a refusal (1)"
    if any(path.exists() for path in outputs):
        return "refused, but left an output file"
    # The echoed source line and the file's name would make any word match.
    messages = " ".join(re.findall(r"(?:error|note|help): (.*)", done.stderr))
    missing = [word for word in words if not re.search(rf"(?<!\w){re.escape(word)}(?!\w)", messages)]
    return f"the message does not name {missing}: {messages[:200]}" if missing else None


def execute(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TIME_LIMIT_S, check=False)


def refusal_rule(text: str, schedule: str) -> re.Match[str] | None:
    return re.search(rf"^# (refuse|either) {schedule}:(.*)$", text, re.M)


def run_case(polyc: str, device: str, case: Path, schedule: str, scratch: Path) -> str | None:
    """Returns what is wrong, or None."""
    text = case.read_text(encoding="utf-8")
    data = dict(np.load(case.with_suffix(".npz")))
    expected = {key[4:]: value for key, value in data.items() if key.startswith("out.")}
    outputs = {name: scratch / f"out.{name}.npy" for name in expected}
    command = [polyc, "run", str(case), "--schedule", schedule, "--device", device]
    for key, value in data.items():
        if key.startswith("in.") and value.ndim == 0:
            command += ["--param", f"{key[3:]}={value.item()!r}"]
        elif key.startswith("in."):
            np.save(scratch / f"{key}.npy", value)
            command += ["--in", f"{key[3:]}={scratch / key}.npy"]
    for name, path in outputs.items():
        command += ["--out", f"{name}={path}"]
    done = execute(command)

    rule = refusal_rule(text, schedule)
    if rule and (rule[1] == "refuse" or done.returncode != 0):
        return judge_refusal(done, rule[2].split(), list(outputs.values()))
    if done.returncode != 0:
        return f"exit status {done.returncode}: {done.stderr.strip()[:300]}"
    stated = re.search(r"^# tolerance: (\S+)", text, re.M)
    for name, want in expected.items():
        if not outputs[name].exists():
            return f"{name} was not written"
        if problem := mismatch(np.load(outputs[name]), want, float(stated[1]) if stated else 1e-5):
            return f"{name} {problem}"
    return None


def build_cubin(polyc: str, case: Path, schedule: str, scratch: Path) -> str | None:
    """Compiles for the types of the case's inputs, which needs no GPU. Returns what is wrong, or None."""
    cubin = scratch / "kernel.cubin"
    command = [polyc, "compile", str(case), "--schedule", schedule, "--emit", "cubin", "-o", str(cubin)]
    for key, value in dict(np.load(case.with_suffix(".npz"))).items():
        if key.startswith("in.") and value.ndim == 0:
            command += ["--param", f"{key[3:]}={value.item()!r}"]
        elif key.startswith("in."):
            command += ["--type", f"{key[3:]}={value.dtype.name}"]
    done = execute(command)
    if done.returncode == 1 and refusal_rule(case.read_text(encoding="utf-8"), schedule):
        return None
    if done.returncode != 0:
        return f"exit status {done.returncode}: {done.stderr.strip()[:300]}"
    return None if cubin.read_bytes().startswith(b"\x7fELF") else "the cubin is not an ELF file"


def why_unavailable(polyc: str, device: str) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        probe = Path(scratch) / "probe.knl"
        probe.write_text("kernel probe\n domain { [i] : 0 <= i < 1 }\n arg a : i32[1]\n a[i] = 1\nend\n")
        done = execute([polyc, "run", str(probe), "--device", device])
    return done.stderr.strip() if done.returncode == ENVIRONMENT_LACKS_SOMETHING else None


def judge(options: argparse.Namespace, case: Path, schedule: str) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if options.cubins:
                return build_cubin(options.polyc, case, schedule, Path(scratch))
            return run_case(options.polyc, options.device, case, schedule, Path(scratch))
        except subprocess.TimeoutExpired:
            return f"no answer in {TIME_LIMIT_S} s"


def schedules_of(text: str, is_automatic: bool) -> list[str]:
    if is_automatic:
        return [] if re.search(r"^# (refuse|either) none", text, re.M) else ["auto"]
    return ["none", *re.findall(r"^schedule (\w+)", text, re.M)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("polyc")
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--device", default="emu")
    parser.add_argument("--cases", type=Path, default=Path(__file__).parent / "cases")
    parser.add_argument("-j", "--jobs", type=int, default=min(16, len(os.sched_getaffinity(0))))
    parser.add_argument("--auto", action="store_true", help="run each valid kernel under auto_schedule instead")
    parser.add_argument("--cubins", action="store_true", help="build a cubin of each case instead of running it")
    parser.add_argument(
        "--skip-if-unavailable", action="store_true", help=f"exit with {SKIPPED} if the device is missing"
    )
    options = parser.parse_intermixed_args()

    if options.skip_if_unavailable and (reason := why_unavailable(options.polyc, options.device)):
        print(f"skipped: {reason}")
        return SKIPPED
    runs = [
        (case, schedule)
        for case in sorted(options.cases.glob("*.knl"))
        if any(fnmatch(case.stem, pattern) for pattern in options.patterns or ["*"])
        for schedule in schedules_of(case.read_text(encoding="utf-8"), options.auto)
    ]
    passed = failed = 0
    with ThreadPoolExecutor(max(1, options.jobs)) as pool:
        for (case, schedule), problem in zip(runs, pool.map(lambda run: judge(options, *run), runs)):
            if problem:
                print(f"FAIL {case.stem} [{schedule}]: {problem}", flush=True)
            passed, failed = passed + (not problem), failed + bool(problem)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
