"""Loops that data bounds, and loops with strides. Plain Python says which iterations each one has."""

import subprocess

import numpy as np
import pytest

import polyc

pytestmark = pytest.mark.filterwarnings("ignore")

DEVICES = ["ref", "cpu", "emu"]
DTYPES = {"i8": "i1", "u16": "u2", "i32": "i4", "u32": "u4", "i64": "i8"}
BILLION = 10**9


@pytest.fixture
def load(tmp_path):
    def load_text(body, schedule=()):
        path = tmp_path / "loop.knl"
        path.write_text(f"kernel loop\n{body}\nend\nschedule s for loop\n" + "\n".join(schedule) + "\nend\n")
        return polyc.load(path)

    return load_text


def ragged(domain, dtype, value="i64(k)"):
    return f"""
        domain {{ [i] : 0 <= i < n }}
        domain {{ [k] : {domain} }}
        arg first : {dtype}[n]
        arg last : {dtype}[n]
        for i
            <> lo = first[i]
            <> hi = last[i]
            count[i] = sum(k, i64(1))
            total[i] = sum(k, {value})
        end"""


# The iterations of each domain.
DOMAINS = {
    "lo <= k < hi": range,
    "lo < k <= hi": lambda lo, hi: range(lo + 1, hi + 1),
    "lo <= 2k < hi": lambda lo, hi: range((lo + 1) // 2, (hi + 1) // 2),
    "0 <= k < hi - lo": lambda lo, hi: range(hi - lo),
    "lo - 2 <= k < hi + 2": lambda lo, hi: range(lo - 2, hi + 2),
    "lo <= -k < hi": lambda lo, hi: range(1 - hi, 1 - lo),
    "lo <= k < hi and (k - lo) mod 3 = 1": lambda lo, hi: range(lo + 1, hi, 3),
}
SCHEDULES = {
    "plain": [],
    "warp": ['tag_inames("i:g.0")', 'split_iname("k", 32, inner_tag="l.0")'],
    "thirds": ['split_iname("k", 3, slabs=(1, 1))'],
    "teams": ['split_iname("i", 2, outer_tag="g.0", inner_tag="l.1")', 'split_iname("k", 3, inner_tag="l.0")'],
    "unrolled": ['distribute("k", [(None, "for"), (3, "unr"), (4, "vec")])'],
}


def wrapped(number):
    return (number + 2**63) % 2**64 - 2**63


def check_at_the_ends(load, device, domain, dtype, schedule):
    low, high = int(np.iinfo(DTYPES[dtype]).min), int(np.iinfo(DTYPES[dtype]).max)
    pairs = [(high, low), (high, high), (low, low), (high, 0), (3, 70), (low + 1, low), (high, high - 1)]
    pairs += [(high - length, high) for length in (1, 3, 40)] + [(low, low + length) for length in (1, 2, 40)]
    first, last = (np.array(ends, DTYPES[dtype]) for ends in zip(*pairs))
    got = load(ragged(domain, dtype), SCHEDULES[schedule]).on(device)(first=first, last=last)
    loops = [DOMAINS[domain](*pair) for pair in pairs]
    assert [part.tolist() for part in got] == [[len(loop) for loop in loops], [wrapped(sum(loop)) for loop in loops]]


def cases():
    """Each domain meets each type and each schedule, though not in all combinations."""
    for row, domain in enumerate(DOMAINS):
        for column, dtype in enumerate(DTYPES):
            yield domain, dtype, list(SCHEDULES)[(row + column) % len(SCHEDULES)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("domain", "dtype", "schedule"), list(cases()))
def test_data_bounds_at_the_ends_of_their_type(load, device, domain, dtype, schedule):
    check_at_the_ends(load, device, domain, dtype, schedule)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["i32", "i64"])
def test_a_subscript_does_not_wrap_into_range(load, device, dtype):
    kernel = load(ragged("lo <= k < hi", dtype, "a[4 * k]") + "\narg a : i64[8]").on(device)
    start = np.array([2 ** (int(dtype[1:]) - 2)], DTYPES[dtype])
    assert kernel(first=start * 0, last=start * 0 + 2, a=np.arange(8))[1] == 4
    with pytest.raises(polyc.RefusedError, match="out of range"):
        kernel(first=start, last=start + 1, a=np.arange(8))


