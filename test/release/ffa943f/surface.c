/* Holds the C interface: its constants, its layouts and each function's signature. It calls every function, and prints
 * the description of a kernel. */

#include <polyc/polyc_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOLDS(condition) _Static_assert(condition, #condition)
HOLDS(POLYC_OK == 0 && POLYC_REFUSED == 1 && POLYC_ENVIRONMENT == 3 && POLYC_INTERNAL == 70);
HOLDS(POLYC_BOOL == 0 && POLYC_I8 == 1 && POLYC_I16 == 2 && POLYC_I32 == 3 && POLYC_I64 == 4 && POLYC_U8 == 5 && POLYC_U16 == 6);
HOLDS(POLYC_U32 == 7 && POLYC_U64 == 8 && POLYC_F16 == 9 && POLYC_BF16 == 10 && POLYC_F32 == 11 && POLYC_F64 == 12);
HOLDS(POLYC_DEVICE_AUTO == 0 && POLYC_DEVICE_CUDA == 1 && POLYC_DEVICE_EMU == 2 && POLYC_DEVICE_REF == 3 && POLYC_DEVICE_CPU == 4);
HOLDS(POLYC_ABSENT == 0 && POLYC_HOST_ARRAY == 1 && POLYC_DEVICE_ARRAY == 2 && POLYC_SIGNED == 3 && POLYC_UNSIGNED == 4 && POLYC_REAL == 5 && POLYC_TRUTH == 6);
HOLDS(POLYC_IS_ARRAY == 1 && POLYC_IS_READ == 2 && POLYC_IS_WRITTEN == 4);
HOLDS(POLYC_NONE == 0 && POLYC_TEXT == 16 && POLYC_LIST == 17 && POLYC_DICT == 18 && POLYC_KEYWORD == 19);
HOLDS(POLYC_EMIT_CUDA == 0 && POLYC_EMIT_PTX == 1 && POLYC_EMIT_CUBIN == 2 && POLYC_EMIT_KERNEL == 3 && POLYC_EMIT_C == 4 && POLYC_EMIT_SCHEDULE == 5);
HOLDS(sizeof(enum polyc_type) + sizeof(enum polyc_device) + sizeof(enum polyc_value_kind) == 12);
HOLDS(sizeof(enum polyc_argument_flag) + sizeof(enum polyc_literal_kind) + sizeof(enum polyc_emit) + sizeof(enum polyc_status) == 16);

#define AT(type, member, offset) HOLDS(offsetof(type, member) == offset)
HOLDS(sizeof(polyc_value) == 40 && sizeof(polyc_literal) == 16 && sizeof(polyc_bytes) == 16);
AT(polyc_value, kind, 0); AT(polyc_value, type, 4); AT(polyc_value, rank, 8); AT(polyc_value, read_only, 12);
AT(polyc_value, shape, 16); AT(polyc_value, strides, 24);
AT(polyc_value, as.data, 32); AT(polyc_value, as.i64, 32); AT(polyc_value, as.u64, 32); AT(polyc_value, as.f64, 32);
AT(polyc_literal, kind, 0); AT(polyc_literal, count, 4);
AT(polyc_literal, as.text, 8); AT(polyc_literal, as.i64, 8); AT(polyc_literal, as.u64, 8); AT(polyc_literal, as.f64, 8);
AT(polyc_bytes, data, 0); AT(polyc_bytes, size, 8);

typedef const polyc_function* in;
typedef polyc_function** out;
typedef const char* text;
#define SIGNATURE(result, name, ...) _Static_assert(_Generic(&name, result (*)(__VA_ARGS__): 1, default: 0), #name)
SIGNATURE(text, polyc_version, void);
SIGNATURE(int, polyc_has_gpu, void);
SIGNATURE(text, polyc_last_error, void);
SIGNATURE(polyc_status, polyc_load, text, text, text, out);
SIGNATURE(polyc_status, polyc_load_text, text, text, text, out);
SIGNATURE(polyc_status, polyc_make_kernel, text, text, text, text, out);
SIGNATURE(polyc_status, polyc_without_schedules, in, out);
SIGNATURE(polyc_status, polyc_transform, in, text, const polyc_literal*, size_t, out);
SIGNATURE(polyc_status, polyc_merge, const in*, size_t, out);
SIGNATURE(polyc_status, polyc_fuse_kernels, const in*, size_t, const polyc_literal*, size_t, out);
SIGNATURE(polyc_status, polyc_list_transforms, polyc_bytes*);
SIGNATURE(polyc_status, polyc_with_type, in, text, text, out);
SIGNATURE(void, polyc_release, polyc_function*);
SIGNATURE(void, polyc_release_bytes, polyc_bytes*);
SIGNATURE(polyc_status, polyc_describe, in, polyc_bytes*);
SIGNATURE(text, polyc_warnings, in);
SIGNATURE(size_t, polyc_argument_count, in);
SIGNATURE(text, polyc_argument_name, in, size_t);
SIGNATURE(int, polyc_argument_flags, in, size_t);
SIGNATURE(size_t, polyc_argument_rank, in, size_t);
SIGNATURE(polyc_status, polyc_resolve, in, const polyc_value*, size_t, size_t, int32_t*, size_t*, int64_t*);
SIGNATURE(polyc_status, polyc_schedule_for, in, const polyc_value*, size_t, int32_t, polyc_bytes*);
SIGNATURE(polyc_status, polyc_compile, in, const polyc_value*, size_t, int32_t, text, polyc_bytes*);
SIGNATURE(polyc_status, polyc_explain, in, const polyc_value*, size_t, text, text, polyc_bytes*);
SIGNATURE(polyc_status, polyc_call, in, const polyc_value*, size_t, int32_t, void*);

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s does not hold\n%s", #condition, polyc_last_error()), exit(1)))
#define OK(call) EXPECT((call) == POLYC_OK)

