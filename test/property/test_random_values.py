"""Short runs of random_values.py, and checks of its oracle against examples from docs/language.md."""

import math
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import polyc

from .values.case import Case
from .values.description import Expr, Kernel, Variable, apply, cast, literal, named
from .values.oracle import Oracle, Stored
from .values.scalars import UnspecifiedError, nearest
from .values.tally import FULL_RUN, Tally
from .values.trial import Outcome, try_case


def run_seeds(build_dir, count, *devices):
    options = ["--count", count, "--devices", *devices]
    command = [sys.executable, Path(__file__).with_name("random_values.py"), *map(str, options)]
    environment = {**os.environ, "POLYC_BUILD_DIR": str(build_dir)}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert f"\n{count} schedules: " in run.stdout


def test_every_transform_keeps_values_and_types_on_emu_and_cpu(build_dir):
    run_seeds(build_dir, FULL_RUN, "emu", "cpu")


@pytest.mark.gpu
def test_every_transform_keeps_values_and_types_on_a_gpu(build_dir):
    if not polyc.has_gpu():
        pytest.skip("there is no GPU")
    run_seeds(build_dir, FULL_RUN, "cuda")


def test_a_run_fails_if_it_misses_a_transform():
    tally = Tally(["kept", "refused", "forgotten"])
    for seed in range(FULL_RUN):
        tally.add(Outcome(seed, drawn=["kept", "refused"], accepted=["kept"]))
    assert list(tally.complaints()) == ["refused was never accepted", "forgotten was never drawn"]


def test_a_wrong_value_and_a_wrong_type_are_noticed():
    case = Case.of_seed(1)
    name = case.kernel.having_role("output")[0].name
    right = case.memory[name]
    other_values = replace(right, cells={where: int(not value) for where, value in right.cells.items()})
    other_type = Stored("f16" if right.type == "f64" else "f64", dict.fromkeys(right.cells, 0))
    for stored, failure in [(right, ""), (other_values, "wrong value"), (other_type, "wrong type")]:
        assert try_case(1, replace(case, memory={**case.memory, name: stored}), ["emu"]).failure == failure


def evaluate(expr):
    values = {"u32": 2, "i32": -3, "u64": 1, "u8": 200, "f16": 0.5, "f32": nearest(0.1, "f32")}
    variables = {name: Variable(name, "input", name, data={(): value}) for name, value in values.items()}
    typed = Oracle(Kernel("examples", variables)).typed(expr)
    return typed.type, typed.compute()


U32, I32, U64, U8, F16, F32 = map(named, ["u32", "i32", "u64", "u8", "f16", "f32"])
BELOW_ZERO = apply("<", apply("-", U32, literal(5)), literal(0))


@pytest.mark.parametrize(
    ("expr", "type_", "value"),
    [
        (apply("-", U32, literal(5)), "u32", 2**32 - 3),
        (apply("+", U32, literal(-5)), "i64", -3),
        (apply("+", U32, I32), "i64", -1),
        (apply("+", U64, I32), "u64", 2**64 - 2),
        (apply("<", I32, U64), "bool", 1),
        (apply("+", U8, U8), "i32", 400),
        (apply("*", F16, apply("/", literal(1), literal(4))), "f64", 0.125),
        (apply("*", F16, apply("/", literal(1.0), literal(4))), "f32", 0.125),
        (apply("//", I32, literal(2)), "i32", -2),
        (cast("i8", U8), "i8", -56),
        (BELOW_ZERO, "bool", 0),
        (Expr("select", (BELOW_ZERO, literal(1), literal(0))), "i32", 1),
    ],
)
def test_the_oracle_follows_the_manual(expr, type_, value):
    assert evaluate(expr) == (type_, value)


@pytest.mark.parametrize(
    "expr",
    [
        apply("*", I32, literal(2**30)),
        apply("%", U32, literal(0)),
        cast("u8", apply("-", F16, literal(2))),
        apply("+", apply("*", F32, F32), F32),
    ],
)
def test_the_oracle_gives_no_result_where_devices_may_differ(expr):
    with pytest.raises(UnspecifiedError):
        evaluate(expr)


@pytest.mark.parametrize(("type_", "dtype"), [("f16", np.float16), ("f32", np.float32)])
def test_the_oracle_rounds_as_numpy_does(type_, dtype):
    for value in [0.1, -1 / 3, 2049, 2051, 65519.9, 65520, 3e-8, 2**24 + 1, 1e-45, 1e39, -math.inf]:
        with np.errstate(over="ignore"):
            assert nearest(value, type_) == float(dtype(value))
