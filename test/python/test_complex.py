"""Complex numbers on every device, against NumPy."""

import itertools
import subprocess

import numpy as np
import pytest

import polyc

ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
TYPES = {"c64": np.complex64, "c128": np.complex128}
FUNCTIONS = ["real", "imag", "conj", "abs", "angle", "sqrt", "exp", "log", "log2", "log10", "isnan", "isinf"]
FUNCTIONS += [f"{arc}{name}{h}" for arc in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")]
IN_THREADS = 'split_iname("i", 64, outer_tag="g.0", inner_tag="l.0")'


@pytest.fixture(params=["ref", "cpu", "emu", pytest.param("cuda", marks=ON_GPU)])
def device(request):
    return request.param


@pytest.fixture
def load(tmp_path):
    def loaded(body, schedule=IN_THREADS):
        path = tmp_path / "k.knl"
        path.write_text(f"kernel k\ndomain {{ [i] : 0 <= i < n }}\n{body}\nend\nschedule s for k\n{schedule}\nend\n")
        return polyc.load(path)

    return loaded


def numbers(shape, dtype=np.complex64):
    random = np.random.default_rng(1)
    return (random.uniform(-1, 1, shape) + 1j * random.uniform(-1, 1, shape)).astype(dtype)


def awkward(dtype):
    """Both sides of each cut, the branch points, and the ends of the range."""
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-20, 1e-4, 0.6, 1, 1 + limits.eps, 2.5, 30]
    sizes += [np.log(limits.max) + 0.3, np.sqrt(limits.max) * 2, limits.max]
    parts = [sign * float(size) for size in sizes for sign in (1, -1)]
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)


def assert_close(got, exact, label, places=16):
    """`exact` is wider. A result that overflows or has no value only has to be no finite number."""
    limits = np.finfo(got.dtype)
    fits = (abs(exact.real) <= limits.max) & (abs(exact.imag) <= limits.max)
    is_near = abs(got - exact) <= places * (limits.eps * abs(exact) + limits.smallest_subnormal)
    is_on_edge = np.isfinite(exact) & (abs(abs(exact) / limits.max - 1.2) < 0.3)
    wrong = np.flatnonzero(np.where(fits, ~is_near, np.isfinite(got)) & ~is_on_edge)
    assert wrong.size == 0, f"{label}: {wrong.size} wrong, at {wrong[:3]}: {got[wrong[:3]]}, not {exact[wrong[:3]]}"


@np.errstate(all="ignore")
def check_functions(kernel, z):
    wide = z.astype(np.clongdouble)
    out = np.zeros((len(FUNCTIONS), z.size), z.dtype)
    kernel(z=z, out=out)
    for name, got in zip(FUNCTIONS, out):
        exact = getattr(np, name if hasattr(np, name) else "arc" + name[1:])(wide)
        assert_close(got, exact.astype(np.clongdouble), name)


@pytest.mark.parametrize("name", TYPES)
def test_functions_hold_at_cuts_and_at_the_ends_of_the_range(load, device, name):
    lines = [f"out[{row}, i] = {function}(z[i]) {{dep=*}}" for row, function in enumerate(FUNCTIONS)]
    check_functions(load("\n".join(lines)).on(device), awkward(TYPES[name]))


@pytest.mark.parametrize("name", TYPES)
def test_division_overflows_only_with_its_result(load, device, name):
    values = awkward(TYPES[name])
    a, b = (each.ravel().copy() for each in np.meshgrid(values[::23], values[1::7]))
    with np.errstate(all="ignore"):
        assert_close(load("q[i] = a[i] / b[i]").on(device)(a=a, b=b), a.astype(np.clongdouble) / b, "division")


