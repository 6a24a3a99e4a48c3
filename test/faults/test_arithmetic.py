"""A transform keeps each operation's type and kind of arithmetic."""

import numpy as np
import pytest

import polyc

pytestmark = pytest.mark.filterwarnings("ignore::polyc.KernelWarning")

ROWS = "domain { [i] : 0 <= i < n }"
U32_MAX = 2**32 - 1


def load(kernel, schedule="", more=""):
    return polyc.load_text(f"kernel k\n{kernel}\nend\nschedule s for k\n{schedule}\nend\n{more}", schedule="s")


def array(values, dtype):
    return np.array(values, dtype)


ONES = np.ones(3, "i4")
# Each has a kernel, a schedule, the arguments and the result.
KEPT = {
    "a literal argument adapts": (
        f"{ROWS}\nhash(x) := (a[i] * x) >> 16\nout[i] = hash(5) ^ hash(6)",
        'precompute("hash", "")',
        {"a": array([4000000000], "u4")},
        array([((4000000000 * 5 & U32_MAX) >> 16) ^ ((4000000000 * 6 & U32_MAX) >> 16)], "u4"),
    ),
    "a tile of literals adapts": (
        f"{ROWS}\nlimit(x) := 0.1 if x % 2 == 0 else 0.3\nout[i] = a[i] > limit(i)",
        'precompute("limit", "")',
        {"a": array([0.1, 0.3], "f4")},
        array([False, False], "?"),
    ),
    "a tile of literals adapts to each use": (
        f"{ROWS}\nw(x) := 0.1 if x % 2 == 0 else 0.3\nout[i] = f64(a[i] * w(i)) + w(i)",
        'precompute("w", "")',
        {"a": array([3, 7], "f4")},
        (array([3, 7], "f4") * array([0.1, 0.3], "f4")).astype("f8") + array([0.1, 0.3], "f8"),
    ),
    "a tile of literals is computed in the type that it meets": (
        f"{ROWS}\nw(x) := (0.1 if x % 2 == 0 else 0.7) * 3.3\nout[i] = a[i] * w(i)",
        'split_iname("i", 4)\nprecompute("w", "i_inner")\nadd_prefetch("w", "")\ntag_inames("i_inner:unr")',
        {"a": array([1, 1], "f4")},
        array([0.1, 0.7], "f4") * np.float32(3.3),
    ),
    "a tile of integer literals adapts": (
        f"{ROWS}\nstep(x) := 1 if x % 2 == 0 else 2\nout[i] = a[i] - step(i)",
        'precompute("step", "")',
        {"a": array([0, 0], "u4")},
        array([U32_MAX, U32_MAX - 1], "u4"),
    ),
    "a tile of an exact condition": (
        f"{ROWS}\narg n : u32\nearly(x) := x < n - 5\nout[i] = a[i] * (1 if early(i) else -1)",
        'precompute("early", "")',
        {"a": ONES},
        -ONES,
    ),
    "a tile inside an exact condition": (
        f"{ROWS}\narg m : u32\nfar(x) := 2000000000 * x\nout[i] = a[i] if far(i) > m - 5 else -1",
        'precompute("far", "")',
        {"a": ONES, "m": 2},
        ONES,
    ),
    "a fixed u64 in an exact condition": (
        f"{ROWS}\narg n : u64\narg a : i32[n]\nout[i] = a[i] if i < n - 5 else -1",
        "fix_parameters(n=n)",
        {"a": ONES},
        -ONES,
    ),
    "a fixed u32 beside a negative iname": (
        "domain { [i] : -3 <= i < 0 }\narg m : u32\nout[i + 3] = a[i + 3] if i < m else -1",
        "fix_parameters(m=m)",
        {"a": ONES, "m": 2},
        ONES,
    ),
    "a fixed factor in a condition that wraps": (
        f"{ROWS}\narg m : u32\narg w : u32\nout[i] = a[i] if i < m * w - 5 else -1",
        "fix_parameters(m=m)",
        {"a": ONES, "m": 1, "w": 2},
        ONES,
    ),
    "a fixed factor in an if that wraps, under a tile": (
        f"{ROWS}\narg m : u32\narg w : u32\nif i < m * w - 5\nout[i] = a[i]\nend",
        'fix_parameters(m=m)\nsplit_iname("i", 4, inner_tag="l.0")\nadd_prefetch("a", "i_inner")',
        {"a": ONES, "m": 1, "w": 2},
        ONES,
    ),
    "a fixed count in a subscript that wraps": (
        f"{ROWS}\narg m : u32\narg s : i32\narg a : i32[4]\nout[i] = a[(m - 5) >> s]",
        "fix_parameters(s=s)",
        {"a": array([5, 6, 7, 8], "i4"), "m": 2, "s": 30, "n": 1},
        array([8], "i4"),
    ),
    "an inlined temporary that wraps": (
        f"{ROWS}\narg m : u32\n<> t = m - 5\nout[i] = a[i] if t > 10 else -1",
        'assignment_to_subst("t")',
        {"a": ONES, "m": 2},
        ONES,
    ),
    "an inlined temporary that is unsigned": (
        f"{ROWS}\narg m : u32\n<> t = m\nout[i] = a[i] if t - 5 > 10 else -1",
        'assignment_to_subst("t")',
        {"a": ONES, "m": 2},
        ONES,
    ),
    "an inlined temporary of 64 bits": (
        f"{ROWS}\narg m : i64\n<> t = (i + 1) * m * m\nout[i] = a[i] if t > 0 else -1",
        'assignment_to_subst("t")\nfix_parameters(m=m)',
        {"a": ONES, "m": 2**16},
        ONES,
    ),
    "an inlined array that is read at a literal": (
        f"{ROWS}\ndomain {{ [j] : 0 <= j < 2 }}\n<> t[j] = a[0] - j - 1\nout[i] = t[0] // 2",
        'assignment_to_subst("t")',
        {"a": array([0], "u4"), "n": 1},
        array([-1], "i8"),
    ),
    "the first turn of a double buffer": (
        "domain { [k, j] : 0 <= k < n and 0 <= j < 4 }\nf(x) := (a[k, x] - k - 1) // 2\nout[k, j] = f(j)",
        'precompute("f", "j")\ndouble_buffer("f", "k")',
        {"a": np.zeros((2, 4), "u4")},
        np.full((2, 4), -1, "i8"),
    ),
    "a joined iname with one value": (
        "domain { [j, k] : 0 <= j < n and 0 <= k < 1 }\nout[j, k] = (a[j] - k - 1) // 2",
        'join_inames("j, k")',
        {"a": np.zeros(2, "u4")},
        np.full((2, 1), -1, "i8"),
    ),
    "an iname that is mapped by an unsigned parameter": (
        f"{ROWS}\narg m : u32\nout[i] = a[i] * (i - 1)",
        'affine_map_inames("i", "j", ["j = i + m"])',
        {"a": ONES, "m": 7},
        array([-1, 0, 1], "i4"),
    ),
    "a map that names a fixed parameter": (
        f"{ROWS}\nout[i] = a[i] * i",
        'fix_parameters(n=3)\naffine_map_inames("i", "j", ["j = n - i"])',
        {"a": ONES},
        array([0, 1, 2], "i4"),
    ),
    "a buffer's expressions that name a fixed scalar": (
        f"{ROWS}\narg c : i32\narg out : i32[n]\nout[i] = a[i] + c",
        'fix_parameters(c=2)\nbuffer_array("out", [], store_expression="buffer + c - 2")',
        {"a": ONES},
        3 * ONES,
    ),
    "a fixed scalar that is passed as a float": (
        f"{ROWS}\nout[i] = a[i] * scale",
        "fix_parameters(scale=3)",
        {"a": array([2**30], "i4"), "scale": 3.0},
        array([3 * 2**30], "f8"),
    ),
    "a fixed scalar that is not passed": (
        f"{ROWS}\nout[i] = a[i] * scale",
        "fix_parameters(scale=3)",
        {"a": ONES},
        3 * ONES,
    ),
    "a fixed narrow parameter": (
        f"{ROWS}\narg n : i8\nout[i] = a[i] if a[i] > 0 else n",
        "fix_parameters(n=n)",
        {"a": array([1, 0], "i1")},
        array([1, 2], "i4"),
    ),
}


