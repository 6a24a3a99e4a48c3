"""Each wait, fence and release of the emitted code is needed, and `emu` notices if it is gone."""

import os
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

import polyc

from .schedules import (
    BULK,
    RESIDENT,
    STENCIL,
    check_product,
    check_stencil,
    cores,
    load,
    product,
    ring,
    stencil_schedule,
    tiles,
)

# All kernels share release(), whose __syncwarp() adds nothing where a wait or a box store has just joined the lanes.
JOINED = ["__syncwarp(); in release"]
# The next turn's release would pass this slot on too, so the one after the loop only lets the producers start sooner.
OVERLAPPED = [*JOINED, "ring.release<0>();"]


def case(name, kernel, *calls, spare=()):
    # Each block takes several turns at the grid, and each turn goes round the ring.
    check = partial(check_stencil, n=37, m=300) if kernel == STENCIL else partial(check_product, n=130, m=128, p=264)
    return pytest.param(kernel, calls, check, list(spare), id=name)


CASES = [
    case("wgmma from the engine", product(), tiles(columns=128), cores(), ring(), BULK, RESIDENT, spare=OVERLAPPED),
    case("wgmma from threads' copies", product(), tiles(), cores(), ring(3, False), RESIDENT, spare=OVERLAPPED),
    case("wgmma with no pipeline", product(), tiles(), cores()),
    case("wgmma from registers", product("f16(f32(a[i, k]) + 0) * b[j, k]"), tiles(), cores(), ring(2)),
    case("mma.sync", product(), tiles(warps=2), cores("mma.sync"), ring(4, False), RESIDENT),
    case("stencil", STENCIL, stencil_schedule(), spare=JOINED),
]


@pytest.fixture
def statements(tmp_path, monkeypatch):
    """The file in which the compiler lists what can be removed."""
    compiler = os.environ.get("POLYC_CXX") or next(filter(shutil.which, ["g++", "c++", "clang++"]))
    command = shlex.join([sys.executable, "-I", str(Path(__file__).with_name("removing_compiler.py")), compiler])
    wrapper = tmp_path / "compiler"
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("POLYC_CXX", str(wrapper))
    monkeypatch.setenv("POLYC_CACHE_MB", "0")
    monkeypatch.setenv("STATEMENTS", str(tmp_path / "statements"))
    return tmp_path / "statements"


@pytest.mark.parametrize(("kernel", "calls", "check", "spare"), CASES)
def test_no_removal_goes_unnoticed(statements, monkeypatch, kernel, calls, check, spare):
    function = load(kernel, *calls).on("emu")

    def passes(removed, order):
        monkeypatch.setenv("REMOVED", str(removed))
        monkeypatch.setenv("POLYC_EMU_ORDER", order)
        try:
            check(function)
        except (polyc.InternalError, AssertionError):
            return False
        return True

    monkeypatch.setenv("REMOVED", "-1")
    check(function)
    listed = statements.read_text().splitlines()
    assert len(listed) >= 5
    unnoticed = [text for number, text in enumerate(listed) if passes(number, "up") and passes(number, "down")]
    assert passes(-1, "down"), "a fault must leave nothing behind that fails later launches"
    assert unnoticed == spare
