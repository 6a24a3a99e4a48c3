"""`polyc check`."""

import re
from pathlib import Path

import numpy as np
import pytest


def test_every_schedule_is_checked(polyc):
    lines = polyc.check("twice").stdout.splitlines()
    assert re.fullmatch(r"twice \[blocks\]: ok at \d+ sizes on emu", lines[0])
    assert lines[1].startswith("twice [unrolled]: ok")
    assert lines[2:] == ["2 passed, 0 failed"]


def test_given_sizes_are_kept(polyc):
    done = polyc.check("twice", "--schedule", "blocks", "--param", "n=40", "--type", "a=i16", "--seed", "5")
    assert done.stdout == "twice [blocks]: ok at 1 size on emu\n1 passed, 0 failed\n"


def test_an_illegal_schedule_fails_with_its_refusal(polyc):
    done = polyc.check("recurrence", status=1)
    assert "[racing]: REFUSED" in done.stdout
    assert re.search(r"error: .*prefix", done.stderr)


def test_assumptions_are_met_or_the_schedule_is_not_checked(polyc):
    lines = polyc.check("choosy", status=1).stdout.splitlines()
    assert lines[0].startswith("choosy [whole_tiles]: ok")
    assert lines[1].startswith("choosy [huge]: NOT CHECKED")
    assert lines[2] == "1 passed, 0 failed, 1 not checked"


def test_subscripts_get_data_that_is_in_range(polyc):
    assert re.match(r"gather \[auto\]: ok at \d+ sizes on emu\n", polyc.check("gather").stdout)


def test_a_kernel_that_takes_no_random_data_is_not_checked(polyc):
    done = polyc.check("gather_far", status=1)
    assert "NOT CHECKED" in done.stdout
    assert "table" in done.stderr


def test_ref_is_not_compared_with_itself(polyc, kernels):
    assert "'ref'" in polyc("check", kernels, "--device", "ref", status=2).stderr


def test_a_kernel_with_no_schedule_is_checked_as_the_device_would_run_it(polyc):
    Path("k.knl").write_text("kernel k\ndomain { [i] : 0 <= i < n }\narg a : f32[n]\nout[i] = 2 * a[i]\nend\n")
    words = ("check", "k.knl", "--param", "n=300", "--device")
    assert polyc(*words, "emu").stdout.startswith("k [auto]: ok")
    assert polyc(*words, "emu", "--schedule", "none").stdout.startswith("k [none]: ok")
    assert polyc(*words, "cpu").stdout.startswith("k [none]: ok")


# A state grows by exponentials, and is read out by a sum that cancels. `skewed` breaks buffer_array's promise.
SCAN = """
kernel selective_scan
    domain { [b, d, t] : 0 <= b < batch and 0 <= d < dim and 0 <= t < n }
    domain { [s0, s, s2] : 0 <= s0, s, s2 < 16 }
    type T in f16, bf16, f32
    arg u : T[batch, dim, n]
    arg dt : T[batch, dim, n]
    arg A : f32[dim, 16]
    arg B : T[batch, 16, n]
    arg C : T[batch, 16, n]
    arg D : f32[dim]
    arg y : T[batch, dim, n]
    temp state : f32[16]

    for b, d
        state[s0] = 0 {id=clear}
        for t
            state[s] = (fast_exp(dt[b, d, t] * A[d, s]) * state[s]
                        + dt[b, d, t] * u[b, d, t] * B[b, s, t]) {id=step, dep=clear}
            y[b, d, t] = sum(s2, state[s2] * C[b, s2, t]) + D[d] * u[b, d, t] {dep=step}
        end
    end
end
schedule plain for selective_scan
end
schedule skewed for selective_scan
    buffer_array("y", [], init_expression="0", store_expression="buffer * 1.0003")
end
"""


def test_amplified_rounding_is_not_wrong_but_a_small_error_is(polyc):
    Path("k.knl").write_text(SCAN)
    sizes = ("--param", "batch=1", "--param", "dim=48", "--param", "n=32", "--seed", "4")
    plain, skewed, _ = polyc("check", "k.knl", "--device", "cpu", *sizes, status=1).stdout.splitlines()
    assert plain.startswith("selective_scan [plain]: ok at 1 size on cpu")
    assert skewed.startswith("selective_scan [skewed]: WRONG")


SUMS = """
kernel sums
    domain { [i, k] : 0 <= i < n and 0 <= k < m }
    arg a : T[n, m]
    out[i] = sum(k, a[i, k])
end
schedule threads for sums
    split_iname("k", 32, inner_tag="l.0")
end
schedule skewed for sums
    buffer_array("out", [], init_expression="0", store_expression="STORED")
end
"""


