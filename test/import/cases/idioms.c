// Scalars that seem to tie the turns of a loop together. test_results.py explains the comments.

// call: n=40 | n=1
// has: argmax(
// has: argmin(
// parallel: n
// auto
void extremes(int n, const int a[n], const float x[n], int out[5]) {
    int first = 0, last = -1, lowest = 0, best = a[0], top = -100, masked = -1;
    float low = 0.5f;
    for (int i = 1; i < n; i++)
        if (a[i] > best) best = a[i], first = i;
    for (int i = 0; i < n; i++) {
        int half = a[i] / 2;
        if (top <= half) {
            last = 2 * i;
            top = half;
        }
    }
    for (int i = 1; i < n; i++)
        if (x[i] < x[lowest]) lowest = i;
    for (int i = n - 1; i >= 0; i--)
        if (a[i] > 0 && x[i] < low) low = x[i], masked = i;
    out[0] = first, out[1] = last, out[2] = lowest, out[3] = best + top, out[4] = masked;
}

// call: n=7 m=9 | n=3 m=0
// has: argmax((
// has: argmin((
void peak(int n, int m, const int a[n][m], int out[4]) {
    int best = -100, least = 100, row = -1, column = -1, place = -1;
    for (int i = 0; i < n; i++)
        for (int j = 1; j < m; j++) {
            if (a[i][j] > best) best = a[i][j], row = i, column = j;
            if (a[i][j] <= least) least = a[i][j], place = 100 * i + j;
        }
    out[0] = row, out[1] = column, out[2] = place, out[3] = best + least;
}

// call: n=5 k=4 d=3 | n=2 k=0 d=3
// has: argmin(
void nearest(int n, int k, int d, const int points[n][d], const int centres[k][d], int out[n]) {
    for (int i = 0; i < n; i++) {
        int least = 1 << 30;
        out[i] = -1;
        for (int c = 0; c < k; c++) {
            int distance = 0;
            for (int j = 0; j < d; j++) distance += (points[i][j] - centres[c][j]) * (points[i][j] - centres[c][j]);
            if (distance < least) least = distance, out[i] = c;
        }
    }
}

// call: n=4 m=3 packed=[10] out=[28] | n=0 m=3 packed=[0] out=[0]
// parallel: n m
int running_counters(int n, int m, const int* packed, int lower[n][n], int* out) {
    int at = 0, k = 0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < m; j++) out[at++] = i;
        for (int j = 0; j < n; j++, at++) out[at] = j;
    }
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) lower[i][j] = packed[k++];
    return 100 * at + k;
}

// call: n=6 | n=2
// parallel: n
float previous_values(int n, const float a[n], float b[n], int c[n]) {
    float before = 1, earlier = 2;
    int left = n - 1, further = n - 2;
    for (int i = 0; i < n; i++) {
        float now = a[i] * 2;
        b[i] = now - before - earlier;
        c[i] = a[left] > a[further];
        earlier = before, before = now;
        further = left, left = i;
    }
    return earlier + left;
}

// call: n=5 steps=3 | n=5 steps=2
// parallel: n
int toggles(int n, int steps, int u[2][n]) {
    int now = 0;
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n; i++) u[1 - now][i] = u[now][i - 1] + u[now][i];
        now ^= 1;
    }
    return now;
}

static int scratch;

// call: n=3 m=4 | n=3 m=0
// parallel: n m
void static_scratch(int n, int m, int a[n][m]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) {
            scratch = a[i][j] + i;
            a[i][j] = scratch * scratch;
        }
}
void call_static_scratch(int n, int m, int a[n][m], int* scratch_) {
    scratch = *scratch_;
    static_scratch(n, m, a);
    *scratch_ = scratch;
}

// call: n=7
// has: assume_distinct("out", "i")
// parallel: n
// auto
void promised(int n, const int order[n], int out[n]) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) out[order[i]] = 2 * out[order[i]] + i;
}

// call: n=7
// lacks: assume_distinct
void not_promised(int n, const int places[n], int out[n], int sums[n]) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) {
#pragma omp atomic
        out[places[i]] *= 2;
    }
#pragma omp parallel for reduction(+ : sums[:n])
    for (int i = 0; i < n; i++) sums[places[i]] += i;
    for (int i = 0; i < n; i++) out[places[i]] = i;
}

// call: n=7 late=1 | n=7 late=0
void previous_from_a_late_start(int n, int late, const float a[n], float b[n]) {
    float before = 5;
    for (int i = late ? 3 : 0; i < n; i++) {
        b[i] = before;
        before = a[i];
    }
}
