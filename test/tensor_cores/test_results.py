"""Products on the tensor cores, and other kernels with pipelines, give NumPy's results."""

import itertools
import re
import subprocess

import numpy as np
import pytest

import polyc

from .arrays import data_in_safetensors, encoded, integers, write_safetensors
from .schedules import (
    BULK,
    COLUMNS,
    KERNELS,
    LOCAL,
    RESIDENT,
    ROWS,
    STENCIL,
    check_product,
    check_stencil,
    cores,
    levels,
    load,
    product,
    ring,
    stencil_schedule,
    text_of,
    tiles,
)

ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
INSTRUCTIONS = ["wgmma", "mma.sync"]
ROW_LENGTHS = {"f16": 64, "bf16": 64, "f8e4m3": 128, "f8e5m2": 128, "i8": 128, "f32": 32, "f64": 16}


@pytest.fixture(scope="module", params=["emu", pytest.param("cuda", marks=ON_GPU)])
def device(request):
    return request.param


def skip_if_the_gpu_lacks_it(device, refusal):
    """Only sm_90 has wgmma, and only sm_89 and later multiply 8-bit floats."""
    if device == "cuda" and re.search(r"sm_\w+ has no ", refusal):
        pytest.skip(refusal.splitlines()[0])


def run_on(device, function):
    placed = function.on(device)

    def run(**arguments):
        try:
            return placed(**arguments)
        except polyc.RefusedError as error:
            skip_if_the_gpu_lacks_it(device, str(error))
            raise

    return run


