"""The package under torch.compile, on the CPU and on a GPU."""

import runpy
from pathlib import Path

import pytest

import polyc

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not (polyc.has_gpu() and torch.cuda.is_available()):
        pytest.skip("there is no GPU")
    torch.compiler.reset()
    return request.param


@pytest.fixture
def load(kernels, device):
    return lambda kernel: polyc.load(kernels, kernel=kernel).on("ref" if device == "cpu" else "cuda")


def test_a_call_is_one_operator_of_the_graph(load, device):
    twice = load("twice")
    compiled = torch.compile(lambda a: twice(a=a + 1) + 1, fullgraph=True)
    a = torch.arange(10.0, device=device)
    assert torch.equal(compiled(a), 2 * a + 3)


def test_an_output_that_is_passed_is_written_in_place(load, device):
    two_outputs = load("two_outputs")

    def step(a, total):
        before = total + 0
        less, _ = two_outputs(a=a, total=total)
        return before, less, total * 10

    a, total = torch.full((3,), 2.0, device=device), torch.ones(3, device=device)
    results = torch.compile(step, fullgraph=True, backend="aot_eager")(a, total)
    assert [tensor[0].item() for tensor in (*results, total)] == [1, 1, 30, 3]


def test_scalars_may_change_between_calls(load, device):
    fill = load("fill")
    compiled = torch.compile(lambda out, value: fill(out=out, value=value), fullgraph=True, backend="aot_eager")
    for dtype, value in [(torch.int64, 3), (torch.int64, 2**40), (torch.float64, 0.1), (torch.float64, 0.7)]:
        assert compiled(torch.zeros(2, dtype=dtype, device=device), value).tolist() == [value, value]


@pytest.mark.parametrize(("target", "graph_count"), [("y[b, i]", 1), ("y[b, i + 1]", 3)])
def test_one_graph_serves_all_sizes_if_the_output_has_an_inputs_extents(device, target, graph_count):
    length = target[5:-1].replace("i", "n")
    lines = f"arg x : f32[...batch, n]\n arg y : f32[...batch, {length}]\n {target} = x[b, i]"
    copy = polyc.make_kernel("{ [b, i] : 0 <= b < batch and 0 <= i < n }", lines)
    copy = copy.on("ref") if device == "cpu" else copy
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(lambda x: (y := copy(x=x), y.shape), fullgraph=True, dynamic=True, backend=backend)
    for shape in [(2, 3, 4), (5, 6, 7), (8, 9, 10)]:
        x = torch.rand(shape, device=device)
        y, traced_shape = compiled(x)
        assert torch.equal(y, copy(x=x))
        assert traced_shape == y.shape
    assert len(graphs) == graph_count


@pytest.mark.filterwarnings("ignore::polyc.KernelWarning")
def test_functions_do_not_share_an_operator(load, device):
    compiled = torch.compile(lambda function, a: function(a=a), fullgraph=True, backend="aot_eager")
    a = torch.ones(2, device=device, requires_grad=True)
    for dtype in (torch.float32, torch.float64):
        assert compiled(load("twice").with_types(out=dtype), a).dtype == dtype


def test_a_strided_view_is_handled_or_refused(load, device):
    x = torch.rand(2, 6, 12, device=device)[:, :, ::2].transpose(1, 2)
    softmax = polyc.load(polyc.KERNELS / "causal_softmax.knl")
    expected = x.masked_fill(torch.ones(6, 6, device=device).triu(1).bool(), -torch.inf).softmax(-1)
    torch.testing.assert_close(torch.compile(lambda x: softmax(x=x), fullgraph=True, backend="aot_eager")(x), expected)
    with pytest.raises(polyc.RefusedError, match="'source'"):
        load("copy")(source=x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: torch._neg_view(x), "lazily negated"),
        (lambda x: x.to_sparse(), "not a plain tensor"),
        (lambda x: x.to("meta"), "device 'meta'"),
        (lambda x: x.to(torch.uint8).view(torch.uint4), "uint4, which polyc lacks"),
    ],
)
def test_a_tensor_whose_memory_is_not_its_values_is_refused(load, device, change, message):
    x = torch.ones(1, 2, 2, device=device)
    assert torch.equal(load("copy")(source=x.to(torch.uint8)), x.to(torch.uint8))
    with pytest.raises(polyc.RefusedError, match=message):
        load("copy")(source=change(x))


def test_the_example(device):
    if device == "cpu" and torch.cuda.is_available():
        pytest.skip("the example prefers the GPU")
    runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples" / "pytorch_attention.py"), run_name="__main__")


def differentiable(lines, device):
    kernel = polyc.make_kernel("{ [i] : 0 <= i < n }", lines)
    return kernel.on("ref" if device == "cpu" else "cuda").differentiable()


