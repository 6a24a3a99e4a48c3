"""Loopy's calling conventions."""

import pickle

import numpy as np
import pytest

LINE = "{ [i] : 0 <= i < n }"
PLANE = "{ [i, j] : 0 <= i < n and 0 <= j < m }"


def test_outputs_come_as_declared_and_then_by_name(lp):
    unit = lp.make_kernel(
        LINE, ["z[i] = a[i]", "b[i] = 2 * a[i]", "y[i] = 3 * a[i]"], [lp.GlobalArg("y", shape="n"), ...]
    )
    a = np.arange(3.0)
    event, outputs = unit(None, a=a)
    event.wait()
    assert [one[1] for one in outputs] == [3, 2, 1]
    assert list(lp.set_options(unit, return_dict=True)(a=a)[1]) == ["y", "b", "z"]
    assert [one[1] for one in lp.set_argument_order(unit, "z, b")(queue=None, a=a)[1]] == [1, 2, 3]


def test_a_kernel_with_no_input_and_one_in_place(lp):
    _, (squares,) = lp.make_kernel(LINE, "out[i] = i * i")(None, n=4)
    assert (squares.dtype, squares.tolist()) == (np.int32, [0, 1, 4, 9])
    double = lp.make_kernel(LINE, "x[i] = 2 * x[i]")
    assert double(None, x=squares)[1][0] is squares
    assert squares.tolist() == [0, 2, 8, 18]
    with pytest.raises(lp.LoopyError, match="the input 'x' is missing"):
        double(None, n=4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": np.ones(3), "c": 1}, "no argument 'c'"),
        ({"a": [1.0]}, "takes a PyTorch"),
        ({"a": np.ones(3), "n": 2.5}, "takes an integer"),
        ({"a": np.ones(3), "n": 4}, "'a'"),
        ({"a": np.ones(3, np.float32)}, "f64"),
    ],
)
def test_a_wrong_call_is_refused(lp, arguments, message):
    unit = lp.make_kernel(LINE, "b[i] = a[i]", [lp.GlobalArg("a", float, "n"), ...])
    with pytest.raises(lp.LoopyError, match=message):
        unit(None, **arguments)


def test_views_are_read_and_written_where_they_are(lp):
    unit = lp.make_kernel(PLANE, "b[i, j] = a[i, j] + 1", default_order="F", default_offset=lp.auto)
    whole, target = np.arange(30.0).reshape(5, 6), np.zeros((5, 6))
    unit(None, a=whole[1:3, ::2], b=target[:3, 2:4].T)
    np.testing.assert_array_equal(target[:3, 2:4].T, whole[1:3, ::2] + 1)
    assert np.count_nonzero(target) == 6
    _, (made,) = unit(None, a=whole)
    assert made.flags.f_contiguous
    np.testing.assert_array_equal(made, whole + 1)


def test_offsets_and_arrays_with_no_shape(lp):
    data = [lp.GlobalArg("a", offset="skip"), lp.GlobalArg("b"), ...]
    _, (out,) = lp.make_kernel(LINE, "out[i] = a[i] * b[i]", data)(
        None, a=np.arange(9), b=np.full((2, 4), 10), n=2, skip=3
    )
    assert out.tolist() == [30, 40]


def test_separate_arrays(lp):
    table = np.arange(12.0).reshape(4, 3)
    _, columns = lp.fix_parameters(lp.make_copy_kernel("c, sep"), n1=3)(None, input=table)
    assert [column.tolist() for column in columns] == table.T.tolist()
    _, (joined,) = lp.fix_parameters(lp.make_copy_kernel("f, f", "c, sep"), n1=3)(None, input=columns)
    np.testing.assert_array_equal(joined, table)


def test_the_size_of_a_block_may_come_with_the_call(lp):
    unit = lp.tag_inames(lp.make_kernel(LINE, "total = sum(i, a[i])"), "i:l.0")
    assert [unit(None, a=np.arange(n))[1][0] for n in (5, 40)] == [10, 780]