@pytest.fixture
def check_command(program, device, tmp_path):
    """Checks the output c of `polyc run`, which takes all types. Each array is a pair of its values and its type."""

    def check(*words, c, **inputs):
        for name, array in inputs.items():
            write_safetensors(tmp_path / f"{name}.safetensors", *array)
        files = [f"--in={name}={name}.safetensors" for name in inputs]
        command = [program, "run", *words, f"--device={device}", *files, "--out=c=c.safetensors"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        skip_if_the_gpu_lacks_it(device, done.stderr)
        assert (done.returncode, done.stderr) == (0, "")
        expected = encoded(*c)
        got = np.frombuffer(data_in_safetensors(tmp_path / "c.safetensors"), expected.dtype)
        np.testing.assert_array_equal(got.reshape(expected.shape), expected)

    return check


@pytest.fixture(scope="module", params=[("wgmma", True), ("mma.sync", False)], ids=["wgmma-engine", "mma.sync-threads"])
def in_halves(request, device):
    """Several tests share its variants, since building them takes most of the time."""
    instruction, copy_engine = request.param
    kernel = product(a="T[n, p] strided", b="T[m, p] strided", c="f32[n, m] strided")
    return run_on(device, load(kernel, tiles(), cores(instruction), ring(3, copy_engine), BULK, RESIDENT))


@pytest.mark.parametrize(
    ("type_", "instruction"),
    [*itertools.product(["bf16", "f8e4m3", "f8e5m2", "i8", "f32"], INSTRUCTIONS), ("f64", "auto")],
)
def test_each_type(check_command, tmp_path, type_, instruction):
    term = "tf32(a[i, k]) * tf32(b[j, k])" if type_ == "f32" else "a[i, k] * b[j, k]"
    sums, terms = {"i8": "i32", "f64": "f64"}.get(type_, "f32"), ROW_LENGTHS[type_]
    calls = [tiles(columns=16, terms=terms), cores(instruction), ring(2)]
    if (type_, instruction) == ("f32", "wgmma"):
        # It reads the right factor in place, so that has to be rounded on its way into the tile.
        rounded = f'precompute("rounded", "{COLUMNS}", {LOCAL}, default_tag="l.auto")'
        calls = [
            'extract_subst("rounded", "tf32(b[r, s])", "r, s")',
            re.sub(r'add_prefetch\("b".*', rounded, calls[0]),
            calls[1],
        ]
    (tmp_path / "k.knl").write_text(text_of(product(term, c=f"{sums}[n, m]"), *calls))
    a, b = integers(70, 2 * terms + 16), integers(24, 2 * terms + 16)
    check_command("k.knl", a=(a, type_), b=(b, type_), c=(a @ b.T, sums))


@pytest.mark.parametrize("sizes", [(64, 32, 64), (1, 8, 8), (150, 72, 328), (0, 8, 8), (8, 8, 0), (8, 0, 8)], ids=str)
def test_whole_ragged_and_empty_sizes(in_halves, sizes):
    check_product(in_halves, *sizes)


def test_rows_of_odd_lengths(in_halves):
    check_product(in_halves, 67, 35, 131)


def shifted(array):
    return np.concatenate([array.flat[:1], array.flat])[1:].reshape(array.shape)


def in_wider_rows(array):
    return np.pad(array, [(0, 0), (0, 8)], constant_values=np.nan)[:, :-8]


def spaced(array):
    return np.repeat(array, 2, axis=1)[:, ::2]


@pytest.mark.parametrize("view", [shifted, in_wider_rows, spaced])
def test_misaligned_and_strided_arrays(in_halves, view):
    a, b = integers(67, 136), integers(40, 136)
    c = view(np.zeros((67, 40), "f4"))
    in_halves(a=view(a.astype("f2")), b=view(b.astype("f2")), c=c)
    np.testing.assert_array_equal(c, a @ b.T)
    assert view is not in_wider_rows or np.isnan(c.base[:, -8:]).all()


@pytest.mark.parametrize("sizes", [(70, 40, 200), (67, 35, 131)], ids=str)
def test_infinities_and_nan_stay_in_their_rows_and_columns(in_halves, sizes):
    n, m, p = sizes
    a, b = integers(n, p), integers(m, p)
    # The last tile is short, and the slot that it takes has held the first.
    a[3, 60], a[5, 0], a[-1, -1], b[2, 63], b[-1, -1] = np.inf, np.nan, -np.inf, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = (a[:, None] * b).sum(-1)
    np.testing.assert_array_equal(in_halves(a=a.astype("f2"), b=b.astype("f2")), expected)


@pytest.mark.parametrize("sizes", [(70, 40, 136), (5, 3, 7)], ids=str)
def test_fixed_sizes(device, sizes):
    function = load(product(), "fix_parameters(n=n, m=m, p=p)", tiles(), cores(), ring())
    check_product(run_on(device, function), *sizes)


@pytest.mark.parametrize("instruction", INSTRUCTIONS)
def test_batches_of_transposed_factors(device, instruction):
    kernel = """domain { [h, i, j] : 0 <= h < batches and 0 <= i < n and 0 <= j < m }
        domain { [k] : 0 <= k < p }
        arg a : f16[batches, p, n]
        arg b : f16[batches, p, m]
        c[h, i, j] = sum(k, a[h, k, i] * b[h, k, j])"""
    function = load(kernel, 'tag_inames("h:g.2")', tiles(columns=64), cores(instruction), ring(), BULK, RESIDENT)
    a, b = integers(2, 75, 72), integers(2, 75, 80)
    np.testing.assert_array_equal(run_on(device, function)(a=a.astype("f2"), b=b.astype("f2")), a.swapaxes(1, 2) @ b)


@pytest.mark.parametrize("instruction", INSTRUCTIONS)
def test_a_factor_that_is_computed_in_registers(device, instruction):
    # Where the tile of a is padded with zeros, the factor would be infinite.
    kernel = product("f16(6 / f32(a[i, k])) * b[j, k]", a="i8[n, p]")
    a, b = np.abs(integers(70, 144)).clip(1), integers(24, 144)
    function = run_on(device, load(kernel, tiles(columns=16), cores(instruction), ring()))
    np.testing.assert_array_equal(function(a=a.astype("i1"), b=b.astype("f2")), 6 / a @ b.T)


def test_a_factor_that_producers_compute(device):
    kernel = product("a[i, k] * weight(j, k)", b="i8[m, p]") + "\nweight(r, s) := f16(b[r, s] + 1)"
    staging = [
        f'add_prefetch("a", "{ROWS}", {LOCAL})',
        f'precompute("weight", "{COLUMNS}", {LOCAL}, default_tag="l.auto")',
    ]
    function = run_on(device, load(kernel, levels(), *staging, cores("wgmma"), ring(names="a_fetch, weight")))
    a, b = integers(70, 200), integers(40, 200)
    np.testing.assert_array_equal(function(a=a.astype("f2"), b=b.astype("i1")), a @ (b + 1).T)


@pytest.mark.parametrize(
    "body",
    [
        "<> u = sum(k, a[i, k] * b[j, k])\n<> v = sum(k, a[i, k] * gate[j, k])\nc[i, j] = u * v",
        "c[i, j] = sum(k, a[i, k] * b[j, k]) * sum(k, a[i, k] * gate[j, k])",
    ],
    ids=["apart", "in one statement"],
)
def test_two_products_that_share_a_factor(device, body):
    kernel = f"""domain {{ [i, j, k] : 0 <= i < n and 0 <= j < m and 0 <= k < p }}
        {body}"""
    gate_tile = f'add_prefetch("gate", "{COLUMNS}", {LOCAL})'
    function = load(
        kernel, 'fuse_reductions("k")', tiles(), gate_tile, cores(), ring(names="a_fetch, b_fetch, gate_fetch")
    )
    a, b, gate = integers(70, 200), integers(40, 200), integers(40, 200, seed=1)
    got = run_on(device, function)(a=a.astype("f2"), b=b.astype("f2"), gate=gate.astype("f2"))
    np.testing.assert_array_equal(got, (a @ b.T) * (a @ gate.T))


def test_two_launches_with_a_pipeline_each(device):
    kernel = """domain { [i, j, k] : 0 <= i < n and 0 <= j < m and 0 <= k < p }
        domain { [r, s, t] : 0 <= r < n and 0 <= s < q and 0 <= t < m }
        arg a : f16[n, p]
        arg b : f16[m, p]
        arg w : f16[q, m]
        arg c : f16[n, m]
        c[i, j] = sum(k, a[i, k] * b[j, k]) {id=first}
        ... gbarrier {id=between, dep=first}
        d[r, s] = sum(t, c[r, t] * w[s, t]) {dep=between}"""
    first = "\n".join([tiles(), cores(), ring()])
    names = {"i": "r", "j": "s", "k": "t", "a": "c", "b": "w"}
    second = re.sub(r'(?<=[" ])[ijkab](?=["_])', lambda name: names[name[0]], first)
    a, b, w = integers(70, 72), integers(136, 72), integers(40, 136)
    c, d = run_on(device, load(kernel, first, second))(a=a.astype("f2"), b=b.astype("f2"), w=w.astype("f2"))
    np.testing.assert_array_equal(c, a @ b.T)
    np.testing.assert_array_equal(d, a @ b.T @ w.T)


@pytest.mark.parametrize("copy_engine", [True, False])
def test_a_stencil(device, copy_engine):
    function = load(STENCIL, stencil_schedule(3, copy_engine))
    assert ("polyc::load_box" in function.compile(parameters={"n": 37, "m": 300})) == copy_engine
    run = run_on(device, function)
    for n, m in [(16, 256), (37, 300), (1, 4), (19, 131)]:
        check_stencil(run, n, m)


@pytest.mark.parametrize(("schedule", "type_"), [("any_size", "bf16"), ("in_warps", "f16")])
def test_linear(check_command, schedule, type_):
    a, b = integers(130, 136).clip(-1, 1), integers(72, 136).clip(-1, 1)
    check_command(KERNELS / "linear.knl", f"--schedule={schedule}", a=(a, type_), b=(b, type_), c=(a @ b.T, type_))


def test_linear_in_its_schedule_for_large_sizes(device):
    text = (KERNELS / "linear.knl").read_text()
    assert " and min(n, m) >= 2048" in text
    function = polyc.load_text(text.replace(" and min(n, m) >= 2048", ""), "linear")
    a, b = integers(130, 72), integers(264, 72)
    np.testing.assert_array_equal(run_on(device, function)(a=a.astype("f2"), b=b.astype("f2")), a @ b.T)


ACTIVATIONS = [
    lambda z: z,
    lambda z: np.maximum(z, 0),
    lambda z: z / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))),
    lambda z: z / (1 + np.exp(-z)),
]


