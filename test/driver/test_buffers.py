"""Arrays as C passes them: flat, in longer buffers, with strides that sizes give, or not at all."""

import numpy as np
import pytest

import polyc


def kernel(lines, device="ref", schedule="none"):
    return polyc.load_text(f"kernel k\n{lines}\nend\n", schedule=schedule).on(device)


def count_to(n):
    return np.arange(n, dtype=np.int32)


ROW_SUMS = "domain {{ [i, j] : 0 <= i < n and 0 <= j < m }}\narg a : i32[n, m] {}\ny[i] = sum(j, a[i, j])"
SCALE = "domain { [i, j] : 0 <= i < n and 0 <= j < m }\narg a : i32[n, m] strides(s, t) offset(o)\na[i, j] = -a[i, j]"


def test_a_flat_buffer_holds_any_array_and_settles_one_size():
    sums = kernel(ROW_SUMS.format(""))
    assert sums(a=count_to(6), m=3).tolist() == [3, 12]
    with pytest.raises(polyc.Error, match="must have 6 cells"):
        sums(a=count_to(7), n=2, m=3)
    with pytest.raises(polyc.Error, match="has no value"):
        sums(a=count_to(6))


def test_an_array_in_a_buffer_takes_any_shape_that_is_long_enough():
    sums = kernel(ROW_SUMS.format("in_buffer"))
    assert sums(a=count_to(6).reshape(2, 3)).tolist() == [3, 12]
    assert sums(a=count_to(8).reshape(2, 2, 2), n=2, m=3).tolist() == [3, 12]
    with pytest.raises(polyc.Error, match="at least 6 cells"):
        sums(a=count_to(5), n=2, m=3)
    with pytest.raises(polyc.Error, match="must have 6 cells"):
        sums(a=count_to(8).reshape(2, 4), n=2, m=3)


@pytest.mark.parametrize(("device", "schedule"), [("ref", "none"), ("cpu", "auto"), ("emu", "auto")])
def test_declared_strides(device, schedule):
    scale = kernel(SCALE, device, schedule)
    for s, t, o in [(5, 1, 2), (1, 2, 0), (-4, 1, 4)]:
        cells = [o + i * s + j * t for i in range(2) for j in range(3)]
        a = count_to(max(cells) + 1)
        scale(a=a, n=2, m=3, s=s, t=t, o=o)
        assert a.tolist() == [-v if v in cells else v for v in range(len(a))]


def test_declared_strides_are_checked():
    scale = kernel(SCALE)
    for s, t, o, reason in [(2, 1, 0, "overlap itself"), (-4, 1, 3, "below the start"), (7, 1, 0, "at least 10 cells")]:
        with pytest.raises(polyc.Error, match=reason):
            scale(a=count_to(9), n=2, m=3, s=s, t=t, o=o)
    columns = count_to(6).reshape(3, 2).T
    assert scale(a=columns, s=1, t=2, o=0).tolist() == [[0, -2, -4], [-1, -3, -5]]
    with pytest.raises(polyc.Error, match="does not have the strides"):
        scale(a=columns, s=3, t=1, o=0)
    assert kernel(ROW_SUMS.format("strides(1, 1)"))(a=count_to(4), n=2, m=3).tolist() == [3, 6]


def test_sizes_with_formulas_and_optional_arrays():
    lines = """domain { [i] : 0 <= i < part }
        size part : i32 = n // parts
        size has_b : i32 = given(b)
        arg a : i32[n]
        arg b : i32[part]
        y[i] = a[0] + (b[i] if has_b else 7)"""
    add = kernel(lines + "\nassume n >= 1")
    assert add.arguments == ("a", "b", "y", "n", "parts")
    assert add(a=count_to(7), parts=3).tolist() == [7, 7]
    assert add(a=count_to(7), parts=3, b=count_to(2)).tolist() == [0, 1]
    with pytest.raises(polyc.Error, match="zero"):
        add(a=count_to(7), parts=0)
    with pytest.raises(polyc.Error, match="may be left out"):
        kernel(lines.replace("has_b else", "n > 2 else") + "\nassume n >= 1")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("size s : i32 = t\nsize t : i32 = 1", "before its line"),
        ("size s : i32 = a[0, 0]", "integer arithmetic"),
        ("size s : f32 = 1", "not an integer parameter"),
        ("size s : i32 = given(n)", "declared with a shape"),
        ("arg b : i32[n] strides(1, 2)", "one stride for each"),
        ("arg b : i32[n] strided in_buffer", "cannot be strided"),
    ],
)
def test_wrong_declarations(line, reason):
    with pytest.raises(polyc.Error, match=reason):
        kernel(ROW_SUMS.format("\n" + line))


def test_an_output_may_be_either_input():
    add = kernel(
        "domain { [i] : 0 <= i < n }\narg a : T[n]\narg b : T[n]\narg y : T[n] may_alias a, b\ny[i] = a[i] - b[i]"
    )
    a, b = count_to(3), 3 * count_to(3)
    assert add(a=a, b=b, y=b).tolist() == [0, -2, -4]
    assert add(a=a, b=b, y=a).tolist() == [0, 3, 6]
