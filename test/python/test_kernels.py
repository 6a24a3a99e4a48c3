"""Making, transforming and inspecting kernels."""

import copy
import pickle

import numpy as np
import pytest

import polyc

LINE = "{ [i] : 0 <= i < n }"


@pytest.fixture
def twice():
    return polyc.make_kernel(LINE, "out[i] = 2*a[i]", name="twice")


def test_a_transform_returns_a_new_kernel_that_runs(twice):
    split = polyc.split_iname(twice, "i", np.int64(16), outer_tag="g.0", slabs=(0, 1), inner_iname=None)
    assert (twice.inames, split.inames) == ({"i": None}, {"i_outer": "g.0", "i_inner": None})
    a = np.arange(37, dtype="f4")
    assert np.array_equal(split(a=a), 2 * a)


def test_a_batched_kernel_takes_arrays_in_the_order_of_its_tags(twice):
    batched = polyc.tag_array_axes(polyc.to_batched(twice, "count", ["a", "out"]), "a", "f,f")
    a = np.asfortranarray(np.arange(12, dtype="f4").reshape(3, 4))
    assert np.array_equal(polyc.tag_inames(batched, "ibatch:g.0")(a=a), 2 * a)


def test_python_and_a_schedule_give_the_same_code(kernels):
    loaded = polyc.load(kernels, schedule="blocks")
    by_calls = polyc.tag_inames(polyc.split_iname(loaded.kernel, "i", 16), {"i_outer": "g.0", "i_inner": "l.0"})
    assert by_calls.compile(types={"a": "f32"}) == loaded.compile(types={"a": np.float32})


@pytest.mark.parametrize("dtype", ["f16", "float16", np.float16, np.dtype("f2")])
def test_a_type_is_a_name_or_a_dtype(twice, dtype):
    assert polyc.add_dtypes(twice, {"a": dtype}).argument_info["a"].type == "f16"


@pytest.mark.parametrize(("dtype", "value"), [("f8", np.inf), ("f8", 0.1), ("u8", 2**64 - 1), ("i8", 1 - 2**62)])
def test_numbers_reach_a_transform_exactly(dtype, value):
    fill = polyc.make_kernel(LINE, "out[i] = kernel", [polyc.ValueArg("kernel", np.dtype(dtype)), ...])
    assert polyc.fix_parameters(fill, kernel=value).on("ref")(out=np.zeros(1, dtype))[0] == value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (('i", 4)\nunroll("i', 4), r'(?s)iname \'i", 4\).*unroll\("i\''),
        (("i\0", 4), "NUL"),
        (("i", "4"), "expected an integer"),
        (("i", 2**70), "64 bits"),
        (("i", object()), "takes strings, numbers"),
        (("i",), "needs its argument 'inner_length'"),
        (("i", 4, "outer"), "no argument in this position"),
    ],
)
def test_wrong_arguments_of_a_transform_are_refused(twice, arguments, message):
    with pytest.raises(polyc.RefusedError, match=message):
        polyc.split_iname(twice, *arguments)


def test_a_list_that_holds_itself_is_refused(twice):
    names = []
    names.append(names)
    with pytest.raises(polyc.RefusedError, match="nested"):
        polyc.prioritize_loops(twice, names)


def test_a_transform_needs_a_kernel(kernels):
    with pytest.raises(polyc.RefusedError, match=r"`\.kernel`"):
        polyc.split_iname(polyc.load(kernels), "i", 4)


def test_an_illegal_schedule_is_refused_with_its_iterations():
    racing = polyc.tag_inames(polyc.make_kernel(LINE, "sums[i + 1] = sums[i] + 1"), "i:g.0")
    with pytest.raises(polyc.RefusedError, match=r"'sums'.*i=\d.*i=\d"):
        racing(sums=np.zeros(4, "f4"))


