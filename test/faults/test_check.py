"""The legality check and what surrounds it: stencils, tiles, promises and lost values."""

import itertools
import warnings

import numpy as np
import pytest

import polyc

DEVICES = ["cpu", "emu"]


def load(body, schedule=""):
    return polyc.load_text(f"kernel k\n{body}\nend\nschedule s for k\n{schedule}\nend\n", schedule="s")


def refusal(body, schedule):
    with pytest.raises(polyc.RefusedError) as caught:
        load(body, schedule).compile()
    return str(caught.value)


def numbers(*shape):
    return np.random.default_rng(0).integers(1, 9, shape).astype("i4")


# Stencils

BOX = list(itertools.product(range(5), repeat=3))
STENCILS = {
    "box": BOX,
    "star": [point for point in BOX if point.count(2) >= 2],
    "spaced": [point for point in BOX if all(offset % 2 == 0 for offset in point)],
    "holed": [point for point in BOX if point[0] == 0 and point != (0, 2, 3)],
}
GRID = "domain { [i, j, k] : 0 <= i < l and 0 <= j < m and 0 <= k < n }\narg u : i32[l + 4, m + 4, n + 4]\n"
BLOCKS = """
split_iname("i", 2, outer_tag="g.2", inner_tag="l.2")
split_iname("j", 4, outer_tag="g.1", inner_tag="l.1")
split_iname("k", 8, outer_tag="g.0", inner_tag="l.0")
"""


def weighted(cell, points):
    return " + ".join(f"{n} * " + cell.format(f"i + {x}, j + {y}, k + {z}") for n, (x, y, z) in enumerate(points, 1))


@pytest.mark.parametrize(
    ("shape", "cell", "call"),
    [(shape, "u[{}]", 'add_prefetch("u"') for shape in STENCILS] + [("box", "f({})", 'precompute("f"')],
)
def test_a_wide_stencil_is_tiled(shape, cell, call):
    body = f"{GRID}f(x, y, z) := u[x, y, z]\nout[i, j, k] = {weighted(cell, STENCILS[shape])}"
    function = load(body, f'{BLOCKS}{call}, "i_inner, j_inner, k_inner", default_tag="l.auto")')
    u = numbers(7, 9, 13)
    wanted = sum(n * u[x : x + 3, y : y + 5, z : z + 9] for n, (x, y, z) in enumerate(STENCILS[shape], 1))
    np.testing.assert_array_equal(function.on("emu")(u=u), wanted)


def test_many_reads_are_checked_exactly():
    def kernel(offsets):
        reads = " + ".join(f"u[32 * i + {offset}]" for offset in offsets)
        return f"domain {{ [i] : 0 <= i < n }}\narg u : i32[32 * n + 64]\nu[32 * i] = {reads}"

    parallel = 'tag_inames("i:g.0")'
    load(kernel([*range(23, 32), *range(33, 42)]), parallel).compile()
    load(kernel(range(23, 43, 2)), parallel).compile()
    assert "reads u[32]" in refusal(kernel(range(23, 33)), parallel)
    assert "reads u[32]" in refusal(kernel(range(22, 42, 2)), parallel)


# Tiles

WINDOW = """
domain { [i] : 0 <= i < 40 }
domain { [k] : 0 <= k <= i and k > i - window }
assume window >= 1
arg x : i32[40, 40]
"""
TOGETHER = 'distribute("k, {0}", [(5, "unr"), (4, "l.0"), (2, "vec")])'
APART = 'split_iname("k", 8)\nsplit_iname("{0}", 8)\ntag_inames("k_inner:l.0, {0}_inner:l.0")'


@pytest.mark.parametrize("window", [1, 7, 16])
@pytest.mark.parametrize(
    ("value", "staging", "spread"),
    [
        ("x[i, k]", 'add_prefetch("x", "k"', TOGETHER.format("x_dim_1")),
        ("x[i, k]", 'add_prefetch("x", "k"', APART.format("x_dim_1")),
        ("x[i, k]", 'add_prefetch("x", "k"', 'tag_inames("k:l.0, x_dim_1:l.0")'),
        ("f(k)", 'precompute("f", "k", precompute_inames="c"', APART.format("c")),
    ],
)
def test_a_fixed_parameter_keeps_a_private_tile_legal(window, value, staging, spread):
    function = load(
        f"{WINDOW}domain {{ [r] : 0 <= r < 1 }}\nf(z) := sum(r, x[i, z + r])\ny[i] = sum(k, {value})",
        f'fix_parameters(window={window})\n{staging}, temporary_address_space="private")\n{spread}\n'
        'tag_inames("i:g.0")',
    )
    x = numbers(40, 40)
    assert function.on("emu")(x=x).tolist() == [x[i, max(0, i - window + 1) : i + 1].sum() for i in range(40)]


