#include "plate.h"

#include <math.h>
#include <stdio.h>

static void relax(int n, double from[n][n], double to[n][n]) {
    for (int i = 1; i < n - 1; i++)
        for (int j = 1; j < n - 1; j++)
            to[i][j] = 0.2 * (from[i][j] + from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]);
}

/* The loop over time is inside the region, so the plate stays on the GPU for all of the steps. */
void diffuse(int rounds, int n, double plate[n][n], double spare[n][n]) {
#pragma scop
    for (int round = 0; round < rounds; round++) {
        relax(n, plate, spare);
        relax(n, spare, plate);
    }
#pragma endscop
}

/* With `--function summarize`, the loops become one kernel and the printing stays on the host. */
void summarize(int step, int n, double plate[n][n]) {
    double total = 0;
    double squares = 0;
    double warmest = 0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            total += plate[i][j];
            squares += plate[i][j] * plate[i][j];
        }
    }
    for (int i = 1; i < n - 1; i++)
        for (int j = 1; j < n - 1; j++) warmest = fmax(warmest, plate[i][j]);
    const double mean = total / n / n;
    printf("step %5d: mean %.4f, spread %.4f, warmest %.4f\n", step, mean, sqrt(squares / n / n - mean * mean),
           warmest);
}
