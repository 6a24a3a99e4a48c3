"""Products and attention reach the tensor cores in each of the ways that people write them, and stay right."""

import numpy as np
import pytest

import polyc

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
TYPES = {"f16": np.float16, "f32": np.float32, "i8": np.int8, "i32": np.int32, "bool": np.bool_}

PRODUCT = """
kernel product
    domain {{ [i, j, k] : 0 <= i < n and 0 <= j < m and 0 <= k < 96 }}
    arg a : f16[n, 96]
    arg b : f16[m, 96]
    arg x : i8[n, 96]
    arg w : i8[m, 96]
    arg s : f32[m]
    arg keep : bool[n]
    arg out : f32[n, m]
    {}
end
"""
PRODUCTS = {
    "widened": "out[i, j] = sum(k, f32(a[i, k]) * f32(b[j, k]))",
    "widened integers": "out[i, j] = sum(k, i32(x[i, k]) * i32(w[j, k]))",
    "weights of 8 bits": "out[i, j] = sum(k, a[i, k] * w[j, k])",
    "scales": "out[i, j] = 1 + sum(k, 3 * a[i, k] * s[j] * b[j, k] / 4)",
    "scale in a rule": "dot(j, i) := sum(k, a[j, k] * b[i, k] * s[i])\nout[i, j] = dot(i, j) - s[j]",
    "triangle": "out[i, j] = sum(k, a[i, k] * b[j, k]) if j <= i else -1",
    "rows by data": "out[i, j] = -1 if not keep[i] else sum(k, f32(a[i, k]) * b[j, k])",
}

ATTENTION = """
kernel attention
    domain {{ [i] : 0 <= i < n }}
    domain {{ [j, k] : 0 <= j, k < m }}
    domain {{ [d, e] : 0 <= d, e < 64 }}
    arg q, out : f16[n, 64]
    arg key, value : f16[m, 64]
    arg mask : bool[n, m]
    arg length : i32[1]
    for i
        <> dot = sum(d, {})
        <> score[j] = {}
        <> peak = max(k, score[k])
        out[i, e] = sum(k, f16(exp(score[k] - peak)) * value[k, e]) / sum(k, exp(score[k] - peak))
    end
end
"""
DOT = "q[i, d] * key[j, d]"
INSIDE = ATTENTION.replace("<> dot = sum(d, {})", "dot := sum(d, {})")
ATTENTIONS = {
    "scalar": ATTENTION.format(DOT, "dot / 8"),
    "widened and scaled": ATTENTION.format("f32(q[i, d]) * 0.125 * key[j, d]", "dot"),
    "mask": INSIDE.format(DOT, "dot / 8 if mask[i, j] else -inf"),
    "length": INSIDE.format(DOT, "-1e9 if j >= length[0] + 20 else dot / 8"),
    "causal": INSIDE.format(DOT, "dot / 8 if j <= i + m - n else -inf"),
    "causal from the start": ATTENTION.format(DOT, "-inf if j > i else dot / 8"),
    "prefix": INSIDE.format(DOT, "dot / 8 if j <= i or j < 20 else -inf"),
    "causal and mask": INSIDE.format(DOT, "dot / 8 if j <= i + m - n and mask[i, j] else -inf"),
}
KERNELS = {name: PRODUCT.format(body) for name, body in PRODUCTS.items()} | ATTENTIONS
ON_EMU = ["scale in a rule", "rows by data", "triangle", "causal and mask", "widened and scaled"]


def proposal_for(text):
    function = polyc.load_text(text, schedule="auto")
    return function.compile("schedule", parameters={"n": 4096, "m": 4096})


def result_of(function, n, m):
    generator = np.random.default_rng(0)
    arrays = {
        name: generator.integers(-2, 3, [eval(extent, {"n": n, "m": m}) for extent in info.shape]).astype(
            TYPES[info.type]
        )
        for name, info in function.argument_info.items()
        if info.is_array
    }
    return function(**arrays)


