"""make_online gives what the definition gives, however that is written, or says why it cannot."""

import re

import numpy as np
import pytest

import polyc

HEAD = """
kernel rows
    domain {{ [i] : 0 <= i < n }}
    domain {{ [j, k] : 0 <= j, k < {end} }}
    domain {{ [e] : 0 <= e < 3 }}
    arg x : f32[n, m]
    arg y : f32[m, 3]
    {rules}
    for i
        {body}
    end
end
schedule online for rows
    {schedule}
end
"""
PEAK = "<> peak = max(j, x[i, j])\n"
AVERAGE = PEAK + "out[i, e] = sum(k, exp(x[i, k] - peak) * y[k, e]) / sum(k, exp(x[i, k] - peak))"
FORMS = {
    "log-sum-exp": (PEAK + "out[i] = peak + log(sum(k, exp(x[i, k] - peak)))", ""),
    "softmax": (PEAK + "<> total = sum(k, w(k))\nout[i, j] = w(j) / total", "w(c) := exp(x[i, c] - peak)"),
    "average": (AVERAGE, ""),
    "temporaries": (
        """<> s[j] = 2 * x[i, j]
        <> peak = max(k, s[k])
        <> w[k] = exp(-peak + s[k])
        <> total = sum(j, w[j])
        <> p[j] = w[j] / total
        out[i, e] = sum(k, y[k, e] * p[k])""",
        "",
    ),
    "scales": (
        PEAK
        + "out[i] = sum(k, -(3 * exp2(0.5 * (x[i, k] - peak))))"
        + " + sum(k, exp((peak - x[i, k]) / -y[0, 0]**2) * y[k, 1])",
        "",
    ),
    "normalized inside": (PEAK + "out[i, e] = sum(k, w(k) / sum(j, w(j)) * y[k, e])", "w(c) := exp(x[i, c] - peak)"),
}


def load(tmp_path, body, rules="", schedule='make_online("peak", 4)', end="i and j < m and k < m"):
    path = tmp_path / "rows.knl"
    path.write_text(HEAD.format(body=body, rules=rules, schedule=schedule, end=end))
    return polyc.load(path)


def awkward_rows():
    """Row i has i values. Some tiles and rows are all -inf, and some hold NaN or +inf."""
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((14, 13)) * 30).astype(np.float32)
    x[5] = x[9, :8] = x[10, 4:8] = x[13, :4] = -np.inf
    x[6, 5], x[7, 1], x[13, 2], x[12, :8] = np.inf, np.nan, np.nan, -1e30
    return {"x": x, "y": rng.uniform(1, 2, (13, 3)).astype(np.float32)}


def check(function, device="cpu"):
    arguments = awkward_rows()
    wanted = function.on("ref")(**arguments)
    assert np.isfinite(wanted[8]).all()
    assert np.isnan(wanted[5]).any()
    np.testing.assert_allclose(function.on(device)(**arguments), wanted, rtol=2e-5, atol=1e-30)


@pytest.mark.parametrize("form", FORMS)
def test_each_form(tmp_path, form):
    check(load(tmp_path, *FORMS[form]))


@pytest.mark.parametrize(
    "schedule",
    [
        'make_online("peak", 4)\ntag_inames("i:g.0, j_inner:l.0, j_term:l.0, e:ilp")',
        """make_online("peak", 2, span=4)
        duplicate_inames("i, e", "id:*_spans")
        add_barrier("id:*_spans", "not id:*_spans", within_inames="")
        tag_inames("j_span:g.0, i_0:g.1, i:g.0, e:l.0")""",
    ],
    ids=["threads", "spans"],
)
def test_spread_over_threads_and_blocks(tmp_path, schedule):
    check(load(tmp_path, AVERAGE, schedule=schedule), "emu")


@pytest.mark.parametrize("span", [0, 8])
def test_a_condition_may_give_masked_rows_a_value(tmp_path, span):
    function = load(tmp_path, AVERAGE + " if peak > -inf else 7", schedule=f'make_online("peak", 4, span={span})')
    found = function.on("cpu")(**awkward_rows())
    assert (found[5] == 7).all()
    np.testing.assert_allclose(found, function.on("ref")(**awkward_rows()), rtol=2e-5)


