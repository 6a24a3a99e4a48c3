! Loops of every kind, with conditions and early ends.
subroutine control(n, step, k, x, y, last)
  implicit none
  integer n, step, k(n), last, i, j, limit
  real*8 x(-2:n - 3), y(n), t, final

  if (n < 2) return
  do i = n, 1, -3
    y(i) = x(i - 3) + i
  end do
  last = i
  do i = 2, n, step
    if (x(i - 3) < 0) cycle
    y(i) = y(i - 1) + 1
  end do
  do i = 1, n / 2
    limit = abs(k(i))
    t = 0
    do j = 1, limit
      limit = limit - 1
      t = t + j * limit
    end do
    if (y(i) > 0) then
      y(i) = -y(i)
      y(n + 1 - i) = t
    else if (t > 10) then
      y(i) = j
    else
      y(i) = 0.5d0
    end if
  end do
  do i = 1, n
    final = y(i)
    select case (k(i))
    case (:-5, 0)
      y(i) = y(i) + 100
    case default
      t = y(i)
    case (1:3)
      y(i) = y(i) - 100
    end select
  end do
  y(1) = y(1) + t + final
end
