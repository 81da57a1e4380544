/* loops escape|recurrence N: the kernels of programs/escape.scl and programs/recurrence.scl, in C.
   It prints [seconds, result]. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"

enum { LIMIT = 256, SWEEPS = 1000 };

static long escape(double cx, double cy) {
    double x = 0, y = 0;
    long k = 0;
    while (k < LIMIT && x * x + y * y <= 4) {
        double t = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = t;
        k++;
    }
    return k;
}

static double escapes(long n) {
    long total = 0;
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) total += escape(3.0 * j / n - 2, 3.0 * i / n - 1.5);
    return total;
}

static double recurrence(long n) {
    double *xs = malloc(n * sizeof *xs), total = 0;
    if (!xs) perror("malloc"), exit(1);
    for (long i = 0; i < n; i++) xs[i] = i % 7;
    for (long sweep = 0; sweep < SWEEPS; sweep++)
        for (long i = 1; i < n; i++) xs[i] = 0.25 * xs[i - 1] + 0.75 * xs[i] + 0.125;
    for (long i = 0; i < n; i++) total += xs[i];
    free(xs);
    return total;
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: loops escape|recurrence N\n", stderr), 2;
    long n = atol(argv[2]);
    double start = now();
    volatile double result = strcmp(argv[1], "escape") == 0 ? escapes(n) : recurrence(n);
    printf("[%.9f, %.17g]\n", now() - start, result);
}
