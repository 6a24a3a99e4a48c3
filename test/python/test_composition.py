"""Kernels that call kernels, fusion, and the user's own device functions."""

import numpy as np
import pytest

import polyc

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
on_each_device = pytest.mark.parametrize("device", ["ref", "emu", pytest.param("cuda", marks=needs_gpu)])

CALLEES = """
kernel matvec
    domain { [i] : 0 <= i < rows }
    domain { [k] : 0 <= k < cols }
    arg a : T[rows, cols]
    arg x : T[cols]
    arg y : T[rows]
    product_at(p, q) := a[p, q] * x[q]
    y[i] = sum(k, product_at(i, k))
end

kernel axpy
    domain { [i] : 0 <= i < n }
    assume n >= 1
    arg alpha : f32
    arg x : f32[n]
    arg y : f32[n]
    y[i] = y[i] + alpha * x[i]
end

kernel extremes
    domain { [k] : 0 <= k < n }
    high = max(k, x[k])
    low = min(k, x[k])
end

kernel squared_map
    domain { [p, q] : 0 <= p, q < 3 }
    temp once : T[3]
    arg a : T[3, 3]
    arg x : T[3]
    [p]: once[p] = matvec([p, q]: a[p, q], [q]: x[q])
    [p]: y[p] = matvec([p, q]: a[p, q], [q]: once[q])
end
"""
BATCH = "domain { [e] : 0 <= e < n }\ndomain { [i, j] : 0 <= i, j < 3 }\narg a : f32[n, 3, 3]\narg x : f32[n, 3]\n"


def load(body, schedule="", others=CALLEES):
    return polyc.load_text(f"kernel k\n{body}\nend\nschedule s for k\n{schedule}\nend\n{others}")


def numbers(*shape):
    return np.random.default_rng(len(shape)).integers(-5, 6, shape).astype("f4")


@on_each_device
def test_a_schedule_reaches_into_the_callee(device):
    a, x = numbers(5, 3, 3), numbers(5, 3)
    function = load(
        BATCH + "[i]: y[e, i] = matvec([j, i]: a[e, i, j], [j]: x[e, j])",
        'inline_callable_kernel("matvec")\ntag_inames("e:g.0, matv_i:l.1, matv_k:l.0")',
    )
    np.testing.assert_array_equal(function.on(device)(a=a, x=x), np.einsum("eji,ej->ei", a, x))


@on_each_device
def test_calls_nest(device):
    a, x = numbers(5, 3, 3), numbers(5, 3)
    function = load(
        BATCH + "[i]: y[e, i] = squared_map([i, j]: a[e, i, j], [j]: x[e, j])",
        'split_iname("e", 4, outer_tag="g.0", inner_tag="l.0")',
    )
    np.testing.assert_array_equal(function.on(device)(a=a, x=x), np.einsum("eij,ejk,ek->ei", a, a, x))


@pytest.mark.parametrize(
    "arguments",
    ["x[0], [i]: x[i], [i]: x[i + n], n - 1", "x[0], [i]: x[i], [i]: x[i + n]", "x=[i]: x[i], alpha=x[0]"],
)
def test_arguments_by_position_and_by_name(arguments):
    body = f"domain {{ [i] : 1 <= i < n }}\narg x : f32[2 * n]\n[i]: x[i + n] = axpy({arguments})"
    x = numbers(8) + 9
    expected = x.copy()
    expected[5:] += x[0] * x[1:4]
    np.testing.assert_array_equal(load(body).on("ref")(x=x), expected)


@on_each_device
def test_a_call_under_a_condition_on_a_slice_that_data_bounds(device):
    body = """
        domain { [r] : 0 <= r < m }
        domain { [j] : first <= j < last }
        arg x : f32[n]
        for r
            <> first = starts[r]
            <> last = starts[r + 1]
            if last > first
                <> top, <> bottom = extremes([j]: x[j])
                spread[r] = top - bottom
            end
        end
    """
    x = numbers(9)
    got = load(body, 'tag_inames("r:g.0")').on(device)(x=x, starts=np.array([0, 4, 4, 9], "i4"))
    assert got.tolist() == [np.ptp(x[:4]), 0, np.ptp(x[4:])]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("[i]: y[i] = matvek([i]: x[0, i])", "no kernel 'matvek'"),
        ("[i]: y[e, i] = matvec([j]: x[e, j])", r"takes \(a, x, cols, rows\)"),
        ("[i]: y[e, i], z = matvec([i, j]: a[e, i, j], [j]: x[e, j])", "needs 1 on its left"),
        ("[i]: y[e, i] = matvec([j]: a[e, 0, j], [j]: x[e, j])", "has 2 axes"),
        ("[i]: y[e, i] = matvec([i, j]: a[e, i, j], [j]: x[e, j], rows=4)", "sweeps only 3"),
        ("[i]: y[e, i] = matvec([i, j]: a[e, i, j], [j]: x[e, j], row=3)", "no input 'row'"),
        ("arg y : f64[n, 3]\n[i]: y[e, i] = axpy(1, [j]: x[e, j])", "'y' is f64"),
        ("[i]: y[e, i] = axpy(1, [j]: x[e, j], [j]: x[e, j])", "same on both sides"),
        ("[i]: y[e, i] = axpy(1, [j]: x[e, j], n=e - e)", "assumes n >= 1"),
        ("[i]: y[e, i] = axpy([j]: x[e, j], [j]: x[e, j])", "is a scalar"),
        ("[i]: y[i] = 1", "only a call of a kernel"),
        ("y = sqrt([i]: x[0, i])", "only a kernel takes a slice"),
        ("[i]: y[i] = k([i]: x[0, i])", "cannot use itself"),
        ("for i\n[i]: y[e, i] = axpy(1, [j]: x[e, j])\nend", "cannot also sweep"),
        ("domain { [g] : 0 <= g < 3 and g mod 2 = 0 }\nu, v = extremes([g]: x[0, g])", "have gaps"),
        ("[i]: y[e, i] = axpy(1, [j]: x[e, j + 1])", "out of bounds"),
        ("[i]: y[i] = matvec([i, j]: a[0, i, j], [j]: x[0, j])\ny[0] = 1", "nothing says which"),
    ],
)
def test_a_bad_call_is_refused(call, words):
    with pytest.raises(polyc.RefusedError, match=words):
        load(BATCH + call).compile()


