"""The kernels in kernels/: their results against NumPy, and the machine code that makes them fast."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import polyc

KERNELS = Path(__file__).parents[2] / "kernels"
SOFTMAX, NF4 = KERNELS / "causal_softmax.knl", KERNELS / "nf4_dequant.knl"
LEVELS = np.array([
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334,
    -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
    0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0], "f4")  # fmt: skip

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
devices = pytest.mark.parametrize("device", ["cpu", "emu", pytest.param("cuda", marks=needs_gpu)])
types = pytest.mark.parametrize("dtype", ["f2", "f4"])


def on_gpu(test):
    return needs_gpu[0](needs_gpu[1](test))


def check_softmax(softmax, shape, dtype, offset=0):
    _, rows, cols = shape
    size = int(np.prod(shape))
    x = np.empty(size + offset, dtype)[offset:].reshape(shape)
    x[...] = 3 * np.random.default_rng(cols).standard_normal(shape) - 50
    masked = np.broadcast_to(np.arange(cols) > np.arange(rows)[:, None] + cols - rows, shape)
    x[:, :, 1::7] = -np.inf
    x[masked] = np.nan
    logits = np.where(masked, -np.inf, x.astype("f8"))
    weights = np.exp(logits - logits.max(-1, keepdims=True, initial=-np.inf))
    y = np.full(size + offset, np.nan, dtype)[offset:].reshape(shape)
    softmax(x=x, y=y)
    tolerance = {"f2": 2e-3, "f4": 1e-5}[dtype]
    np.testing.assert_allclose(y, weights / weights.sum(-1, keepdims=True), tolerance, 1e-7, err_msg=str(shape))
    assert not y[masked].any()


def check_nf4(dequant, n, blocksize, dtype):
    random = np.random.default_rng(n)
    packed = random.integers(256, size=(n + 1) // 2, dtype="u1")
    absmax = random.random(-(-n // blocksize), "f4") + np.float32(0.1)
    codes = np.stack([packed >> 4, packed & 15], -1).ravel()[:n]
    out = np.full(n, np.nan, dtype)
    dequant(packed=packed, absmax=absmax, out=out, blocksize=blocksize)
    np.testing.assert_array_equal(out, (LEVELS[codes] * absmax[np.arange(n) // blocksize]).astype(dtype))


@devices
@types
@pytest.mark.parametrize("schedule", [None, "weights_in_registers"])
def test_softmax_on_short_rows(device, dtype, schedule):
    if schedule and device == "cpu":
        pytest.skip("it is a schedule for a GPU")
    softmax = polyc.load(SOFTMAX, schedule=schedule).on(device)
    for cols in range(1, 301) if device == "cuda" else (1, 3, 8, 20, 65, 128):
        check_softmax(softmax, (2, min(cols, 37), cols), dtype)


@devices
@types
def test_softmax_around_the_ends_of_each_schedule(device, dtype):
    softmax = polyc.load(SOFTMAX).on(device)
    ends = (512, 1024, 2048, 4096, 5120, 8192, 10240, 16384, 32768, 65536, 131072)
    for cols in (
        [end + off for end in ends for off in (-1, 0, 1, 8)] if device == "cuda" else (1031, 4096, 16384, 70001)
    ):
        check_softmax(softmax, (2, 3, cols), dtype)


@pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=needs_gpu)])
def test_softmax_on_rows_beyond_a_cluster(device):
    softmax = polyc.load(SOFTMAX, schedule="spans").on(device)
    check_softmax(softmax, (2, 3, 20000 if device == "emu" else 1 << 20), "f4")


@pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=needs_gpu)])
def test_softmax_on_many_short_rows(device):
    # Without the condition on the size of a call, which emu would take long to meet.
    text = SOFTMAX.read_text("utf-8").replace(" and batch >= 8192", "")
    softmax = polyc.load_text(text, schedule="short_rows_together").on(device)
    check_softmax(softmax, (19, 33, 33), "f2")


@devices
def test_softmax_on_odd_arrays(device):
    softmax = polyc.load(SOFTMAX).on(device)
    check_softmax(softmax, (2, 5, 64), "f2", offset=1)
    check_softmax(softmax, (0, 4, 8), "f4")
    check_softmax(softmax, (3, 0, 0), "f4")
    if device == "cuda":
        check_softmax(softmax, (70000, 2, 8), "f2")


VIEWS = {
    "padded rows": lambda a: a[:, :, :5, :40],
    "odd row starts": lambda a: a[:, :, :5, 3:44],
    "every other column": lambda a: a[:, :, :5, ::2],
    "transposed": lambda a: a[0, :, :, :4].transpose(0, 2, 1),
    "reversed": lambda a: a[1, ::-1, ::-1, :],
    "no batch": lambda a: a[1, 2],
}


@pytest.mark.parametrize("device", ["ref", "emu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_softmax_on_views_and_in_place(device, view):
    softmax = polyc.load(SOFTMAX).on(device)
    whole = np.random.default_rng(0).standard_normal((2, 3, 6, 48), "f4")
    expected = whole.copy()
    view(expected)[...] = polyc.load(SOFTMAX).on("ref")(x=view(whole).copy())
    np.testing.assert_allclose(softmax(x=view(whole)), view(expected), 1e-5)
    apart = whole.copy()
    softmax(x=view(whole), y=view(apart))
    np.testing.assert_allclose(apart, expected, 1e-5)
    softmax(x=view(whole), y=view(whole))
    np.testing.assert_allclose(whole, expected, 1e-5)


@devices
@pytest.mark.parametrize("cols", [1031, 16384, 70001])
def test_softmax_in_place_under_each_schedule(device, cols):
    softmax = polyc.load(SOFTMAX).on(device)
    x = np.random.default_rng(0).standard_normal((3, cols)).astype("f2")
    expected = softmax(x=x)
    softmax(x=x, y=x)
    np.testing.assert_array_equal(x, expected)


def test_tensors_that_do_not_fit_together_are_refused():
    softmax = polyc.load(SOFTMAX)
    x = np.zeros((2, 3, 4, 8), "f4")
    with pytest.raises(polyc.Error, match="leading axes"):
        softmax(x=x, y=np.zeros((3, 2, 4, 8), "f4"))
    with pytest.raises(polyc.Error, match="overlap in memory"):
        softmax(x=x[0, 0, :, :7], y=x[0, 0, :, 1:])
    with pytest.raises(polyc.Error, match="overlap itself"):
        softmax(x=x[0, 0], y=np.lib.stride_tricks.as_strided(np.zeros(32, "f4"), (4, 8), (16, 4)))
    with pytest.raises(polyc.Error, match="at least 2 axes"):
        softmax(x=x[0, 0, 0])


@devices
@types
def test_nf4_is_exact(device, dtype):
    dequant = polyc.load(NF4).on(device)
    for blocksize, sizes in {64: (0, 1, 63, 4096, 4097, 20001), 6: (9001,), 4096: (12345,)}.items():
        for n in sizes:
            check_nf4(dequant, n, blocksize, dtype)


def test_what_the_definitions_rule_out_is_refused():
    softmax, dequant = polyc.load(SOFTMAX), polyc.load(NF4)
    with pytest.raises(polyc.Error, match="rows <= cols"):
        softmax(x=np.zeros((1, 5, 4), "f4"))
    with pytest.raises(polyc.Error, match="must be one of f16, bf16, f32"):
        softmax(x=np.zeros((1, 4, 4), "f8"))
    with pytest.raises(polyc.Error, match="'absmax' has the shape"):
        dequant(packed=np.zeros(64, "u1"), absmax=np.zeros(1, "f4"), out=np.zeros(128, "f4"), blocksize=64)


def options(element, **parameters):
    return ["--type", f"T={element}", *(f"--param={name}={value}" for name, value in parameters.items())]


def ptx(program, path, element, **parameters):
    command = [program, "compile", path, "--emit", "ptx", *options(element, **parameters)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


WIDE_LOAD = r"ld\.global[\w.:]*\.v4\.[buf]32"
WIDE_STORE = r"st\.global[\w.:]*\.v4\.[buf]32"


@pytest.mark.parametrize(
    ("element", "cols"), [("f16", 128), ("f16", 1024), ("f16", 1031), ("bf16", 4096), ("f32", 4096), ("bf16", 32768)]
)
def test_softmax_ptx_has_wide_accesses_shuffles_and_no_local_memory(program, element, cols):
    text = ptx(program, SOFTMAX, element, batch=8, rows=100, cols=cols)
    assert re.search(WIDE_LOAD, text)
    assert re.search(WIDE_STORE, text)
    assert "shfl.sync" in text
    assert ".local" not in text
    if cols % 8 == 0:
        assert len(re.findall(r"(?:ld|st)\.global", text)) == len(re.findall(f"{WIDE_LOAD}|{WIDE_STORE}", text))


@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
def test_nf4_ptx_has_wide_stores_and_no_local_or_constant_memory(program, element):
    text = ptx(program, NF4, element, n=4096 * 4096, blocksize=64)
    assert re.search(WIDE_STORE, text)
    assert ".local" not in text
    assert "ld.const" not in text


@on_gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(
    ("path", "arguments"),
    [(SOFTMAX, options("f16", batch=3, rows=rows, cols=cols)) for rows, cols in [(77, 128), (9, 1031), (3, 70001)]]
    + [(SOFTMAX, options("bf16", batch=2, rows=5, cols=cols)) for cols in (4096, 16384)]
    + [(NF4, options("bf16", n=50001, blocksize=64))],
)
def test_compute_sanitizer_finds_nothing(program, tool, path, arguments):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("there is no compute-sanitizer")
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9"]
    done = subprocess.run(
        [*command, program, "run", path, "--device", "cuda", "--seed", "1", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"SUMMARY: 0 (errors|hazards)", done.stdout)


@on_gpu
def test_softmax_on_more_than_2_to_the_31_elements():
    torch = pytest.importorskip("torch")
    if torch.cuda.mem_get_info()[0] < 12 << 30:
        pytest.skip("the GPU has too little memory")
    x = torch.randn((130, 4096, 4096), device="cuda", dtype=torch.bfloat16)
    y = polyc.load(SOFTMAX)(x=x)
    masked = torch.ones((4096, 4096), device="cuda", dtype=torch.bool).triu(1)
    for batch in (0, 64, 129):
        expected = x[batch].float().masked_fill(masked, -torch.inf).softmax(-1)
        torch.testing.assert_close(y[batch].float(), expected, rtol=1.6e-2, atol=1e-7)


@pytest.mark.parametrize("path", sorted(KERNELS.glob("*.knl")), ids=lambda path: path.stem)
def test_each_kernel_compiles_with_no_options(program, path):
    done = subprocess.run([program, path], check=True, capture_output=True, text=True)
    assert f"{'random_bits' if path.stem == 'philox' else path.stem}_kernel" in done.stdout


@devices
def test_nf4_with_a_block_size_that_is_not_fixed(device):
    check_nf4(polyc.load(NF4, schedule="any_blocksize").on(device), 5001, 48, "f2")
