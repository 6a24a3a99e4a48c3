C     RED-BLACK SWEEPS OVER A GRID WITH A HALO, WITH IMPLICIT TYPES.
      SUBROUTINE RELAX(N, M, NSTEPS, OMEGA, U, F, RESID)
      IMPLICIT DOUBLE PRECISION (A-H, O-Z)
      DIMENSION U(0:N+1, -1:M), F(N, 0:M-1)
      PARAMETER (FOURTH = 0.25D0)
      DATA ZERO /0.0D0/
      SQUARE(X) = X * X
      DO 30 IT = 1, NSTEPS
        DO 20 KOLOUR = 0, 1
          DO 10 J = 0, M - 1
            JM1 = J - 1
            DO 10 I = 1 + MOD(J + KOLOUR, 2), N, 2
              U(I,J) = (1 - OMEGA) * U(I,J) + OMEGA * FOURTH *          00000130
     &                 (U(I-1,J) + U(I+1,J) + U(I,JM1) + U(I,J+1)
     1                  - 0.1 * F(I,J))
   10     CONTINUE
   20   CONTINUE
   30 CONTINUE
      RESID = ZERO
      DO 40 J = 0, M - 1
      DO 40 I = 1, N
   40 RESID = RESID + SQUARE(U(I,J) - U(I-1,J))
      RETURN
      END
