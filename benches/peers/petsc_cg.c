/* petsc_cg MATRIX aij|sell ITERATIONS REPEAT cg|pcg|bicgstab|gmres: the work of examples/cg/cg.scl or of
   programs/solvers.scl, in PETSc. Only pcg has a preconditioner, Jacobi. Both kinds of CG use the natural norm,
   which spares PETSc a reduction per iteration. */
#include <petscksp.h>

static PetscErrorCode load(const char *path, Mat *A) {
    PetscViewer viewer;
    PetscFunctionBeginUser;
    PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, path, FILE_MODE_READ, &viewer));
    PetscCall(MatCreate(PETSC_COMM_WORLD, A));
    PetscCall(MatSetType(*A, MATAIJ));
    PetscCall(MatLoad(*A, viewer));
    PetscCall(PetscViewerDestroy(&viewer));
    PetscFunctionReturn(0);
}

static PetscErrorCode create_solver(Mat A, const char *method, PetscInt iterations, KSP *solver) {
    PC preconditioner;
    int gmres = !strcmp(method, "gmres"), bicgstab = !strcmp(method, "bicgstab");
    PetscFunctionBeginUser;
    PetscCall(KSPCreate(PETSC_COMM_WORLD, solver));
    PetscCall(KSPSetOperators(*solver, A, A));
    PetscCall(KSPSetType(*solver, gmres ? KSPGMRES : bicgstab ? KSPBCGS : KSPCG));
    PetscCall(KSPGetPC(*solver, &preconditioner));
    PetscCall(PCSetType(preconditioner, strcmp(method, "pcg") ? PCNONE : PCJACOBI));
    if (!gmres && !bicgstab) PetscCall(KSPSetNormType(*solver, KSP_NORM_NATURAL));
    PetscCall(KSPSetTolerances(*solver, 0, 0, PETSC_MAX_REAL, iterations));
    PetscCall(KSPSetUp(*solver));
    PetscFunctionReturn(0);
}

/* Solves A x = A·1, and gives the true relative residual. */
static PetscErrorCode solve(KSP solver, Mat A, Vec x, Vec b, Vec r, PetscReal *residual) {
    PetscReal scale;
    PetscFunctionBeginUser;
    PetscCall(VecSet(x, 1));
    PetscCall(MatMult(A, x, b));
    PetscCall(KSPSolve(solver, b, x));
    PetscCall(MatMult(A, x, r));
    PetscCall(VecAYPX(r, -1, b));
    PetscCall(VecNorm(r, NORM_2, residual));
    PetscCall(VecNorm(b, NORM_2, &scale));
    *residual /= scale;
    PetscFunctionReturn(0);
}

/* The time once every rank has arrived. */
static double together(void) {
    MPI_Barrier(PETSC_COMM_WORLD);
    return MPI_Wtime();
}

int main(int argc, char **argv) {
    if (argc != 6) return fputs("usage: petsc_cg MATRIX aij|sell ITERATIONS REPEAT METHOD\n", stderr), 2;
    PetscInt iterations = atoi(argv[3]), repeat = atoi(argv[4]);
    PetscReal residual = 0, times[repeat];
    Mat A;
    Vec x, b, r;
    KSP solver;
    PetscCall(PetscInitializeNoArguments());
    PetscCall(load(argv[1], &A));

    double start = together();
    PetscCall(MatConvert(A, argv[2], MAT_INPLACE_MATRIX, &A));
    PetscCall(MatCreateVecs(A, &x, &b));
    PetscCall(VecDuplicate(b, &r));
    PetscCall(create_solver(A, argv[5], iterations, &solver));
    double prepare = together() - start;

    for (PetscInt k = 0; k < repeat; k++) {
        start = together();
        PetscCall(solve(solver, A, x, b, r, &residual));
        times[k] = together() - start;
    }
    PetscCall(PetscSortReal(repeat, times));
    PetscCall(KSPGetIterationNumber(solver, &iterations));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "{\"iterations\": %d, \"residual\": %e, \"prepare\": %e, \"run\": %e}\n",
                          (int)iterations, residual, prepare, times[repeat / 2]));
    return PetscFinalize();
}
