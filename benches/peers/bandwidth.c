/* bandwidth THREADS: prints the bytes per second that memory gives x += a * y + z, at best.
   Updating in place keeps the count honest: a store to a fourth array would cost a hidden read. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "clock.h"

enum { LENGTH = 1 << 25, TRIALS = 5 };

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: bandwidth THREADS\n", stderr), 2;
    int threads = atoi(argv[1]);
    size_t bytes = 3 * sizeof(double) * LENGTH;
    double *x = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (x == MAP_FAILED) return perror("mmap"), 1;
    madvise(x, bytes, MADV_HUGEPAGE);
    double *y = x + LENGTH, *z = y + LENGTH, best = 0;

#pragma omp parallel for num_threads(threads)
    for (long i = 0; i < LENGTH; i++) x[i] = y[i] = z[i] = 1;
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = now();
#pragma omp parallel for simd num_threads(threads)
        for (long i = 0; i < LENGTH; i++) x[i] += 0.5 * y[i] + z[i];
        double rate = 4 * sizeof(double) * LENGTH / (now() - start);
        if (rate > best) best = rate;
    }
    printf("%.0f\n", best);
}
