"""The package on a GPU."""

import numpy as np
import pytest

import polyc

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return module


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def twice(kernels):
    return polyc.load(kernels)


def test_numpy_arrays_can_be_sent_to_the_gpu(twice):
    a = np.arange(100, dtype="f4")
    assert np.array_equal(twice.on("cuda")(a=a), 2 * a)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int64"])
def test_torch_gets_a_tensor_back(torch, kernels, device, dtype):
    source = torch.arange(24, device=device).reshape(2, 3, 4).to(getattr(torch, dtype))
    torch.testing.assert_close(polyc.load(kernels, kernel="copy")(source=source), source, rtol=0, atol=0)


def test_torch_work_waits_on_the_current_stream(torch, twice):
    a, out = torch.zeros(1000, device="cuda"), torch.zeros(1000, device="cuda")
    twice(a=a, out=out)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        a.fill_(3)
        twice(a=a, out=out)
    torch.cuda.synchronize()
    assert out.eq(6).all()


def test_a_torch_graph_replays_the_call(torch, twice):
    a = torch.zeros(1000, device="cuda")
    twice(a=a)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = twice(a=a)
    a.fill_(5)
    graph.replay()
    assert out.eq(10).all()


def test_arrays_in_two_places_are_refused(torch, twice):
    with pytest.raises(polyc.RefusedError, match="'a' is on GPU 0, but 'out' is on the CPU"):
        twice(a=torch.zeros(4, device="cuda:0"), out=torch.zeros(4))


def test_cupy_work_is_on_the_current_stream(cupy, twice):
    a = cupy.arange(1000, dtype="f4")
    out = twice(a=a)
    assert cupy.array_equal(out, 2 * a)
    out.fill(0)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        twice(a=a, out=out)
        graph = stream.end_capture()
        assert not out.any()
        graph.launch(stream)
        assert cupy.array_equal(out, 2 * a)


@pytest.mark.parametrize("n", [256, 1 << 16, 1 << 22])
def test_a_launch_that_starts_early_still_sees_the_one_before(torch, n):
    step = polyc.load_text("""
        kernel step
            domain { [i] : 0 <= i < n }
            after[i] = before[n - 1 - i] + 1
        end
        schedule blocks for step
            split_iname("i", 128, outer_tag="g.0", inner_tag="l.0")
        end""")
    a, b = (torch.zeros(n, device="cuda", dtype=torch.int32) for _ in range(2))

    def bounce():
        for _ in range(200):
            step(before=a, after=b)
            step(before=b, after=a)

    torch.cuda._sleep(100_000_000)
    bounce()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        bounce()
    for _ in range(9):
        graph.replay()
    assert a.eq(4000).all()
