"""Split reductions, reductions over blocks and over tuples, and scans."""

import random

import numpy as np
import pytest

import polyc

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
on_each_device = pytest.mark.parametrize("device", ["emu", "cpu", pytest.param("cuda", marks=needs_gpu)])

ROWS = "domain { [r] : 0 <= r < m }\ndomain { [k] : 0 <= k < n }\n"
TRIANGLE = "domain { [r] : 0 <= r < m }\ndomain { [i] : 0 <= i < n }\ndomain { [j] : 0 <= j <= i }\n"
WELFORD = """
    reduction welford(n1, mean1, m1, n2, mean2, m2) := (
        n1 + n2, mean1 + (mean2 - mean1) * n2 / (n1 + n2), m1 + m2 + (mean2 - mean1)**2 * n1 * n2 / (n1 + n2)
    ) {identity=(0, 0, 0), commutative}
    <> count, mean[r], spread[r] = welford(k, 1.0, a[r, k], 0.0)
"""
SOFTMAX = """
    rescaled(s, own, other) := s if own >= other else s * exp(own - other)
    reduction online(m1, s1, m2, s2) := (maximum(m1, m2), rescaled(s1, m1, m2) + rescaled(s2, m2, m1)) \\
        {identity=(-inf, 0), commutative}
    top[r], total[r] = online(k, a[r, k], 1)
"""
# Composes the maps x -> p * x + q, which does not commute.
AFFINE = "reduction compose(p1, q1, p2, q2) := (p1 * p2, q1 * p2 + q2) {identity=(1, 0)}\n"
HORNER = ROWS + AFFINE + "arg a : u32[m, n]\n<> power, out[r] = compose(k, u32(3), a[r, k])"


def load(body, schedule=""):
    return polyc.load_text(f"kernel k\n{body}\nend\nschedule s for k\n{schedule}\nend\n")


def integers(*shape, dtype="i4"):
    return np.random.default_rng(0).integers(0, 50, shape).astype(dtype)


def assert_as_unscheduled(body, schedule, device, **arguments):
    expected = load(body).on("ref")(**arguments)
    np.testing.assert_equal(load(body, schedule).on(device)(**arguments), expected, err_msg=f"{body}\n{schedule}")


def assert_refused(body, schedule, words):
    with pytest.raises(polyc.RefusedError, match=words):
        load(body, schedule).compile()


OVER_BLOCKS = 'distribute("k", [(None, "g.0"), (2, "unr"), (32, "l.0")])\nrealize_reduction()'


@on_each_device
@pytest.mark.parametrize(
    ("instructions", "schedule"),
    [
        ("out[r] = sum(k, a[r, k])", 'tag_inames("r:g.1")\n' + OVER_BLOCKS),
        ("low[r] = min(k, a[r, k])\nhigh[r], at[r] = argmax(k, a[r, k], k)", 'tag_inames("r:g.1")\n' + OVER_BLOCKS),
        ("out = sum((r, k), a[r, k])", 'tag_inames("r:g.1")\n' + OVER_BLOCKS),
        ("out[r] = sum(k, a[r, k])", 'split_iname("k", 8, outer_tag="g.0")\nrealize_reduction()'),
        ("<> top = max(k, a[r, k])\nout[r] = sum(k, top - a[r, k])", 'tag_inames("r:g.1")\n' + OVER_BLOCKS),
        (
            "v[r], at[r] = argmin(k, a[r, k], k)",
            'split_iname("k", 8, inner_tag="l.0")\nsplit_reduction_outward("k_inner")',
        ),
        ("<> t = a[r, k] + 1\nout[r] = sum(k, t * t)", 'split_iname("k", 4)\nsplit_reduction_inward("k_outer")'),
        ("out = sum((r, k), a[r, k] * sum(k, a[r, k]))", 'split_reduction_outward("k", within="writes:out")'),
    ],
)
def test_a_split_reduction_keeps_its_result(device, instructions, schedule):
    for n in 0, 200:
        assert_as_unscheduled(ROWS + "arg a : i32[m, n]\n" + instructions, schedule, device, a=integers(3, n))