def assert_same_gradients(ours, theirs, *shapes, device):
    inputs = [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]
    gradients = [torch.autograd.grad(function(*inputs).sin().sum(), inputs) for function in (ours, theirs)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_autograd_sees_an_update_in_place(device, is_compiled):
    function = differentiable(
        "arg a, b, total : f64[n]\ntotal[i] = total[i]**2 * a[i]\nout[i] = exp(total[i]) * b[i]", device
    )

    def ours(a, total):
        total = total * 0.5
        _, out = function(a=a, b=a, total=total)
        return out + total

    def theirs(a, total):
        total = (total * 0.5) ** 2 * a
        return total.exp() * a + total

    step = torch.compile(ours, fullgraph=True, backend="aot_eager") if is_compiled else ours
    assert_same_gradients(step, theirs, 5, 5, device=device)


def test_cells_that_are_not_written_keep_their_gradient(device):
    function = differentiable("arg x, y : f64[n]\nif x[i] > 0\ny[i] = x[i]**2\nend", device)
    assert_same_gradients(
        lambda x, y: function(x=x, y=y * 3), lambda x, y: torch.where(x > 0, x**2, y * 3), 9, 9, device=device
    )


def test_a_counter_is_taken_as_it_was_before_the_call(device):
    function = differentiable("arg step : i32[]\nin_order\ny[i] = x[i] * (step + i)\nstep = step + n\nend", device)
    x, step = torch.ones(3, device=device, requires_grad=True), torch.tensor(5, dtype=torch.int32, device=device)
    function(x=x, step=step)[function.forward.outputs.index("y")].sum().backward()
    assert (x.grad.tolist(), step.item()) == ([5, 6, 7], 8)


def test_an_index_that_the_kernel_finds_is_taken_as_it_is_after_the_call(device):
    forward = differentiable("arg x : f32[n]\n<> top, at = argmax(i, x[i], i)\ny = x[at]", device).forward
    lines = "arg at : i32[]\narg y_grad : f32[]\nx_grad[i] = y_grad * (i == at)"
    by_hand = polyc.make_kernel("{ [i] : 0 <= i < n }", lines).on("ref" if device == "cpu" else "cuda")
    x = torch.tensor([1.0, 3, 2], device=device, requires_grad=True)
    forward.differentiable(by_hand)(x=x)[forward.outputs.index("y")].backward()
    assert x.grad.tolist() == [0, 1, 0]


def test_the_rest_of_a_buffer_keeps_its_values_and_their_gradient(device):
    function = differentiable("arg x : f64[n] in_buffer\narg y : f64[n] strides(2)\ny[i] = x[i]**2", device)
    assert_same_gradients(
        lambda x, y: function(x=x, y=y * 3, n=4),
        lambda x, y: torch.stack([x[:4] ** 2, 3 * y[1::2]], 1).flatten(),
        9,
        8,
        device=device,
    )


def test_optional_arrays_may_be_left_out(device):
    lines = """size has_b : i32 = given(b)
        size has_z : i32 = given(z)
        arg x, b, y, z : f64[n]
        y[i] = x[i]**2 + (b[i] if has_b else 0)
        z[i] = exp(x[i])  {if=has_z}"""
    function = differentiable(lines, device)
    assert_same_gradients(lambda x: function(x=x, b=x[:0])[0], lambda x: x**2, 3, device=device)


def test_a_backward_kernel_can_be_given(device):
    rounding = differentiable("y[i] = rint(x[i])", device).forward
    straight = polyc.make_kernel("{ [i] : 0 <= i < n }", "x_grad[i] = y_grad[i]").on(
        "ref" if device == "cpu" else "cuda"
    )
    function = rounding.differentiable(straight)
    assert_same_gradients(lambda x: function(x=x), lambda x: x + (x.round() - x).detach(), 4, device=device)
    with pytest.raises(polyc.RefusedError, match="writes"):
        rounding.differentiable(rounding)


def test_a_second_derivative_is_refused(device):
    x = torch.ones(2, device=device, requires_grad=True)
    with pytest.raises(polyc.RefusedError, match="create_graph"):
        torch.autograd.grad(differentiable("y[i] = x[i]**2", device)(x=x).sum(), x, create_graph=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_is_refused(device):
    x, forward_ad = torch.ones(2, device=device), torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(polyc.RefusedError, match="reverse mode"):
        differentiable("y[i] = x[i]**2", device)(x=forward_ad.make_dual(x, x))


def test_a_plain_call_warns_once_that_it_drops_a_gradient(load, device, recwarn):
    twice, a = load("twice"), torch.ones(2, device=device, requires_grad=True)
    with torch.no_grad():
        twice(a=a)
    twice(a=a.detach())
    assert len(recwarn) == 0
    assert [twice(a=a).requires_grad for _ in range(2)] == [False, False]
    assert [(each.category, each.filename) for each in recwarn] == [(polyc.KernelWarning, __file__)]
