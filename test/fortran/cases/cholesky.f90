! Overwrites the lower triangle of a positive definite matrix with its factor, a column at a time.
subroutine cholesky(n, a)
  implicit none
  integer, intent(in) :: n
  real(8), intent(inout) :: a(n, n)
  real(8) :: pivot
  integer :: i, j, k

  do j = 1, n
    pivot = a(j, j)
    do k = 1, j - 1
      pivot = pivot - a(j, k)**2
    end do
    a(j, j) = sqrt(pivot)
    do i = j + 1, n
      do k = 1, j - 1
        a(i, j) = a(i, j) - a(i, k) * a(j, k)
      end do
      a(i, j) = a(i, j) / a(j, j)
    end do
  end do
end subroutine
