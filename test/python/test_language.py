"""Instructions in order, the ways to name cells, initialized temporaries, and the kernels that one line makes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyc
from polyc import Expression

X = np.arange(6.0)
A = np.arange(24.0).reshape(4, 6)
LOOP = "{ [i] : 0 <= i < n }"
CALLEES = """
kernel twice
    domain { [t] : 0 <= t < count }
    w[t] = 2 * v[t]
end
kernel negate
    domain { [t] : 0 <= t < 6 }
    v[t] = -v[t]
end
kernel transpose
    domain { [r, c] : 0 <= r < 2 and 0 <= c < 3 }
    w[c, r] = v[r, c]
end
kernel total
    domain { [t] : 0 <= t < count }
    s = sum(t, v[t])
end
"""


def run(lines, device="ref", **arguments):
    body = "\n".join(lines.split("; "))
    return polyc.load_text(f"kernel k\n{body}\nend\n{CALLEES}").on(device)(**arguments)


def test_seq_dependencies_order_the_lines():
    lines = "y[i] = x[i] + 1\ny[i] = 3 * y[i]\nx[i] = 0"
    y, x = polyc.make_kernel(LOOP, lines, seq_dependencies=True).on("ref")(x=X.copy())
    assert_array_equal([y, x], [3 * (X + 1), 0 * X])
    with pytest.raises(polyc.RefusedError, match=r"nothing says which|cycle"):
        polyc.make_kernel(LOOP, lines)


def test_a_block_in_order_is_one_writer_and_waits_for_other_writers():
    lines = f"domain {LOOP}; y[i] = t; in_order; <> t = u; if t > 2; t = 2 * t; else; t = 7; end; end; <> u = x[i]"
    assert_array_equal(run(lines.replace("y[i]", "for i; y[i]") + "; end", x=X), np.where(X > 2, 2 * X, 7))


def test_in_order_is_no_reserved_word():
    assert run("in_order = 3") == 3


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("a[1, :]", A[1]),
        ("a[:, 2]", A[:, 2]),
        ("a[1, 1:5]", A[1, 1:5]),
        ("a[1, 1::2]", A[1, 1::2]),
        ("a[1, :m - 1:3]", A[1, :5:3]),
        ("a[1, ::-1]", A[1, ::-1]),
        ("a[1, 4:-1:-2]", A[1, 4::-2]),
        ("a[1, 5:1:-3]", A[1, 5:1:-3]),
        ("v=a[2, 3:3]", A[2, 3:3]),
    ],
)
def test_a_range_in_a_call(part, expected):
    assert_array_equal(run(f"arg a : f64[4, m]; assume m = 6; y[:] = twice({part})", a=A), 2 * expected)


@pytest.mark.parametrize("device", ["ref", "cpu"])
def test_ranges_that_depend_on_loops_and_on_data(device):
    lines = f"domain {LOOP}; arg x : f64[n]; arg ends : i32[n + 1]; p[i] = total(x[:i + 1])"
    p, q = run(f"{lines}; q[i] = total(x[ends[i]:ends[i + 1]])", device, x=X, ends=np.int32([0, 0, 2, 3, 3, 6, 6]))
    assert_array_equal([p, q], [X.cumsum(), [0, 1, 2, 0, 12, 0]])


def test_whole_arrays_and_other_shapes_in_calls():
    assert_array_equal(run("arg x, y : f64[n]; y = twice(x)", x=X), 2 * X)
    assert_array_equal(run("arg a, y : f64[4, 6]; y = twice(a)", a=A), 2 * A)
    assert_array_equal(run("arg a, y : f64[n, m]; y = twice(a)", a=A), 2 * A)
    assert_array_equal(run("arg x, y : f64[6]; y = transpose(x)", x=X), X.reshape(2, 3).T.ravel())
    assert run("arg x : f64[6]; []: s[()] = total(x)", x=X) == 15


def test_the_sides_of_a_call_may_spell_one_slice_differently():
    lines = "domain { [i] : 0 <= i < 6 }; arg x : f64[6]; [i]: x[2 * (i // 2) + i % 2] = negate(x)"
    assert_array_equal(run(lines, x=X.copy()), -X)


def test_a_whole_array_makes_a_call_wait_for_its_callee():
    callee = polyc.make_function(LOOP, "w[i] = 2 * v[i]", name="twice")
    builder = polyc.KernelBuilder()
    builder.array("x", "f64", [6])
    backward = Expression.operation("::", [Expression.operation(",", []), Expression.operation(",", []), -1])
    builder.assign("y[:]", Expression.call("twice", [Expression.element("x", [backward])]))
    assert_array_equal(polyc.merge([builder.build(), callee]).on("ref")(x=X), 2 * X[::-1])
    whole = polyc.make_kernel("{ : }", "arg x, y : f64[6]\ny = twice(x)")
    assert_array_equal(polyc.merge([whole, callee]).on("ref")(x=X), 2 * X)


def test_linear_subscripts_and_indexof():
    assert_array_equal(run(f"domain {LOOP}; arg a : f64[n, n]; a[[i * n + i]] = 1", "cpu", n=3), np.eye(3))
    assert_array_equal(run(f"domain {LOOP}; y[i] = x[[i]]", x=X), X)
    assert_array_equal(
        run("arg a : f64[4, n]; domain { [i] : 0 <= i < 9 }; f(n) := a[[n]]; y[i] = f(i)", a=A), range(9)
    )
    lines = "domain { [i, j] : 0 <= i < n and 0 <= j < m }; out[i, j] = indexof(out[i, j])"
    assert_array_equal(run(lines, n=4, m=6), A)


@pytest.mark.parametrize("device", ["ref", "emu"])
def test_initialized_temporaries(device):
    lines = """domain { [i] : 0 <= i < 3 }; temp t : f64[3] = [1, 2, 3]; temp s : f64 = 10; temp z : f64[n] = 0.5
    in_order; for i; s = s + x[i]; t[i] = t[i] * s; y[i] = t[i] + z[0]; end; end; assume n >= 1"""
    assert_array_equal(run(lines, device, x=X[:3], n=2), [10.5, 22.5, 39.5])


def test_a_temporary_that_is_only_read_is_a_table():
    builder = polyc.KernelBuilder()
    builder.temporary("t", "i32", [2], "private", values=[4, 5])
    builder.assign("y", "t[0] + t[1]")
    assert "const t" in str(builder.build())
    assert builder.build().on("ref")() == 9


def test_the_builder_takes_strides_and_an_offset():
    builder = polyc.KernelBuilder()
    builder.domains("{ [i, j] : 0 <= i < 2 and 0 <= j < 3 }")
    builder.array("a", "f64", [2, 3], strides=[1, "pitch"], offset=2)
    builder.assign("y[i, j]", "a[i, j]")
    assert_array_equal(builder.build().on("ref")(a=A.ravel(), pitch=6), A[:3, 2:4].T)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("arg x : f64[6]; y[:] = twice(x[:-1])", "does not count from the end"),
        ("arg x : f64[6]; y[:] = twice(x[::0])", "a constant other than 0"),
        ("arg x : f64[6]; y[:] = twice(x[:2.5])", "are integers"),
        ("y[:] = twice(x[::-1])", "needs a start"),
        ("y[:] = twice(x[:])", "no shape gives 'count'"),
        ("arg x : f64[6]; x[:3] = negate(x[:3])", "the slice sweeps only 3"),
        ("arg x : f64[7]; x[1:] = negate(x[:6])", "the same on both sides"),
        ("arg x, y : f64[7]; y = transpose(x)", "exactly as many cells"),
        ("arg x : f64[6]; y[:] = twice(x[2:9])", "out of bounds"),
        ("arg x : f64[6]; y[:] = x[:]", "only a kernel takes a slice"),
        ("y = a[[1]] + a[0, 0]", "declare its shape"),
        ("y = ldexp(1.0, 0.5)", "exponent of ldexp is an integer"),
        ("y = indexof(3)", "takes a cell"),
        ("y = indexof(a[0, 0])", "needs the shape of 'a'"),
        ("temp t : i32[2] = [1, 2, 3]; t[0] = 1", "has 2 cells, but there are 3"),
        ("temp t : i32 = x; y = t", "starts with numbers"),
        ("arg a, a : f64; y = a", "declared twice"),
        ("in_order; y = 1", "has no 'end'"),
        ('make_einsum("ij,j->i", "a")', "2 operands, but there are 1"),
        ('make_einsum("ij->ii", "a")', "twice"),
        ('make_einsum("...i->i", "a")', "a letter for each axis"),
        ('make_copy_kernel("c,c", "f")', "the old one has 1"),
    ],
)
def test_refusals(lines, message):
    with pytest.raises(polyc.RefusedError, match=message):
        run(lines)


@pytest.mark.parametrize("spec", ["ij->ji", "ii->i", "ii", "ij,j->i", "ik,kj", "im,mj,km->ijk", "i,i->"])
def test_make_einsum(spec):
    terms = spec.partition("->")[0].split(",")
    arrays = {f"a{k}": np.random.default_rng(k).random((3,) * len(term)) for k, term in enumerate(terms)}
    assert_allclose(polyc.make_einsum(spec, list(arrays)).on("ref")(**arrays), np.einsum(spec, *arrays.values()))


@pytest.mark.parametrize("device", ["ref", "cpu", "emu"])
def test_ldexp(device):
    x, e = np.float32([1.5, 3, 2**-149, 2**127, 1, 1]), np.int64([4, -149, 276, -276, 2**40, -(2**40)])
    y, z = run(f"domain {LOOP}; y[i] = ldexp(x[i], e[i]); z[i] = ldexp(i, 1000)", device, x=x, e=e)
    assert (y.dtype, y.tolist()) == (np.float32, [24, 3 * 2.0**-149, 2.0**127, 2.0**-149, np.inf, 0])
    assert_array_equal(z, X * 2.0**1000)


def test_make_copy_kernel():
    copy, output = polyc.make_copy_kernel("f,f"), np.zeros_like(A, order="F")
    assert copy.instructions[0].inames == ("i1", "i0")
    assert_array_equal(copy.on("ref")(input=A, output=output), A)
    assert_array_equal(run('make_copy_kernel("c,c", "f,f")', input=output), A)


def test_a_fixed_size_waits_for_the_schedule_to_fix_the_loop():
    kernel = polyc.make_kernel(LOOP, "const t : i32[3] = [4, 5, 6]\ny[i] = t[i]").on("ref")
    assert_array_equal(polyc.fix_parameters(kernel, n=3)(), [4, 5, 6])
    assert_array_equal(polyc.assume(kernel, "[n] -> { : n <= 3 }")(n=2), [4, 5])
    for unfixed in (kernel, polyc.fix_parameters(kernel, n=4), polyc.add_prefetch(kernel, "t", "i")):
        with pytest.raises(polyc.RefusedError, match="out of bounds"):
            unfixed(n=4)


def test_an_extent_that_data_decides_holds_the_other_subscripts():
    lines = f"domain {LOOP}; in_order; y[i] = 1; y[p[0]] = 2; end"
    assert_array_equal(run(lines, p=np.int32([3]), y=np.zeros(4), n=2), [1, 1, 0, 2])
    with pytest.raises(polyc.RefusedError, match="this assumes"):
        run(lines, p=np.int32([3]), y=np.zeros(4), n=5)


def test_declarations_that_leave_things_open():
    data = [polyc.GlobalArg("y", shape="n"), polyc.GlobalArg("x", float, "(n,)"), polyc.GlobalArg("spare", int)]
    kernel = polyc.make_kernel(LOOP, "y[i] = 2 * x[i]", data).on("ref")
    assert_array_equal(kernel(x=X, spare=np.zeros((2, 2), np.int64)), 2 * X)
    assert [kernel.argument_info[name].type for name in ("x", "y", "spare")] == ["f64", "f64", "i64"]
