/* `cases NAME` runs one case and prints its arrays. All numbers are small integers, so no order of additions matters.
 */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The page after the last cell cannot be touched. */
static float* guarded(int cells) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t bytes = (cells * sizeof(float) + page - 1) / page * page;
    char* start = mmap(NULL, bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + bytes, page, PROT_NONE) != 0) abort();
    float* array = (float*)(start + bytes) - cells;
    for (int i = 0; i < cells; i++) array[i] = (float)(i * 7 % 11 - 3);
    return array;
}

static void show(int cells, const float* array) {
    for (int i = 0; i < cells; i++) printf("%g%c", array[i], i + 1 < cells ? ' ' : '\n');
}

static void twice(int n, const float* x, float* y) {
#pragma scop
    for (int i = 0; i < n; i++) y[i] = 2 * x[i];
#pragma endscop
}

static void plain(void) {
    float* y = guarded(100);
    errno = 0;
    twice(100, guarded(100), y);
    printf("errno %d\n", errno);
    show(100, y);
}

static void nothing(void) {
    twice(0, NULL, NULL);
}

static void halves(void) {
    float* a = guarded(100);
    twice(50, a, a + 50);
    show(100, a);
}

static void overlap(void) {
    float* a = guarded(20);
    twice(10, a, a + 1);
    twice(10, a + 2, a + 5);
    show(20, a);
}

/* The last row is shorter than the pitch. */
static void add_block(int n, int m, int pitch, const float* from, float* to) {
#pragma scop
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) to[i * pitch + j] += from[i * pitch + j];
#pragma endscop
}

static void blocks(void) {
    float* a = guarded(2 * 2000 + 10);
    add_block(3, 5, 2000, a, a + 5);
    show(2 * 2000 + 10, a);
}

static void fill_corner(int n, float a[1000][8]) {
#pragma scop
    for (int i = 1; i < n; i++)
        for (int j = 2; j < 6; j++) a[i][j] = (float)(i + j);
#pragma endscop
}

static void corner(void) {
    float* a = guarded(4 * 8);
    fill_corner(4, (float(*)[8])a);
    show(4 * 8, a);
}

static void narrow_rows(int n, float a[][8]) {
#pragma scop
    for (int j = 0; j < n; j++) a[0][j] += 1;
#pragma endscop
}

static void assumption(void) {
    float* a = guarded(16);
    narrow_rows(12, (float(*)[8])a);
    show(16, a);
}

static void gather(int n, const int* index, const float* table, float* out) {
#pragma scop
    for (int i = 0; i < n; i++)
        if (index[i] >= 0) out[i] = table[index[i]];
#pragma endscop
}

static void indices(void) {
    int index[] = {12, -1, 10, 13};
    float* table = guarded(50);
    float* out = guarded(4);
    gather(4, index, table, out);
    show(4, out);
    index[0] = 49;
    gather(4, index, table, out);
    show(4, out);
}

static void sum_rows(int n, const int* starts, const int* columns, const float* x, float* y) {
#pragma scop
    for (int i = 0; i < n; i++) {
        y[i] = 0;
        for (int k = starts[i]; k < starts[i + 1]; k++) y[i] += x[columns[k]];
    }
#pragma endscop
}

static void sparse(void) {
    const int starts[] = {0, 2, 2, 5};
    const int columns[] = {3, 1, 6, 2, 1};
    float* y = guarded(3);
    sum_rows(3, starts, columns, guarded(7), y);
    show(3, y);
}

static void mark_largest(int n, float* a) {
    int largest = 0;
    float best = a[0];
#pragma scop
    for (int i = 1; i < n; i++) {
        if (a[i] > best) {
            best = a[i];
            largest = i;
        }
    }
    a[n - 1] = (float)largest;
#pragma endscop
}

static void argmax(void) {
    float* a = guarded(9);
    mark_largest(9, a);
    show(9, a);
}

static void add_rows(int steps, int m, float** rows, float* a, float* b) {
#pragma scop
    for (int t = 0; t < steps; t++) {
        for (int j = 0; j < m; j++) b[j] = a[m - 1 - j] + rows[t][j];
        float* old = a;
        a = b;
        b = old;
    }
#pragma endscop
    show(m, a);
}

static void row_pointers(void) {
    float* rows[] = {guarded(4), guarded(5), guarded(6)};
    add_rows(3, 4, rows, guarded(4), guarded(4));
}

