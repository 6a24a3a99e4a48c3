"""What `polyc import` makes of Fortran files, and what it refuses."""

import subprocess
import sys

import numpy as np
import pytest

import polyc
from polyc._fortran import command
from polyc._fortran.tree import FortranError

pytest.importorskip("fparser")

FILL = "subroutine fill(n, a)\n\treal a(n)\n\tdo i = 1, n\n\t\ta(i) = VALUE\n\tend do\nend\n"


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("do while (a(1) > 0)\na(1) = a(1) - 1\nend do", 1, "whose length is known"),
        ("do i = 1, n\nif (a(i) > 0) exit\nend do", 2, "cannot jump"),
        ("do i = 1, n\nif (a(i) > 0) return\nend do", 2, "cannot jump"),
        ("goto 10\n10 a(1) = 0", 1, "cannot jump"),
        ("do i = 1, n\ni = 2\nend do", 2, "counter of a loop"),
        ("do x = 1, n\nend do", 1, "must be an integer"),
        ("do i = 1, n, 0\nend do", 1, "step cannot be 0"),
        ("a(1) = 0\nprint *, a", 2, "nothing like 'PRINT"),
        ("common /shared/ x", 1, "nothing like 'COMMON"),
        ("character(3) s\ns = 'abc'", 1, "only numbers and logicals"),
        ("real(16) q\nq = 1", 1, "no type for real(kind=16)"),
        ("real, allocatable :: w(:)", 1, "allocatable"),
        ("integer :: calls = 0\ncalls = calls + 1", 2, "lasts from call to call"),
        ("real w(n)\nn = 2\nw = 1\na = w", 0, "do not change"),
        ("call other(a)", 1, "not a subroutine of this file"),
        ("call f(n, a)", 1, "calls itself"),
        ("a(1) = bessel_j0(a(2))", 1, "is not an array, a function"),
        ("a(1) = 0\nb(i) = 1", 2, "'b' is not an array"),
        ("a(1, 2) = 0", 1, "takes 1 subscripts, not 2"),
        ("a(1) = unset", 1, "nor ever set"),
        ("a(1:2) = a(1:3)", 1, "same shape"),
        ("a(1) = .true.", 1, "do not convert"),
        ("a(1) = = 2", 1, "cannot read this"),
        ("call g(a)\ncontains\nsubroutine g(k)\nk = 1\nend subroutine", 1, "'k' is i32, but is given f32"),
    ],
)
def test_what_a_kernel_cannot_say_is_refused_at_its_line(tmp_path, body, line, message):
    with pytest.raises(FortranError) as refusal:
        command.translate(f"subroutine f(n, a)\nreal a(n)\n{body}\nend", tmp_path / "f.f90", "", [])
    assert (refusal.value.line - 2, message in str(refusal.value)) == (line, True), str(refusal.value)


@pytest.mark.parametrize("line", ["stop", "a(n + 1) = 0"])
def test_a_refusal_quotes_the_fortran_and_writes_nothing(run_import, tmp_path, line):
    (tmp_path / "f.F90").write_text(f"#define N n\nsubroutine f(n, a)\n#if 1\nreal a(N)\n#endif\n  {line}\nend\n")
    errors = run_import("f.F90", "-o", "f.knl", status=1).stderr
    assert errors.startswith("f.F90:6:3: error: ")
    assert f"6 |   {line}" in errors
    assert not (tmp_path / "f.knl").exists()


def test_macros_procedures_and_files_as_editors_save_them(run_import, tmp_path):
    text = FILL + "subroutine other(inf, b)\ninteger, value :: inf\nreal b(0:, :)\ninf = inf + 1\nb(0, :) = inf\nend\n"
    (tmp_path / "f.F90").write_bytes(b"\xef\xbb\xbf! caf\xe9\r\n" + text.replace("\n", "\r\n").encode())
    run_import("f.F90", "-o", "f.knl", "--", "-DVALUE=i*2")
    assert polyc.load(tmp_path / "f.knl").on("ref")(a=np.zeros(3, "f4")).tolist() == [2, 4, 6]
    other = polyc.load(tmp_path / "f.knl", kernel="other").on("ref")
    assert other(inf_1=4, b=np.zeros((2, 2), "f4", order="F")).tolist() == [[5, 5], [0, 0]]
    assert "kernel fill" not in run_import("f.F90", "--function", "OTHER").stdout
    assert "it has fill, other" in run_import("f.F90", "--function", "g", status=1).stderr


def test_without_fparser_it_says_what_to_install(run_import, tmp_path, monkeypatch):
    (tmp_path / "f.f90").write_text(FILL)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    monkeypatch.setenv("POLYC_PYTHON", str(tmp_path / "bare" / "bin" / "python"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert "pip install fparser" in run_import("f.f90", status=3).stderr
