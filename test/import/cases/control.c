// Jumps, and loops that are no plain `for`. test_results.py explains the comments.
#include <stdio.h>
#include <stdlib.h>

// call: n=9 | n=1
// has: domain { [i] : 0 <= i < n }
// lacks: stopped
void counted_whiles(int n, int a[n], int b[n]) {
    int i = 0;
    while (i < n) {
        a[i] += i;
        i++;
    }
    while (i > 0) b[--i] *= 2;
    do a[i] -= 3;
    while (++i < n);
    int left = n;
    do {
        b[left - 1] += left;
    } while (--left);
}

// call: n=4 | n=0 | n=-2
void runs_once_at_least(int n, int a[5]) {
    int i = 0;
    do {
        a[i] = 7;
        i += 2;
    } while (i < n);
    a[4] = i;
}

// call: n=8
// has: while v > 1
// parallel: n
// auto
void collatz(int n, const unsigned char seeds[n], int steps[n]) {
    for (int i = 0; i < n; i++) {
        int v = seeds[i], count = 0;
        while (v > 1) {
            int half = v / 2;
            v = v % 2 ? 3 * v + 1 : half;
            count++;
        }
        steps[i] = count;
    }
}

// call: n=6 m=7 | n=2 m=0
// has: for j while
// parallel: n m
// auto
void first_negative(int n, int m, const int a[n][m], int out[n]) {
    for (int i = 0; i < n; i++) {
        int j, skipped = 0;
        for (j = 0; j < m; j++) {
            if (a[i][j] == 0) continue;
            if (a[i][j] < -4) break;
            skipped++;
        }
        out[i] = 100 * j + skipped;
    }
}

// call: n=9 | n=1
void insertion_sort(int n, int a[n]) {
    for (int i = 1; i < n; i++) {
        int v = a[i], j = i - 1;
        for (; j >= 0 && a[j] > v; j--) a[j + 1] = a[j];
        a[j + 1] = v;
    }
}

static int position_of(int n, const int* sorted, int key) {
    int low = 0, high = n - 1;
    for (;;) {
        if (low > high) return -1;
        int middle = (low + high) / 2;
        if (sorted[middle] == key) return middle;
        if (sorted[middle] < key)
            low = middle + 1;
        else
            high = middle - 1;
    }
}

// call: n=7 count=9 starts=[7]
void searches(int n, int count, const int* starts, int out[count]) {
    for (int key = 0; key < count; key++) out[key] = position_of(n, starts, key);
}

// call: n=5 m=4 key=3 | n=5 m=4 key=99
int find_in_rows(int n, int m, int key, int a[n][m]) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < m; j++) {
            if (a[i][j] == key) return i * m + j;
            if (a[i][j] < -6) goto next_row;
            if (a[i][j] > 8) goto done;
            a[i][j]++;
        }
        a[i][0] = 0;
    next_row:;
    }
    return -1;
done:
    return -2;
}

// call: n=20 mode=2 | n=20 mode=0 | n=20 mode=7
// parallel: n
void switches(int n, int mode, int a[n]) {
    for (int i = 0; i < n; i++) {
        switch (a[i]) {
            int twice;
            case 0: continue;
            case 1:
            case 2: a[i] += 10;  // Falls through.
            default:
                twice = 2 * a[i];
                if (twice < -12) break;
                a[i] = twice;
                break;
            case 5 ... 7: a[i] = 0;
        }
        switch (mode) {
            case 2: a[i] += 1; break;
            case 0: a[i] -= 1;
        }
    }
}

// call: n=12
void tangled(int n, int a[n], int b[n]) {
    for (int i = 0; i < n; i++) {
        if (a[i] > 3) goto second;
        if (a[i] < -3) goto third;
        int x = a[i] * 2;
        if (b[i] > 0) {
            b[i] = x;
            goto third;
        } else {
        second:
            b[i] += 5;
        }
        a[i] = 1;
    third:
        a[i] += b[i];
    }
}

// call: n=16 | n=5
void other_steps(int n, int a[n], float x[2]) {
    for (int step = 1; step < n; step *= 2)
        for (int i = 0; i + step < n; i += 2 * step) a[i] += a[i + step];
    for (int i = 0; i < n; i++) a[i++] += 1;
    for (float t = 0; t < 1; t += 0.25f) x[0] += t;
    int turns = 0;
    do {
        if (++turns > 6) break;
        x[1] *= 2;
    } while (x[1] * x[1] < 9);
    a[0] += turns;
}

// call: n=4
// has: assume n
void checks_its_size(int n, int a[n]) {
    if (n % 2 != 0) {
        fprintf(stderr, "odd\n");
        exit(1);
    }
    for (int i = 0; i < n; i += 2) a[i] = a[i + 1];
}

#define STEP(k)                    \
    if (a[i] % 3 != k % 3) {       \
        b[i] += k;                 \
        if (b[i] > 20) continue;   \
        if (a[i] == k - 9) return; \
    }

// call: n=12
// has: jumped
void many_ways_out(int n, const int a[n], int b[n]) {
    for (int i = 0; i < n; i++) {
        STEP(1) STEP(2) STEP(3) STEP(4) STEP(5)
    }
}

// call: n=5
void loop_under_a_test_of_data(int n, int a[n], int b[n]) {
    if (a[0] < 9)
        for (int k = 1; k < n; k *= 2) b[k] = k;
    a[0] = 0;
}

// call: n=70
// has: while change
// auto
void until_it_settles(int n, int u[n], int v[n]) {
    for (int change = 1; change;) {
        change = 0;
        for (int i = 1; i < n; i++) v[i] = u[i - 1] > u[i] ? u[i - 1] : u[i];
        for (int i = 1; i < n; i++) {
            change += v[i] - u[i];
            u[i] = v[i];
        }
    }
}

// call: n=9 | n=1
// auto
void guarded_by_index_and_data(int n, int a[n], int b[n]) {
    for (int i = 0; i < n; i++) {
        if (i + 1 < n && a[i] > a[i + 1]) a[i + 1] = a[i];
        if (i == 0 || b[i] > 0)
            b[i] = 1;
        else
            b[i - 1] = 2;
    }
}
