/* Heat spreads over a square plate from its top edge. Usage: heat [SIDE [STEPS]] */

#include <stdio.h>
#include <stdlib.h>

#include "plate.h"

enum { reports = 4 };

int main(int argc, char** argv) {
    const int n = argc > 1 ? atoi(argv[1]) : 1024;
    const int rounds = (argc > 2 ? atoi(argv[2]) : 8000) / (2 * reports);
    if (n < 3 || rounds < 1) {
        fprintf(stderr, "heat: the side must be at least 3, and the steps at least %d\n", 2 * reports);
        return 2;
    }
    double(*plate)[n] = calloc(n, sizeof *plate);
    double(*spare)[n] = calloc(n, sizeof *spare);
    if (plate == NULL || spare == NULL) {
        fputs("heat: out of memory\n", stderr);
        return 1;
    }
    for (int j = 0; j < n; j++) plate[0][j] = spare[0][j] = 100;
    for (int report = 1; report <= reports; report++) {
        diffuse(rounds, n, plate, spare);
        summarize(2 * rounds * report, n, plate);
    }
    free(plate);
    free(spare);
    return 0;
}