static int takes(polyc_bytes* bytes, text part) {
    const int found = strstr(bytes->data, part) != NULL && strlen(bytes->data) == bytes->size;
    polyc_release_bytes(bytes);
    return found && bytes->data == NULL;
}

int main(int argc, char** argv) {
    polyc_function *loaded, *bare, *twice, *typed, *split, *caller, *merged, *next, *fused;
    polyc_bytes bytes;
    EXPECT(argc == 2 && strchr(polyc_version(), '.') && (polyc_has_gpu() | 1) == 1);
    EXPECT(polyc_load_text("kernel", NULL, NULL, &loaded) == POLYC_REFUSED && strstr(polyc_last_error(), "error"));
    OK(polyc_load(argv[1], "scale", "rows", &loaded));
    OK(polyc_without_schedules(loaded, &bare));
    OK(polyc_list_transforms(&bytes));
    EXPECT(takes(&bytes, "split_iname split_iname inner_length * "));

    OK(polyc_make_kernel("{ [i] : 0 <= i < n }", "arg x : T[n]\narg y : T[n]\ny[i] = 2*x[i]", "twice", "n > 0", &twice));
    const polyc_literal literals[] = {{POLYC_TEXT, 0, {.text = "i"}}, {POLYC_SIGNED, 0, {.i64 = 16}}, {POLYC_KEYWORD, 0, {.text = "inner_tag"}}, {POLYC_TEXT, 0, {.text = "l.0"}}};
    OK(polyc_transform(twice, "split_iname", literals, 4, &split));
    OK(polyc_with_type(split, "T", "f32", &typed));
    EXPECT(!*polyc_warnings(typed) && polyc_argument_count(typed) == 3 && !strcmp(polyc_argument_name(typed, 1), "y") && !polyc_argument_name(typed, 3));
    EXPECT(polyc_argument_flags(typed, 0) == POLYC_IS_ARRAY + POLYC_IS_READ && polyc_argument_rank(typed, 0) == 1);

    float x[] = {1, 2}, y[2] = {0};
    int64_t extent = 2, shape = 0;
    int32_t type = 0;
    size_t rank = 1;
    const polyc_value values[3] = {{POLYC_HOST_ARRAY, POLYC_F32, 1, 1, &extent, NULL, {x}}, {POLYC_HOST_ARRAY, POLYC_F32, 1, 0, &extent, NULL, {y}}};
    const polyc_value none[3] = {{0}};
    OK(polyc_resolve(typed, values, 3, 1, &type, &rank, &shape));
    EXPECT(type == POLYC_F32 && rank == 1 && shape == 2);
    OK(polyc_schedule_for(typed, values, 3, POLYC_DEVICE_CPU, &bytes));
    EXPECT(takes(&bytes, "none"));
    OK(polyc_compile(typed, none, 3, POLYC_EMIT_CUDA, "sm_80", &bytes));
    EXPECT(takes(&bytes, "__global__"));
    OK(polyc_explain(typed, none, 3, "json", "t4", &bytes));
    EXPECT(takes(&bytes, "\"launches\""));
    OK(polyc_call(typed, values, 3, POLYC_DEVICE_REF, NULL));
    EXPECT(y[0] == 2 && y[1] == 4);

    OK(polyc_make_kernel("{ [p, q] : 0 <= p, q < 4 }", "arg a : f32[4]\narg b : f32[4]\n[p]: b[p] = twice([q]: a[q])", NULL, NULL, &caller));
    OK(polyc_merge((in[]){caller, twice}, 2, &merged));
    OK(polyc_load_text("kernel next\ndomain { [i] : 0 <= i < n }\nz[i] = y[i] + 1\nend\n", "next", "none", &next));
    OK(polyc_fuse_kernels((in[]){twice, next}, 2, NULL, 0, &fused));
    EXPECT(polyc_argument_count(merged) == 2 && polyc_argument_count(fused) == 4);

    OK(polyc_describe(loaded, &bytes));
    puts(bytes.data);
    polyc_release_bytes(&bytes);
    polyc_function* all[] = {loaded, bare, twice, typed, split, caller, merged, next, fused, NULL};
    for (size_t i = 0; i < sizeof all / sizeof *all; ++i) polyc_release(all[i]);
    return 0;
}
