"""polyc.gradient, against finite differences. POLYC_GRADIENT_SEEDS says how many random kernels to try."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc

from .differences import check_gradient
from .random_kernels import random_case

CASES = Path(__file__).with_name("cases.knl")
NAMES = re.findall(r"^kernel (\w+)", CASES.read_text(encoding="utf-8"), re.M)[:-1]


def arguments_for(function):
    data, n = np.random.default_rng(0), 5
    arrays = {"x": data.normal(size=n), "u": data.normal(size=n), "w": data.normal(size=(n, n))}
    arrays |= {"ids": np.array([3, 0, 3, 4, 1], np.int32), "starts": np.array([0, 2, 2, 3, 3, 5], np.int32)}
    return {name: array for name, array in arrays.items() if name in function.arguments}


def printed(program, *words):
    return subprocess.run([program, "gradient", *words], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", NAMES)
def test_each_kind_of_kernel(name):
    function = polyc.load(CASES, kernel=name)
    check_gradient(function, arguments_for(function))


@pytest.mark.filterwarnings("ignore::polyc.KernelWarning")
@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("POLYC_GRADIENT_SEEDS", "10"))))
def test_random_kernels(seed):
    text, arguments = random_case(seed)
    check_gradient(polyc.load_text(text), arguments)


@pytest.mark.parametrize("name", ["softmax", "sparse_rows"])
def test_a_derived_kernel_can_be_scheduled(name):
    function = polyc.load(CASES, kernel=name)
    check_gradient(function, arguments_for(function), polyc.auto_schedule(polyc.gradient(function)).on("emu"))


def test_the_command_prints_a_kernel_that_loads(program):
    function = polyc.load(CASES, kernel="cholesky")
    check_gradient(
        function, arguments_for(function), polyc.load_text(printed(program, CASES, "--kernel", "cholesky")).on("ref")
    )


def test_only_subscripts_from_data_need_atomics(program):
    assert "atomic" not in printed(program, CASES, "--kernel", "strided_window")
    assert "atomic" in printed(program, CASES, "--kernel", "sparse_rows")


def test_the_softmax_is_read_and_not_computed_again(program):
    text = printed(program, polyc.KERNELS / "causal_softmax.knl")
    assert "exp" not in text
    assert text.count("sum(") == 1


def test_a_stored_logarithm_of_the_sum_replaces_both_reductions(program):
    text = printed(program, CASES, "--kernel", "cross_entropy")
    assert "- lse[" in text
    assert not re.search(r"sum\(|max\(", text)


def test_a_norm_needs_only_scalars(program):
    text = printed(program, CASES, "--kernel", "layer_norm")
    assert "rstd[" in text
    assert not re.search(r"<\w*> \w+\[|temp |rsqrt", text)


def test_a_sigmoid_has_a_gradient_where_its_exponential_overflows():
    kernel = polyc.make_kernel("{ [i] : 0 <= i < n }", "y[i] = x[i] / (1 + exp(-x[i]))")
    x = np.array([-200, 0, 200], np.float32)
    assert polyc.gradient(kernel).on("ref")(x=x, y_grad=np.ones_like(x)).tolist() == [0, 0.5, 1]


def test_a_zero_factor_gets_the_product_of_the_others():
    backward = polyc.gradient(polyc.make_kernel("{ [k] : 0 <= k < n }", "y = product(k, x[k])")).on("ref")
    assert backward(x=np.array([2.0, 0, 3]), y_grad=np.array(1.0)).tolist() == [0, 6, 0]
    assert backward(x=np.array([0.0, 0, 3]), y_grad=np.array(1.0)).tolist() == [0, 0, 0]


def test_types_and_fixed_values_carry_over_from_a_schedule():
    kernel = polyc.make_kernel("{ [i] : 0 <= i < n }", "y[i] = a * x[i]**2 * mask[i]")
    kernel = polyc.add_dtypes(polyc.fix_parameters(polyc.split_iname(kernel, "i", 2), a=3.0), {"mask": "i32"})
    gradient = polyc.gradient(kernel).on("ref")(x=np.ones(3), mask=np.arange(3, dtype=np.int32), y_grad=np.ones(3))
    assert gradient.tolist() == [0, 6, 12]


def test_an_integer_output_may_give_a_size():
    kernel = polyc.make_kernel(["{ [i] : 0 <= i < n }", "{ [j] : 0 <= j < m }"], "y[i] = x[i] * m\nids[j] = j")
    gradient = polyc.gradient(kernel).on("ref")(x=np.ones(2), y_grad=np.ones(2), ids=np.zeros(4, np.int32))
    assert gradient.tolist() == [4, 4]


@pytest.mark.parametrize(
    ("lines", "line", "message"),
    [
        ("y[i] = lgamma(x[i])", 3, "no derivative of 'lgamma'"),
        ("arg x : f32[n]\ny[i] = bitcast(f32, bitcast(u32, x[i]) + 1)", 4, "no derivative of 'bitcast'"),
        ('function own(f32) : f32\npreamble "float own(float);"\ny[i] = own(x[i])', 5, "no derivative of 'own'"),
        ("arg x : c64[n]\ny[i] = abs(x[i])", 3, "complex"),
        ("arg x, x_grad : f32[n]\ny[i] = x[i] + x_grad[i]", 3, "'x_grad' is needed"),
        ("y[i] = i32(x[i])", 1, "no float output"),
        ("for i\nwhile x[i] > 1\nx[i] = x[i] / 2\nend\nend", 4, "no bound"),
    ],
)
def test_what_has_no_gradient_is_refused_at_its_line(lines, line, message):
    function = polyc.load_text(f"kernel k\ndomain {{ [i] : 0 <= i < n }}\n{lines}\nend")
    with pytest.raises(polyc.RefusedError, match=f":{line}:.*{message}"):
        polyc.gradient(function)
