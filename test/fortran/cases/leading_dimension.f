C     A PART OF A LARGER MATRIX, AS BLAS TAKES IT.
	SUBROUTINE GEMV(M, N, K, A, LDA, X, Y)
	REAL*8 A(LDA, *), X(*), Y(M), T
	DO 20 I = 1, M
	  IF (Y(I) .LT. -0.5) GO TO 20
	  T = A(I, K)
	  DO 10 J = 1, N
	    T = T + A(I, J)
	1       * X(2 * J - 1)
   10     CONTINUE
	  Y(I) = T
   20 CONTINUE
	END
