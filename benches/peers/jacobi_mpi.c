/* Jacobi sweeps as one writes them by hand: strips of rows, two buffers, and a halo row from each neighbour.
   jacobi_mpi SIDE SWEEPS TOLERANCE prints [seconds, sum of the cells]. A tolerance of 0 is not tested. */

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double sweep(const double *restrict u, double *restrict next, long n, long from, long to, int tests) {
    double change = 0;
    for (long i = from; i < to; i++) {
        for (long at = i * n + 1; at < (i + 1) * n - 1; at++) {
            next[at] = 0.25 * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1]);
            if (tests && fabs(next[at] - u[at]) > change) change = fabs(next[at] - u[at]);
        }
    }
    return change;
}

int main(int argc, char **argv) {
    if (argc != 4) return fputs("usage: jacobi_mpi SIDE SWEEPS TOLERANCE\n", stderr), 2;
    long n = atol(argv[1]), sweeps = atol(argv[2]);
    double tolerance = atof(argv[3]), own = 0, total;
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    long rows = n * (rank + 1) / ranks - n * rank / ranks;

    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    /* Rows 1..rows are its own. */
    double *u = calloc((rows + 2) * n, sizeof *u), *next = calloc((rows + 2) * n, sizeof *u);
    if (!u || !next) return MPI_Abort(MPI_COMM_WORLD, 1);
    for (long j = 0; rank == 0 && j < n; j++) u[n + j] = next[n + j] = 1;
    for (long done = 0; done < sweeps; done++) {
        MPI_Sendrecv(u + n, n, MPI_DOUBLE, above, 0, u + (rows + 1) * n, n, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Sendrecv(u + rows * n, n, MPI_DOUBLE, below, 1, u, n, MPI_DOUBLE, above, 1, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        double change = sweep(u, next, n, rank == 0 ? 2 : 1, rank + 1 == ranks ? rows : rows + 1, tolerance > 0);
        double *old = u;
        u = next, next = old;
        if (tolerance == 0) continue;
        MPI_Allreduce(MPI_IN_PLACE, &change, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (change <= tolerance) break;
    }
    for (long at = n; at < (rows + 1) * n; at++) own += u[at];
    MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("[%g, %.17g]\n", MPI_Wtime() - start, total);
    return MPI_Finalize();
}
