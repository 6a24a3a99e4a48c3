// dict(n=40, x=r(40)), ["x"]
void pointer_walk(int n, double* x) {
    for (double* p = x; p < x + n; p++) *p = *p * *p;
}
