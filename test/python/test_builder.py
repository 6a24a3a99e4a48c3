"""Kernels that are built from objects are those that their text gives."""

import functools
import operator
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc import Expression, KernelBuilder

ROOT = Path(__file__).resolve().parents[2]
LINE = "{ [i] : 0 <= i < n }"
i, j, n = map(Expression.variable, "ijn")
element, call, operation = Expression.element, Expression.call, Expression.operation


def example_in(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/building-kernels.md").read_text("utf-8"), re.S)[1]


@pytest.fixture
def builder():
    builder = KernelBuilder()
    builder.domain("i", [i >= 0, i < n])
    return builder


def test_the_manuals_python():
    names = {}
    exec(example_in("python"), names)
    assert names["kernel"].instructions[-1].id == "root"


@pytest.mark.parametrize(
    ("language", "command", "header", "result"),
    [
        ("cpp", ["c++", "-std=c++20"], "builder.h", 'kernel.instructions().at(0).text != "out[i] = 2 * a[i]"'),
        ("c", ["cc"], "polyc_c.h", "status != POLYC_OK || polyc_argument_count(twice) != 3"),
    ],
)
def test_the_manuals_other_examples(language, command, header, result, build_dir, tmp_path):
    source, libraries = tmp_path / f"example.{language}", build_dir / "lib"
    source.write_text(f"#include <polyc/{header}>\nint main() {{\n{example_in(language)}return {result};\n}}\n")
    flags = [f"-I{ROOT / 'include'}", f"-L{libraries}", "-lpolyc", f"-Wl,-rpath,{libraries}"]
    subprocess.run([*command, source, *flags, "-o", tmp_path / "example"], check=True)
    subprocess.run([tmp_path / "example"], check=True)


def test_each_part_means_what_its_line_does():
    text = """
        arg x : f32[...rows, n] strided
        arg y : f32[...rows, n] may_alias x
        arg scale : f32
        temp t : f32[4] local
        const weights : f32[2] = [0.5, -1]
        scaled(v) := scale * v
        t[j] = weights[j % 2] {id=fill, tags=early}
        ... lbarrier {id=wait, dep=fill}
        ... nop {id=idle, dep=*wait}
        y[r, i] = scaled(x[r, i]) if i < 4 and not i == 2 else -t[i % 4] {id=store, dep=id*, if=i != 7}
        count[0] = count[0] + 1 {id=tally, inames=i, atomic}
        arg count : i32[1]
    """
    parsed = polyc.make_kernel("{ [r, i, j] : 0 <= r < rows and 0 <= i < n and 0 <= j < 4 }", text, assumptions="n > 1")

    builder = KernelBuilder()
    builder.domain(["r", "i", "j"], ["0 <= r < rows", i >= 0, i < n, "0 <= j < 4"])
    builder.assume(n > 1)
    builder.array("x", np.float32, ["rows", n], has_batch_axes=True, is_strided=True)
    builder.array("y", "f32", "rows, n", has_batch_axes=True, may_alias="x")
    builder.scalar("scale", "f32")
    builder.temporary("t", "f32", [4], "local")
    builder.table("weights", "f32", [2], [0.5, -1])
    builder.rule("scaled", ["v"], Expression.variable("scale") * "v")
    builder.assign(element("t", [j]), element("weights", [j % 2]), id="fill", tags=["early"])
    builder.barrier("local", id="wait", depends_on=["fill"])
    builder.nop(id="idle", depends_on=["wait"], depends_on_is_final=True)
    test = operation("and", [i < 4, operation("not", [i == 2])])
    value = operation("if", [test, call("scaled", ["x[r, i]"]), -element("t", [i % 4])])
    builder.assign(element("y", ["r", i]), value, id="store", depends_on="id*", conditions=[i != 7])
    builder.assign("count[0]", element("count", [0]) + 1, id="tally", inames="i", inames_are_final=True, is_atomic=True)
    builder.array("count", "i32", [1])
    built = builder.build()

    assert built.argument_info == parsed.argument_info
    assert [(each.id, each.text, each.depends_on) for each in built.instructions] == [
        (each.id, each.text, each.depends_on) for each in parsed.instructions
    ]
    assert built.compile() == parsed.compile()


def test_a_tuple_takes_the_results_of_a_reduction(builder):
    builder.assign(operation(",", ["top[0]", "where[0]"]), call("argmax", [i, element("a", [i]), i]))
    top, where = builder.build().on("ref")(a=np.float32([1, 7, 3]))
    assert (top.tolist(), where.tolist()) == ([7], [1])


def test_slices_call_a_kernel():
    def sliced(array):
        return operation(":", [operation(",", [j]), element(array, [j])])

    builder = KernelBuilder("caller")
    builder.domains("{ [j] : 0 <= j < 3 }")
    builder.assign(sliced("z"), call("twice", [sliced("p")]))
    twice = polyc.make_function("{ [i] : 0 <= i < 3 }", "y[i] = 2*x[i]", name="twice")
    assert polyc.merge([builder.build(), twice]).on("ref")(p=np.float32([1, 2, 3])).tolist() == [2, 4, 6]


def test_blocks_in_separate_texts_are_separate_blocks():
    texts = ["for i\n a[i] = i\n end", "for i\n b[i] = a[i]\n end"]
    builder = KernelBuilder()
    builder.domains(LINE)
    for text in texts:
        builder.lines(text)
    assert builder.build().compile("c") == polyc.make_kernel(LINE, texts).compile("c")


def test_a_long_sum_needs_no_deep_stack(builder):
    builder.assign("out[i]", functools.reduce(operator.add, [element("a", [i])] * 1100))
    assert builder.build().on("ref")(a=np.int32([2])).tolist() == [2200]


def test_an_expression_cannot_grow_without_limit():
    with pytest.raises(polyc.RefusedError, match="past the limit"):
        functools.reduce(lambda half, _: half + half, range(64), i)


def test_a_chain_of_comparisons_is_refused():
    with pytest.raises(polyc.RefusedError, match="two comparisons"):
        _ = 0 <= i < n


@pytest.mark.parametrize(
    "add",
    [
        lambda builder, name: builder.domain([name], []),
        lambda builder, name: builder.scalar(name),
        lambda builder, name: builder.scalar("s", name),
        lambda builder, name: builder.array(name, "f32", [n]),
        lambda builder, name: builder.temporary(name),
        lambda builder, name: builder.rule("f", [name], 1),
        lambda builder, name: builder.assign(Expression.variable(name), 1),
        lambda builder, name: builder.assign("out[i]", element(name, [i])),
        lambda builder, name: builder.assign("out[i]", call(name, [i])),
        lambda builder, name: builder.nop(id=name),
        lambda builder, name: builder.nop(tags=[name]),
    ],
)
def test_a_name_is_never_read_as_text(builder, add):
    add(builder, "x\nout[i] = 1 #")
    with pytest.raises(polyc.RefusedError, match="cannot be a name"):
        builder.build()


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda builder: builder.assign("out[i]", call("sine", [i])), r"(?s)no function or rule.*out\[i\] = sine\(i\)"),
        (lambda builder: builder.assign(i + 1, 0), "only a variable or a cell"),
        (lambda builder: builder.assign(operation(",", []), 0), "needs a target"),
        (lambda builder: builder.assign("x", operation("+", [1])), "no operator '\\+' with 1 operand"),
        (lambda builder: builder.assign("x", operation(":", [i, "a[i]"])), "a slice is"),
        (lambda builder: builder.assign("x", 1, identity="a"), "assign has no argument 'identity'"),
        (lambda builder: builder.assign("x", 1, depends_on="nothing"), "no instruction has the id"),
        (lambda builder: builder.domain("j", [j * j < n]), "not affine"),
        (lambda builder: builder.domain("j", [j < element("a", [0])]), "not affine"),
        (lambda builder: builder.assume(n < 0.5), "not affine"),
        (lambda builder: builder.array("a", "f32", [], has_batch_axes=True), "need an extent"),
        (lambda builder: builder.array("a", is_strided=True), "needs a shape"),
        (lambda builder: builder.array("a", "f32", [n], may_alias="b c"), "'b c'"),
        (lambda builder: builder.temporary("t", address_space="near"), "address space"),
        (lambda builder: builder.table("t", None, [1], [1]), "no type"),
        (lambda builder: builder.table("t", "i32", [2], [1]), "has 2 cells"),
        (lambda builder: builder.rule("f", "v, v", 1), "listed twice"),
        (lambda builder: builder.barrier("warp"), "a barrier is"),
    ],
)
def test_a_wrong_part_is_refused(builder, add, message):
    add(builder)
    with pytest.raises(polyc.RefusedError, match=message):
        builder.build()


