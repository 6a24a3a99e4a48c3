// dict(m=5, n=6, k=7, flip=0, a=r(5, 7), b=r(7, 6), c=r(30)), ["c"]
static void plain(int m, int n, int k, const double* a, const double* b, double* c) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++)
            for (int p = 0; p < k; p++) c[i * n + j] += a[i * k + p] * b[p * n + j];
}
static void flipped(int m, int n, int k, const double* a, const double* b, double* c) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++)
            for (int p = 0; p < k; p++) c[j * m + i] += a[i * k + p] * b[p * n + j];
}
void either_layout(int m, int n, int k, int flip, const double* a, const double* b, double* c) {
    if (flip)
        flipped(m, n, k, a, b, c);
    else
        plain(m, n, k, a, b, c);
}
