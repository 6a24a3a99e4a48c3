"""A tracer records a call or refuses it. None leaves it out in silence."""

import numpy as np
import pytest

import polyc

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
jit_trace = pytest.importorskip("torch.jit._trace").trace  # Newer releases have no torch.jit.trace.

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:Accessing the data"
)


def exported(step, example, strict):
    class Module(torch.nn.Module):
        def forward(self, a):
            return step(a)

    return torch.export.export(Module(), (example,), strict=strict).module()


TRACERS = {
    "jit": lambda step, example: jit_trace(step, (example,)),
    "real": lambda step, example: make_fx(step)(example),
    "fake": lambda step, example: make_fx(step, tracing_mode="fake")(example),
    "symbolic": lambda step, example: make_fx(step, tracing_mode="symbolic")(example),
    "pre_dispatch": lambda step, example: make_fx(step, pre_dispatch=True)(example),
    "export": lambda step, example: exported(step, example, strict=False),
    "strict_export": lambda step, example: exported(step, example, strict=True),
}


@pytest.fixture
def load(kernels):
    return lambda kernel: polyc.load(kernels, kernel=kernel).on("ref")


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_holds_the_call(load, tracer):
    twice, two_outputs = load("twice"), load("two_outputs")

    def step(a):
        total, doubled = a * 10, torch.empty_like(a)
        less, _ = two_outputs(a=twice(a=a + 1), total=total)
        twice(a=less, out=doubled)
        return doubled + total

    traced = TRACERS[tracer](step, torch.zeros(5))
    for start in range(4):  # The JIT optimizes after a few runs.
        a = torch.arange(5.0) + start
        assert torch.equal(traced(a), 16 * a + 4)


@pytest.mark.parametrize("tracer", ["jit", "real", "fake", "export"])
def test_numpys_scalars_are_recorded_and_its_arrays_refused(load, tracer):
    fill, twice = load("fill"), load("twice")
    traced = TRACERS[tracer](lambda a: fill(out=a + 1, value=np.float32(3)), torch.zeros(2))
    assert traced(torch.ones(2)).tolist() == [3, 3]
    with pytest.raises(polyc.RefusedError, match="only if 'out' is a tensor"):
        TRACERS[tracer](lambda a: torch.from_numpy(twice(a=a, out=np.zeros(2, "f4"))), torch.zeros(2))


def test_a_mode_that_records_nothing_changes_nothing(load):
    with torch.device("cpu"):
        assert load("twice")(a=torch.ones(2), out=np.zeros(2, "f4")).tolist() == [2, 2]


@pytest.mark.parametrize("transform", ["vmap", "grad", "functionalize", "jacfwd"])
def test_functorch_is_refused(load, transform):
    twice = load("twice")
    a = torch.ones(3, 2) if transform == "vmap" else torch.ones(2)
    with pytest.raises(polyc.RefusedError, match="'a' is not a plain tensor"):
        getattr(torch.func, transform)(lambda a: twice(a=(a + 1)[1:]).sum())(a)


def test_a_fake_tensor_outside_its_mode_is_refused(load):
    fake = torch._subclasses.FakeTensorMode().from_tensor(torch.ones(2))
    with pytest.raises(polyc.RefusedError, match="'a' is not a plain tensor"):
        load("twice")(a=fake[1:], out=torch.ones(1))