def test_the_check_sees_through_calls():
    with pytest.raises(polyc.RefusedError, match="race on 'y'"):
        load(BATCH + "[i]: y[i] = axpy(2, [j]: x[e, j])", 'tag_inames("e:g.0")').compile()


def test_merge():
    twice = polyc.make_function("{ [i] : 0 <= i < n }", "b[i] = 2 * a[i]", name="twice")
    fourfold = polyc.make_function(
        "{ [i] : 0 <= i < n }",
        "[i]: <> t[i] = twice([i]: u[i])\n[i]: v[i] = twice([i]: t[i])",
        name="fourfold",
    )
    caller = polyc.make_kernel("{ [e, j] : 0 <= e < m and 0 <= j < 3 }", "[j]: y[e, j] = fourfold([j]: x[e, j])")
    caller = polyc.split_iname(caller, "e", 2, outer_tag="g.0", inner_tag="l.0")
    partly = polyc.merge([fourfold, caller])
    with pytest.raises(polyc.RefusedError, match="needs the kernel 'twice'"):
        polyc.generate_cuda(partly)
    x = numbers(5, 3)
    np.testing.assert_array_equal(polyc.merge([partly, twice])(x=x), 4 * x)
    with pytest.raises(polyc.RefusedError, match="has been transformed"):
        polyc.merge([partly, polyc.split_iname(twice, "i", 2)])


STAGES = """
kernel square
    domain { [i] : 0 <= i < n }
    arg x : f32[n]
    <> t = x[i]
    s[i] = t * t
end

kernel shift
    domain { [i] : 0 <= i < n }
    <> t = s[i]
    y[i] = t + 1
end

kernel mirror
    domain { [i] : 0 <= i < n }
    y[i] = s[n - 1 - i]
end
"""


@on_each_device
@pytest.mark.parametrize(
    "line",
    ['fuse_kernels(["square", "shift"])', 'fuse_kernels(["shift", "square"], ["_a", "_b"], data_flow=[("s", 1, 0)])'],
)
def test_fused_kernels_share_their_loop(device, line):
    function = load(line, 'split_iname("i", 4, outer_tag="g.0", inner_tag="l.0")', STAGES).on(device)
    x = numbers(9)
    results = dict(zip(function.outputs, function(x=x)))
    np.testing.assert_equal(results, {"s": x * x, "y": x * x + 1})
    assert "for (" not in function.compile()


def test_a_fusion_that_changes_the_result_is_refused_until_its_loops_are_parted():
    line = 'fuse_kernels(["square", "mirror"])'
    with pytest.raises(polyc.RefusedError, match="order of accesses to 's'"):
        load(line, "", STAGES).compile()
    x = numbers(9)
    _, y = load(line, 'duplicate_inames("i", within="writes:y")', STAGES)(x=x)
    np.testing.assert_array_equal(y, (x * x)[::-1])


def test_fuse_kernels_from_python():
    first = polyc.make_kernel("{ [i] : 0 <= i < n }", "b[i] = 2 * a[i]", name="first")
    second = polyc.make_kernel("{ [i] : 0 <= i < n }", "total = sum(i, b[i])", name="second")
    fused = polyc.fuse_kernels([second, first], data_flow=[("b", 1, 0)])
    assert fused.name == "second_and_first"
    assert dict(zip(fused.outputs, fused(a=np.arange(5))))["total"] == 20
    for arguments, words in [
        ({"suffixes": ["_a"]}, "1 suffixes for 2"),
        ({"data_flow": [("b", 0, 2)]}, "not from 0 to 2"),
        ({"data_flow": [("a", 0, 1)]}, "writes no argument 'a'"),
    ]:
        with pytest.raises(polyc.RefusedError, match=words):
            polyc.fuse_kernels([first, second], **arguments)
    with pytest.raises(polyc.RefusedError, match="disagree on the shape of 'b'"):
        polyc.fuse_kernels([first, polyc.make_kernel("{ : }", "c = b[0, 0]")])


def with_function(code):
    body = "function blend(f32, i32) : f32\narg x : f32[n]\nuser[i] = blend(x[i], i) + blend(1, 2)"
    return polyc.make_kernel("{ [i] : 0 <= i < n }", body, preambles=[("10_blend", code)])


@pytest.mark.parametrize("device", ["emu", "cpu", pytest.param("cuda", marks=needs_gpu)])
def test_a_device_function(device):
    kernel = with_function("// Any #text.\n__device__ float blend(float value, int times) { return value * times; }")
    x = numbers(6)
    np.testing.assert_array_equal(kernel.on(device)(x=x), x * np.arange(6) + 2)
    with pytest.raises(polyc.RefusedError, match="ref cannot run 'blend'"):
        kernel.on("ref")(x=x)
    with pytest.raises(polyc.RefusedError, match="with its preamble"):
        with_function("no CUDA at all").on(device)(x=x)
