#include <polyc/polyc_c.h>
#include <stdio.h>

#define EXPECT(condition)                                             \
    if (!(condition)) {                                               \
        printf("not true: %s\n%s\n", #condition, polyc_last_error()); \
        return 1;                                                     \
    }

int main(int argc, char** argv) {
    polyc_function* fill = NULL;
    EXPECT(argc == 2);
    EXPECT(polyc_load(NULL, NULL, NULL, &fill) == POLYC_REFUSED);
    EXPECT(polyc_load(argv[1], "absent", NULL, &fill) == POLYC_REFUSED && fill == NULL);
    EXPECT(polyc_load(argv[1], "fill", NULL, &fill) == POLYC_OK);
    EXPECT(polyc_argument_count(fill) == 3 && polyc_argument_name(fill, 3) == NULL);

    float out[2] = {0};
    const int64_t shape[1] = {2};
    polyc_value values[3] = {{0}};
    for (size_t i = 0; i < 3; ++i) {
        if (polyc_argument_flags(fill, i) & POLYC_IS_ARRAY) {
            values[i] = (polyc_value){POLYC_HOST_ARRAY, POLYC_F32, .rank = 1, .shape = shape, .as.data = out};
        } else if (polyc_argument_name(fill, i)[0] == 'v') {
            values[i] = (polyc_value){POLYC_REAL, .as.f64 = 1.5};
        }
    }
    EXPECT(polyc_call(fill, values, 2, POLYC_DEVICE_REF, NULL) == POLYC_REFUSED);
    EXPECT(polyc_call(fill, values, 3, 99, NULL) == POLYC_REFUSED);
    EXPECT(polyc_call(fill, values, 3, POLYC_DEVICE_REF, NULL) == POLYC_OK);
    polyc_release(fill);
    printf("%g %g\n", out[0], out[1]);
    return 0;
}
