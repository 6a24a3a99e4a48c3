// The shapes that loops take. test_results.py explains the comments.
#include <stddef.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// call: n=7 | n=1 | n=0
// has: C's i is n - i - 1
// auto
void suffix_sums(int n, float a[n], float out[n]) {
    float running = 0;
    for (int i = n - 1; i >= 0; i--) {
        running += a[i];
        out[i] = running;
    }
}

// call: n=11 | n=2 | n=12
void strides(int n, int a[n]) {
    for (int i = 1; i < n; i += 3) a[i] = i;
    for (int i = n - 1; i > 0; i -= 2) a[i] += a[i - 1];
    for (int i = 0; n > 2 * i + 1; i = 1 + i) a[2 * i + 1] *= 3;
    for (int i = 0; i != n; ++i) a[i] -= i;
}

// call: n=10 step=3 a=[10] | n=9 step=3 a=[9] | n=0 step=1 a=[0]
void variable_step(int n, int step, int a[n]) {
    for (int i = 0; i < n; i += step) a[i] = -i;
}

// call: n=9 | n=0
void unsigned_countdown(size_t n, double a[n]) {
    double last = 1;
    for (size_t i = n; i-- > 0;) last = a[i] = a[i] * last + i;
    for (size_t i = n; i--;) a[i] += 1;
}

// call: n=9 | n=1
// has: assume n >= 1
void unsigned_bound(size_t n, const float* a, float* out) {
    for (size_t i = 0; i < n - 1; i++) out[i] = a[i];
    out[n - 1] = a[n - 1] * 2;
}

// call: n=11 | n=8 | n=3 | n=0
// auto
void remainder_loop(int n, float a[n]) {
    int i;
    for (i = 0; i + 4 <= n; i += 4) a[i] = a[i + 1] + a[i + 2] + a[i + 3];
    for (; i < n; i++) a[i] = i;
}

// call: n=19 m=6 | n=8 m=1
// has: i < min(
// auto
void tiles(int n, int m, float a[n][m]) {
    for (int ii = 0; ii < n; ii += 8) {
        int end = ii + 8;
        if (end > n) end = n;
        for (int i = ii; i < end; i++)
            for (int j = MAX(0, i - 3); j <= MIN(i, m - 1) && j < 5; j++) a[i][j] = ii - a[i][j];
    }
}

// call: n=9 | n=8 | n=1 | n=0
void reverse(int n, int a[n]) {
    for (int i = 0, j = n - 1; i < n / 2; i++, j--) {
        int held = a[i];
        a[i] = a[j];
        a[j] = held;
    }
}

// call: n=6 m=5 | n=3 m=0
// has: for i, i_1
// auto
void flattened(int n, int m, const float* in, float out[m][n]) {
    for (int i = 0; i < n * m; i++) out[i % m][i / m] = in[i];
}

// call: n=8 | n=2 | n=0
void early_exits(int n, const int a[n], int out[n]) {
    if (n < 3) return;
    for (int i = 0; i < n; i++) {
        if (i % 3 == 1) continue;
        if (a[i] < 0) {
            out[i] = 0;
            if (a[i] < -4) continue;
        }
        out[i] += a[i];
    }
}

// call: n=12
// auto
void compact(int n, const float a[n], float kept[n], int* count) {
    int k = 0;
    for (int i = 0; i < n; i++)
        if (a[i] > 0) kept[k++] = a[i];
    *count = k;
}

// call: n=5 count=12
// has: <i32> k_start = starts[i]
// has: sum(k,
// rounded
// auto
void sparse_rows(int n, int count, const int starts[n + 1], const int places[count], const float values[count],
                 const float x[n], float y[n]) {
    for (int i = 0; i < n; i++) {
        y[i] = 0;
        for (int k = starts[i]; k < starts[i + 1]; k++) y[i] += values[k] * x[places[k]];
    }
}

// call: n=6 m=4 | n=3 m=0
void last_of_each_row(int n, int m, const float a[n][m], float out[n]) {
    for (int i = 0; i < n; i++) {
        float last;
        int j;
        for (j = 0; j < m; j++) last = a[i][j];
        out[i] = j > 0 ? last : -1;
    }
}

// call: n=7 steps=3 | n=2 steps=1
// has: temp next : f64[n]
// auto
void relax(int n, int steps, double u[n]) {
    double next[n];
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++) next[i] = (u[i - 1] + u[i + 1]) / 2;
        for (int i = 1; i < n - 1; i++) u[i] = next[i];
    }
}

// call: n=9
void conditions(int n, int a[n], int b[n], int c[n]) {
    for (int i = 0; i < n; i++) {
        c[i] = i > 0 && a[i - 1] > 0 ? b[i - 1] : b[i];
        if (a[i] > 2) {
            a[i] = 0;
            b[i] = 1;
        } else if (b[i] > 0 || i == 4) {
            b[i] = -b[i];
            if (b[i] < -3) a[i] = b[i]++;
        } else {
            c[i] = a[i] < 0 && ++a[i] < -2 ? b[i]-- : 7;
        }
    }
}

// call: n=5
void read_before_its_only_write(int n, int a[n], int b[n]) {
    for (int i = 0; i < n; i++) b[i] = a[i];
    for (int i = 0; i < n; i++) a[i] = i;
}
