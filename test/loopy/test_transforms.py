"""Transforms, the check behind them, kernels made of kernels, and what a kernel says of itself."""

import numpy as np
import pytest

import polyc

LINE = "{ [i] : 0 <= i < n }"
PRODUCT = ("{ [i, k] : 0 <= i < n and 0 <= k < 16 }", "y[i] = sum(k, a[i, k] * x[k]) {id=product}")


def test_the_layer_has_each_of_polycs_transforms(lp):
    assert all(callable(getattr(lp, name)) for name in polyc.transforms.__all__)
    with pytest.raises(AttributeError, match="from-loopy"):
        lp.change_arg_to_image  # noqa: B018


@pytest.mark.parametrize(
    ("text", "schedule", "message"),
    [
        ("a[i + 1, j] = a[i, j]", lambda lp, unit: lp.tag_inames(unit, {"i": "g.0"}), "race"),
        ("a[i + 1, j] = a[i, j + 1]", lambda lp, unit: lp.prioritize_loops(unit, "j, i"), "'a'"),
        ("a[i, j] = 1 {id=one}\na[j, i] = 2 {nosync=one}", lambda lp, unit: unit, "'a'"),
        (
            "<> t = a[i, j]\nb[i, j] = t",
            lambda lp, unit: lp.remove_instructions(lp.split_iname(unit, "i", 2), "insn"),
            "'t'",
        ),
    ],
)
def test_the_check_stays(lp, text, schedule, message):
    unit = lp.make_kernel("{ [i, j] : 0 <= i, j < 4 }", text, [lp.GlobalArg("a", float, (5, 5))])
    with pytest.raises(lp.LoopyError, match=message):
        schedule(lp, unit)(None, a=np.ones((5, 5)))


def test_no_option_turns_the_check_off(lp):
    unit = lp.make_kernel(LINE, "a[i + 1] = 1", [lp.GlobalArg("a", float, "n"), ...])
    with pytest.warns(lp.LoopyWarning, match="ignores"):
        unit = lp.set_options(unit, enforce_array_accesses_within_bounds="no_check")
    with pytest.raises(lp.LoopyError, match="'a'"):
        lp.generate_code_v2(unit)


def test_a_wrong_name_is_refused_at_once(lp):
    with pytest.raises(lp.LoopyError, match="no iname 'j'"):
        lp.split_iname(lp.make_kernel(*PRODUCT), "j", 4)


def test_later_calls_may_give_the_order_and_the_sizes(lp):
    data = [lp.GlobalArg("out", float, 4, is_input=False), ...]
    unit = lp.make_kernel(
        "{ [i, j] : 0 <= i, j < n }", ["out[i] = i {id=fill}", "out[j] = 3 * out[j] {id=scale}"], data
    )
    with pytest.raises(lp.LoopyError):
        unit(None, n=4)
    unit = lp.add_barrier(lp.tag_inames(unit, "i:g.0, j:g.0"), "id:fill", "id:scale")
    assert lp.fix_parameters(unit, n=4)(None)[1][0].tolist() == [0, 3, 6, 9]


def test_a_kernel_describes_itself(lp):
    from polyc.loopy.match import Writes

    mark = object()
    unit = lp.tag_inames(lp.add_dtypes(lp.make_kernel(*PRODUCT, name="f"), {"a, x": np.float32}), {"i": mark})
    kernel = unit["f"]
    assert [(one.name, one.is_output) for one in kernel.args] == [("a", False), ("n", False), ("x", False), ("y", True)]
    assert (kernel.arg_dict["y"].dtype, kernel.arg_dict["x"].shape) == (lp.NumpyType(np.float32), (16,))
    assert kernel.domains[0].get_var_dict().keys() == {"i", "k", "n"}

    unit = lp.split_iname(unit, "i", 8, outer_tag="g.0", within=Writes("y"))
    unit = lp.add_prefetch(unit, "x", frozenset({"k"}), temporary_address_space=lp.AddressSpace.PRIVATE)
    kernel = lp.extract_subst(unit, "entry", "a[r, c]", "r, c")["f"]
    product = kernel.id_to_insn["product"]
    assert (product.within_inames, product.reduction_inames()) == ({"i_outer", "i_inner"}, {"k"})
    assert (product.depends_on, str(product.assignee)) == ({"x_fetch_rule"}, "y[8*i_outer + i_inner]")
    assert kernel.iname_tags("i_outer") == {"g.0", mark}
    tile = kernel.temporary_variables["x_fetch"]
    assert (tile.shape, tile.address_space) == ((16,), lp.AddressSpace.PRIVATE)
    assert str(kernel.substitutions["entry"].expression) == "a[r, c]"
    assert kernel.to_polyc().inames["i_outer"] == "g.0"
    with pytest.raises(lp.LoopyError, match="before it is transformed"):
        kernel.copy(instructions=[product])