def test_literals_scalars_and_promotion(load, device):
    kernel = load("""
        arg alpha : c64
        const roots : c64[4] = [1, 1j, -1, complex(0, -1)]
        single[i] = alpha * z[i] + 2j * x[i] - (1 - 0.5j) / z[i] + roots[i % 4] * exp(1j * x[i]) / abs(3 + 4j)
        double[i] = z[i] * f64(x[i]) + beta
        of_integers[i] = i * 1j if i > 2 else 0
        suffixed[i] = 5jf + i + 5f
        powers[i] = z[i]**2 + z[i]**-3 + z[i]**0 + 2**z[i] + z[i]**0.5 + z[i]**z[i] + (0 * z[i])**2.5
        exact[i] = 1j**2 + imag(x[i]) + real(i) + conj(i)
        parts[i] = imag(complex(i, x[i])) + angle(-x[i]**2)
        tests[i] = z[i] == z[i] and z[i] != 1 and bool(z[i])
    """)
    z, x, i = numbers(70), numbers(70).imag * 3, np.arange(70)
    got = dict(zip(kernel.outputs, kernel.on(device)(z=z, x=x, alpha=np.complex64(2 - 1j), beta=0.1 + 1e-9j)))
    expected = {
        "single": (2 - 1j) * z + 2j * x - (1 - 0.5j) / z + (1j**i).astype("c8") * np.exp(1j * x) / 5,
        "double": z * x.astype("f8") + (0.1 + 1e-9j),
        "of_integers": np.where(i > 2, i * 1j, 0),
        "suffixed": (5j + i + 5).astype("c8"),
        "powers": z**2 + z**-3 + 1 + 2**z + z**0.5 + z**z,
        "exact": (2 * i - 1).astype("c8"),
        "parts": x + np.float32(np.pi),
        "tests": np.ones(70, bool),
    }
    for name, wanted in expected.items():
        assert got[name].dtype == wanted.dtype, name
        np.testing.assert_allclose(got[name], wanted, rtol=1e-5 if wanted.itemsize < 16 else 1e-14, err_msg=name)


def test_a_scalar_may_change_from_call_to_call(load):
    scale = load("arg a : c128\ny[i] = a * x[i]")
    x = numbers(3, np.complex128)
    for a in (1j, 2 - 1e-200j, 3, 0.5):
        np.testing.assert_allclose(scale(x=x, a=a), a * x, rtol=1e-15)
    with pytest.raises(polyc.Error, match="'a' is f32, which cannot hold a complex number"):
        load("arg a : f32\ny[i] = a * x[i]")(x=x, a=1j)
    with pytest.raises(polyc.Error, match="'a' is fixed"):
        load("arg a : c128\ny[i] = a * x[i]", "fix_parameters(a=0)")(x=x, a=1j)


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        ("c64", 'distribute("k", [(None, None), (64, "l.0"), (2, "vec")])\ntag_inames("i:g.0")'),
        ("c128", 'distribute("k", [(None, None), (8, "l.0"), (2, "vec")])\ntag_inames("i:g.0")'),
        ("c128", "auto_schedule()"),
    ],
)
def test_reductions_and_atomic_sums(load, device, name, schedule):
    body = f"""
        domain {{ [k] : 0 <= k < m }}
        arg total : {name}[2]
        reduction turn(a, b) := (a + b + a * b) {{identity=(0), commutative}}
        dots[i] = sum(k, conj(a[i, k]) * a[0, k])
        products[i] = product(k, 1 + a[i, k] / 8)
        turned[i] = turn(k, a[i, k] / 8)
        total[i % 2] = total[i % 2] + a[i, 0] * (1 + 1j) {{atomic}}
    """
    a = numbers((5, 150), TYPES[name])
    kernel = load(body, schedule).on(device)
    got = dict(zip(kernel.outputs, kernel(a=a)))
    tolerance = 1000 * np.finfo(a.dtype).eps
    np.testing.assert_allclose(got["dots"], a.conj() @ a[0], rtol=tolerance)
    np.testing.assert_allclose(got["products"], (1 + a / 8).prod(1), rtol=tolerance)
    np.testing.assert_allclose(got["turned"] + 1, got["products"], rtol=tolerance)
    np.testing.assert_allclose(got["total"], [a[at::2, 0].sum() * (1 + 1j) for at in (0, 1)], rtol=tolerance)


