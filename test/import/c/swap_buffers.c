// dict(steps=3, n=40, a=r(40), b=r(40)), ["a", "b"]
void swap_buffers(int steps, int n, double* a, double* b) {
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++) b[i] = (a[i - 1] + a[i] + a[i + 1]) / 3;
        double* held = a;
        a = b;
        b = held;
    }
}
