"""Fortran through polyc.loopy."""

import numpy as np
import pytest

pytest.importorskip("fparser")
pytest.importorskip("pymbolic")
pytest.importorskip("islpy")
lp = pytest.importorskip("polyc.loopy")

TEXT = """
subroutine fold(n, m, row, a, k)
  implicit none
  integer n, m, row, i, j, k(n)
  real*8 a(0:n - 1, m)
  real, parameter :: weights(2) = [0.5, 0.1]
  do j = m, 1, -2
    do i = 1, n
      !$loopy begin tagged: update
      if (a(i - 1, j) < 0) then
        a(i - 1, j) = -a(i - 1, j)**2 * SCALE + k(i) / 2
        a(i - 1, j) = a(i - 1, j) + weights(1 + mod(i, 2))
      end if
      !$loopy end tagged: update
    end do
  end do
  a(row, :) = 1d-3
end

!$loopy begin
! unit = lp.parse_fortran(lp.c_preprocess(SOURCE, ["SCALE -0.1"]), FILENAME)
! RESULT = lp.split_iname(unit, "i", width)
!$loopy end
"""


def test_a_script_in_comments_transforms_the_fortran_around_it():
    unit = lp.parse_transformed_fortran(TEXT.replace("* SCALE", "* (SCALE)"), pre_transform_code="width = 4")
    assert "i_inner" in unit["fold"].all_inames()
    assert len(lp.find_instructions(unit, "tag:update")) == 3
    a, k = np.asfortranarray(np.linspace(-1, 1, 30).reshape(6, 5)), np.arange(-3, 3, dtype="i4")
    weights = np.float32([0.1, 0.5] * 3)[:, None]
    expected = a.copy()
    expected[:, ::2] = np.where(a < 0, a**2 * float(np.float32(0.1)) + np.trunc(k / 2)[:, None] + weights, a)[:, ::2]
    expected[5] = 1e-3
    _, (got,) = unit(None, a=a, k=k, row=5)
    np.testing.assert_allclose(got, expected, rtol=1e-14)


def test_a_refusal_has_its_line():
    with pytest.raises(lp.LoopyError, match=r"f\.f90:3: error: a kernel has nothing like 'STOP'"):
        lp.parse_fortran("subroutine f(a)\na = 1\nstop\nend", "f.f90")