def test_instructions_can_be_edited_and_kernels_compared(lp):
    def make(*lines):
        return lp.make_kernel(LINE, lines, seq_dependencies=True)

    unit = make("b[i] = a[i] {id=first}", "c[i] = 0 {id=spare}", "d[i] = b[i] {id=last, if=a[i] > 0}")
    unit = lp.remove_predicates_from_insn(lp.remove_instructions(unit, {"spare"}), ["a[i] > 0"], "id:last")
    assert lp.remove_unused_arguments(unit) == make("b[i] = a[i] {id=first}", "d[i] = b[i] {id=last}")
    assert lp.split_iname(unit, "i", 2) != lp.split_iname(unit, "i", 2, slabs=(0, 1))


def test_uses_of_a_rule_are_picked_by_their_tags(lp):
    unit = lp.make_kernel(LINE, ["f(x) := a[x] ** 2", "g(x) := f$near(x) - f$far(x + 2)", "out[i] = g(i)"])
    rules = lp.expand_subst(unit, "... > tag:far").default_entrypoint.substitutions
    assert rules["g_0"].expression == lp.symbolic.parse("f$near(x) - a[x + 2] ** 2")
    staged = lp.precompute(lp.split_iname(unit, "i", 2), "f$far", "i_inner")
    assert staged.default_entrypoint.temporary_variables["f_far"].shape == (2,)
    assert staged(None, a=np.arange(5))[1][0].tolist() == [-4, -8, -12]


def test_a_callee_keeps_its_schedule_and_takes_each_calls_types(lp):
    halve = lp.make_function(LINE, "y[i] = x[i] / 2", name="halve")
    text = ["[j]: b[j] = halve(8, [j]: a[j])", "[j]: d[j] = halve(x=[j]: c[j], n=8)"]
    caller = lp.make_kernel("{ [j] : 0 <= j < 8 }", text, [lp.GlobalArg("d", np.int32, lp.auto), ...], name="caller")
    unit = lp.merge([caller, lp.split_iname(halve, "i", 4, inner_tag="unr")])
    _, (d, b) = unit(None, a=np.arange(8), c=np.arange(8))
    assert (b.tolist(), d.tolist()) == ([one / 2 for one in range(8)], [one // 2 for one in range(8)])
    assert list(unit["caller"].to_polyc().inames.values()).count("unr") == 2
    with pytest.raises(lp.LoopyError, match="merge the callee"):
        caller(None, a=np.arange(8), c=np.arange(8))


def test_fusion_is_checked(lp):
    def fused(cell):
        squares = lp.make_kernel(
            LINE,
            ["<> t = x[i]", "s[i] = t * t"],
            [lp.GlobalArg("s", shape="n + 1", is_input=False), ...],
            name="square",
        )
        return lp.fuse_kernels(
            [
                lp.make_kernel(LINE, [f"<> t = {cell}", "y[i] = t + 1"], [lp.GlobalArg("s", shape="n + 1"), ...]),
                squares,
            ],
            data_flow=[("s", 1, 0)],
        )

    assert fused("s[i]")(None, x=np.arange(3.0))[1][1].tolist() == [1, 2, 5]
    with pytest.raises(lp.LoopyError, match="'s'"):
        fused("s[i + 1]")(None, x=np.arange(3.0))


def test_slices_are_passed_as_in_loopy(lp):
    reverse = lp.make_function("{ [i] : 0 <= i < 3 }", "y[i] = x[i] + i", name="ramp")
    data = [lp.GlobalArg("a", np.int64, 3), lp.GlobalArg("b", shape=(2, 3)), ...]
    unit = lp.merge([lp.make_kernel("{ [r] : 0 <= r < 2 }", "b[r, 2:-1:-1] = ramp(a)", data), reverse])
    assert unit(None, a=np.array([10, 20, 30]))[1][0].tolist() == [[32, 21, 10]] * 2


def test_an_iname_must_keep_its_axis_to_be_dropped(lp):
    text = ["<> t[i, j] = i", "out[i, j] = t[j, i] {dup=i:j}"]
    with pytest.raises(lp.LoopyError, match="where the other accesses do"):
        lp.unprivatize_temporaries_with_inames(lp.make_kernel("{ [i, j] : 0 <= i, j < 2 }", text), "i")


def test_a_temporary_that_became_a_rule_is_gone(lp):
    unit = lp.assignment_to_subst(lp.make_kernel(LINE, ["<float32> t = a[i]", "b[i] = 2 * t {id=store}"]), "t")
    kernel = unit.default_entrypoint
    assert (list(kernel.temporary_variables), list(kernel.substitutions)) == ([], ["t_subst"])
    assert kernel.id_to_insn["store"].read_dependency_names() == {"a", "i"}