@pytest.mark.parametrize(
    "data",
    [
        [polyc.GlobalArg("top, bottom, r", np.float64)],
        [polyc.GlobalArg("top"), polyc.GlobalArg("bottom", "f64", 4), ...],
        [polyc.GlobalArg("top"), ...],
    ],
)
def test_a_callee_takes_its_arrays_in_the_order_of_kernel_data(data):
    callee = polyc.make_function("{ [i] : 0 <= i < 4 }", "r[i] = top[i] - bottom[i]", data, name="minus")
    caller = polyc.make_kernel("{ [j] : 0 <= j < 4 }", "[j]: z[j] = minus([j]: p[j], [j]: q[j])")
    p, q = np.array([10.0, 20, 30, 40]), np.array([1.0, 2, 3, 4])
    for each in callee, polyc.rename_argument(callee, "top", "upper"):
        np.testing.assert_array_equal(polyc.merge([caller, each]).on("ref")(p=p, q=q), p - q)


def test_a_callee_takes_its_scalars_in_that_order_too():
    callee = polyc.make_function("{ [i] : 0 <= i < 1 }", "r[i] = y - x", [polyc.ValueArg("y, x"), ...], name="minus")
    caller = polyc.make_kernel("{ [j] : 0 <= j < 1 }", "[j]: z[j] = minus(p[0], 1)")
    assert polyc.merge([caller, callee]).on("ref")(p=np.int32([5])).tolist() == [4]


def test_parameters_and_outputs_start_with_what_is_declared_in_full():
    data = [polyc.GlobalArg("y", "f32"), polyc.GlobalArg("x"), polyc.GlobalArg("a", "f32", "n")]
    kernel = polyc.make_kernel(LINE, "x[i] = a[i]\ny[i] = 2*a[i]", data)
    assert (kernel.arguments, kernel.outputs) == (("a", "x", "y", "n"), ("x", "y"))