@pytest.mark.parametrize("name", KERNELS)
def test_the_plan_has_the_tensor_cores(name):
    proposal = proposal_for(KERNELS[name])
    assert "use_tensor_cores" in proposal
    assert "refused" not in proposal


@pytest.mark.parametrize(
    ("name", "device"),
    [(name, "emu") for name in ON_EMU] + [pytest.param(name, "cuda", marks=needs_gpu) for name in KERNELS],
)
def test_results(name, device):
    function = polyc.load_text(KERNELS[name] + proposal_for(KERNELS[name])).on(device)
    reference = polyc.load_text(KERNELS[name], schedule="none").on("cpu")
    for n, m in [(43, 24)] + [(136, 264), (300, 136)] * (device == "cuda"):
        tolerance = 4e-3 if name in ATTENTIONS else 0
        np.testing.assert_allclose(result_of(function, n, m), result_of(reference, n, m), tolerance, tolerance)


@pytest.mark.parametrize(
    "body",
    [
        "out[i, j] = sum(k, a[i - 1, k] * b[j, k]) if i > 0 else 0",
        "out[i, j] = sum(k, a[x[i, 0], k] * b[j, k]) if keep[i] else 0",
        "out[i, j] = sum(k, x[i, k] // w[j, k]) if keep[i] else 0",
        "out[i, j] = sum(k, a[i, k] * b[j, k] if keep[i] else 0)",
        "s[j] = 1 {id=first}\nout[i, j] = sum(k, a[i, k] * s[j]) if keep[i] else 0 {dep=first}",
    ],
)
def test_a_sum_that_needs_its_condition_keeps_it(body):
    with pytest.raises(polyc.RefusedError, match="no reduction over 'k' stands under a condition"):
        polyc.transforms.speculate_reductions(polyc.load_text(PRODUCT.format(body)).kernel, "k")


@pytest.mark.parametrize(
    "term",
    [
        "a[i, k] * b[j, k]",
        "a[i, k] * b[j, k] * a[0, k]",
        "f32(x[i, k]) * f32(w[j, k])",
        "x[i, k] * w[j, k] * s[j]",
        "f64(a[i, k]) * b[j, k]",
        "i32(a[i, k]) * i32(b[j, k])",
        "a[i, k] * b[j, k] * s[x[i, 0]]",
        "a[i, k] / b[j, k] * s[j]",
    ],
)
def test_a_term_that_is_no_disguised_product_stays(term):
    kernel = polyc.load_text(PRODUCT.format(f"out[i, j] = sum(k, {term})")).kernel
    with pytest.raises(polyc.RefusedError, match="no sum has terms that could become plain products"):
        polyc.transforms.expose_products(kernel)


@pytest.mark.parametrize(
    ("statement", "is_unread"),
    [
        ("out[i, j] = SUM if i < length[0] else 0", lambda k, _: k >= 10),
        ("out[i, j] = SUM if i <= j else 0", lambda k, j: k > j),
        ("if i <= j\nout[i, j] = SUM\nend", lambda k, j: k > j),
        ("if i < n - 5\nout[i, j] = SUM\nend", lambda k, _: k >= 19),
    ],
)
def test_cells_that_no_ragged_sum_reads_may_be_nan(statement, is_unread):
    text = f"""
kernel triangular
    domain {{ [i, j] : 0 <= i < n and 0 <= j < m }}
    domain {{ [k] : 0 <= k <= i }}
    arg a : f16[n, n]
    arg b : f16[n, m]
    arg length : i32[1]
    arg out : f32[n, m]
    {statement.replace("SUM", "sum(k, a[i, k] * b[k, j])")}
end
"""
    b = np.where(is_unread(*np.indices((24, 24))), np.nan, 1).astype("f2")
    inputs = {"a": np.ones((24, 24), "f2"), "b": b, "length": np.array([10], "i4")}
    wanted = polyc.load_text(text).on("ref")(**inputs)
    assert np.isfinite(wanted).all()
    np.testing.assert_array_equal(polyc.load_text(text + proposal_for(text)).on("emu")(**inputs), wanted)
