/* openblas_gemm N REPEAT: the work of programs/gemm.scl, in OpenBLAS. */
#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>

#include "clock.h"

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: openblas_gemm N REPEAT\n", stderr), 2;
    int n = atoi(argv[1]), repeat = atoi(argv[2]);
    size_t cells = (size_t)n * n;
    double *left = malloc(3 * cells * sizeof *left), times[repeat], total = 0;
    if (!left) return fputs("out of memory\n", stderr), 1;
    double *right = left + cells, *product = right + cells;
    for (size_t k = 0; k < cells; k++) left[k] = k % 7, right[k] = k % 5;

    for (int round = 0; round < repeat; round++) {
        double start = now();
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, left, n, right, n, 0, product, n);
        times[round] = now() - start;
    }
    for (size_t k = 0; k < cells; k++) total += product[k];
    qsort(times, repeat, sizeof *times, ascending);
    printf("{\"run\": %e, \"total\": %.1f}\n", times[repeat / 2], total);
    free(left);
}