def test_auto_fuses_rows_that_each_have_a_bound_of_their_own(tmp_path):
    body = f"<> length = lengths[i]\n{AVERAGE}"
    function = load(tmp_path, body, "arg lengths : i32[n]", "auto_schedule()", end="length and j < m and k < m")
    assert "make_online" in function.compile("schedule", parameters={"n": 65536, "m": 4096})
    arguments = {**awkward_rows(), "lengths": np.arange(14, dtype=np.int32)}
    np.testing.assert_allclose(function.on("emu")(**arguments), function.on("ref")(**arguments), rtol=2e-5)


@pytest.mark.parametrize(
    ("body", "schedule", "reason"),
    [
        ("<> peak = max(j, x[i, j]) + 1\nout[i] = peak", "", "holds just one maximum"),
        (PEAK + "out[i] = sum(k, x[i, k] - peak)", "", "no sum in the loops"),
        (PEAK + "out[i] = sum(k, exp(y[k, 0] - peak))", "", "the very value that is compared"),
        (PEAK + "out[i] = sum(k, exp(x[i, k] - peak) + 1)", "", "not proportional"),
        (PEAK + "out[i] = sum(k, exp(x[i, k] - peak) * (x[i, k] - peak))", "", "only known after the maximum"),
        (PEAK + "out[i] = sum(k, exp((x[i, k] - peak) * y[k, 0]))", "", "scale in its exponent"),
        (PEAK + "out[i] = sum(k, f8e4m3(exp(x[i, k] - peak) * y[k, 0]))", "", "8 bits may clamp"),
        (PEAK + "out[i] = sum(k, exp(x[i, k] - peak) * y[k, i32(x[i, k])]) if peak < 3 else 0", "", "not be safe"),
        (PEAK + "out[i] = sum(e, exp(e - peak))", "", "the same values"),
        (PEAK + "out[i] = sum(k, exp(i32(x[i, k] - peak)))", "", "the very value that is compared"),
        ("<> peak = max(j, i32(x[i, j]))\nout[i] = sum(k, exp(i32(x[i, k]) - peak))", "", "computes it in i32"),
        (AVERAGE, 'split_iname("k", 2)\nmake_online("peak", 4)', "transformed already"),
        (AVERAGE, 'make_online("peak", 4, span=6)', "whole tiles"),
        (AVERAGE, 'make_online("peak", 4)\ntag_inames("j_outer:g.0")', "block"),
        (AVERAGE, 'make_online("peak", 4)\nsplit_reduction_outward("j_outer")', "taken apart"),
        (
            AVERAGE,
            'make_online("peak", 4)\naffine_map_inames("j_outer", "back", "back = -j_outer")',
            "changes the order",
        ),
    ],
)
def test_refusals(tmp_path, body, schedule, reason):
    with pytest.raises(polyc.RefusedError, match=reason):
        load(tmp_path, body, schedule=schedule or 'make_online("peak", 4)').on("cpu")(**awkward_rows())


@pytest.mark.parametrize("span", [0, 8])
@pytest.mark.parametrize("condition", ["c < i", "c <= i + m - n", "i - 6 <= c <= i", "c > i or c == 0"])
def test_masks_on_the_loops(tmp_path, condition, span):
    """Some of them leave a row no value, which then gives NaN."""
    body = "<> peak = max(j, s(j))\nout[i, e] = sum(k, exp(s(k) - peak) * y[k, e])"
    schedule = f'make_online("peak", 4, span={span})'
    function = load(tmp_path, body, f"s(c) := x[i, c] if {condition} else -inf", schedule, end="m")
    arguments = awkward_rows()
    np.testing.assert_allclose(function.on("cpu")(**arguments), function.on("ref")(**arguments), rtol=2e-5, atol=1e-30)


def test_tiles_end_where_a_mask_begins(tmp_path):
    body = "<> peak = max(j, s(j))\nout[i] = sum(k, exp(s(k) - peak))"
    function = load(tmp_path, body, "s(c) := x[i, c] if c <= i + m - n else -inf", end="m")
    tiles = next(line for line in function.compile("c").splitlines() if "for (" in line and "j_outer" in line)
    assert re.search(r"\bi\b", tiles)
