"""Loopy's texts and objects, and its arithmetic. These run on `ref`, which compiles nothing."""

import numpy as np
import pytest

LINE = "{ [i] : 0 <= i < n }"

SINGLE = np.float32([0.7, 1.3, 2.9, 4.1])
SIGNED, DIVISORS, UNSIGNED = np.int32([7, -7, 9, -9]), np.int32([2, 2, -4, -4]), np.uint32([1, 2, 3, 4e9])
DATA = {"f": SINGLE, "k": SIGNED, "d": DIVISORS, "u": UNSIGNED, "wide": np.uint64([0, 1, 2, 3])}


def run(unit, **arguments):
    return unit.executor(device="ref")(None, **arguments)[1]


@pytest.mark.parametrize(
    ("value", "declared", "expected"),
    [
        ("k[i] / d[i]", np.int32, np.int32([3, -3, -2, 2])),
        ("k[i] / 2", np.int32, np.int32([3, -3, 4, -4])),
        ("u[i] / 2", np.uint32, UNSIGNED // 2),
        ("k[i] / d[i]", None, SIGNED / DIVISORS),
        ("k[(i + 1) / 2]", None, SIGNED[[0, 1, 1, 2]]),
        ("d[i] * k[i] // 2", None, DIVISORS * (SIGNED // 2)),
        ("0.5 * i", None, np.float32([0, 0.5, 1, 1.5])),
        ("0.1 * f[i]", None, 0.1 * np.float64(SINGLE)),
        ("0.1 * f[i]", np.float32, np.float32(0.1) * SINGLE),
        ("0.1f * f[i]", np.float64, np.float64(np.float32(0.1) * SINGLE)),
        ("u[i] - u[n - 1 - i]", np.float64, np.float64(UNSIGNED) - UNSIGNED[::-1]),
        ("f[i] < 0.7", None, np.float64(SINGLE) < 0.7),
        ("sqrt(i)", None, np.sqrt(np.float32([0, 1, 2, 3]))),
        ("k[i] ** wide[i]", None, SIGNED ** DATA["wide"]),
        ("min(k[i], d[i]) + max(n, 1)", None, np.minimum(SIGNED, DIVISORS) + 4),
        ("f[i] * 2jf", None, SINGLE * 2j),
        ("clamp(k[i], -8, 8)", None, np.clip(SIGNED, -8, 8)),
    ],
)
def test_arithmetic(lp, value, declared, expected):
    unit = lp.add_dtypes(lp.make_kernel(LINE, f"out[i] = {value}"), {"out": declared})
    passed = {name: DATA[name] for name in unit.default_entrypoint.arg_dict if name in DATA}
    if value.startswith("k[("):
        passed["k"] = SIGNED[:3]
    np.testing.assert_array_equal(run(unit, n=4, **passed)[0], expected, strict=True)


def test_each_use_of_a_rule_has_its_own_context(lp):
    unit = lp.make_kernel(LINE, ["half(x) := x / 2", "<int32> whole = half(k[i])", "out[i] = whole + half(k[i])"])
    assert run(unit, k=SIGNED)[0].tolist() == [6.5, -6.5, 8.5, -8.5]


def test_blocks_and_options(lp):
    text = """\ufeff# Lines as an editor saves them.\r
        for i\r
        \twith {id_prefix=pick, tags=choice}
                if a[i] > 2
                    out[i] = (1 +
                              2)
                elif a[i] > 1
                    out[i] = 2
                else
                    out[i] = 1
                end
            end
            out[i] = 10 * out[i] {dep_query=tag:choice, if=i > 0}
        end
    """
    unit = lp.make_kernel(LINE, text, [lp.GlobalArg("out", shape=lp.auto, is_input=False), ...])
    assert run(unit, a=SINGLE)[0].tolist() == [1, 20, 30, 30]
    assert [one.id for one in lp.find_instructions(unit, "tag:choice and not id:pick")] == ["pick_0", "pick_1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("out[i] = 1 +", "cannot read the expression '1 \\+'"),
        ("out[i] = (1", "never closed"),
        pytest.param(f"out[i] = {'(' * 900}1{')' * 900}", "nests too deeply", id="deep"),
        ("out[i] = 1 {colour=red}", "option 'colour'"),
        ("for i\nout[i] = 1", "no 'end'"),
        ("else\nend", "follows no 'if'"),
        ("2 * out[i] = 1", "neither a variable"),
        ("f := g\ng := f\nout[i] = f", "uses itself"),
        ("<> t = 1\n<> t = 2", "declared twice"),
    ],
)
def test_a_wrong_text_is_refused(lp, text, message):
    with pytest.raises(lp.LoopyError, match=message):
        lp.make_kernel(LINE, text)


def test_a_name_is_never_read_as_more(lp):
    from pymbolic import var

    with pytest.raises(lp.LoopyError, match="cannot be a name"):
        run(lp.make_kernel(LINE, [lp.Assignment("out[i]", var("1\nb[i] = 2"))]), n=1)


def test_an_element_kernel_made_of_objects(lp):
    """As a form compiler makes them: isl sets, tables, and instructions in sequence."""
    import islpy
    from pymbolic import var

    q, j, k, scale, weighted, basis, matrix = map(var, ["q", "j", "k", "scale", "weighted", "basis", "A"])
    values, weights = np.arange(12.0).reshape(4, 3) / 7, np.array([0.1, 0.2, 0.3, 0.4])
    domains = [islpy.BasicSet(f"{{ [{name}] : 0 <= {name} < {end} }}") for name, end in ("q4", "j3", "k3")]
    instructions = [
        lp.Assignment(scale, var("abs")(var("x")[1] - var("x")[0])),
        lp.Assignment(weighted, scale * var("weights")[q] * basis[q, j], within_inames={"q", "j"}),
        lp.Assignment(matrix[j, k], matrix[j, k] + weighted * basis[q, k], within_inames={"q", "j", "k"}),
        lp.CInstruction((), "", read_variables={"A", "x", "spare"}, within_inames_is_final=True),
    ]
    data = [
        lp.GlobalArg("A", np.float64, (3, 3)),
        lp.GlobalArg("x, spare", np.float64, 2),
        lp.TemporaryVariable("scale, weighted", np.float64, (), lp.AddressSpace.LOCAL),
        lp.TemporaryVariable("basis", initializer=values, read_only=True),
        lp.TemporaryVariable("weights", initializer=weights, read_only=True),
    ]
    options = {"seq_dependencies": True, "loop_priority": {("q", "j", "k")}, "target": lp.CTarget()}
    unit = lp.make_kernel(domains, instructions, data, name="mass", **options)
    _, (result,) = unit(A=np.ones((3, 3)), x=np.array([3.0, 1.0]), spare=np.zeros(2))
    np.testing.assert_allclose(result, 1 + 2 * np.einsum("q,qj,qk->jk", weights, values, values))
    assert "__global__" not in lp.generate_code_v2(unit).device_code()


def test_temporaries_of_one_storage(lp):
    data = [lp.TemporaryVariable("s, t", np.float32, 4, base_storage="both"), ...]
    unit = lp.make_kernel(
        "{ [i, j] : 0 <= i, j < 4 }", ["s[i] = f[i]", "out[j] = t[3 - j]"], data, seq_dependencies=True
    )
    np.testing.assert_array_equal(run(unit, f=SINGLE)[0], SINGLE[::-1])


def test_linear_subscripts_follow_the_layout(lp):
    data = [lp.GlobalArg("a, out", np.int32, (2, 3), order="F", is_input=False)]
    unit = lp.make_kernel(
        "{ [i, j, k] : 0 <= i < 2 and 0 <= j < 3 and 0 <= k < 6 }", ["a[[k]] = k", "out[i, j] = indexof(a[i, j])"], data
    )
    assert [one.ravel("F").tolist() for one in run(unit)] == [[0, 1, 2, 3, 4, 5]] * 2


def test_code_in_c(lp):
    class Halve(lp.ScalarCallable):
        def with_types(self, arg_id_to_dtype, callables_table):
            return self.copy(arg_id_to_dtype={0: arg_id_to_dtype[0], -1: arg_id_to_dtype[0]}), callables_table

        def generate_preambles(self, target):
            yield "halve", "#define halve(x) ((x) / 2)"

    instructions = [
        lp.CInstruction("i", "bits = 0; for (int rest = i; rest; rest >>= 1) bits += rest & 1;", assignees="bits"),
        "out[i] = halve(f[i]) + BIAS * bits",
    ]
    unit = lp.make_kernel(
        LINE, instructions, [lp.TemporaryVariable("bits", np.int32), ...], preambles=[("b", "#define TEN 10")]
    )
    unit = lp.register_symbol_manglers(unit, [lambda kernel, name: (np.int32, "TEN") if name == "BIAS" else None])
    _, (out,) = lp.register_callable(unit, "halve", Halve("halve"))(None, f=SINGLE)
    np.testing.assert_allclose(out, SINGLE / 2 + [0, 10, 10, 20], rtol=1e-6)


def test_a_position_needs_a_known_layout(lp):
    def positions(**layout):
        data = [lp.GlobalArg("out", np.int32, is_input=False, **layout)]
        return run(lp.make_kernel("{ [i, j] : 0 <= i, j < 2 }", "out[i, j] = indexof(out[i, j])", data))[0].tolist()

    assert positions(shape=lp.auto) == [[0, 1], [2, 3]]
    assert positions(shape=(2, 2), strides=(5, 1)) == [[0, 1], [5, 6]]
    with pytest.raises(lp.LoopyError, match="depends on its layout"):
        positions(shape=lp.auto, order="F")


def test_a_temporary_starts_with_its_initializer(lp):
    data = [
        lp.TemporaryVariable("t", initializer=np.array([1j, 2, 3, 4])),
        lp.TemporaryVariable("c", initializer=0.5),
        ...,
    ]
    unit = lp.make_kernel("{ [i] : 0 <= i < 4 }", ["t[i] = t[i] * c", "out[i] = t[i]"], data)
    assert run(unit)[0].tolist() == [0.5j, 1, 1.5, 2]
