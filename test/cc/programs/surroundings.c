/* The code around each region uses its variables in some way that is easy to miss. */

int printf(const char*, ...);
int sscanf(const char*, const char*, ...);
double drand48(void);
#include <assert.h>

int a[16];

static void through_a_pointer(int n) {
    int total = 0, length = 0, checked = 0, narrow = 0;
    const int* result = &total;
#pragma scop
    for (int i = 0; i < n; i++) total += i, length++, checked++, narrow++;
#pragma endscop
    assert(checked == n);
    char line[length];
    struct {
        unsigned field : 4;
    } bits = {narrow};
    printf("%d %d %d\n", *result, (int)sizeof line, bits.field);
}

static void set_before(char* bytes) {
    int n = 0, calls = 0;
    assert(sscanf("3", "%d", &n) == 1);
    double noise = drand48();
    int* cells = (int*)bytes;
#pragma scop
    /* The extent has to be a parameter of the kernel, though its address has been taken. */
    for (int i = 0; i < n; i++) {
        int row[n];
        assert(++calls && "it counts");
        row[i] = calls + (noise < 1);
        cells[i] = row[i];
    }
#pragma endscop
    printf("%d %d\n", cells[2], n);
}

static void rows_keep_their_length(int m) {
#pragma scop
    {
        int(*row)[m] = (int(*)[m])a;
        m++, row++;
        row[1][0] = 77;
    }
#pragma endscop
    printf("%d\n", a[4]);
}

struct Stream {
    int* next;
};

static void advance(struct Stream* p, struct Stream* q, int* out) {
#pragma scop
    p->next++;
    *out = *q->next;
#pragma endscop
}

static void private_copies(int n) {
    int i = -1, t = -2, first = 5;
#pragma scop
#pragma omp parallel for private(t) firstprivate(first) num_threads(1)
    for (i = 0; i < n; i++) t = first++, a[i] = t;
#pragma endscop
    printf("%d %d %d %d\n", i, t, first, a[n - 1]);
}

static void wrapping_hash(int n) {
#pragma scop
    for (int i = 0; i < n; i++) {
        int top = 2147483644 + i;
        top++;
        a[i] = (i * 1103515245 + 12345 < 0) + 2 * (top < 0) + 4 * (-top < 0);
    }
#pragma endscop
    printf("%d %d\n", a[2], a[3]);
}

static void selection_sort(int n, int* x) {
#pragma scop
    for (int i = 0; i < n; i++) {
        int least = i;
        for (int j = i + 1; j < n; j++)
            if (x[j] < x[least]) least = j;
        const int held = x[i];
        x[i] = x[least];
        x[least] = held;
    }
#pragma endscop
    printf("%d %d\n", x[0], x[n - 1]);
}

int main(void) {
    through_a_pointer(5);
    set_before((char*)a);
    rows_keep_their_length(2);
    struct Stream stream = {a};
    advance(&stream, &stream, a + 8);
    printf("%d\n", a[8]);
    private_copies(4);
    selection_sort(9, a);
    wrapping_hash(4);
    return 0;
}