@pytest.mark.parametrize(
    ("dtype", "stored"),
    [
        ("f32", "buffer * 1.0003"),
        ("f32", "buffer + 1"),
        ("f64", "buffer * 1.000000001"),
        ("i32", "buffer + 1"),
    ],
)
def test_a_small_error_in_a_long_sum_is_caught(polyc, dtype, stored):
    Path("k.knl").write_text(SUMS.replace("STORED", stored))
    done = polyc(
        "check", "k.knl", "--device", "emu", "--type", f"T={dtype}", "--param", "n=3", "--param", "m=4096", status=1
    )
    assert re.match(r"sums \[threads\]: ok at 1 size on emu\nsums \[skewed\]: WRONG", done.stdout)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_a_sum_that_cancels_excuses_only_itself(polyc, dtype):
    Path("k.knl").write_text(SUMS.replace("STORED", "buffer * 1.0003"))
    a = np.ones((5, 200), dtype)
    a[0, :100] = np.exp(np.random.default_rng(0).uniform(0, 11, 100))
    a[0, 100:] = -a[0, :100]
    a[1:] /= 1024
    np.save("a.npy", a)
    threads, skewed, _ = polyc("check", "k.knl", "--device", "emu", "--in", "a=a.npy", status=1).stdout.splitlines()
    assert threads == "sums [threads]: ok at 1 size on emu; the kernel amplifies rounding at 1"
    assert re.search(r"WRONG: out\[1\] .*\(4 of 5 values", skewed)


SCATTERED_SUM = """
kernel scattered_sum
    domain { [t, d] : 0 <= t < tokens and 0 <= d < dim }
    arg ids : i64[tokens]
    arg terms : T[tokens, dim]
    arg sums : T[rows, dim]
    sums[ids[t], d] = sums[ids[t], d] + terms[t, d] {atomic}
    doubled[t, d] = 2 * terms[t, d]
end
schedule threads for scattered_sum
    split_iname("t", 64, inner_tag="l.0")
end
schedule skewed for scattered_sum
    split_iname("t", 64, inner_tag="l.0")
    buffer_array("doubled", [], init_expression="0", store_expression="buffer * 1.1")
end
"""


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_the_order_of_narrow_atomic_sums_excuses_only_them(polyc, dtype):
    Path("k.knl").write_text(SCATTERED_SUM)
    sizes = ("--param", "tokens=2047", "--param", "dim=5", "--param", "rows=7")
    done = polyc("check", "k.knl", "--device", "emu", "--type", f"T={dtype}", *sizes, status=1)
    threads, skewed, _ = done.stdout.splitlines()
    assert threads == "scattered_sum [threads]: ok at 1 size on emu; the kernel amplifies rounding at 1"
    assert "WRONG: doubled[" in skewed


def test_a_missing_type_is_not_blamed_on_auto_schedule(polyc):
    Path("k.knl").write_text("kernel k\n    domain { [i] : 0 <= i < n }\n    total = sum(i, a[i])\nend\n")
    errors = polyc("schedule", "k.knl", status=1).stderr
    assert "the type of 'a' is not known" in errors
    assert "warning" not in errors


def test_given_data_are_used_and_give_sizes_and_types(polyc):
    Path("k.knl").write_text(SUMS.replace("STORED", "minimum(buffer, 1000000)"))
    np.save("a.npy", np.full((1001, 2), 600000, "i8"))
    done = polyc("check", "k.knl", "--device", "emu", "--in", "a=a.npy", status=1)
    assert "[threads]: ok at 1 size" in done.stdout
    assert "[skewed]: WRONG: out[0] is 1000000, expected 1200000 (1001 of 1001" in done.stdout


def test_tiny_data_are_compared_at_their_own_scale(polyc):
    Path("k.knl").write_text(SUMS.replace("STORED", "buffer * 1.0003"))
    np.save("a.npy", np.full((3, 40), 1e-12, "f4"))
    done = polyc("check", "k.knl", "--device", "emu", "--in", "a=a.npy", status=1)
    assert re.match(r"sums \[threads\]: ok.*\nsums \[skewed\]: WRONG", done.stdout)


def test_given_data_that_do_not_fit_are_reported(polyc):
    np.save("a.npy", np.zeros((2, 2), "f4"))
    assert "'a'" in polyc.check("twice", "--in", "a=a.npy", status=1).stderr
    assert "no argument 'b'" in polyc.check("twice", "--in", "b=a.npy", status=1).stderr


def test_random_data_keep_a_promise_and_a_list_of_types(polyc):
    Path("k.knl").write_text("""
kernel scatter
    domain { [i] : 0 <= i < n }
    type T in bf16, f16
    arg at : i32[n]
    arg a : T[n]
    arg out : T[n]
    out[at[i]] = a[i]
end
schedule promised for scatter
    assume_distinct("out", "i")
    split_iname("i", 32, outer_tag="g.0", inner_tag="l.0")
end
""")
    words = ("check", "k.knl", "--device", "emu")
    assert "[promised]: ok" in polyc(*words, "--param", "n=70").stdout
    np.save("at.npy", np.int32([1, 1]))
    assert "assume_distinct does not hold" in polyc(*words, "--in", "at=at.npy", status=1).stderr
