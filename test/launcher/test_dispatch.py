"""What a launcher refuses, and what it asks of CUDA. No GPU is needed, and no address is real."""

import contextlib
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc

HERE = Path(__file__).parent
KERNELS = HERE / "kernels.knl"
SOFTMAX = HERE.parents[1] / "kernels" / "causal_softmax.knl"
X, Y, WORKSPACE = 1 << 44, 2 << 44, 3 << 44
INVALID_VALUE = 1


@pytest.fixture(scope="module")
def library(workshop):
    picky = [f"--variant=call={call},queue=0.1,int64_t=1" for call in (7, 35, 100)]
    for name, *words in [
        ("softmax", SOFTMAX, "--type=T=f16", "--variant=cols=2048", "--variant=cols=256"),
        ("heat", KERNELS),
        ("picky", KERNELS, "--kernel=picky", *picky),
        ("only", KERNELS, "--kernel=picky", "--schedule=by_name", "--param=call=100"),
    ]:
        done = workshop.generate(name, *words)
        assert done.returncode == 0, done.stderr
    return workshop.build_with_spy(["softmax", "heat", "picky", "only"])


@pytest.fixture
def launched(capfd):
    """The words of the one launch of a call."""

    def call(function, *arguments):
        assert function(*arguments, None) == 0
        _, code, _, grid, _, block, *_ = capfd.readouterr().out.split()
        return {"code": code, "grid": grid, "block": block}

    return call


@pytest.mark.parametrize(
    ("cols", "like"), [(256, 256), (64, 256), (2048, 2048), (264, 2048), (255, None), (2056, None)]
)
def test_a_call_gets_the_tightest_variant_that_fits(library, launched, program, cols, like):
    text = subprocess.check_output(
        [program, SOFTMAX, "--type=T=f16", *[f"--param=cols={like}"] * bool(like)], text=True
    )
    block = re.search(r"block \((.*)\)", text)[1].replace(" ", "")
    assert launched(library.softmax_launch, X, Y, 2, 8, cols)["block"] == block


def test_odd_calls_get_code_of_their_own(library, launched):
    calls = {
        "plain": (X, Y, 2, 8, 4096),
        "in place": (X, X, 2, 8, 4096),
        "misaligned": (X + 2, Y, 2, 8, 4096),
        "long": (X, Y, 64, 4096, 4096),
    }
    code = {name: launched(library.softmax_launch, *call)["code"] for name, call in calls.items()}
    assert len(set(code.values())) == len(calls)
    tall = launched(library.softmax_launch, X, Y, 70_000, 2, 8)
    assert (tall["code"], tall["grid"]) == (code["long"], "140000,1,1")


def test_an_empty_call_launches_nothing(library, capfd):
    assert library.softmax_launch(None, None, 0, 8, 8, None) == 0
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((X, Y, 1, 9, 8), "assumes rows <= cols"),
        ((X, Y, -1, 8, 8), "assumes batch >= 0"),
        ((None, Y, 1, 8, 8), "'x' is null"),
        ((X, Y + 1, 1, 8, 8), "'y' is .* not at a multiple"),
        ((X, X + 126, 1, 8, 8), "'x' and 'y' overlap"),
        ((X, Y, 1, 8, 1 << 31), "'cols' must fit in i32"),
        ((X, Y, 1 << 30, 1 << 30, 1 << 30), "too large"),
    ],
)
def test_a_wrong_call_is_refused(library, capfd, arguments, reason):
    assert library.softmax_check(X, X + 128, 1, 8, 8) is None
    assert re.search(reason, library.softmax_check(*arguments).decode())
    assert library.softmax_launch(*arguments, None) == INVALID_VALUE
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("output", "factor", "offset", "length", "block"),
    [
        (Y, 0.1, 1, 7, "1,1,1"),
        (Y, 0.2, 1, 7, "4,1,1"),
        (Y, 0.2, 1, 21, "2,1,1"),
        (Y, 0.2, 1, 20, "4,1,1"),
        (Y, 0.2, 0, 21, "4,1,1"),
        (Y + 4, 0.2, 1, 21, "4,1,1"),
        (Y, 0.2, 1, 102, "3,1,1"),
        (Y, 0.2, 1, 103, "4,1,1"),
    ],
)
def test_a_schedule_runs_only_where_its_conditions_hold(library, launched, output, factor, offset, length, block):
    assert launched(library.picky_launch, X, output, length, factor, offset)["block"] == block


def test_a_call_that_no_variant_fits_is_refused(library):
    assert library.only_check(X, Y, 200, 1, 1) is None
    assert b"no variant" in library.only_check(X, Y, 98, 1, 1)


def test_a_host_loop_and_its_temporary(library, capfd):
    def requests():
        return [re.sub(r"launch \S+ | shared .*", "", line) for line in capfd.readouterr().out.splitlines()]

    steps = ["grid 7,1,1 block 16,1,1", "grid 4,1,1 block 32,1,1"] * 3
    arguments = (X, 100, 3)
    assert library.heat_workspace_bytes(*arguments) == 512
    assert (library.heat_launch(*arguments, None), requests()) == (0, ["allocate 512", *steps, "free"])
    assert (library.heat_launch_in(*arguments, WORKSPACE, None), requests()) == (0, steps)
    for workspace in (WORKSPACE + 8, X - 496):
        assert (library.heat_launch_in(*arguments, workspace, None), requests()) == (INVALID_VALUE, [])


def test_a_gpu_without_memory_pools_waits_for_its_temporary(library, capfd, monkeypatch):
    monkeypatch.setenv("SPY_NO_POOLS", "1")
    assert library.heat_launch(X, 100, 1, None) == 0
    requests = [re.sub(r"launch .*", "launch", line) for line in capfd.readouterr().out.splitlines()]
    assert requests == ["wait", "allocate 512 without a pool", "launch", "launch", "wait", "free without a pool"]


@pytest.mark.parametrize("distance", [-130, -128, -126, 2, 126, 128, 130])
def test_the_library_and_a_launcher_agree_on_what_overlaps(library, distance):
    memory = np.zeros(256, "f2")
    x, y = (memory[start : start + 64].reshape(1, 8, 8) for start in (96, 96 + distance // 2))
    refusal = library.softmax_check(x.ctypes.data, y.ctypes.data, 1, 8, 8)
    assert (refusal is not None) == np.shares_memory(x, y)
    with pytest.raises(polyc.RefusedError, match="overlap") if refusal else contextlib.nullcontext():
        polyc.load(SOFTMAX).on("ref")(x=x, y=y)


def test_the_header_is_c_too(library, workshop):
    (workshop.folder / "host.c").write_text('#include "softmax.h"\n#include "heat.h"\n#include "picky.h"\n')
    subprocess.run(["nvcc", "-c", "-Xcompiler=-Wall,-Wextra,-Werror", "host.c"], cwd=workshop.folder, check=True)


@pytest.mark.parametrize(
    ("name", "words", "status", "message"),
    [
        ("racy", ["--kernel=racy"], 1, "race"),
        ("1st", [], 1, "cannot start the name"),
        ("typo", ["--variant=m=3"], 1, "has no argument 'm'"),
        ("word", ["--variant=n=many"], 2, "takes a number"),
    ],
)
def test_a_refusal_leaves_no_file(workshop, name, words, status, message):
    done = workshop.generate(name, KERNELS, *words)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert not list(workshop.folder.glob(f"{name}.*"))
