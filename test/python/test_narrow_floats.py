"""Floats of 8 bits, bit casts, conversions to type variables and tf32, on every device."""

import numpy as np
import pytest

import polyc

torch = pytest.importorskip("torch")

TYPES = {"f8e4m3": torch.float8_e4m3fn, "f8e5m2": torch.float8_e5m2}
IN_VECTORS = 'distribute("i", [(None, "g.0"), (4, "l.0"), (8, "vec")])'
ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
CODES = torch.arange(256, dtype=torch.uint8)


@pytest.fixture(params=["ref", "cpu", "emu", pytest.param("cuda", marks=ON_GPU)])
def device(request):
    return request.param


@pytest.fixture
def load(tmp_path):
    def loaded(body, schedule=IN_VECTORS, before=""):
        path = tmp_path / "k.knl"
        kernel = f"kernel k\ndomain {{ [i] : 0 <= i < n }}\n{body}\nend\n"
        path.write_text(f"{before}\n{kernel}schedule s for k\n{schedule}\nend\n")
        return polyc.load(path, kernel="k")

    return loaded


def assert_same_floats(got, expected):
    """Zeros have signs, and all NaNs are alike."""
    got, expected = (each.double().nan_to_num(0.1, 1e300, -1e300).view(torch.int64) for each in (got, expected))
    assert torch.equal(got, expected)


def around_ties(dtype):
    """Each value of the type, each tie between two, the f32 on both sides of those, and what overflows."""
    values = CODES.view(dtype).float()
    finite = values[values.isfinite()].sort().values
    points = torch.cat(
        [values, (finite[1:] + finite[:-1]) / 2, finite * 3, torch.tensor([1e-40, 3e38, np.inf, -np.inf])]
    )
    return torch.cat([points, *(points.nextafter(torch.tensor(end)) for end in (-np.inf, np.inf))])


def saturated(x, dtype):
    highest = torch.finfo(dtype).max
    return x.clamp(-highest, highest).to(dtype)


@pytest.mark.parametrize("name", TYPES)
def test_conversions_are_pytorchs_but_saturate(load, device, name):
    dtype = TYPES[name]
    function = load(
        """arg a : T[n]
        arg stored : T[n]
        arg of_double : T[n]
        wide[i] = f32(a[i])
        copied[i] = a[i]
        stored[i] = x[i]
        converted[i] = f32(T(x[i]))
        of_double[i] = d[i]
        scaled[i] = a[i] * s"""
    ).with_types(s=name)
    x = around_ties(dtype)
    a = CODES.repeat(len(x) // 256 + 1)[: len(x)].view(dtype)
    # These are nearer to a tie than any f32 is, so rounding twice would show.
    d = x.double() * (1 + 1e-12)
    got = dict(zip(function.outputs, function.on(device)(a=a, x=x, d=d, s=2.1)))
    assert_same_floats(got["wide"], a)
    assert torch.equal(got["copied"].view(torch.uint8), a.view(torch.uint8))
    assert got["stored"].dtype == dtype
    assert_same_floats(got["stored"], saturated(x, dtype))
    assert_same_floats(got["converted"], saturated(x, dtype))
    is_tie = saturated(x.nextafter(x * 0), dtype).float() != saturated(x.nextafter(x * 2), dtype).float()
    is_tie &= (x.view(torch.int32) & 0xFF) == 0
    assert_same_floats(got["of_double"], saturated(torch.where(is_tie, x.nextafter(x * 2), x), dtype))
    assert_same_floats(got["scaled"], a.float() * 2)


def test_bit_casts_keep_every_bit(load, device):
    function = load(
        """arg x : T[n]
        bits[i] = bitcast(u32, x[i])
        back[i] = bitcast(T, bitcast(i32, x[i]))
        code[i] = bitcast(i8, bitcast(f8e5m2, u8(i)))
        half[i] = bitcast(f16, i16(-1024 * (i % 32))) + bitcast(f32, 0x3f800000)"""
    )
    x = np.random.default_rng(0).integers(2**32, size=259, dtype="u4")
    x[:2] = 0x7F800001, 0xFFC12345
    got = dict(zip(function.outputs, function.on(device)(x=x.view("f4"))))
    np.testing.assert_array_equal(got["bits"], x, strict=True)
    np.testing.assert_array_equal(got["back"].view("u4"), x)
    np.testing.assert_array_equal(got["code"], np.arange(259).astype("i1"), strict=True)
    np.testing.assert_array_equal(got["half"], (np.arange(259) % 32 * -1024).astype("i2").view("f2").astype("f4") + 1)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("bitcast(u16, x[i] + 1)", "f32 has 32 bits and u16 has 16"),
        ("bitcast(bool, u8(x[i]))", "neither takes nor gives a bool"),
        ("bitcast(x[i], u16)", "takes a type first"),
        ("bitcast(u16)", "takes 2"),
    ],
)
def test_a_wrong_bit_cast_is_refused(load, value, reason):
    with pytest.raises(polyc.RefusedError, match=reason):
        load(f"y[i] = {value}").on("ref")(x=np.ones(4, "f2"))


def test_tf32_rounds_ties_away_from_zero(load, device):
    step = 2.0**-10
    x = [1 + step / 2, -1 - step / 2, 1 + 0.499 * step, 1 + 2.5 * step, 2 - step / 4, 3.4028e38, -np.inf, np.nan, 0]
    expected = [1 + step, -1 - step, 1, 1 + 3 * step, 2, np.inf, -np.inf, np.nan, 0]
    got = load("y[i] = tf32(x[i])").on(device)(x=np.array(x))
    np.testing.assert_array_equal(got, np.float32(expected), strict=True)


@pytest.mark.parametrize("declared", ["U", "f16"])
def test_a_callees_type_variable_is_the_type_of_what_is_passed(load, declared):
    callee = "kernel shift\ndomain { [j] : 0 <= j < m }\narg a : T[m]\nb[j] = f32(T(a[j] + 0.3))\nend"
    function = load(f"arg x : {declared}[n]\narg other : T\n[i]: y[i] = shift([i]: x[i])", "", callee)
    x = np.arange(5, dtype="f2")
    got = function.with_types(T="f64").on("ref")(x=x, other=0)
    np.testing.assert_array_equal(got, (x.astype("f4") + 0.3).astype("f2"))


@pytest.mark.parametrize("library", ["numpy", "jax.numpy"])
def test_other_libraries_pass_and_get_them(load, library):
    types = pytest.importorskip("ml_dtypes")
    x = pytest.importorskip(library).asarray([1, -3, 448], types.float8_e4m3fn)
    got = load("y[i] = f8e5m2(2 * x[i])")(x=x)
    assert got.dtype == types.float8_e5m2
    np.testing.assert_array_equal(np.asarray(got, "f4"), [2, -6, 896])


@pytest.mark.parametrize(("arch", "has_instruction"), [("sm_80", False), ("sm_90", True)])
def test_gpus_without_the_instruction_convert_too(load, arch, has_instruction):
    function = load("y[i] = f8e5m2(2 * x[i])\nz[i] = f8e4m3(y[i])").with_types(x="f8e4m3")
    assert ("cvt.rn.satfinite" in function.compile("ptx", arch=arch)) == has_instruction
    assert function.compile("cubin", arch=arch).startswith(b"\x7fELF")
