"""Scans across blocks and backward, recurrences as scans, and what auto_schedule makes of both."""

import json

import numpy as np
import pytest

import polyc

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
GPU = pytest.param("cuda", marks=needs_gpu)

ROWS = "domain { [r] : 0 <= r < m }\ndomain { [i] : 0 <= i < n }\narg a : i32[m, n]\n"
UP = ROWS + "domain { [j] : 0 <= j <= i }\n"
DOWN = ROWS + "domain { [j] : i <= j < n }\n"
FROM_ONE = ROWS.replace("0 <= i", "1 <= i") + "assume n > 0\narg out : i32[m, n]\n"
COMPOSE = """
    reduction compose(p1, q1, p2, q2) := (p1 * p2, q1 * p2 + q2) {identity=(1, 0)}
    <> power, out[r, i] = compose(j, u32(3), u32(a[r, j]))
"""

ROW_PER_BLOCK = 'tag_inames("r:g.0")\ndistribute("i", [(None, "for"), (8, "l.0"), (2, "vec")])\n'
WARPS = """
    tag_inames("r:g.1")
    distribute("i", [(None, "g.0"), (2, "l.1"), (2, "unr"), (32, "l.0"), (2, "vec")], slabs=(0, 1))
"""
# So many blocks that their totals take several levels.
TINY_BLOCKS = 'tag_inames("r:l.0")\nfix_parameters(m=2)\ndistribute("i", [(None, "g.0"), (3, "l.1"), (2, "unr")])\n'
ROWS_IN_TURN = 'distribute("i", [(None, "g.0"), (32, "l.0")])\n'
SCAN = "realize_reduction(force_scan=True)"


def load(body, schedule=""):
    return polyc.load_text(f"kernel k\n{body}\nend\nschedule s for k\n{schedule}\nend\n")


def integers(*shape):
    return np.random.default_rng(0).integers(-20, 30, shape).astype("i4")


def assert_as_unscheduled(body, schedule, device, **arguments):
    expected = load(body).on("ref")(**{name: np.copy(value) for name, value in arguments.items()})
    np.testing.assert_equal(load(body, schedule).on(device)(**arguments), expected, err_msg=f"{body}\n{schedule}")


def in_rows(before, step, after=""):
    return f"{ROWS}for r\n{before} {{id=start}}\nfor i\nwith {{dep=start}}\n{step}\nend\nend\n{after}\nend"


RUNNING_SUM = in_rows("<i32> s = 5", "if i > 0\ns = s + a[r, i - 1] {id=add}\nend\nout[r, i] = s {dep=add}")
OFFSETS = in_rows(
    "<i32> s = 0",
    "out[r, i] = s {id=use}\nif a[r, i] > 0\ns = s + 1 {id=add, dep=use}\nend",
    "count[r] = s {dep=add}",
)
LINEAR = in_rows(
    "<u32> s = 1",
    "<> t = s * u32(a[r, i] | 1) {id=scale}\ns = t - 3 {id=add, dep=scale}\nout[r, i] = s + t {dep=add}",
)
SEGMENTS = in_rows(
    "<i32> s = 7",
    "if a[r, i] % 16 == 0\ns = -99 {id=cut}\nend\ns = maximum(s, a[r, i]) {id=add, dep=cut}\nout[r, i] = s {dep=add}",
)
PACKING = "arg out : i32[m, n]\n" + in_rows(
    "<i32> s = 0", "if a[r, i] > 0\nout[r, s] = a[r, i] {id=use}\ns = s + 1 {dep=use}\nend"
)
NEIGHBOURS = FROM_ONE + "out[r, 0] = 4 {id=start}\nout[r, i] = a[r, i] - out[r, i - 1] {dep=start}"
IN_PLACE_BACKWARD = FROM_ONE.replace("arg out : i32[m, n]", "") + "a[r, n - 1 - i] = a[r, n - 1 - i] + a[r, n - i]"
TURNED = 'affine_map_inames("i", "back", "back = n - 1 - i")\nrename_iname("back", "i")\n'

CASES = [
    (UP + "out[r, i] = sum(j, a[r, j])", WARPS + SCAN, "emu"),
    (UP + "best[r, i], at[r, i] = argmax(j, a[r, j], j)", TINY_BLOCKS + SCAN, "emu"),
    (DOWN + COMPOSE, WARPS + SCAN, "emu"),
    (DOWN + "out[r, i] = sum(j, a[r, j]) - min(j, a[r, j])", ROW_PER_BLOCK + SCAN, "cpu"),
    (UP + COMPOSE, ROWS_IN_TURN + SCAN, "cpu"),
    (RUNNING_SUM, WARPS + 'make_scan("s", "i")', "cpu"),
    (OFFSETS, WARPS + 'make_scan("s", "i")', "emu"),
    (LINEAR, TINY_BLOCKS + 'make_scan("s", "i")', "cpu"),
    (SEGMENTS, ROW_PER_BLOCK + 'make_scan("s", "i")', "cpu"),
    (NEIGHBOURS, WARPS + 'make_scan("out", "i")', "cpu"),
    (IN_PLACE_BACKWARD, TURNED + WARPS + 'make_scan("a", "i")', "cpu"),
]


@pytest.mark.parametrize(("body", "schedule", "device"), CASES, ids=range(len(CASES)))
@pytest.mark.parametrize("gpu", [None, GPU])
def test_a_scan_gives_the_loops_result(body, schedule, device, gpu):
    assert_as_unscheduled(body, schedule, gpu or device, a=integers(2, 300))


