"""The package on JAX arrays, on the CPU and on a GPU."""

import os

import numpy as np
import pytest

import polyc

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def load(request, kernels):
    if request.param == "gpu" and jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    with jax.default_device(jax.devices(request.param)[0]):
        yield lambda kernel: polyc.load(kernels, kernel=kernel).on("ref" if request.param == "cpu" else "cuda")


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float32"])
def test_a_call_returns_a_jax_array(load, dtype):
    source = jnp.arange(24).reshape(2, 3, 4).astype(dtype)
    target = load("copy")(source=source)
    assert (target.dtype, target.devices()) == (source.dtype, source.devices())
    assert jnp.array_equal(target, source)


def test_an_output_that_is_passed_does_not_change(load):
    two_outputs, a, total = load("two_outputs"), jnp.full(3, 2.0), jnp.ones(3)
    less, new_total = two_outputs(a=a, less=a, total=total)
    assert [array.tolist() for array in (a, total, less, new_total)] == [[value] * 3 for value in (2, 1, 1, 3)]
    assert two_outputs(a=a)[1].tolist() == [2] * 3


def test_scalars_and_empty_arrays(load):
    fill = load("fill")
    assert [fill(out=jnp.zeros(2), value=value).tolist() for value in (0.5, 1.5)] == [[0.5] * 2, [1.5] * 2]
    assert load("twice")(a=jnp.zeros(0)).shape == (0,)


def test_a_call_keeps_its_place_in_a_jitted_loop(load):
    twice, a = load("twice"), jnp.arange(1000.0)
    looped = jax.jit(lambda a: jax.lax.fori_loop(0, 10, lambda _, a: twice(a=a + 1) / 2, a))
    assert jnp.array_equal(looped(a), a + 10)
    assert jnp.array_equal(jax.vmap(lambda row: twice(a=row))(a.reshape(4, 250).T), 2 * a.reshape(4, 250).T)


def test_refusals_come_at_the_call(load):
    with pytest.raises(polyc.RefusedError, match="race"):
        load("recurrence")(prefix=jnp.zeros(5))
    with pytest.raises(polyc.RefusedError, match="'a' is a JAX array, but 'out' is on the CPU"):
        load("twice")(a=jnp.zeros(2), out=np.zeros(2, "f4"))
    with pytest.raises(polyc.RefusedError, match="jax_enable_x64"):
        load("twice").with_types(out="f64")(a=jnp.zeros(2))


def test_a_trace_holds_the_call_and_a_gradient_is_refused(load):
    twice, a = load("twice"), jnp.arange(4.0)
    traced = jax.make_jaxpr(lambda a: twice(a=a))(jnp.zeros(4))
    assert jnp.array_equal(jax.core.eval_jaxpr(traced.jaxpr, traced.consts, a)[0], 2 * a)
    assert jax.eval_shape(lambda a: twice(a=a), a).shape == (4,)
    with pytest.raises(ValueError, match="JVP"):
        jax.grad(lambda a: twice(a=a).sum())(a)


def test_jax_grad_sees_a_differentiable_call():
    lines = "arg x, total, y : f32[n]\ntotal[i] = total[i] * x[ids[i]]\nif x[i] > 0\ny[i] = a * sin(total[i])\nend"
    function = polyc.make_kernel("{ [i] : 0 <= i < n }", lines).on("ref").differentiable()

    def ours(x, total, y):
        return sum(result.sum() for result in function(x=x, ids=ids, total=total, y=y, a=2.0))

    def theirs(x, total, y):
        return (total * x[ids] + jnp.where(x > 0, 2 * jnp.sin(total * x[ids]), y)).sum()

    with jax.default_device(jax.devices("cpu")[0]):
        ids, arrays = jnp.array([2, 0, 2]), tuple(jnp.array([[1.0, -2, 3], [0.5, 1, 2], [4, 5, 6]]))
        gradients = [jax.jit(jax.grad(loss, (0, 1, 2)))(*arrays) for loss in (ours, theirs)]
    np.testing.assert_allclose(*gradients, rtol=1e-5)


def test_a_cotangent_may_be_an_array_of_numpy():
    function = polyc.make_kernel("{ [i] : 0 <= i < n }", "y[i] = x[i]**2").on("ref").differentiable()
    with jax.default_device(jax.devices("cpu")[0]):
        _, pull_back = jax.vjp(lambda x: function(x=x), jnp.array([1.0, 2]))
        assert pull_back(np.ones(2, np.float32))[0].tolist() == [2, 4]
