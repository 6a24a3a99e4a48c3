// Each region's result depends on what a reference stands for.

extern "C" int printf(const char*, ...);

static void add(int n, int* row, const int& amount) {
    for (int i = 0; i < n; i++) row[i] += amount;
}

struct Pair {
    int x, y;
};

static Pair& operator+=(Pair& a, const Pair& b) {
    a.x += b.y, a.y += b.x;
    return a;
}

static void arguments(int n, int* a, int* b, Pair* pairs) {
#pragma scop
    add(n, a, a[0]);
    add(n, b, int(b[0]));
    for (int i = 0; i < 2; i++) pairs[i] += pairs[i];
    for (int i = 0; i < n; i++) {
        int& larger = a[i] > b[i] ? a[i] : b[i];
        larger += 100;
    }
#pragma endscop
}

static void captures(int n, int* a) {
    int factor = 0, total = 0, caught = 0;
    const auto set = [&] { factor = 3; };
    const auto get = [&] { return total; };
    set();
    const int offsets[] = {1, 2};
    for (const int offset : offsets) {
        try {
#pragma scop
            for (int i = 0; i < n; i++) total += a[i] * factor + offset, caught++;
#pragma endscop
            throw 0;
        } catch (int) {
            printf("%d\n", caught);
        }
    }
    printf("%d\n", get());
}

int main() {
    int a[] = {1, 2, 3}, b[] = {4, 0, 0};
    Pair pairs[] = {{1, 2}, {3, 4}};
    arguments(3, a, b, pairs);
    printf("%d %d %d %d %d\n", a[1], a[2], b[0], b[2], pairs[1].y);
    captures(3, a);
}
