"""A product that is converted to its own type is not fused with an addition."""

from pathlib import Path

import pytest


def write_kernel(value):
    Path("k.knl").write_text(f"kernel k\ndomain {{ [i] : 0 <= i < n }}\narg a : T[n]\nout[i] = {value}\nend\n")


@pytest.mark.parametrize(("stored", "computed"), [("f16", "f32"), ("f32", "f32"), ("f64", "f64")])
def test_only_a_plain_product_is_fused(polyc, stored, computed):
    options = ["k.knl", "--type", f"T={stored}"]
    write_kernel("a[i] * a[i] + 0.3")
    assert f"fma.rn.{computed}" in polyc("compile", *options, "--emit", "ptx").stdout

    write_kernel(f"{computed}(a[i] * a[i]) + 0.3")
    ptx = polyc("compile", *options, "--emit", "ptx").stdout
    assert f"mul.rn.{computed}" in ptx
    assert "fma." not in ptx
    polyc("check", *options, "--device", "emu", "--param", "n=5")
