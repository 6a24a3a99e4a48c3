"""Few variants, and compiling them ahead. A compilation shows as a new file in the disk cache."""

import os
import subprocess
import sys

import numpy as np
import pytest

import polyc

KERNEL = """
kernel scale
    domain { [i, j] : 0 <= i < rows and 0 <= j < cols }
    assume cols <= 1000
    type T in f16, f32
    arg x : T[rows, cols] strided
    arg by : f32
    y[i, j] = by * x[i, j]
end
schedule by_length for scale
    split_iname("j", 32 if cols <= 32 else 64, inner_tag="l.0")
    tag_inames("i:g.0")
end
"""


@pytest.fixture
def cache(tmp_path, mock_driver, monkeypatch):
    """Gives the names of its files, but for the notes of where NVRTC was found."""
    (tmp_path / "k.knl").write_text(KERNEL)
    monkeypatch.setenv("POLYC_LIBCUDA", str(mock_driver))
    monkeypatch.setenv("POLYC_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: {path.name for path in (tmp_path / "cache").rglob("*.entry") if b"nvrtc\n" not in path.read_bytes()}


@pytest.fixture
def python(build_dir, tmp_path):
    def output_of(script):
        command = [sys.executable, "-c", f"import numpy as np, polyc\n{script}"]
        environment = {**os.environ, "PYTHONPATH": str(build_dir / "python")}
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return output_of


def test_another_process_compiles_nothing_after_the_command(command, cache, python):
    done = command("precompile", "k.knl", "--device=cuda", "--type=T=f16", "--range=rows=1:3:2", "--range=cols=1:70")
    assert done.stdout == "2 variants for 140 calls\n"
    before = cache()
    calls = "f = polyc.load('k.knl').on('cuda')\nfor n in range(1, 71): f(x=np.ones((3, n), '{}'), by=2.5)"
    python(calls.format("f2"))
    assert cache() == before
    python(calls.format("f4").replace("71", "2"))
    assert cache() > before


def test_views_are_compiled_for_and_the_code_is_loaded(cache, python):
    script = """
import os
os.environ["MOCK_PRINTS_SETUP"] = "1"
os.dup2(1, 2)
f, whole = polyc.load("k.knl").on("cuda"), np.ones((3, 80), "f4")
calls = [{"x": whole[:, :n]} for n in range(2, 80)]
print(f.precompile(calls, jobs=3), f.precompile(calls), flush=True)
for call in calls:
    f(**call, by=1)
"""
    lines = python(script).splitlines()
    assert lines[-1] == "2 0"
    assert sum("loads" in line for line in lines) == 2


@pytest.mark.parametrize(
    ("ranges", "status", "message"),
    [
        (["--range=rows,cols=1001:1100"], 1, "in the call with cols=1001, rows=1001"),
        (["--range=rows=1:2"], 1, "'cols', which is not given"),
        (["--range=rows=2:1"], 2, "counting upward"),
        (["--range=rows=1:2", "--param=rows=1"], 2, "given twice"),
        (["--range=rows=1:9999", "--range=cols=1:999"], 2, "give one a step"),
    ],
)
def test_wrong_ranges_are_refused(program, cache, tmp_path, ranges, status, message):
    command = [program, "precompile", tmp_path / "k.knl", "--type=T=f32", *ranges]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_python_takes_only_a_list_of_calls():
    function = polyc.load_text(KERNEL).on("ref")
    assert function.precompile([]) == 0
    for calls in ({"rows": 1, "cols": 1}, [1], None):
        with pytest.raises(polyc.RefusedError, match="a list of calls"):
            function.precompile(calls)
    with pytest.raises(polyc.RefusedError, match="jobs"):
        function.precompile([{"x": np.ones((1, 1), "f4")}], jobs=0)


@pytest.mark.parametrize(("batch", "is_square"), [(32, False), (1, True)])
def test_the_softmax_has_few_variants(batch, is_square):
    softmax = polyc.load(polyc.KERNELS / "causal_softmax.knl").with_types(T="f16")
    lengths = [*range(1, 17), *range(17, 4097, 35), 4095, 4096]
    sizes = [{"batch": batch, "rows": n if is_square else 1, "cols": n} for n in lengths]
    assert len({softmax.compile("kernel", parameters=each) for each in sizes}) <= 12


def test_auto_proposes_once_for_each_doubling_of_the_rows(cache, python):
    python("""
f = polyc.load("k.knl", schedule="auto").with_types(T="f32")
for rows in range(1, 513, 3):
    f.compile("kernel", parameters={"rows": rows, "cols": 64})
""")
    assert 2 <= len(cache()) <= 10