def test_records_are_computed_field_by_field(lp):
    pair = np.dtype({"names": ["s0", "s1"], "formats": ["f4", "f4"], "titles": ["x", "y"]})
    hit = np.dtype([("distance", "f8"), ("index", "i4")])
    text = """
        <> turned = make_float2(-v[i].y, v[i].x)
        w[i] = 2 * turned + v[i]
        hits[i].distance = dot(v[i], v[i])
        hits[i].index = i
    """
    unit = lp.make_kernel(LINE, text, [lp.GlobalArg("hits", hit, "n"), ...])
    _, (hits, w) = unit(None, v=np.array([(1, 2), (3, 4)], pair))
    assert (hits.tolist(), w.tolist(), w.dtype) == ([(5, 0), (25, 1)], [(-3, 4), (-5, 10)], pair)
    with pytest.raises(lp.LoopyError, match="mixes the fields"):
        lp.make_kernel(LINE, "v[i] = make_float2(v[i].y, v[i].x)")(None, v=w)


def test_an_executor_takes_a_device_and_a_unit_can_be_pickled(lp):
    unit = lp.split_iname(lp.make_einsum("ij, j -> i", ["a", "x"]), "i", 2, outer_tag="g.0", inner_tag="l.0")
    a, x = np.arange(15.0).reshape(5, 3), np.arange(3.0)
    copy = pickle.loads(pickle.dumps(unit))
    assert copy == unit
    np.testing.assert_array_equal(copy.executor(device="emu")(None, a=a, x=x)[1][0], a @ x)


def test_pytorch_tensors(lp):
    torch = pytest.importorskip("torch")
    a = torch.arange(6.0).reshape(2, 3)
    _, (out,) = lp.make_kernel(PLANE, "out[j, i] = a[i, j]", default_order="F")(None, a=a)
    assert torch.equal(out, a.T)
    assert out.stride() == (1, 3)


@pytest.mark.gpu
def test_tensors_on_a_gpu(lp):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    unit = lp.split_iname(lp.make_kernel(LINE, "out[i] = 2 * a[i]"), "i", 64, outer_tag="g.0", inner_tag="l.0")
    a = torch.arange(1000.0, device="cuda")
    event, (out,) = unit(None, a=a)
    event.wait()
    assert torch.equal(out, 2 * a)


def test_pyopencl_arrays(lp):
    cl, arrays = pytest.importorskip("pyopencl"), pytest.importorskip("pyopencl.array")
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    unit = lp.make_kernel(LINE, "b[i] = a[i] + 1")
    both = arrays.to_device(queue, np.arange(6.0))
    event, (made,) = unit(queue, a=both)
    event.wait()
    assert made.get().tolist() == [1, 2, 3, 4, 5, 6]
    unit(queue, a=both[:2], b=both[4:])
    assert both.get().tolist() == [0, 1, 2, 3, 1, 2]
    assert isinstance(unit(queue, a=both, out_host=True)[1][0], np.ndarray)
    assert isinstance(unit(queue, a=np.ones(2))[1][0], np.ndarray)
    with pytest.raises(lp.LoopyError, match="overlap"):
        unit(queue, a=both[:3], b=both[1:4])


def test_auto_test_vs_ref(lp):
    def doubling(value):
        return lp.add_dtypes(lp.make_kernel(LINE, f"b[i] = {value}"), {"a": np.float64})

    timings = lp.auto_test_vs_ref(doubling("2 * a[i]"), None, doubling("a[i] + a[i]"), parameters={"n": 9}, quiet=True)
    assert timings["elapsed_wall"] > 0
    with pytest.raises(lp.AutomaticTestFailure, match=r"'b' differs: at \[7\]"):
        lp.auto_test_vs_ref(doubling("2 * a[i]"), None, doubling("2 * a[i] + (i == 7)"), parameters={"n": 9})