@pytest.mark.parametrize("activation", range(len(ACTIVATIONS)))
def test_linear_with_bias(device, activation):
    a, b, bias = integers(70, 72) / 16, integers(40, 72), integers(40)
    function = run_on(device, polyc.load(KERNELS / "linear.knl", "linear_with_bias"))
    got = function(a=a.astype("f2"), b=b.astype("f2"), bias=bias.astype("f2"), activation=activation)
    np.testing.assert_allclose(got, ACTIVATIONS[activation](a @ b.T + bias), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("type_", ["f8e4m3", "i8"])
def test_scaled_linear(check_command, type_):
    a, b, a_scale, b_scale = integers(70, 144), integers(40, 144), 2 ** integers(70), integers(40)
    inputs = {"a": (a, type_), "b": (b, type_), "a_scale": (a_scale, "f32"), "b_scale": (b_scale, "f32")}
    check_command(
        KERNELS / "scaled_linear.knl", "--type=T=f32", **inputs, c=(a @ b.T * a_scale[:, None] * b_scale, "f32")
    )


@pytest.mark.parametrize(("n", "m", "p"), [(3, 72, 512), (40, 70, 131)])
def test_nf4_linear(device, n, m, p):
    path, blocksize, random = KERNELS / "nf4_linear.knl", 64, np.random.default_rng(0)
    levels = np.array(re.search(r"f32\[16\] = \[(.*?)\]", path.read_text(), re.S)[1].split(","), "f4")
    packed = random.integers(256, size=(m, (p + 1) // 2), dtype="u1")
    absmax = random.uniform(0.5, 2, (m, -(-p // blocksize))).astype("f4")
    codes = np.stack([packed >> 4, packed & 15], -1).reshape(m, -1)[:, :p]
    weights = (levels[codes] * absmax.repeat(blocksize, 1)[:, :p]).astype("f2")
    x = integers(n, p)
    got = run_on(device, polyc.load(path))(x=x.astype("f2"), packed=packed, absmax=absmax, blocksize=blocksize)
    np.testing.assert_allclose(got, x @ weights.T, rtol=1e-3, atol=1e-3)


def test_a_bulk_store_keeps_to_a_view_whose_rows_end_within_16_bytes(in_halves):
    a, b, whole = integers(70, 64), integers(37, 64), np.full((70, 40), 7, "f4")
    in_halves(a=a.astype("f2"), b=b.astype("f2"), c=whole[:, :37])
    np.testing.assert_array_equal(whole, np.hstack([a @ b.T, np.full((70, 3), 7)]))


@pytest.mark.parametrize("instruction", INSTRUCTIONS)
def test_a_triangular_factor_skips_the_terms_outside_the_domain(device, instruction):
    kernel = product(a="f16[n, p]", b="f16[m, p]").replace("k < p", "k < p and k <= i")
    function = run_on(device, load(kernel, tiles(), cores(instruction)))
    a, b = integers(150, 136), integers(40, 136, seed=1)
    outside = np.triu(np.full(a.shape, np.nan), 1)
    np.testing.assert_array_equal(function(a=(a + outside).astype("f2"), b=b.astype("f2")), np.tril(a) @ b.T)


def test_each_factor_has_a_pipeline_of_its_own(device):
    rings = [ring(1, names="a_fetch"), ring(3, names="b_fetch")]
    check_product(run_on(device, load(product(a="f16[n, p]", b="f16[m, p]"), tiles(), cores(), *rings)), 70, 40, 328)