def floats(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype("f4")


def filter_of(step, declaration="<f32> s = 0"):
    return in_rows(declaration, step + " {id=add}\nout[r, i] = s {dep=add}").replace("a : i32", "a : f32")


def test_scales_that_overflow_together_do_not_spoil_zeros():
    a = np.zeros((1, 400), "f4")
    a[0, -3:] = 1
    assert_as_unscheduled(filter_of("s = 4 * s + a[r, i]"), WARPS + 'make_scan("s", "i")', "cpu", a=a)


def test_a_comparison_passes_over_nan_but_keeps_it():
    a = floats(2, 300)
    a[0, 70] = a[1, 0] = np.nan
    step = "if a[r, i] > s\ns = a[r, i] {id=add}\nend\nout[r, i] = s {dep=add}"
    body = in_rows("<f32> s = a[r, 0]", step).replace("a : i32[m, n]", "a : f32[m, n]\nassume n > 0")
    assert_as_unscheduled(body, ROW_PER_BLOCK + 'make_scan("s", "i")', "cpu", a=a)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (filter_of("s = tanh(s + a[r, i])"), "inside 'tanh"),
        (filter_of("s = s * s + a[r, i]"), "both sides"),
        (filter_of("s = a[r, i] if s > 1 else s + a[r, i]"), "a condition depends"),
        (filter_of("s = maximum(s + a[r, i], 0)"), "two kinds of operations"),
        (filter_of("s = s + a[r, i]", "<f16> s = 0"), "rounds it to f16"),
        (filter_of("s = s + a[r, i]", "<i32> s = 0"), "between i32 and f32"),
        (
            filter_of("s = s + out[r, i - 1] if i > 0 else s").replace("id=add", "id=add, dep=*start"),
            "'out', which follows from its own earlier values",
        ),
        (ROWS + "arg s : i32[m, n + 2]\ns[r, i + 2] = s[r, i + 1] + s[r, i]", "not the value of the iteration before"),
        (ROWS + "arg s : i32[m, n + 1]\nif i != 5\ns[r, i + 1] = s[r, i] + 1\nend", "skips iterations"),
        (ROWS + "arg s : i32[1]\nfor i, r\ns[0] = 2 * s[0] + a[r, i]\nend", "several times in one iteration"),
        (ROWS + "s[r, i] = a[r, i]", "no iteration reads"),
    ],
    ids=lambda value: value[-24:],
)
def test_what_is_no_linear_recurrence_is_refused(body, words):
    with pytest.raises(polyc.RefusedError, match=words):
        load(body, 'make_scan("s", "i")').compile()


def test_a_loop_that_carries_a_value_does_not_run_backward():
    body = DOWN + "arg out : i32[m, n + 1]\nout[r, i + 1] = out[r, i] + sum(j, a[r, j])"
    with pytest.raises(polyc.RefusedError, match="'out' keeps that loop from running backward"):
        load(body, SCAN).compile()


STATES = """
    domain { [r, i] : 0 <= r < m and 0 <= i < n }
    domain { [k0, k, k2] : 0 <= k0, k, k2 < 16 }
    arg a : f32[m, n]
    arg b : f32[16, n]
    temp state : f32[16]
    for r
        state[k0] = 0 {id=clear}
        for i
            state[k] = tanh(state[k] * b[k, i] + a[r, i]) {id=step, dep=clear}
            out[r, i] = sum(k2, state[k2]) {dep=step}
        end
    end
"""


@pytest.mark.parametrize("device", ["emu", GPU])
def test_auto_stages_a_sequence_that_is_no_scan(device):
    arguments = {"a": floats(33, 70), "b": floats(16, 70)}
    function = load(STATES, "auto_schedule()").on(device)
    assert "double_buffer" in function.compile(emit="schedule", parameters={"m": 33, "n": 70})
    np.testing.assert_allclose(function(**arguments), load(STATES).on("ref")(**arguments), atol=1e-4)


@pytest.mark.parametrize(
    ("body", "rows", "words"),
    [
        (UP + "out[r, i] = sum(j, a[r, j])", 1, "blocks scan along i in one pass"),
        (DOWN + "out[r, i] = max(j, a[r, j])", 4096, "a team for each r scans along i"),
        (RUNNING_SUM, 1, 'make_scan("s", "i")'),
        (PACKING, 1, 'assume_distinct("out", "i")'),
    ],
    ids=["blocks", "rows", "recurrence", "packing"],
)
def test_auto_finds_scans(body, rows, words):
    sizes = {"m": rows, "n": (1 << 24) // rows}
    assert words in load(body, "auto_schedule()").compile(emit="schedule", parameters=sizes)


def test_auto_promises_nothing_of_a_counter_that_may_stand_still():
    body = PACKING.replace("s = s + 1", "s = s + a[r, i] % 2")
    with pytest.warns(polyc.KernelWarning, match="has to run in order"):
        text = load(body, "auto_schedule()").compile(emit="schedule", parameters={"m": 1, "n": 1 << 24})
    assert "make_scan" not in text


def test_the_work_of_a_scan_is_linear():
    arguments = {"a": floats(2, 1000)}
    report = load(UP.replace("i32", "f32") + "out[r, i] = sum(j, a[r, j])", SCAN).explain("json", arguments=arguments)
    assert json.loads(report)["work"]["flops"] == 2000


def test_auto_is_linear_on_a_cpu():
    a = integers(2, 1 << 20)  # Quadratic work would take minutes.
    result = load(DOWN + "out[r, i] = sum(j, a[r, j])", "auto_schedule()").on("cpu")(a=a)
    np.testing.assert_equal(result, np.cumsum(a[:, ::-1], axis=1)[:, ::-1])
