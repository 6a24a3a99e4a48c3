// Pointers that walk, change arrays or are null, and memory that comes and goes. test_results.py explains the comments.
#include <stdlib.h>
#include <string.h>

// call: n=7 x=[7] y=[7] | n=0 x=[0] y=[0]
// lacks: while
// parallel: n
void pointer_loops(int n, int* x, int* y) {
    const int* end = x + n;
    for (int *p = x, *q = y; p != end; p++, q++) *q += *p * (p - x);
    int* last = y + n;
    while (last > y) *--last *= 2;
    while (n--) *x++ = *y++;
}

// call: n=5 bias=[5] sums=[5] | n=5 bias=None sums=None
// has: size has_bias : i32 = given(bias)
// auto
void optional(int n, const int* bias, int* sums, int a[n]) {
    for (int i = 0; i < n; i++) {
        a[i] += bias ? bias[i] : 100;
        if (sums != NULL) sums[i] += a[i];
    }
}

static void add_row(int n, int* to, const int* from) {
    for (int i = 0; i < n && from; i++) to[i] += from[i];
}

// call: n=4 | n=1
void passes_null(int n, int a[n][n]) {
    for (int i = 0; i < n; i++) add_row(n, a[i], i > 0 ? a[i - 1] : NULL);
}

// call: n=6 steps=4 | n=6 steps=5 | n=6 steps=0
// parallel: n
// auto
void rotates(int n, int steps, int a[n], int b[n], int c[n]) {
    int *old = a, *now = b, *next = c, *held;
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++) next[i] = now[i - 1] + now[i + 1] - old[i];
        held = old, old = now, now = next, next = held;
    }
    for (int i = 0; i < n; i++) now[i] += 1000;
}

// call: n=9
void swaps_on_data(int n, const int flips[n], int a[n], int b[n]) {
    int *p = a, *q = b;
    for (int i = 0; i < n; i++) {
        if (flips[i] > 0) {
            int* held = p;
            p = q;
            q = held;
        }
        p[i] = q[i] + i;
    }
    q[0] = -1;
}

static int* larger(int* a, int* b) {
    return *a > *b ? a : b;
}

// call: n=5
void chooses(int n, int a[n], int b[n], int c[n][n]) {
    const int* previous = a;
    for (int i = 0; i < n; i++) {
        int* target = larger(a + i, b + i);
        *target += previous[i];
        previous = c[i];
    }
}

// call: n=3 m=4 | n=0 m=2
void clears_and_copies(int n, int m, float a[n][m], float b[n][m], int ones[m], unsigned char bytes[m]) {
    for (int i = 0; i < n; i++) memcpy(b[i], a[n - 1 - i], m * sizeof(float));
    memset(a, 0, sizeof(float[n][m]));
    memset(ones, 0xff, sizeof *ones * m);
    memset(bytes, n, m);
    memmove(bytes + 1, bytes, m - 1);
}

// call: n=3 m=4 a=[12]
// has: temp held : i32[m, n]
// parallel: n m
void transposes_in_place(int n, int m, int* a) {
    int* held = malloc(n * m * sizeof *held);
    int* sums = (int*)calloc(m, sizeof(int));
    if (!held || !sums) return;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) {
            held[j * n + i] = a[i * m + j];
            sums[j] += a[i * m + j];
        }
    for (int j = 0; j < m; j++)
        for (int i = 0; i < n; i++) held[j * n + i] += sums[j];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) a[i * m + j] = held[j * n + i];
    free(held);
    free(sums);
}

// call: n=3 m=4 rows=[3,5]
// has: arg rows : i32[rows_rows, rows_columns]
void table_of_rows(int n, int m, int** rows) {
    for (int i = 1; i < n; i++) {
        const int* above = rows[i - 1];
        for (int j = 0; j < m; j++) rows[i][j] += above[j];
    }
}
void call_table_of_rows(int n, int m, int rows[3][5]) {
    table_of_rows(n, m, (int*[]){rows[0], rows[1], rows[2]});
}

// call: n=5
void set_only_in_a_loop(int n, const int places[n], int a[n]) {
    int* last;
    for (int i = 0; i < n; i++) last = a + places[i];
    *last += 100;
}
