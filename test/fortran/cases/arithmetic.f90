! Each column of the results has one of Fortran's rules.
subroutine arithmetic(n, k, x, s, z, ints, reals, cplx)
  implicit none
  integer :: n, k(n), ints(n, 6), i
  real :: s(n)
  double precision :: x(n), reals(n, 8)
  complex(kind(1d0)) :: z(n), cplx(n)
  integer(8) :: wide
  logical :: flag

  do i = 1, n
    wide = 3000000000_8 * i
    flag = k(i) > 0 .neqv. .not. x(i) < 0
    ints(i, 1) = k(i) / 3 + 100 * (k(i) / (-2)) + (i - 5) / 2
    ints(i, 2) = mod(k(i), 4) + 10 * modulo(k(i), -4) + 100 * mod(i - 6, 4) + sign(7, k(i))
    ints(i, 3) = int(9 * x(i)) + 100 * nint(9 * x(i)) + floor(x(i)) - ceiling(s(i))
    ints(i, 4) = max(k(i), i, 2) - min0(k(i), 0) + 2**(-1) + k(i)**2 - 2**2**3 + iand(k(i), 6)
    ints(i, 5) = 20.7 * x(i)
    ints(i, 6) = int(wide / 7000_8) + merge(1, 0, flag)
    reals(i, 1) = 0.1 * x(i) + 1 / 2 + 1.0 / 3
    reals(i, 2) = s(i) / 3 * x(i) / 7
    reals(i, 3) = -x(i)**2 - x(i)**(-3) - (x(i) - 1) - i * 2 / 3
    reals(i, 4) = sign(x(i), -1d0) + mod(9 * x(i), 2d0) + modulo(9 * x(i), 2d0) + dim(x(i), 0.2d0)
    reals(i, 5) = datan2(x(i), 2d0) + exp(x(i)) * sqrt(abs(x(i))) + anint(5 * x(i)) + aint(5 * x(i))
    reals(i, 6) = real(x(i)) + real(k(i), 8) / 7 + epsilon(s)
    reals(i, 7) = abs(z(i)) + aimag(z(i)) * real(z(i))
    reals(i, 8) = z(i)**2
    cplx(i) = conjg(z(i)) * (0.1, -2) / cmplx(x(i), 1, kind=8) + cmplx(x(i), x(i)) + sqrt(z(i))
  end do
end
