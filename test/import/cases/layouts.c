// Flat subscripts as people write them. test_results.py explains the comments.

// call: n=4 step=3 x=[10] y=[4] | n=0 step=1 x=[0] y=[0]
// has: arg x : i32[n] in_buffer strides(step)
// parallel: n
void every_nth(int n, int* x, int step, const int* y) {
    for (int i = 0; i < n; i++) x[i * step] += y[i];
}

// call: rows=3 channels=7 heads=2 x=[42] out=[20]
// has: size width : i32 = c_div(channels, heads)
// parallel: rows channels
void split_heads(int rows, int channels, int heads, const int* x, int* out) {
    const int width = channels / heads;
    for (int r = 0; r < rows; r++)
        for (int h = 0; h < heads; h++) {
            const int* key = x + r * 2 * channels + channels + h * width;
            for (int i = 0; i < width; i++) out[r * channels + h * width + i] = key[i] - key[i - channels];
        }
}

// call: h=8 w=9 k=3 s=2 in=[8,9] out=[3,4] | h=1 w=9 k=3 s=2 in=[9] out=[0]
// has: arg out : i32[oh, ow]
// parallel: h w
// auto
void strided_windows(int h, int w, int k, int s, const int* in, int* out) {
    int oh = (h - k) / s + 1, ow = (w - k) / s + 1;
    for (int y = 0; y < oh; y++)
        for (int x = 0; x < ow; x++) {
            int total = 0;
            for (int u = 0; u < k; u++)
                for (int v = 0; v < k; v++) total += in[(y * s + u) * w + x * s + v];
            out[y * ow + x] = total;
        }
}

// call: n=2 k=3 s=2 w=5 in=[36] out=[25]
// has: atomic}
void adds_windows(int n, int k, int s, int w, const int* in, int* out) {
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++)
            for (int u = 0; u < k; u++)
                for (int v = 0; v < k; v++) out[(y * s + u) * w + x * s + v] += in[((y * n + x) * k + u) * k + v];
}

// call: m=3 n=4 flip=1 a=[12] b=[12] | m=3 n=4 flip=0 a=[12] b=[12]
// parallel: m n
// auto
void layout_by_flag(int m, int n, int flip, const int* a, int* b) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) b[flip ? j * m + i : i * n + j] = a[i * n + j];
}

// call: m=3 n=4 pitch=6 first=8 a=[24] | m=3 n=4 pitch=4 first=3 a=[15]
// has: offset(first)
// parallel: m
// auto
void block_at_offset(int m, int n, int pitch, int first, int* a) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) a[first + i * pitch + (n - 1 - j)] += j;
}

// call: n=4 m=3 count=6 places=[6] table=[12] out=[18]
// has: table[row, j]
void looks_up_rows(int n, int m, int count, const int* places, const int* table, int* out) {
    for (int i = 0; i < count; i++) {
        int row = places[i];
        const int* source = table + row * m;
        for (int j = 0; j < m; j++) out[i * m + j] = source[j] + n;
    }
}

// call: n=4 m=3 places=[4] a=[21] b=[12]
// parallel: n m
void columns_from_a_table(int n, int m, const int* places, int* a, int* b) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) b[i * m + j] = a[i * m + places[j]];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) a[i * m + j] = b[i * m + j];
}

// call: n=3 m=4 a=[12]
// has: arg a : i32[m, n]
void one_loop_and_two(int n, int m, int* a) {
    for (long k = 0; k < m * n; k++) a[k] += k;
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) a[i * n + j] *= i;
}

// call: n=3 m=4 flat=[12] | n=1 m=1 flat=[1]
// has: flat[i, j]
void row_pointers(int n, int m, int* flat, int grid[3][4]) {
    int(*rows)[m] = (int(*)[m])flat;
    const int* cells = (const int*)grid;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) rows[i][j] += cells[i * m + j];
    for (int k = 0; k < 12; k++) (&grid[0][0])[k] = k;
}

// call: n=6 x=[6] y=[6] z=[6]
// has: may_alias x, y
void in_place_is_safe(int n, const int* x, const int* y, int* z) {
    for (int i = 0; i < n; i++) z[i] = x[i] - y[i];
}

// call: n=6
// lacks: may_alias
void in_place_is_not(int n, const int x[n], int y[n], int* total) {
    for (int i = 0; i < n; i++) {
        y[i] = x[i] + 1;
        *total += x[i];
    }
}

// call: n=12 width=3 rows=4 a=[12] out=[12]
// has: left_over
// parallel: n rows
void counter_taken_apart(int n, int width, int rows, const int* a, int* out) {
    for (int k = 0; k < n; k++) out[k % width * rows + k / width] = a[k];
}

// call: n=5 m=2 tile=3 a=[10]
void ragged_tiles(int n, int m, int tile, int* a) {
    for (int first = 0; first < n; first += tile)
        for (int i = first; i < first + tile && i < n; i++)
            for (int j = 0; j < m; j++) a[i * m + j] *= 2;
}

// call: n=9
// has: may_alias x
// has: if holds
void in_place_under_a_test(int n, const int x[n], int y[n]) {
    for (int i = 0; i < n; i++) {
        if (x[i] > 0)
            y[i] = -1;
        else
            y[i] = 1;
    }
}
