#pragma once

/* Lets heat spread for `2 * rounds` steps. The edges keep their temperatures. `spare` is as large as the plate. */
void diffuse(int rounds, int n, double plate[n][n], double spare[n][n]);

/* Prints the mean temperature, its spread, and the warmest cell that is not on an edge. */
void summarize(int step, int n, double plate[n][n]);
