#!/usr/bin/env python3
"""Times what a solver's user waits for, beside SciPy, PETSc and OpenBLAS.

  read     a Matrix Market file into rows: all of `spp run`, against scipy.io.mmread(...).tocsr()
  krylov   an iteration of CG with Jacobi, BiCGStab and GMRES(30) on poisson3d, against PETSc's
  gemm     a dense product, against OpenBLAS on one thread and on all
  refresh  a refresh of a multigrid hierarchy, against its set-up

The contestants run in turn, and each ratio is the median over the rounds.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import median

import scipy.io

import cg
import harness
import matrices
from harness import Spp, settings
from programs import PROGRAMS, Timed, race
from tasks import places

# In the order of the `method` of programs/solvers.scl.
METHODS = ["pcg", "bicgstab", "gmres"]


def agree(title: str, contestants: Mapping[str, Timed], rounds: int) -> bool:
    """A round before the timed ones warms the caches."""
    harness.in_turn(contestants, 1)
    return len(set(race(title, contestants, rounds))) == 1


def compare_reading(options: argparse.Namespace, folder: Path) -> bool:
    path, matrix = folder / "A.mtx", matrices.canonical(matrices.variable(options.read_side))
    scipy.io.mmwrite(path, matrix, symmetry="general")
    spp = Spp(options.spp, PROGRAMS / "entries.scl", f"cpu:{options.cores}", [f"--load=A={path}"])

    def by_scipy() -> tuple[float, float]:
        start = time.perf_counter()
        rows = scipy.io.mmread(path).tocsr()
        return time.perf_counter() - start, rows.nnz

    def by_spp() -> tuple[float, float]:
        run = spp.run()
        return run.wall, run.outputs["entries"]

    title = f"Reading {matrix.nnz:,} entries, {path.stat().st_size / harness.MEGABYTE:.0f} MB"
    return agree(title, {f"SciPy {scipy.__version__}": by_scipy, "spp": by_spp}, options.rounds)


def compare_method(options: argparse.Namespace, petsc_file: Path, method: str) -> bool:
    iterations = options.iterations
    baseline, petsc = cg.best_petsc(petsc_file, iterations, options.cores, method)
    inputs = settings(A=f"poisson3d({options.side})", method=METHODS.index(method), limit=iterations)
    contestants = {baseline: petsc}
    for place in options.place or places(options):
        spp = Spp(options.spp, PROGRAMS / "solvers.scl", place, inputs)
        contestants[f"spp {place}"] = partial(cg.run_spp, spp)
    harness.in_turn(contestants, 1)
    results = harness.in_turn(contestants, options.rounds)
    times = {name: [solve.run for solve in solves] for name, solves in results.items()}
    rows = [
        [
            name,
            f"{median(own) / iterations * 1e6:.1f}",
            harness.paired_ratio(own, times[baseline]),
            f"{results[name][0].residual:.2e}",
        ]
        for name, own in times.items()
    ]
    title = f"{method} on poisson3d({options.side}), {iterations} iterations"
    harness.print_table(title, ["", "µs/iteration", f"time / {baseline}", "residual"], rows)
    return all(cg.same_work(solves, iterations, results[baseline][0].residual) for solves in results.values())


def compare_krylov(options: argparse.Namespace, folder: Path) -> bool:
    petsc_file = folder / "A.petsc"
    matrices.save_for_petsc(petsc_file, matrices.canonical(matrices.poisson(options.side)))
    agreed = [compare_method(options, petsc_file, method) for method in METHODS]
    return all(agreed)


def compare_gemm_on(options: argparse.Namespace, cores: int) -> bool:
    flags = harness.output_of(["pkg-config", "--cflags", "--libs", "openblas"]).split()
    command: list[harness.Word] = [harness.build("openblas_gemm", flags), str(options.order), str(cg.REPEAT)]
    threads = {**cg.blas_settings(), "OPENBLAS_NUM_THREADS": str(cores)}
    spp = Spp(options.spp, PROGRAMS / "gemm.scl", f"cpu:{cores}", settings(n=options.order))

    def by_openblas() -> tuple[float, float]:
        result = json.loads(harness.output_of(command, threads))
        return result["run"], result["total"]

    def by_spp() -> tuple[float, float]:
        run = spp.run(cg.REPEAT)
        return run.run, run.outputs["total"]

    title = f"gemm at {options.order}, on cpu:{cores}"
    return agree(title, {"OpenBLAS": by_openblas, "spp": by_spp}, options.rounds)


def compare_gemm(options: argparse.Namespace, _: Path) -> bool:
    agreed = [compare_gemm_on(options, cores) for cores in sorted({1, options.cores})]
    return all(agreed)


def compare_refresh(options: argparse.Namespace, _: Path) -> bool:
    program = PROGRAMS / "refresh.scl"
    lines = [number for number, line in enumerate(program.read_text().splitlines(), 1) if "= amg" in line]
    contestants = {
        matrix: Spp(options.spp, program, f"cpu:{options.cores}", settings(A=matrix)).run
        for matrix in ["poisson2d(1000)", "poisson3d(100)"]
    }
    results, rows = harness.in_turn(contestants, options.rounds), []
    for matrix, runs in results.items():
        set_up, refresh = ([run.by_line[line] for run in runs] for line in lines)
        rows.append([matrix, f"{median(set_up) * 1e3:.0f}", harness.paired_ratio(refresh, set_up)])
    harness.print_table("Multigrid", ["", "set-up, ms", "refresh / set-up"], rows)
    return all(abs(runs[0].outputs["ratio"] - 1.5) < 1e-6 for runs in results.values())


PARTS = {"read": compare_reading, "krylov": compare_krylov, "gemm": compare_gemm, "refresh": compare_refresh}


def main() -> bool:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="(all)")
    parser.add_argument("--place", action="append", help="a placement for krylov (threads, and ranks)")
    for name, default, meaning in [
        ("--read-side", 113, "of the cube whose matrix is read"),
        ("--side", 64, "of poisson3d"),
        ("--iterations", 60, "of each method"),
        ("--order", 1024, "of the dense matrices"),
    ]:
        parser.add_argument(name, type=harness.positive, default=default, help=f"{meaning} ({default})")
    options = parser.parse_args()
    harness.BUILD.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=harness.BUILD) as folder:
        agreed = [PARTS[part](options, Path(folder)) for part in options.parts]
    return all(agreed)


if __name__ == "__main__":
    harness.exit_with(main)