@pytest.mark.parametrize("name", KEPT)
def test_a_schedule_keeps_values_and_types(name):
    kernel, schedule, arguments, expected = KEPT[name]
    for device in ("ref", "cpu", "emu"):
        np.testing.assert_array_equal(load(kernel, schedule).on(device)(**arguments), expected, strict=True)


@pytest.mark.parametrize(
    ("uses", "message"),
    [
        ("f(0) + f(i % 2)", r"would compute 'a\[i\] - 0' in i64, where the kernel computes it in u32"),
        ("f(m - 5) + f(m - 4)", "would compute 'm - 5' in exact integers, where the kernel computes it in u32"),
    ],
)
def test_one_tile_cannot_serve_two_kinds_of_arithmetic(uses, message):
    function = load(f"{ROWS}\narg m : u32\nf(x) := a[i] - x\nout[i] = {uses}", 'precompute("f", "")')
    with pytest.raises(polyc.RefusedError, match=message):
        function.on("cpu")(a=np.zeros(2, "u4"), m=2)


def test_a_type_that_comes_after_the_transforms_is_checked():
    kernel = polyc.make_kernel("{ [i] : 0 <= i < n }", "<> t = n - 5\nout[i] = a[i] if t > 10 else -1")
    kernel = polyc.add_dtypes(polyc.assignment_to_subst(kernel, "t"), {"n": "u32"})
    with pytest.raises(polyc.RefusedError, match="would compute 'n - 5' in exact integers"):
        kernel.on("cpu")(a=ONES)


