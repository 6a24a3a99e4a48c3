"""The cpu device: SIMD against `ref`, its own arithmetic, faults, threads, and the C text by itself."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import polyc

IN_VECTORS = 'distribute("i", [(None, "g.0"), (2, "for"), (16, "vec")])'
random = np.random.default_rng(0)


@pytest.fixture
def write(tmp_path):
    def written(body, schedule=IN_VECTORS, domain="[i] : 0 <= i < n"):
        path = tmp_path / "k.knl"
        path.write_text(f"kernel k\ndomain {{ {domain} }}\n{body}\nend\nschedule s for k\n{schedule}\nend\n")
        return path

    return written


@pytest.fixture
def load(write):
    return lambda *parts, **named: polyc.load(write(*parts, **named)).on("cpu")


def assert_equals_ref(function, tolerance=0.0, **arguments):
    def results(device):
        copies = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
        returned = function.on(device)(**copies)
        return returned if isinstance(returned, tuple) else (returned,)

    for name, got, expected in zip(function.outputs, results("cpu"), results("ref")):
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=name)


EXPRESSIONS = [
    "a[i] * 2 + d[i]",
    "a[n - 1 - i] - a[i // 2] * a[i // 4] + a[i // 3]",
    "minimum(a[i], 0.5) + fmax(odd[i], a[i]) + abs(a[i]) + a[i] ** 3",
    "sqrt(abs(a[i])) + rsqrt(2 + sin(a[i])) + fma(a[i], a[i], 1) + atan2(a[i], 2) + f32(a[i] * a[i])",
    "a[i] if a[i] > 0 and not d[i] > 0.5 or isnan(odd[i]) else -d[i]",
    "a[i - 1] if i > 0 and a[i] > 0 else 7",
    "a[i + 20] if i + 20 < n else a[i] if i % 2 == 0 else i",
    "table[whole[i] & 15] + table[i % 16] + bytes[i] + few[bytes[i] & 3]",
    "a[whole[i]] if 0 <= whole[i] and whole[i] < n else 0",
    "100 // whole[i] if whole[i] != 0 else 1",
    "(whole[i] >> (bytes[i] & 7)) + (1 << (i % 5)) + (whole[i] << bytes[i]) + whole[i] // 4 + whole[i] % 3",
    "u8(whole[i] * 9) + i16(a[i] * 100) + i64(whole[i]) * 5000000000 + abs(whole[i]) + maximum(u32(whole[i]), 9)",
    "(a[i] > 0) + 2 * ((whole[i] > 0) ^ (d[i] > 0))",
    "f16(a[i]) + bf16(a[i]) + f16(d[i])",
]


@pytest.mark.parametrize(("simd_bytes", "compiler"), [(16, "gcc"), (32, "gcc"), (64, "gcc"), (32, "clang")])
def test_vectors_compute_what_scalars_do(load, monkeypatch, simd_bytes, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    monkeypatch.setenv("POLYC_CC", compiler)
    monkeypatch.setenv("POLYC_SIMD_BYTES", str(simd_bytes))
    body = "arg a : f32[n]\narg table : f32[16]\narg few : i32[4]\n"
    body += "\n".join(f"out{number}[i] = {value}" for number, value in enumerate(EXPRESSIONS))
    n = 75
    assert_equals_ref(
        load(body, 'split_iname("i", 16, inner_tag="vec")'),
        1e-5,
        a=random.standard_normal(n, "f4"),
        d=random.standard_normal(n),
        odd=np.where(random.random(n) < 0.3, np.nan, 1).astype("f4"),
        table=random.random(16, "f4"),
        few=np.int32([5, -6, 7, 8]),
        whole=random.integers(-20, 100, n, "i4") // 4 * 4,
        bytes=random.integers(32, 256, n, "u1"),
    )


def test_the_lanes_of_a_recurrence_take_turns(load):
    function = load("arg a : i32[n + 1]\na[i + 1] = a[i] + 1", 'split_iname("i", 8, inner_tag="vec")')
    assert function(a=np.zeros(41, "i4")).tolist() == list(range(41))


def test_lanes_reduce_on_their_own(load):
    body = """arg a : i32[n, m]
        arg x : f32[n, m]
        total[i] = sum(k, a[i, k])
        powers[i] = product(k, u32(a[i, k]) | 1)
        least[i] = min(k, x[i, k])
        most[i] = max(k, x[i, k])
        best[i], place[i] = argmax(k, a[i, k], k)"""
    schedule = 'split_iname("i", 2, inner_tag="ilp")\ndistribute("k", [(None, "for"), (3, "l.0"), (16, "vec")])'
    function = load(body, schedule, "[i, k] : 0 <= i < n and 0 <= k < m")
    for m in (1, 47, 200):
        x = np.where(random.random((3, m)) < 0.2, np.nan, random.random((3, m))).astype("f4")
        assert_equals_ref(function, a=random.integers(-99, 99, (3, m), "i4"), x=x)


def test_exp_is_within_an_ulp_or_so_and_the_same_in_a_tail(load):
    function = load("single[i] = exp(x[i])\nfast[i] = fast_exp(x[i])\ndouble[i] = exp(y[i])")
    special = [0, -0.0, np.inf, -np.inf, np.nan, 88.72, 88.73, -103.9, -87.3, 709.78, 709.79, -745.1, 1e30, -1e30]
    x = np.concatenate([special, np.linspace(-110, 90, 200_000)]).astype("f4")
    y = np.concatenate([special, np.linspace(-750, 712, 200_000)])
    results = dict(zip(function.outputs, function(x=x, y=y)))
    with np.errstate(over="ignore"):
        exact = np.exp(x.astype("f8")).astype("f4")
        np.testing.assert_allclose(results["double"], np.exp(y), 2**-51, 5e-324)
    np.testing.assert_allclose(results["single"], exact, 2**-22, 2**-149)
    np.testing.assert_allclose(results["fast"], exact, 1e-5, 2**-126)
    assert results["fast"][0] == 1
    assert results["fast"][3] == 0
    for name, tail in zip(function.outputs, function(x=x[100_000:100_003], y=y[100_000:100_003])):
        np.testing.assert_array_equal(tail, results[name][100_000:100_003])


@pytest.mark.parametrize("schedule", [IN_VECTORS, ""], ids=["vectors", "scalars"])
def test_16_bit_floats_round_as_ieee_says(load, schedule):
    body = """arg narrow : f16[n]
        arg direct : f16[n]
        wide[i] = f32(h[i])
        narrow[i] = x[i]
        direct[i] = d[i]
        brain[i] = f32(bf16(x[i]))"""
    h = np.tile(np.arange(1 << 16, dtype="u2").view("f2"), 3)
    # Each value's tie with the next, and what lies just beside that.
    nudge = np.repeat([-1, 0, 1], 1 << 16)
    with np.errstate(all="ignore"):
        ties = (h.astype("f8") + np.minimum(np.roll(h, -1).astype("f8"), 65536)) / 2
        x, d = (ties * (1 + nudge * 2.0**-23)).astype("f4"), ties * (1 + nudge * 2.0**-40)
        function = load(body, schedule)
        results = dict(zip(function.outputs, function(h=h, x=x, d=d)))
        np.testing.assert_array_equal(results["wide"], h.astype("f4"))
        np.testing.assert_array_equal(results["narrow"], x.astype("f2"))
        np.testing.assert_array_equal(results["direct"], d.astype("f2"))
        fraction, exponent = np.frexp(x.astype("f8"))
        np.testing.assert_array_equal(results["brain"], np.ldexp(np.rint(fraction * 256), exponent - 8))


def test_faults_in_the_data_are_refused(load):
    function = load("arg a : i32[m]\nout[i] = a[p[i]] // q[i]")
    a, p, q = np.arange(5, dtype="i4"), np.full(999, 4, "i4"), np.ones(999, "i4")
    assert (function(a=a, p=p, q=q) == 4).all()
    with pytest.raises(polyc.RefusedError, match="'a' is out of range: the index is 4, and the extent is 0"):
        function(a=a[:0], p=p, q=q)
    q[700] = 0
    with pytest.raises(polyc.RefusedError, match="division by zero"):
        function(a=a, p=p, q=q)


def test_atomic_updates_from_all_cores_are_kept(load):
    body = """arg counts : i32[2]
        arg sums : f64[2]
        counts[i % 2] = counts[i % 2] + 1 {atomic}
        sums[i % 2] = sums[i % 2] + 0.5 {atomic}"""
    counts, sums = np.zeros(2, "i4"), np.zeros(2)
    load(body, 'split_iname("i", 64, outer_tag="g.0")')(counts=counts, sums=sums, n=2_000_000)
    assert (counts.tolist(), sums.tolist()) == ([1_000_000] * 2, [500_000] * 2)


def test_arrays_too_large_for_a_stack_work(load):
    body = """arg a : i32[n, 4096]
        for i
            <> row[j] = a[i, j] {id=fill}
            ... lbarrier {id=wait, dep=fill}
            out[i, k] = row[4095 - k] {dep=wait}
        end"""
    schedule = 'split_iname("i", 1024, outer_tag="g.0", inner_tag="l.0")'
    function = load(body, schedule, "[i, j, k] : 0 <= i < n and 0 <= j, k < 4096")
    a = random.integers(99, size=(1030, 4096), dtype="i4")
    np.testing.assert_array_equal(function(a=a), a[:, ::-1])


def test_names_that_c_has_a_use_for_are_legal(load):
    body = "arg f32x8 : f32[n]\nfault[i] = maximum(f32x8[i], f32_max[int64_t[i]]) + free + k_run_block + NULL"
    values = np.arange(40, dtype="f4")
    places = np.arange(40, dtype="i4")[::-1].copy()
    assert_equals_ref(load(body), f32x8=values, f32_max=values, int64_t=places, free=1, k_run_block=2, NULL=3)


def test_a_schedule_can_be_for_one_device(tmp_path, program):
    path = tmp_path / "k.knl"
    path.write_text("""kernel k
        domain { [i] : 0 <= i < n }
        arg a : f32[n]
        a[i] = 2 * a[i]
    end
    schedule cores for k
        when device == "cpu"
        split_iname("i", vector_bytes // 4, inner_tag="vec")
    end
    schedule threads for k
        when device == "cuda"
        split_iname("i", 32, outer_tag="g.0", inner_tag="l.0")
    end
    """)
    function, a = polyc.load(path), np.ones(9, "f4")
    chosen = [each.schedule_for(a=a) for each in (function, function.on("cpu"), function.on("emu"))]
    assert chosen == ["cores", "cores", "threads"]
    assert "_at(a[" in function.compile("c")
    assert "threadIdx" in function.compile()
    assert polyc.load(path, schedule="cores").on("ref")(a=a)[0] == 2
    with pytest.raises(polyc.RefusedError, match='needs device == "cpu"'):
        polyc.load(path, schedule="cores").on("emu")(a=a)

    def check(*words):
        return subprocess.run([program, "check", path, *words], capture_output=True, text=True, check=True).stdout

    assert "on cpu\nk [threads]: ok" in check("--param", "n=9")
    assert "[threads]: skipped: it is for cuda\n1 passed, 0 failed, 1 skipped" in check("--device", "cpu")
    path.write_text(path.read_text().replace('"cuda"', '"gpu"'))
    with pytest.raises(polyc.RefusedError, match='never "gpu"'):
        polyc.load(path).compile()


def run_python(script, build_dir, *words, **environment):
    environment = {**os.environ, "PYTHONPATH": str(build_dir / "python"), **environment}
    command = [sys.executable, "-c", "import os, sys, numpy, polyc\n" + script, *words]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=100).stdout


def test_threads_start_and_survive_unloading_and_a_fork(write, build_dir):
    script = """
def run():
    return polyc.load(sys.argv[1])(a=numpy.ones(999, "f4")).sum()
before = len(os.listdir("/proc/self/task"))
print(run(), run(), len(os.listdir("/proc/self/task")) - before, flush=True)
if os.fork() == 0:
    print(run(), flush=True)
    os._exit(0)
os.wait()
"""
    output = run_python(script, build_dir, write("out[i] = 2 * a[i]"), OMP_NUM_THREADS="3", POLYC_CC="gcc")
    assert output == "1998.0 1998.0 2\n1998.0\n"


def test_a_second_process_builds_nothing(write, build_dir, tmp_path):
    compiler, log = tmp_path / "logging cc", tmp_path / "log"
    compiler.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\nexec gcc "$@"\n')
    compiler.chmod(0o700)
    script = "print(polyc.load(sys.argv[1])(a=numpy.float32([4]))[0])"
    environment = {"POLYC_CC": str(compiler), "POLYC_CACHE_DIR": str(tmp_path / "cache")}
    for _ in range(2):
        assert run_python(script, build_dir, write("out[i] = 2 * a[i]"), **environment) == "8.0\n"
    assert log.read_text().count("-shared") == 1


@pytest.mark.parametrize("options", [["-O2", "-fopenmp"], ["-Wno-unknown-pragmas"]], ids=["threads", "plain"])
def test_the_text_builds_by_itself_with_no_warning(load, tmp_path, options):
    text = load("arg a : f32[n]\narg out : f32[n]\nout[i] = exp(a[i]) + 1").compile("c")
    text += "int main(void) { float a[99] = {0}, out[99]; return k_kernel(a, out, 99) || out[0] + out[98] != 4; }\n"
    (tmp_path / "k.c").write_text(text)
    command = ["gcc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-Wno-psabi", *options, "k.c", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    subprocess.run(tmp_path / "a.out", check=True)