@pytest.mark.parametrize(("window", "space"), [(1, "local"), (7, "private")])
def test_a_fixed_parameter_keeps_a_buffer_legal(window, space):
    function = load(
        f"{WINDOW}x[i, k] = 2 * x[i, k] + k",
        f"fix_parameters(window={window})\n"
        f'buffer_array("x", "k", temporary_scope="{space}", default_tag="for")\n'
        'distribute("k, x_init_1, x_store_1", [(5, "unr"), (8, "l.0")])\ntag_inames("i:g.0")',
    )
    x = numbers(40, 40)
    i, k = np.indices(x.shape)
    wanted = np.where((k <= i) & (k > i - window), 2 * x + k, x)
    np.testing.assert_array_equal(function.on("emu")(x=x), wanted)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("value", "wanted"),
    [("times(k, a[i, k])", lambda a: a.prod(1)), ("sum(k, 100 // a[i, k])", lambda a: (100 // a).sum(1))],
)
def test_padding_is_never_a_divisor(device, value, wanted):
    body = f"""
        domain {{ [i] : 0 <= i < n }}
        domain {{ [k] : 0 <= k < m }}
        arg a : i32[n, m]
        reduction times(x, y) := x * y * y // y {{identity=1, commutative}}
        out[i] = {value}"""
    schedule = 'split_iname("i", 4)\nsplit_iname("k", 4)\nadd_prefetch("a", "i_inner, k_inner")\npad_tiles("a_fetch")'
    a = numbers(5, 7)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", polyc.KernelWarning)
        np.testing.assert_array_equal(load(body, schedule).on(device)(a=a), wanted(a))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("threads", ["", 'tag_inames("j:l.0, c:l.0")'])
def test_a_rule_with_reductions_is_filled_ahead(device, threads):
    function = load(
        """
        domain { [k, j] : 0 <= k < n and 0 <= j < 4 }
        domain { [l, r] : 0 <= l, r < 3 }
        arg a : i32[n, 4, 3]
        f(y) := sum(l, a[k, y, l] * max(r, a[k, y, r] - l)) + k
        out[k, j] = f(3 - j)""",
        f'precompute("f", "j", precompute_inames="c")\n{threads}\ndouble_buffer("f", "k")',
    )
    for n in (1, 5):
        a = numbers(n, 4, 3)
        f = (a * (a.max(2, keepdims=True) - np.arange(3))).sum(2) + np.arange(n)[:, None]
        np.testing.assert_array_equal(function.on(device)(a=a), f[:, ::-1])


# Promises

TURNS = "domain { [t, i] : 0 <= t < 3 and 0 <= i < 8 }\narg p : i32[3, 8]\narg o : i32[8]\n"
COLOURS = TURNS + "for t, i\no[p[t, i]] = 2 * o[p[t, i]] + t + i\nend"
PERMUTATIONS = np.array([np.random.default_rng(seed).permutation(8) for seed in range(3)], "i4")
PROMISE = 'assume_distinct("o", "i")\n'


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "schedule",
    [
        PROMISE + 'tag_inames("i:l.0")',
        PROMISE + "auto_schedule()",
        PROMISE + 'add_prefetch("o", "")\ntag_inames("i:l.0")',
        'add_prefetch("o", "")\n' + PROMISE + 'tag_inames("i:l.0")',
        'buffer_array("o", "")\n' + PROMISE + 'tag_inames("i:l.0")',
        'split_iname("t", 2)\n' + PROMISE + 'tag_inames("i:l.0")',
        'split_iname("i", 4)\nassume_distinct("o", "i_outer, i_inner")\ntag_inames("i_outer:l.1, i_inner:l.0")',
        'split_iname("i", 4)\nassume_distinct("o", "i_inner")\ntag_inames("i_inner:l.0")',
    ],
)
def test_a_promise_holds_within_each_turn(device, schedule):
    wanted = np.zeros(8, "i4")
    for t, cells in enumerate(PERMUTATIONS):
        wanted[cells] = 2 * wanted[cells] + t + np.arange(8)
    got = load(COLOURS, schedule).on(device)(p=PERMUTATIONS, o=np.zeros(8, "i4"))
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("call", ['tag_inames("i:g.0")', 'prioritize_loops("i, t")'])
@pytest.mark.parametrize(
    "body",
    [
        COLOURS,
        TURNS + "for t, i\nif p[1, i] == t\no[p[0, i]] = o[p[0, i]] + 1\nend\nend",
        TURNS + "for t, i\nif i % 3 == t\no[p[0, i]] = o[p[0, i]] + 1\nend\nend",
        TURNS + "for t, i\n<> c = p[t, i]\no[c] = t\nend",
    ],
)
def test_a_refusal_names_the_wider_promise(body, call):
    assert 'assume_distinct("o", "t, i")' in refusal(body, PROMISE + call)
    load(body, 'assume_distinct("o", "t, i")\n' + call).compile()


@pytest.mark.parametrize("scatter", ["o[p[0, i]] = o[p[0, i]] + t", "<> c = p[0, i]\no[c] = o[c] + t"])
def test_a_promise_spans_turns_that_touch_the_same_cells(scatter):
    function = load(f"{TURNS}for t, i\n{scatter}\nend", PROMISE + 'tag_inames("i:g.0")')
    assert function.on("emu")(p=PERMUTATIONS, o=np.zeros(8, "i4")).tolist() == [3] * 8


def test_another_subscript_tells_turns_apart():
    body = TURNS.replace("o : i32[8]", "o : i32[3, 8]") + "o[t, p[t, i]] = i"
    got = load(body, PROMISE + 'tag_inames("t:g.1, i:g.0")').on("emu")(p=PERMUTATIONS)
    np.testing.assert_array_equal(got, PERMUTATIONS.argsort())


def test_a_promise_covers_no_copy_of_a_whole_axis():
    body = TURNS.replace("o : i32[8]", "o : i32[8, 8]") + "for i, t\no[p[0, i], p[t, i]] = t\nend"
    assert "race on 'o'" in refusal(body, 'buffer_array("o", "t")\n' + PROMISE + 'tag_inames("i:g.0")')


# Lost values


def warnings_of(body):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        polyc.load_text(
            "kernel k\ndomain { [i, j, k] : 0 <= i, j, k < n }\narg a : f32[n]\narg b : f32[n]\n" + body + "\nend\n"
        )
    return "\n".join(str(one.message) for one in caught)


def test_a_forgotten_for_is_warned_of():
    body = "<> score[j] = a[i] * b[j]\n<> peak = max(k, score[k])\nout[i] = peak"
    assert "overwrites 'score'" in warnings_of(body)
    assert "'for i' block" in warnings_of(body)
    assert not warnings_of(f"for i\n{body}\nend")


def test_a_value_that_the_next_write_replaces_is_warned_of():
    body = "for i\n<> t = a[i] {id=one}\nt = b[i] {id=two, dep=one}\nout[i] = t {dep=two}\nend"
    assert "value of 't' is never read" in warnings_of(body)


@pytest.mark.parametrize(
    "body",
    [
        "for i\n<> t = a[i] {id=one}\nif b[i] > 0\nt = b[i] {id=two, dep=one}\nend\nout[i] = t {dep=two}\nend",
        "for i\n<> t = a[i] {id=one}\nif i > 0\nt = b[i] {id=two, dep=one}\nend\nout[i] = t {dep=two}\nend",
        "for i\n<> t = 0.0 {id=one}\nt = b[i] {id=two, dep=one}\nout[i] = t {dep=two}\nend",
        "<> t = a[i]\nif i % 2 == 0\nout[i] = t\nend",
        "assume n > 0\n<> last = a[i]\nout[0] = last",
        "for i\n<> row[j] = a[i] * b[j]\nend\n<> peak = max(k, row[k])\nout[i] = peak",
        "for i\n<> row[j] = a[i] * b[j]\nout[i] = row[0]\nend",
    ],
)
def test_ordinary_idioms_are_not_warned_of(body):
    assert not warnings_of(body)
