// Arrays, pointers and calls.
#include <assert.h>
#include <stddef.h>

// call: m=5 n=4 p=3 | m=2 n=1 p=0
// has: arg a : f32[m, p]
// has: c[i, j] = sum(k, a[i, k] * b[k, j])
// rounded
// auto
void flat_product(int m, int n, int p, const float* a, const float* restrict b, float* c) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            c[i * n + j] = 0;
            for (int k = 0; k < p; k++) c[i * n + j] += a[i * p + k] * b[j + n * k];
        }
}

// call: d=3 h=4 w=5
// has: arg in : f32[d, h, w]
// has: arg out : f32[w, h, d]
// auto
void flat_volume(size_t d, size_t h, size_t w, const float* in, float* out) {
    for (size_t z = 0; z < d; z++)
        for (size_t y = 0; y < h; y++)
            for (size_t x = 0; x < w; x++) {
                size_t from = z * h * w + y * w + (w - 1 - x);
                out[(x * h + y) * d + z] = in[from];
            }
}

// call: h=5 w=6 | h=2 w=2
// has: arg out : f32[h, w]
void flat_stencil(int h, int w, const float* in, float* out) {
    for (int y = 1; y < h - 1; y++) {
        const float* row = in + y * w;
        for (int x = 1; x < w - 1; x++) out[y * w + x] = row[x - w] + row[x + w] - *(row + x - 1) - row[x + 1];
    }
}

// call: h=3 w=4
// has: arg rgb : u8[h, 3 * w]
// has: arg padded : i32[h, w + 2]
void interleaved(unsigned h, int w, const unsigned char* rgb, int* padded) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) padded[y * (w + 2) + x + 1] = (rgb[(y * w + x) * 3] + rgb[(y * w + x) * 3 + 2]) / 2;
}

// call: m=3 n=4 pitch=6 a=[3,6] | m=3 n=4 pitch=6 a=[16]
// has: arg a : f32[m, n] in_buffer strides(pitch, 1)
void pitched(int m, int n, int pitch, float* a) {
    assert(n <= pitch);
    for (int i = 0; i < m; i++)
        for (int j = i * pitch; j < i * pitch + n; j++) a[j] = j;
}

// call: n=4 taps=3 hop=2 x=[9]
// has: arg x : i32[n, taps] in_buffer strides(hop, 1)
void overlapping_windows(int n, int taps, int hop, const int* x, int* out) {
    for (int i = 0; i < n; i++)
        for (int k = 0; k < taps; k++) out[i] += x[i * hop + k];
}

// call: n=6 | n=0
// has: out[i] = 2.0f * in[i]
void walking_pointers(int n, const float* in, float* out) {
    for (int i = 0; i < n; i++) *out++ = 2 * *in++;
}

// call: n=7 m=9 | n=0 m=0
// has: arg a : f64[10, 12]
// has: assume n <= 10
void fixed_sizes(int n, int m, double a[10][12], double (*b)[12]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) a[i][j] = b[i][j];
}

static const int primes[2][3] = {{2, 3, 5}, {7}};

// call: n=7
// has: const primes : i32[2, 3]
// auto
void tables(int n, const int places[n], int out[n]) {
    const float weights[] = {0.25f, 0.5f, 1 / 4.0f};
    for (int i = 0; i < n; i++) {
        int counts[4] = {i, 0, 1};
        counts[places[i] & 3] += 10;
        out[i] = primes[i % 2][i % 3] * weights[i % 3] + counts[0] + counts[3];
    }
}

static inline int clamp(int x, int low, int high) {
    if (x < low) return low;
    return x > high ? high : x;
}

static float square(float x) {
    return x * x;
}

static void swap(float* a, float* b) {
    float held = *a;
    *a = *b;
    *b = held;
}

static void scale_row(int count, float factor, float row[count]) {
    for (int j = 0; j < count; j++) row[j] *= factor;
}

// call: n=5 m=3 | n=1 m=1
void helpers(int n, int m, const float x[n], float a[n][m]) {
    for (int i = 0; i < n; i++) {
        float first = square(square(x[clamp(i - 2, 0, n - 1)])), second = x[clamp(i + 2, 0, n - 1)];
        if (first < second) swap(&first, &second);
        scale_row(m, first - second, a[i]);
        swap(&a[i][0], a[i] + m - 1);
    }
}

// call: H=6 W=7 K=3
// has: arg out : i32[H + 1 - K, W + 1 - K]
// auto
void convolution(int H, int W, int K, const int* in, const int* weights, int* out) {
    for (int y = 0; y < H - K + 1; y++)
        for (int x = 0; x < W - K + 1; x++)
            for (int u = 0; u < K; u++)
                for (int v = 0; v < K; v++) out[y * (W - K + 1) + x] += in[(y + u) * W + x + v] * weights[u * K + v];
}

// call: h=6 w=7 | h=5 w=2
// has: arg out : i32[h // 2, w // 2]
void pooling(int h, int w, const int in[h][w], int* out) {
    const int half = w / 2;
    for (int i = 0; i < h / 2; i++)
        for (int j = 0; j < half; j++) out[i * half + j] = in[2 * i][2 * j] + in[2 * i + 1][2 * j + 1];
}

// call: n=3 m=4
// has: arg out : f32[n, m]
void running_pointer(int n, int m, const float in[m][n], float* out) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) *out++ = in[j][i];
}