static void alternate(int steps, int n, float u[][4], int* filled) {
    int now = 0;
    int at = *filled;
#pragma scop
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) u[1 - now][i] = u[now][i] + 1;
        now ^= 1;
    }
    for (int i = 0; i < n; i++) u[2][at++] = (float)now;
#pragma endscop
    *filled = at;
}

static void toggle(void) {
    float* u = guarded(12);
    int filled = 1;
    alternate(3, 3, (float(*)[4])u, &filled);
    show(8 + filled, u);
}

static void keep_positive(int n, const float* x, float* kept) {
    int count = 0;
#pragma scop
    for (int i = 0; i < n; i++)
        if (x[i] > 0) kept[count++] = x[i];
#pragma endscop
    show(count, kept);
}

static void counter(void) {
    keep_positive(4, guarded(4), guarded(2));
}

struct Layer {
    int width;
    float* cells;
    const float* bias;
};

static void add_bias(const struct Layer* layer, int n) {
#pragma scop
    for (int i = 0; i < n; i++)
        for (int j = 0; j < layer->width; j++) layer->cells[i * layer->width + j] += layer->bias ? layer->bias[j] : 1;
#pragma endscop
}

static void members(void) {
    struct Layer layer = {3, guarded(6), guarded(3)};
    add_bias(&layer, 2);
    layer.bias = NULL;
    add_bias(&layer, 2);
    show(6, layer.cells);
}

static void no_struct(void) {
    add_bias(NULL, 0);
}

static void in_place(void) {
    float* a = guarded(10);
    twice(10, a, a);
    show(10, a);
}

static void copy_some(int n, const float* wanted, const float* x, float* y) {
#pragma scop
    for (int i = 0; i < n; i++)
        if (wanted[i] > 100) y[i] = x[i];
#pragma endscop
}

static void unwritten(void) {
    static const float constant[4] = {1, 2, 3, 4};
    copy_some(4, guarded(4), guarded(4), (float*)constant);
    show(4, constant);
}

static void short_array(void) {
    float* wanted = guarded(10);
    float* y = guarded(10);
    wanted[1] = 200;
    copy_some(10, wanted, guarded(2), y);
    show(10, y);
}

static float gain = 2;
static long calls;

static void amplify(int n, float* a) {
    register int i;
    float total = 1;
    _Bool has_negative = 0;
#pragma scop
    calls++;
    for (i = 0; i < n; i++) {
        a[i] *= gain;
        total += a[i] * gain;
        if (a[i] < 0) has_negative = 1;
    }
#pragma endscop
    printf("%d %g %d %ld\n", i, total, has_negative, calls);
}

static void scalars(void) {
    amplify(10, guarded(10));
    amplify(10, guarded(10));
}

static void aliased_scalar(void) {
    amplify(1, &gain);
}

static void count_up(int n, float a[n][n]) {
    n--;
#pragma scop
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) a[i][j] = (float)j;
#pragma endscop
}

static void changed_size(void) {
    float* a = guarded(16);
    count_up(4, (float(*)[4])a);
    show(16, a);
}

static void sweep(int steps, int n, float* a, float* b) {
#pragma scop
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++) b[i] = a[i - 1] - a[i + 1];
        for (int i = 1; i < n - 1; i++) a[i] = b[n - i] + b[n - 2 - i];  // Mirrored, so that no tile spans two steps.
    }
#pragma endscop
}

static void steps(void) {
    float* a = guarded(50000);
    sweep(3, 50000, a, guarded(50000));
    show(50000, a);
}

#define CASE(name) \
    { #name, name }

int main(int argc, char** argv) {
    const struct {
        const char* name;
        void (*run)(void);
    } cases[] = {CASE(plain),       CASE(nothing),    CASE(halves),         CASE(overlap),      CASE(blocks),
                 CASE(corner),      CASE(assumption), CASE(indices),        CASE(sparse),       CASE(unwritten),
                 CASE(short_array), CASE(scalars),    CASE(aliased_scalar), CASE(changed_size), CASE(steps),
                 CASE(toggle),      CASE(counter),    CASE(argmax),         CASE(row_pointers), CASE(members),
                 CASE(no_struct),   CASE(in_place)};
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) != 0) continue;
        cases[i].run();
        return 0;
    }
    return 2;
}
