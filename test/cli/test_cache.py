"""The disk cache, as one process after another sees it."""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np
import pytest

STEPS = """
kernel steps
    domain { [t] : 0 <= t < count }
    domain { [i, j] : 0 <= i, j < n }
    type T in f32, f64
    arg a : T[n]
    temp turned : T[n] global
    for t
        turned[i] = a[n - 1 - i] + t + 1 {id=turn, dep=*}
        ... gbarrier {id=middle, dep=turn}
        a[j] = turned[j] {id=back, dep=middle}
        ... gbarrier {dep=back}
    end
end
schedule blocks for steps
    let threads = pow2_ceil(cdiv(n, 2))
    split_iname("i", threads, outer_tag="g.0", inner_tag="l.0")
    split_iname("j", threads, outer_tag="g.0", inner_tag="l.0")
end
"""


@pytest.fixture
def cache(polyc, tmp_path, monkeypatch):
    monkeypatch.setenv("POLYC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("POLYC_CACHE_MB", "8")
    Path("steps.knl").write_text(STEPS)
    return tmp_path / "cache"


def entries(cache):
    """A miss replaces a file, and so changes its inode."""
    return {path.name: path.stat().st_ino for path in cache.iterdir()}


def cubin(polyc, *words, n=7):
    polyc("compile", "steps.knl", "--param", f"n={n}", "--emit", "cubin", "-o", "out.cubin", *words)
    return Path("out.cubin").read_bytes()


def test_a_hit_runs_as_the_miss_did(polyc, cache):
    def run(n, count):
        np.save("a.npy", np.arange(n, dtype=np.float32))
        polyc("run", "steps.knl", "--device", "emu", "--in", "a=a.npy", "--param", f"count={count}", "--out", "a=b.npy")
        return np.load("b.npy").tolist()

    assert run(5, 1) == [5, 4, 3, 2, 1]
    first = entries(cache)
    assert run(7, 2) == [3, 4, 5, 6, 7, 8, 9]
    assert entries(cache) == first


def test_all_that_shapes_the_binary_is_in_the_key(polyc, cache):
    binaries = [cubin(polyc), cubin(polyc, "--type", "T=f64"), cubin(polyc, "--arch", "sm_80"), cubin(polyc, n=100)]
    first = entries(cache)
    assert (cubin(polyc), entries(cache)) == (binaries[0], first)
    Path("steps.knl").write_text(STEPS.replace("+ t + 1", "+ t + 2"))
    assert len({*binaries, cubin(polyc)}) == 5


def test_another_build_compiles_again(polyc, cache, program, build_dir, tmp_path):
    polyc("steps.knl", "--param", "n=7")
    image = bytearray(program.read_bytes())
    build_id = (build_dir / "lib/runtime/build_id.cpp").read_bytes().split(b'"')[-2]
    image[image.index(build_id)] ^= 1
    polyc.program = shutil.copy(program, tmp_path / "other")
    polyc.program.write_bytes(image)
    polyc("steps.knl", "--param", "n=7")
    assert len(entries(cache)) == 2


def test_a_hit_is_for_the_nvrtc_that_would_be_used(polyc, cache, monkeypatch):
    cubin(polyc)
    monkeypatch.setenv("POLYC_NVRTC", str(cache / "absent.so"))
    polyc("steps.knl", "--param", "n=7", "--emit", "cubin", "-o", "other.cubin", status=3)


def test_damage_costs_a_recompile(polyc, cache):
    wanted = cubin(polyc)
    sizes = {path: path.stat().st_size for path in cache.iterdir()}
    for path, size in sizes.items():
        path.write_bytes(path.read_bytes()[: size - 100])
    assert cubin(polyc) == wanted
    assert {path: path.stat().st_size for path in cache.iterdir()} == sizes
    shutil.rmtree(cache)
    cache.write_text("not a folder")
    assert cubin(polyc) == wanted