def compile_text(program, tmp_path, *options):
    return subprocess.run(
        [program, "compile", tmp_path / "loop.knl", *options], check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("schedule", ["plain", "warp", "teams"])
def test_the_inner_loop_of_a_sparse_row_stays_narrow(load, program, tmp_path, schedule):
    load(ragged("lo <= k < hi", "i32", "k"), SCHEDULES[schedule])
    text = compile_text(program, tmp_path)
    assert "for (int k" in text
    assert "checked" not in text


def test_wide_indices_and_checks_build_for_a_gpu(load, program, tmp_path):
    load(ragged("lo <= k <= hi", "i64", "f32(k ^ 1) + f32(k)"), SCHEDULES["teams"])
    assert "__int128_t" in compile_text(program, tmp_path)
    done = subprocess.run([program, "compile", tmp_path / "loop.knl", "--emit", "ptx"], capture_output=True, text=True)
    if done.returncode == 3:
        pytest.skip(done.stderr)
    assert "trap;" in done.stdout, done.stderr


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "schedule"), [("i64", "plain"), ("u32", "teams"), ("i64", "unrolled")])
def test_an_iname_keeps_its_value_or_is_refused(load, device, dtype, schedule):
    def total(value, start):
        kernel = load(ragged("lo <= k < hi", dtype, value), SCHEDULES[schedule]).on(device)
        return kernel(first=np.array([start], DTYPES[dtype]), last=np.array([start + 2], DTYPES[dtype]))[1][0]

    assert total("i64(k ^ 1)", 2**31 - 2) == 2**32 - 3
    with pytest.raises(polyc.RefusedError, match=r"the iname 'k' .* write i64\(k\)"):
        total("i64(k ^ 1)", 2**31 - 1)
    assert total("f64(k)", 3 * BILLION) == 6 * BILLION + 1
    assert total("i64(u32(k))", 3 * BILLION) == 6 * BILLION + 1
    assert total("i64(i32(i64(k)))", 3 * BILLION) == 6 * BILLION + 1 - 2**33


@pytest.mark.parametrize("device", DEVICES)
def test_an_argmax_over_a_row_with_wide_offsets_is_i32(load, device):
    body = "domain { [k] : lo <= k < hi }\n<> lo = ends[0]\n<> hi = ends[1]\nbest, at = argmax(k, a[k], k)"
    at = load(body + "\narg a : f32[n]").on(device)(ends=np.array([1, 4]), a=np.array([9, 1, 5, 2, 9], "f4"))
    assert [(part.dtype, part) for part in at if part.dtype.kind == "i"] == [(np.int32, 2)]


# Each would take 10**12 steps, or more, if it visited every value. The function gives the values of t in row i.
STRIDED = {
    "t mod D = 7": lambda i, p, s: range(7, 1000 * BILLION, BILLION),
    "(t - 3i) mod D = 0": lambda i, p, s: range(3 * i, 1000 * BILLION, BILLION),
    "(t + p) mod D = 0": lambda i, p, s: range(-p % BILLION, 1000 * BILLION, BILLION),
    "(t - s) mod D = 0": lambda i, p, s: range(s % BILLION, 1000 * BILLION, BILLION),
    "(3t - i) mod D = 0": lambda i, p, s: range(i * pow(3, -1, BILLION) % BILLION, 1000 * BILLION, BILLION),
    "t mod 512 = 0 and t mod 1953125 = 0": lambda i, p, s: range(0, 1000 * BILLION, BILLION),
    "(t mod D = 0 or t mod D = 500000000)": lambda i, p, s: range(0, 1000 * BILLION, BILLION // 2),
}


@pytest.mark.parametrize(
    ("device", "schedule"),
    [("ref", []), ("cpu", []), ("emu", []), ("cpu", ["auto_schedule()"]), ("emu", ["auto_schedule()"])],
)
@pytest.mark.parametrize("condition", STRIDED)
def test_a_strided_loop_takes_steps(load, device, schedule, condition):
    kernel = load(
        f"""
        domain {{ [i, j] : 0 <= i < 3 and 0 <= j < 2 }}
        domain {{ [t] : 0 <= t < {BILLION} * n and {condition.replace("D", str(BILLION))} }}
        arg n : i32
        arg p : i32
        arg out : i64[3, 2 * n]
        for i
            <> s = shifts[i]
            for t
                <> twice = sum(j, i64(t))
                out[i, t // {BILLION // 2}] = twice + 1
            end
        end""",
        schedule,
    )
    shifts = np.array([5, -(2**31), 2**31 - 1], "i4")
    wanted = np.zeros((3, 2000), "i8")
    for i, shift in enumerate(shifts.tolist()):
        for t in STRIDED[condition](i, 12, shift):
            wanted[i, t // (BILLION // 2)] = 2 * t + 1
    got = np.zeros_like(wanted)
    kernel.on(device)(shifts=shifts, n=1000, p=12, out=got)
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("device", DEVICES)
def test_the_host_takes_steps_too(load, device):
    body = f"""
        domain {{ [t, i] : 0 <= t < {BILLION} * n and t mod {BILLION} = 3 and 0 <= i < 4 }}
        arg a : i64[4]
        for t
            a[i] = a[i] + t {{id=add}}
            ... gbarrier {{dep=add}}
        end"""
    a = np.zeros(4, "i8")
    load(body, ['tag_inames("i:g.0")']).on(device)(a=a, n=20)
    assert a.tolist() == [sum(range(3, 20 * BILLION, BILLION))] * 4


@pytest.mark.parametrize("device", ["cpu", "emu"])
def test_a_double_buffered_copy_in_a_vector_loop(load, device):
    schedule = ['split_iname("k", 2)', 'add_prefetch("b", [])', 'double_buffer("b_fetch", "k_inner")']
    schedule += ['split_iname("k_inner", 2, inner_tag="vec")']
    b = np.arange(7, dtype="i4")
    got = load("domain { [k] : 0 <= k < m }\narg b : i32[m]\no[k] = b[k]", schedule).on(device)(b=b)
    np.testing.assert_array_equal(got, b)
