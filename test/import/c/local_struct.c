// dict(n=30, x=r(30, 3), speed=r(30)), ["speed"]
#include <math.h>
typedef struct {
    double x, y, z;
} vec3;
static double dot(vec3 a, vec3 b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}
void local_struct(int n, const double x[n][3], double speed[n]) {
    for (int i = 0; i < n; i++) {
        vec3 v = {x[i][0], x[i][1], x[i][2]};
        speed[i] = sqrt(dot(v, v));
    }
}