def test_make_kernel_takes_loopys_arguments():
    kernel = polyc.make_kernel(
        [LINE, "{ [k] : 0 <= k < m }"],
        ["<> total = sum(k, a[i, k])", "out[i] = scale * total + b[i]"],
        [polyc.GlobalArg("a", shape=("n", 4)), polyc.GlobalArg("b, out", "f32"), polyc.ValueArg("scale", "f32"), "..."],
        assumptions="n > 1",
        fixed_parameters={"m": 3},
        lang_version=(2018, 2),
    ).on("ref")
    out = kernel(a=np.ones((2, 4)), b=np.float32([1, 2]), scale=0.5)
    np.testing.assert_array_equal(out, np.float32([2.5, 3.5]), strict=True)
    with pytest.raises(polyc.RefusedError, match="assumes"):
        kernel(a=np.ones((1, 4)), b=np.float32([1]), scale=0.5)


@pytest.mark.parametrize(
    "entry",
    [polyc.GlobalArg("a\nb[0] = 1"), polyc.GlobalArg("a", "f32", "n] strided #"), polyc.ValueArg("c", "f32[1]")],
)
def test_a_declaration_cannot_hold_other_lines(entry):
    with pytest.raises(polyc.RefusedError, match=r"cannot be a name|in \"n\] strided"):
        polyc.make_kernel(LINE, "out[i] = a[i]", [entry])


def test_a_kernel_can_be_inspected(twice):
    assert twice.name == "twice"
    assert (twice.argument_info["a"].shape, twice.argument_info["n"].is_size) == (("n",), True)
    (instruction,) = twice.instructions
    assert instruction.inames == ("i",)
    assert "2 * a[i]" in instruction.text
    assert instruction.text in str(twice)


def test_code_follows_types_and_parameters():
    softmax = polyc.load(polyc.KERNELS / "causal_softmax.knl")
    short, long = ({"types": {"T": "f16"}, "parameters": {"cols": cols}} for cols in (128, 1 << 20))
    assert softmax.compile(**short) != softmax.compile(**long)
    assert ".target sm_80" in softmax.compile("ptx", arch="sm_80", **short)
    assert softmax.compile("cubin", **short).startswith(b"\x7fELF")
    with pytest.raises(polyc.RefusedError, match="not 'sass'"):
        softmax.compile("sass")


def test_the_schedule_of_a_call_is_told(kernels):
    choosy = polyc.load(kernels, kernel="choosy")
    assert choosy.schedules == ("whole_tiles", "huge")
    assert choosy.schedule_for(a=np.ones(16, "f4")) == "whole_tiles"


@pytest.mark.parametrize(
    ("lines", "is_overwritten"),
    [
        ("out[i] = a[i]", True),
        ("out[n - 1 - i] = a[i]", True),
        ("if i < 2\n out[i] = 1\n else\n out[i] = a[i]\n end", True),
        ("out[i] = out[i] + a[i]", False),
        ("out[i // 2] = a[i]", False),
        ("out[i] = a[i] {if=i > 0}", False),
        ("out[i] = a[i] {if=a[i] > 0}", False),
        ("out[i32(a[i])] = 1", False),
        ("<> count = i32(a[0]) if n > 0 else 0\n out[j] = 1", False),
    ],
)
def test_only_an_output_that_is_overwritten_is_left_uncleared(lines, is_overwritten):
    domains = [LINE, "{ [j] : 0 <= j < n and j < count }"] if "count" in lines else LINE
    kernel = polyc.make_kernel(domains, f"arg a : f32[n]\n arg out : f32[n]\n {lines}").on("ref")
    assert kernel.argument_info["out"].is_overwritten == is_overwritten
    a = np.zeros(5, "f4")
    expected = kernel(a=a, out=np.zeros(5, "f4"))
    np.full(5, np.nan, "f4")  # NumPy hands this memory out next.
    assert np.array_equal(kernel(a=a), expected)


def test_a_copy_never_outlives_the_librarys_handle(twice):
    assert copy.deepcopy([twice])[0] is twice
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(twice)
