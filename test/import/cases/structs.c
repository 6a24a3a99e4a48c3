// Structs of numbers and pointers. test_results.py explains the comments.

typedef struct {
    int x, y, z;
} vector;

typedef struct {
    int rows, columns;
    float* cells;
} matrix;

typedef struct {
    matrix in;
    matrix* out;
    float gains[2];
    long calls;
} layer;

static vector plus(vector a, vector b) {
    a.x += b.x;
    return (vector){a.x, a.y + b.y, a.z + b.z};
}

static int dot(vector a, vector b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static void scale(vector* v, int factor) {
    v->x *= factor, v->y *= factor, (*v).z *= factor;
}

// call: n=4
// parallel: n
void vectors(int n, vector points[n], int out[n]) {
    for (int i = 0; i < n; i++) {
        vector v = points[i], unit = {.y = 1};
        scale(&v, 2);
        scale(&points[i], 3);
        v = (vector){v.y, v.x, plus(v, unit).y};
        out[i] = dot(plus(v, unit), plus(unit, plus(v, v))) + dot(v, unit);
        points[i] = out[i] > 300 ? v : plus(points[i], unit);
    }
}

static float cell(const matrix* m, int i, int j) {
    return m->cells[i * m->columns + j];
}

// call: l_in_rows=3 l_in_columns=4 l_in_cells=[12] l_out_cells=[12]
// has: l_out_cells[j, i]
void members(layer* l) {
    const matrix* in = &l->in;
    matrix out = {in->columns, in->rows, l->out->cells};
    for (int i = 0; i < in->rows; i++)
        for (int j = 0; j < in->columns; j++) out.cells[j * out.columns + i] = l->gains[i % 2] * cell(in, i, j);
    l->calls++;
}
void call_members(int l_in_rows, int l_in_columns, float* l_in_cells, float* l_out_cells, float* l_gains,
                  long* l_calls) {
    layer l = {
        {l_in_rows, l_in_columns, l_in_cells}, &(matrix){.cells = l_out_cells}, {l_gains[0], l_gains[1]}, *l_calls};
    members(&l);
    *l_calls = l.calls;
}

// call: m_rows=2 m_columns=3 m_cells=[6]
// lacks: arg m_rows : i32[
void by_value(matrix m) {
    m.rows *= m.columns;
    for (int i = 0; i < m.rows; i++) m.cells[i] += i;
}
void call_by_value(int m_rows, int m_columns, float* m_cells) {
    by_value((matrix){m_rows, m_columns, m_cells});
}

typedef struct {
    int cells[2][2];
} square;

// call: n=3
void squares(int n, square s[n]) {
    for (int i = 0; i < n; i++) {
        square held = s[i];
        held.cells[0][1] += s[i].cells[1][0];
        s[n - 1 - i] = held;
    }
}

typedef struct {
    float mass;
    struct {
        short kind;
    } tag;
} particle;

// call: n=4
// has: arg p_mass : f32[n] strided
// parallel: n
void mixed_members(int n, particle* p) {
    for (int i = 0; i < n; i++) {
        particle held = p[i];
        held.tag.kind++;
        p[i] = held;
        p[i].mass *= p[i].tag.kind;
    }
}
void call_mixed_members(int n, float* p_mass, short* p_tag_kind) {
    particle p[n];
    for (int i = 0; i < n; i++) p[i] = (particle){p_mass[i], {p_tag_kind[i]}};
    mixed_members(n, p);
    for (int i = 0; i < n; i++) p_mass[i] = p[i].mass, p_tag_kind[i] = p[i].tag.kind;
}