def test_independent_reductions_share_their_second_launch():
    body = ROWS + "arg a : f32[m, n]\nlow[r] = min(k, a[r, k])\nhigh[r] = max(k, a[r, k])"
    assert load(body, 'tag_inames("r:g.1")\n' + OVER_BLOCKS).compile().count("__global__") == 2


@on_each_device
@pytest.mark.parametrize(
    "schedule",
    [
        'split_iname("k", 8, inner_tag="l.0")\nsplit_iname("r", 3, outer_tag="g.0", inner_tag="l.1")',
        'split_iname("k", 96, inner_tag="l.0")\ntag_inames("r:g.0")',
        'split_iname("k", 5, inner_tag="l.1")\nsplit_iname("r", 2, outer_tag="g.0", inner_tag="l.0")',
        'tag_inames("r:g.1")\n' + OVER_BLOCKS,
    ],
)
def test_welford_and_online_softmax(device, schedule):
    a = np.random.default_rng(1).normal(100, 3, (4, 70)).astype("f4")
    function = load(ROWS + "arg a : f32[m, n]" + WELFORD + SOFTMAX, schedule)
    exact = a.astype("f8")
    expected = exact.mean(1), 70 * exact.var(1), exact.max(1), np.exp(exact - exact.max(1)[:, None]).sum(1)
    for results in function.on(device)(a=a), function.on("ref")(a=a):
        assert {result.dtype for result in results} == {a.dtype}
        np.testing.assert_allclose(results, expected, 1e-4)


@on_each_device
def test_a_reduction_that_does_not_commute_keeps_its_order(device):
    a = integers(2, 100, dtype="u4")
    expected = [sum(int(value) * 3**place for place, value in enumerate(row[::-1])) % 2**32 for row in a]
    for schedule in (
        'assume("n <= 256")\nsplit_iname("k", 4, outer_tag="l.0")',
        'split_iname("k", 8, inner_tag="l.0")\nsplit_reduction_inward("k_inner")',
        'split_iname("k", 8, outer_tag="g.0", inner_tag="l.0")\nrealize_reduction()',
    ):
        assert load(HORNER, schedule).on(device)(a=a).tolist() == expected


@pytest.mark.parametrize(
    "schedule",
    [
        'split_iname("k", 8, inner_tag="l.0")',
        'split_iname("k", 8)\nprioritize_loops("k_inner, k_outer")',
        'split_iname("k", 8)\nsplit_reduction_outward("k_inner")',
    ],
)
def test_its_order_cannot_be_changed(schedule):
    assert_refused(HORNER, schedule, "change.? the order")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("reduction f(a, b) := a + b", "needs an identity"),
        ("reduction f(a, b, c) := a + b {identity=0}", "takes two tuples"),
        ("reduction sum(a, b) := a + b {identity=0}", "is built in"),
        ("reduction f(a, b) := a + b + x[0] {identity=0}\nout = f(k, 1)", "only use its own parameters"),
        ("reduction f(a, b) := f(k, a) {identity=0}\nout = f(k, 1)", "uses itself"),
        (AFFINE + "out = compose(k, 1, 2)", "has two results"),
        (AFFINE + "x, y, z = compose(k, 1, 2)", "has 2 results, not 3"),
    ],
)
def test_a_malformed_reduction_is_refused(line, words):
    assert_refused(ROWS + line, "", words)


SCANS = [
    TRIANGLE + "out[r, i] = sum(j, a[r, j])",
    TRIANGLE.replace("j <= i", "j < i") + "out[r, i] = max(j, a[r, j] - j)",
    TRIANGLE.replace("0 <= i < n", "1 <= i and 2*i < n").replace("<= i }", "<= 2*i }") + "out[r, i] = sum(j, a[r, j])",
    TRIANGLE + "best[r, i], at[r, i] = argmax(j, a[r, j], j)",
    TRIANGLE + "out[r, i] = sum(j, a[r, j]) - min(j, a[r, j]) if i % 3 != 1 else 0",
    TRIANGLE + "out[r, i], <> flag = reduce(segmented(sum), j, a[r, j], a[r, j] % 7 == 0)",
    TRIANGLE + AFFINE + "<> power, out[r, i] = compose(j, u32(3), u32(a[r, j]))",
    TRIANGLE + "domain { [k] : 0 <= k < 2 }\nout[r, i] = sum(j, sum(k, a[r, j] + k))",
]


