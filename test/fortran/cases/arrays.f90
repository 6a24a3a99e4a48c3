! Array syntax, a module and calls.
module helpers
  use iso_fortran_env, only: dp => real64
  implicit none
  real(dp), parameter :: weights(-1:1) = [0.25_dp, 0.5_dp, 0.125_dp]
contains
  pure real(dp) function norm(v)
    real(dp), intent(in) :: v(:)
    norm = sqrt(dot_product(v, v)) / size(v)
  end function

  subroutine add_scaled(count, factor, from, to)
    integer :: count, i
    real(dp) :: factor, from(*), to(0:count - 1)
    do i = 1, count
      to(i - 1) = to(i - 1) + factor * from(i)
    end do
  end subroutine
end module

subroutine arrays(n, m, a, b, v, total)
  use helpers
  implicit none
  integer :: n, m, i, j
  real(dp) :: a(n, m), b(m, m), v(n), total, work(n), flipped(m, n)

  v(2:n) = v(1:n - 1) + 1
  work = v(n:1:-1) * 2
  flipped = transpose(a)
  b = matmul(flipped, a)
  do j = 2, m
    call add_scaled(n - 1, norm(a(:, j)), a(2, j - 1), to=work(1:n - 1))
  end do
  call add_scaled(m, -1.0_dp, a(1, :), b(:, m))
  do concurrent (i = 2:n - 1)
    v(i) = sum(weights * work(i - 1:i + 1))
  end do
  v = v + maxval(a, dim=2)
  total = sum(a, mask=a > 0) + count(v > 1) + lbound(weights, 1)
end subroutine
