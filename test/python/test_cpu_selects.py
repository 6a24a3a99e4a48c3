"""`a if c else b` in the cpu device's vectors: every kind of condition with every kind of arm, against `ref`."""

import itertools
import shutil

import numpy as np
import pytest

import polyc

TYPES = {
    **{f"i{8 * size}": f"i{size}" for size in (1, 2, 4, 8)},
    **{f"u{8 * size}": f"u{size}" for size in (1, 4, 8)},
    **{f"f{8 * size}": f"f{size}" for size in (2, 4, 8)},
    "bool": "?",
}
CONDITIONS = [
    "flag",
    "i > 0",
    "not flag or i == 1",
    "scale > 1 and row[i] > 3",
    "count",
    "a[j] > 3",
    "flag and a[j] > 3",
    "not (other[j] > 3 or i > 0)",
    "j > 2 and flag",
    "(a[j] if flag else b[j]) > 3",
    "(a[j] > 3 if i > 0 else flag)",
    "other[j]",
]
ARMS = [
    ("a[j]", "0"),
    ("1", "a[j]"),
    ("a[j]", "b[j]"),
    ("a[j] + b[j]", "row[i]"),
    ("other[j]", "a[m - 1 - j]"),
    ("j", "a[j // 2]"),
    ("a[j] if flag else 2", "b[j] if a[j] > 2 else (a[j] if i > 1 else row[i])"),
    ("row[i]", "count"),
    ("x[i - 1, j] if i > 0 else b[j]", "a[j + 1] if j + 1 < m else scale"),
    ("maximum(a[j], b[j])", "i"),
    ("a[j] * b[j]", "b[j] if i == 0 else a[j]"),
]
USES = ["{}", "a[j] + ({})", "({}) > 2"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("name", TYPES)
def test_selections_in_vectors_equal_ref(monkeypatch, name, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    monkeypatch.setenv("POLYC_CC", compiler)
    number = list(TYPES).index(name)
    monkeypatch.setenv("POLYC_SIMD_BYTES", ("16", "32", "64")[number % 3])
    other = list(TYPES)[(number + 4) % len(TYPES)]
    # Each type pairs the conditions with other arms.
    cases = zip(CONDITIONS, itertools.islice(itertools.cycle(ARMS), number, None), itertools.cycle(USES))
    values = [use.format(f"({then}) if {condition} else ({otherwise})") for condition, (then, otherwise), use in cases]
    values += ["a[j] if flag else 0", "b[j] if i == 0 else a[j]"]
    lines = [f"arg {array} : {name}[{shape}]" for array, shape in {"a": "m", "b": "m", "row": "n", "x": "n, m"}.items()]
    lines += [f"arg other : {other}[m]", "arg flag : bool", "arg scale : f32", "arg count : i32"]
    lines += [f"out{i}[i, j] = {value}" for i, value in enumerate(values)]
    kernel = polyc.make_kernel("{ [i, j] : 0 <= i < n and 0 <= j < m }", lines)
    kernel = polyc.split_iname(kernel, "j", 16, inner_tag="vec")

    random = np.random.default_rng(number)
    shapes = {"a": 37, "b": 37, "row": 3, "x": (3, 37)}
    arrays = {array: random.integers(0, 8, shape).astype(TYPES[name]) for array, shape in shapes.items()}
    arrays["other"] = random.integers(0, 8, 37).astype(TYPES[other])
    for scalars in ({"flag": True, "scale": 1.5, "count": 0}, {"flag": False, "scale": 0.5, "count": 2}):
        got, expected = (kernel.on(device)(**arrays, **scalars) for device in ("cpu", "ref"))
        for value, one, wanted in zip(values, got, expected):
            np.testing.assert_array_equal(one, wanted, err_msg=value)
