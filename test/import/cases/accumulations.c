// What is a reduction, and what only looks like one.
#include <math.h>

// call: n=9 | n=0
// has: sum(i, f64(a[i] * b[i]))
// rounded
// auto
double dot(int n, const float* a, const float* b) {
    double total = 0;
    for (int i = 0; i < n; i++) total += a[i] * b[i];
    return total;
}

// call: rows=3 cols=7 | rows=2 cols=1
// has: max(j, x[i, j])
// has: sum(j_2,
// rounded
// auto
void softmax(int rows, int cols, const float x[rows][cols], float y[rows][cols]) {
    for (int i = 0; i < rows; i++) {
        float top = -INFINITY, total = 0;
        for (int j = 0; j < cols; j++)
            if (x[i][j] > top) top = x[i][j];
        for (int j = 0; j < cols; j++) {
            float e = expf(x[i][j] - top);
            y[i][j] = e;
            total += e;
        }
        for (int j = 0; j < cols; j++) y[i][j] /= total;
    }
}

// call: n=6 m=5 | n=0 m=2 | n=2 m=0
// has: columns[j_2] = columns[j_2] + sum(
// has: sum((
// auto
void margins(int n, int m, const int a[n][m], int rows[n], int columns[m], long* all) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) {
            rows[i] -= a[i][j];
            columns[j] = a[i][j] + columns[j];
            *all += a[i][j] * 200000000;
        }
}

// call: n=6 | n=1
// has: sum(i,
// auto
void triangle(int n, const int a[n][n], int out[n]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < i; j++) out[j] += a[i][j];
}

// call: n=9 | n=1
// has: product(
// has: min(
// has: max(
// has: sum(
void kinds(int n, const int a[n], const float x[n], int out[3], float* lowest) {
    int product = 1, highest = a[0], positive = 0;
    float low = x[0];
    for (int i = 0; i < n; i++) {
        if (a[i] != 0) product *= a[i];
        highest = highest > a[i] ? highest : a[i];
        low = x[i] < low ? x[i] : low;
        if (x[i] > 0) positive++;
    }
    out[0] = product, out[1] = highest, out[2] = positive;
    *lowest = low;
}

// call: n=7
// has: sum(j,
void substitution(int n, const int lower[n][n], int x[n]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < i; j++) x[i] -= lower[i][j] % 2 * x[j];
}

// call: n=7
// lacks: sum(
void feeds_itself(int n, int a[n], int b[n], const float x[n], int out[4]) {
    for (int j = 0; j < n; j++) a[2] += a[j];
    for (int j = 0; j < n; j++) out[0] += x[j] * 3;
    for (int j = 0; j < n; j++) b[j] = out[1] += a[j];
    for (int j = 0; j < n; j++)
        if (out[2] < 4) out[2] += b[j];
    for (int j = 1; j < n; j++) {
        a[j - 1] = j;
        out[3] += a[j] * a[j - 1];
    }
}

// call: n=7
// has: sum(
void overwrites_its_terms(int n, int a[n], int* total) {
    for (int i = 0; i < n; i++) {
        int old = a[i];
        a[i] = 1;
        *total += old;
    }
}

// call: n=5 | n=1
void empty_at_the_edge(int n, const int a[n], int out[n]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < i; j++) out[i - 1] += a[j];
}

// call: n=5
// has: <f32> t_1 =
// auto
void reused_scalar(int n, float a[n], float b[n]) {
    float t;
    int i;
    for (i = 0; i < n; i++) {
        t = a[i] + 1;
        a[i] = t * t;
    }
    for (i = 0; i < n; i++) {
        t = b[i] - a[n - 1 - i];
        b[i] = t * t;
    }
}

// call: n=40
// has: atomic}
// auto
void histogram(int n, const unsigned char bytes[n], int counts[16]) {
    for (int i = 0; i < n; i++) counts[bytes[i] / 16]++;
}

// call: n=0 | n=3
// rounded
void zero_keeps_its_sign(int n, const float x[n], float* sign) {
    float force = 0;
    for (int i = 0; i < n; i++) force -= x[i];
    *sign = copysignf(1, force);
}
