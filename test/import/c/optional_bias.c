// dict(n=6, m=33, bias=r(33), y=r(6, 33)), ["y"]
#include <stddef.h>
void optional_bias(int n, int m, const double* bias, double* y) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) y[i * m + j] = 2 * y[i * m + j] + (bias != NULL ? bias[j] : 0.0);
}