@pytest.mark.parametrize("device", ["cpu", "emu"])
def test_auto_schedules_a_product_of_matrices(load, device):
    kernel = load(
        "domain { [j, k] : 0 <= j < m and 0 <= k < p }\nc[i, j] = sum(k, a[i, k] * b[k, j])", "auto_schedule()"
    )
    a, b = numbers((70, 37)), numbers((37, 66))
    np.testing.assert_allclose(kernel.on(device)(a=a, b=b), a @ b, atol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y[i] = z[i] < 1", "3:8: error: '<' takes no complex number"),
        ("y[i] = 1 + z[i] % 2", "3:12: error: '%' takes no complex number"),
        ("y[i] = z[i] // 2", "'//' takes no complex number"),
        ("y[i] = minimum(z[i], 1)", "'minimum' takes no complex number"),
        ("y[i] = floor(z[i])", "3:8: error: 'floor' takes no complex number"),
        ("y[i] = z[i] & 1", "takes integers"),
        ("y = max(i, z[i])", "'max' takes no complex number"),
        ("y, at = argmin(i, z[i], i)", "'argmin' takes no complex number"),
        ("reduction top(a, b) := (maximum(a, b)) {identity=(0)}\ny = top(i, z[i])", "'maximum' takes no complex"),
        ("arg y : f32[n]\ny[i] = z[i]", "4:8: error: this value is complex, and would lose its imaginary part as f32"),
        ("y[i] = i32(z[i])", "would lose its imaginary part"),
        ("y[i] = complex(z[i], 1)", "must be real"),
        ("y[i] = bitcast(u64, z[i])", "'bitcast' takes no complex number"),
        ("arg z : c64[n]\ny[i] = z[z[i]]", "must be an integer"),
        ("const t : f32[1] = [1j]\ny[i] = t[0] * z[i]", "would lose its imaginary part"),
        ("arg y : c64[1]\ny[0] = y[0] * z[i] {atomic}", "y[0]"),
    ],
)
def test_what_has_no_meaning_is_refused_at_its_place(load, line, message):
    with pytest.raises(polyc.Error) as refusal:
        load(line, IN_THREADS if "atomic" in line else "").on("emu")(z=numbers(3))
    assert message in str(refusal.value)


def test_a_suffixed_literal_is_rounded_before_it_widens(load):
    assert load("y[i] = x[i] * 0.1f + 0.1jf").on("ref")(x=np.ones(1)) == np.complex64(0.1 + 0.1j)


def test_a_domain_still_reads_2j_as_twice_j():
    kernel = polyc.make_kernel("{ [j] : 0 <= 2j < 6 }", "y[j] = x[j] * 2j")
    assert kernel(x=np.ones(3, "f4")).tolist() == [2j] * 3


def test_nvrtc_takes_all_of_it(load):
    calls = " + ".join(f"{function}(z[i, k])" for function in FUNCTIONS[:8])
    body = f"""
        domain {{ [k] : 0 <= k < m }}
        arg a : T
        arg z : T[n, m]
        const t : T[2] = [1, 2j]
        total[0] = total[0] + sum(k, a * t[k % 2] / c128(z[i, k])**a + {calls}) {{atomic}}
    """
    kernel = load(body, 'distribute("k", [(64, "l.0")])\ntag_inames("i:g.0")')
    others = load("\n".join(f"y{name}[i] = {name}(z[i])" for name in FUNCTIONS[8:]))
    try:
        assert kernel.compile(emit="cubin", types={"T": "c64", "total": "c64"}).startswith(b"\x7fELF")
        assert ".entry" in others.compile(emit="ptx", types={"z": "c64"})
    except polyc.UnavailableError as error:
        pytest.skip(str(error))


def test_files_and_the_command_line(load, program, tmp_path):
    load("arg a : c64\ny[i] = a * x[i] + b")
    x = numbers(5, np.complex128)
    np.save(tmp_path / "x.npy", x.astype(">c16"))
    np.save(tmp_path / "b.npy", np.complex64(1 + 2j))

    def run(*words, status=0):
        done = subprocess.run([program, *words], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    given = ("k.knl", "--in", "x=x.npy", "--in", "b=b.npy", "--param", "a=-5e-1-2j")
    run("run", *given, "--device", "ref", "--out", "y=y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), (-0.5 - 2j) * x + (1 + 2j), rtol=1e-15)
    assert "safetensors lacks" in run("run", *given, "--device", "ref", "--out", "y=y.safetensors", status=1)
    run("check", *given, "--device", "emu")


def test_pytorch_tensors(load):
    torch = pytest.importorskip("torch")
    kernel, x = load("y[i] = conj(x[i])"), torch.from_numpy(numbers(5))
    assert torch.equal(kernel(x=x), x.conj())
    with pytest.raises(polyc.Error, match="resolve_conj"):
        kernel(x=x.conj())
