"""What auto_schedule proposes for large calls, and that the printed schedule is right at small and awkward sizes."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc

NESTS = Path(__file__).with_name("nests.knl")
BODIES = dict(re.findall(r"^kernel (\w+)$(.*?)^end", NESTS.read_text("utf-8"), re.M | re.S))
TYPES = {"i32": np.int32, "u8": np.uint8}
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
on_each_device = pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=needs_gpu)])


def propose(program, kernel, *words, status=0):
    line = [program, "schedule", NESTS, "--kernel", kernel, *words]
    done = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=300, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout


def results(function, sizes):
    """Every array after a call on seeded data."""
    generator = np.random.default_rng(0)
    arrays = {
        name: generator.integers(100, size=[eval(extent, {}, sizes) for extent in info.shape]).astype(TYPES[info.type])
        for name, info in function.argument_info.items()
        if info.is_array
    }
    function(**arrays, **sizes)
    return arrays


@on_each_device
@pytest.mark.parametrize("kernel", BODIES)
def test_proposal(program, kernel, device):
    names = [name for name in "nm" if name in polyc.load(NESTS, kernel=kernel).arguments]
    proposal = propose(program, kernel, *(f"--param={name}=4095" for name in names))
    proposal = re.sub("# Help.*", "", proposal)
    assert not re.search("refused|a bug", proposal)
    for wish, text in re.findall(r"# (plan|not): (.*)", BODIES[kernel]):
        assert (text in proposal) == (wish == "plan"), proposal

    function = polyc.load_text(NESTS.read_text("utf-8") + proposal, kernel=kernel)
    for n, m in [(1, 1), (19, 135)] + [(300, 259)] * (device == "cuda"):
        sizes = dict(zip(names, (n, m)))
        np.testing.assert_equal(results(function.on(device), sizes), results(function.on("ref"), sizes))


@pytest.mark.parametrize("kernel", BODIES)
def test_on_a_cpu(kernel):
    function = polyc.load(NESTS, kernel=kernel, schedule="auto")
    sizes = {name: size for name, size in [("n", 131), ("m", 150)] if name in function.arguments}
    np.testing.assert_equal(results(function.on("cpu"), sizes), results(function.on("ref"), sizes))


def test_a_cpu_gets_its_cores():
    function = polyc.load(NESTS, kernel="centered", schedule="auto")
    assert "omp parallel" in function.compile(emit="c")


def test_an_arm_that_is_off_gets_no_loop_on_the_host():
    text = """kernel k
        domain { [i, j] : 0 <= i, j < n }
        arg a : i32[n, n]
        arg turned : i32
        if turned == 0
            out[i, j] = a[i, j]
        else
            out[j, i] = a[i, j]
        end
    end"""
    proposal = polyc.load_text(text, schedule="auto").compile(emit="schedule", parameters={"n": 1024, "turned": 0})
    assert "fix_parameters(turned=turned)" in proposal
    assert not re.search(r'within_inames="\w', proposal), proposal


def test_sizes_choose_the_plan(program):
    assert "add_barrier" not in propose(program, "time_steps", "--param=n=8", "--param=m=8")


@on_each_device
def test_it_is_a_transform(device):
    kernel = polyc.auto_schedule(
        polyc.make_kernel("{ [i, k] : 0 <= i < n and 0 <= k < m }", "out[i] = sum(k, a[i, k])")
    )
    assert "a team for each i shares k" in kernel.compile(emit="schedule", types={"a": "f32"})
    a = np.arange(35 * 70, dtype="i4").reshape(35, 70)
    np.testing.assert_array_equal(kernel.on(device)(a=a), a.sum(1))


def test_it_leaves_tags_to_their_author():
    kernel = polyc.add_dtypes(polyc.make_kernel("{ [i] : 0 <= i < n }", "out[i] = a[i]"), {"a": "f32"})
    with pytest.raises(polyc.Error, match="has some already"):
        polyc.generate_cuda(polyc.auto_schedule(polyc.tag_inames(kernel, "i:g.0")))


@pytest.mark.gpu
@pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")
def test_a_gpu_gets_it_by_default():
    # One thread would stop counting at 2**24.
    text = "kernel k\ndomain { [i] : 0 <= i < n }\nout = sum(i, a[i])\nend"
    ones = np.ones(1 << 25, "f4")
    assert polyc.load_text(text).on("cuda")(a=ones) == 1 << 25
    assert polyc.load_text(text, schedule="none").on("cuda")(a=ones) == 1 << 24
