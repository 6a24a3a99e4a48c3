// Where C's arithmetic is not .knl's. Floats must match gcc's to the bit, unless a case is marked as rounded.
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

// call: n=24 d=3 | n=24 d=-4
// has: c_div(
// auto
void truncation(int n, int d, const int a[n], int out[n][6]) {
    for (int i = 0; i < n; i++) {
        out[i][0] = a[i] / d;
        out[i][1] = a[i] % d;
        out[i][2] = (i - 9) / 4;
        out[i][3] = (i - 9) % 4 == -1;
        out[i][4] = a[(i - 3) / 4 + 1] >> 1;
        out[i][5] = i / 2 + d / 2;
    }
}

// call: n=9 shift=4 | n=9 shift=-4
void rotation(int n, int shift, const float a[n], float out[n]) {
    for (int i = 0; i < n; i++) out[i] = a[((i + shift) % n + n) % n];
}

// call: n=12 seed=4000000000
// auto
void wrapping(unsigned n, unsigned seed, const int a[n], const uint8_t bytes[16], uint32_t out[n][6]) {
    for (unsigned i = 0; i < n; i++) {
        out[i][0] = (i * 2654435761u + seed) >> 7;
        out[i][1] = bytes[(i + 1) * seed % 13];
        out[i][2] = i - 1 < 3;
        out[i][3] = a[i] < i;
        out[i][4] = ~(a[i] > 0) / 3u + (1u << (i + 20));
        out[i][5] = bytes[(uint8_t)(i * 100) >> 4];
    }
}

// call: n=10
void widths(int n, const int8_t small[n], uint8_t bytes[n], int64_t wide[n], uint64_t huge[n], bool flags[n]) {
    for (long i = 0; i < n; i++) {
        bytes[i] = (bytes[i] * 77 + small[i]) / 2;
        bytes[i] <<= 3;
        wide[i] = i * 1000000000 + (short)(small[i] * 9000) + ((long)small[i] << 35);
        huge[i] = (huge[i] + i) * 0x9E3779B97F4A7C15ull + (small[i] < huge[i]);
        flags[i] = flags[i] ? small[i] & 6 : !small[i];
    }
}

// call: n=16 scale=0.3
void precisions(int n, float scale, const float x[n], float narrow[n][4], double wide[n][4], int whole[n]) {
    for (int i = 0; i < n; i++) {
        narrow[i][0] = x[i] * 0.1;
        narrow[i][1] = x[i] * 0.1f;
        narrow[i][2] = (float)(1.0 / 3 - 0.3333333) * -1e-3f;
        narrow[i][3] /= 3.7;
        wide[i][0] = x[i] / scale;
        wide[i][1] = 0.1f;
        wide[i][2] = i / 3 + (double)i / n;
        wide[i][3] = i > 4 ? x[i] : 0.7;
        whole[i] *= 1.5;
    }
}

// call: n=8
// rounded
void functions(int n, const float x[n], const int a[n], double out[n][6]) {
    for (int i = 0; i < n; i++) {
        out[i][0] = sqrtf(fabsf(x[i])) + exp(x[i]) * M_PI;
        out[i][1] = pow(i, 2) + powf(2, x[i]) + pow(-2.0, i);
        out[i][2] = fmaxf(x[i], 0) + fmin(x[i], a[i]) + erff(x[i]) + erf(x[i]);
        out[i][3] = abs(a[i]) + lround(x[i] * 5) + floor(x[i]) + abs(i - 3);
        out[i][4] = isfinite(x[i] / (i % 2)) + !!isnan(sqrt(x[i])) + !!signbit(x[i]);
        out[i][5] = x[i] > 0 ? fminf(INFINITY, FLT_MAX) : atan2(x[i], 2);
    }
}

// call: n=6
void assignments(int n, int a[n], float b[n], short c[n]) {
    int x, y;
    for (int i = 0; i < n; i++) {
        x = y = a[i] = b[i] = b[i] * 9;
        c[i] = x++ - --y;
        a[i] += c[i] *= (x ^= 5, x | y);
        n > 3 ? a[i]++ : c[i]--;
    }
}

// call: n=6 alpha=2
void changed_parameters(int n, float alpha, float a[n]) {
    n -= 2;
    alpha *= 3;
    for (int i = 0; i < n; i++) a[i] = alpha++;
}

// call: and_1=3
// has: arg and_1 : i32
void awkward_names(int and, int sum[and], int end[and]) {
    int not = 0, True = 2, min = 1;
    for (int in = 0; in < and; in++) not += sum[in] * True;
    for (int mod = 0; mod < and; mod++) end[mod] = not +min;
}

// call: n=6 key=3 | n=6 key=18446744073709551615
void huge_parameter(int n, uint64_t key, int out[n]) {
    for (int i = 0; i < n; i++) out[i] = ((long)key - i < 0) + 2 * (key + i > 4) + 4 * (key > 7);
}