def test_fixing_a_signed_factor_still_proves_a_subscript():
    function = load(f"{ROWS}\narg a : i32[n]\nout[i] = a[i * m] if 0 <= i * m < n else 0", "fix_parameters(m=2)")
    assert "in_range" not in function.compile().split("__global__")[1]


CALLEE = "kernel callee\ndomain {{ [j] : 0 <= j < m }}\narg m : {}\narg x : f32[m]\narg y : f32[m]\ny[j] = {}\nend"


@pytest.mark.parametrize(
    ("size", "callee_size", "value", "expected"),
    [
        ("u32", "i32", "x[j] * (m - 5)", -2),
        ("u64", "i32", "x[j] * (m - 5)", -2),
        ("i32", "u32", "x[j] * (m - 5)", U32_MAX - 1),
        ("i32", "u32", "x[j] if j > m - 5 else 0", 1),
    ],
)
def test_a_callee_keeps_the_type_of_its_size(size, callee_size, value, expected):
    caller = f"{ROWS}\narg n : {size}\narg a : f32[n]\narg b : f32[n]\n[i]: b[i] = callee([i]: a[i])"
    for device in ("ref", "cpu"):
        got = load(caller, more=CALLEE.format(callee_size, value)).on(device)(a=np.ones(3, "f4"))
        np.testing.assert_array_equal(got, np.full(3, expected, "f4"))


def test_a_condition_stays_exact_when_its_parameter_becomes_data():
    callee = (
        "kernel callee\ndomain { [j] : 0 <= j < 3 }\narg m : u32\narg y : i32[3]\ny[j] = 1 if j > m - 5 else 0\nend"
    )
    called = load("domain { [i] : 0 <= i < 3 }\narg p : u32[1]\n[i]: b[i] = callee(p[0])", more=callee)
    np.testing.assert_array_equal(called.on("cpu")(p=array([2], "u4")), ONES)
    batched = load("domain { [j] : 0 <= j < 3 }\narg m : u32\ny[j] = 1 if j > m - 5 else 0", 'to_batched("b", "m, y")')
    np.testing.assert_array_equal(batched.on("cpu")(m=array([2], "u4")), [ONES])


IN_PLACE = f"""{ROWS}
domain {{ [j] : 0 <= j < n }}
arg x : i32[n]
arg y : i32[n] may_alias x
temp t : i32[n]
t[i] = x[i]
y[j] = t[{{}}]"""


@pytest.mark.parametrize("device", ["cpu", "emu"])
def test_inlining_is_checked_again_for_a_call_in_place(device):
    reverse = load(IN_PLACE.replace("{}", "n - 1 - j"), 'assignment_to_subst("t")').on(device)
    x = np.arange(6, dtype="i4")
    np.testing.assert_array_equal(reverse(x=x), x[::-1])
    with pytest.raises(polyc.RefusedError, match="'y' cannot be the same tensor as 'x'"):
        reverse(x=x, y=x)
    load(IN_PLACE.replace("{}", "j] + t[n - 1"), 'assignment_to_subst("t")').on(device)(x=x, y=x)
    np.testing.assert_array_equal(x, np.arange(6) + 5)


def test_batches_cannot_share_one_tensor_in_place():
    kernel = f"{ROWS}\narg x : i32[n]\narg y : i32[n] may_alias x\ny[i] = x[i] + c"
    function = load(kernel, 'to_batched("b", "c", sequential=True)').on("ref")
    x = np.zeros(2, "i4")
    with pytest.raises(polyc.RefusedError, match="overlap"):
        function(x=x, y=x, c=np.ones(2, "i4"))


@pytest.mark.parametrize(("value", "expected"), [("k % 2", 1), ("k & 3", 3), ("i32(k)", 3)])
def test_the_low_bits_of_an_iname_that_data_makes_too_large(value, expected):
    kernel = f"domain {{ [k] : lo <= k < hi }}\n<> lo = ends[0]\n<> hi = ends[1]\nout = sum(k, {value})"
    for device in ("ref", "cpu"):
        assert load(kernel, 'split_iname("k", 2)').on(device)(ends=array([2**33, 2**33 + 3], "i8")) == expected


def test_a_fixed_size_leaves_later_copies_the_names_of_their_loops():
    kernel = (
        "domain { [i] : 0 <= i < w }\ndomain { [j] : 0 <= j < 4 }\narg x : i32[4]\nassume w <= 4\n"
        "one[i] = x[i] {id=first}\nall[j] = x[j] {id=second}"
    )
    schedule = (
        'fix_parameters(w=1)\nadd_prefetch("x", "i", within="id:first")\nadd_prefetch("x", "j", within="id:second")'
    )
    assert "const int x_dim_0 = threadIdx.x" in load(kernel, schedule + '\ntag_inames("x_dim_0:l.0")').compile()
