// dict(n=90, x=r(90), out=r(2)), ["out"]
void index_of_largest(int n, const double x[n], double out[2]) {
    int where = 0;
    double best = x[0];
    for (int i = 1; i < n; i++)
        if (x[i] > best) {
            best = x[i];
            where = i;
        }
    out[0] = best;
    out[1] = where;
}