def random_scan_schedule(dice):
    levels = [(None, "for")]
    rows = dice.choice(["", 'tag_inames("r:g.0")', 'split_iname("r", 2, outer_tag="g.0", inner_tag="l.2")'])
    if dice.random() < 0.2:
        levels.append((dice.choice([2, 3]), "l.1"))
    if dice.random() < 0.85:
        levels.append((dice.choice([2, 5, 8, 32, 40, 64]), "l.0"))
    if dice.random() < 0.6:
        levels.append((dice.choice([2, 4]), dice.choice(["for", "unr", "ilp", "vec"])))
    return f'{rows}\ndistribute("i", {levels})\nrealize_reduction(force_scan=True)'


@on_each_device
@pytest.mark.parametrize("seed", range(2 * len(SCANS)))
def test_random_scans(device, seed):
    dice = random.Random(seed)
    body = "arg a : i32[m, n]\n" + SCANS[seed % len(SCANS)]
    assert_as_unscheduled(body, random_scan_schedule(dice), device, a=integers(3, dice.choice([7, 65, 300])))


def test_a_scan_has_no_loop_over_the_reduction():
    body = "arg a : f32[m, n]\n" + SCANS[0]
    assert "int j" in load(body).compile()
    assert "int j" not in load(body, "realize_reduction(automagic_scans_ok=True)").compile()


def test_a_scan_within_rows_that_data_bounds():
    body = """
        domain { [r] : 0 <= r < m }
        domain { [i] : first <= i < last }
        domain { [j] : first <= j <= i }
        arg a : i32[n]
        arg out : i32[n]
        for r
            <> first = starts[r]
            <> last = starts[r + 1]
            out[i] = sum(j, a[j])
        end
    """
    arguments = {"a": integers(9), "starts": np.array([0, 4, 4, 9], "i4")}
    assert_as_unscheduled(body, "realize_reduction(force_scan=True)", "emu", **arguments)


SCAN = "realize_reduction(force_scan=True)"


@pytest.mark.parametrize(
    ("body", "schedule", "words"),
    [
        (TRIANGLE + "out[r, i] = sum(j, a[r, j] * i)", SCAN, "depend on 'i'"),
        (TRIANGLE + "<> t = a[r, i]\nout[r, i] = sum(j, a[r, j] * t)", SCAN, "depend on 'i'"),
        (TRIANGLE.replace("0 <= j", "0, i - 3 <= j") + "out[r, i] = sum(j, a[r, j])", SCAN, "loses values"),
        (TRIANGLE + "a[r, i] = sum(j, a[r, j])", SCAN, "order of accesses to 'a'"),
        (SCANS[0], 'split_iname("i", 8, inner_tag="g.0")\n' + SCAN, "tagged g.0, but is not the outermost"),
        (SCANS[0], SCAN + '\nsplit_iname("i", 8, inner_tag="l.0")', "more than one thread"),
        (SCANS[0], SCAN + '\nsplit_iname("i", 8)\nprioritize_loops("i_inner, i_outer")', "changes the order"),
        (SCANS[0], 'split_iname("i", 8, inner_tag="l.0")\n' + SCAN + '\nuntag_inames("i_inner")', "no longer run"),
        (SCANS[0], 'split_reduction_inward("i")', "no reduction is over 'i'"),
    ],
)
def test_what_is_no_scan_is_refused(body, schedule, words):
    assert_refused("arg a : f32[m, n]\n" + body, schedule, words)


@on_each_device
@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 1), "f4"), ((9, 37), "i8"), ((2, 5000), "f4"), ((2, 3, 2051), "i4"), ((2, 33001), "i4")]
)
def test_the_shipped_scan(device, shape, dtype):
    x = integers(*shape, dtype=dtype)
    np.testing.assert_array_equal(polyc.load(polyc.KERNELS / "scan.knl").on(device)(x=x), x.cumsum(-1))
