#!/usr/bin/env python3
"""Times examples/cg/cg.scl beside PETSc, SciPy and CuPy.

Every contestant forms b = A·1, does the same number of iterations from zero, computes the true residual and
leaves the solution in host memory.
They run in turn, and each ratio is the median over the rounds. A contestant that is missing is left out.

A problem is a .mtx file, a folder of them, or FAMILY:SIZE:
  poisson, variable, permuted    SIZE is the side of a cube
  power-law, one-percent         SIZE is the number of rows
"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import scipy.io
from scipy import sparse

import harness
import library_cg
import matrices
from harness import CommandError, Spp, Word, settings

PROBLEMS = [
    "poisson:32",
    "poisson:64",
    "poisson:128",
    "variable:64",
    "permuted:64",
    "power-law:250000",
    "one-percent:10000",
]
PEERS = ["petsc", "scipy", "cupy"]
# Each run reports the median of this many solves in one process.
REPEAT = 3
# Iterating much further would compare rounding errors, and end in denormal numbers.
CONVERGED = 1e-8
# The order of the sums alone can move the residual of an ill-conditioned system severalfold.
RESIDUAL_FACTOR = 10.0
ROUNDING = 1e-13


@dataclass(frozen=True)
class Problem:
    name: str
    load: Callable[[], matrices.Matrix]
    # How spp builds the matrix itself, if it can.
    expression: str | None = None


@dataclass(frozen=True)
class Solve:
    iterations: int
    residual: float
    prepare: float
    run: float
    kernel_bytes: int = 0


@dataclass(frozen=True)
class Bandwidth:
    """Bytes per second in a streaming loop."""

    cpu: float
    gpu: float | None


Solver = Callable[[], Solve]


def problems_of(text: str) -> list[Problem]:
    family, _, size = text.partition(":")
    if family in matrices.FAMILIES and size.isdigit():
        expression = f"poisson3d({size})" if family == "poisson" else None
        return [Problem(text, partial(matrices.FAMILIES[family], harness.positive(size)), expression)]
    path = Path(text)
    files = [path] if path.is_file() else sorted([*path.glob("*.mtx"), *path.glob("*.mtx.gz")])
    if not files:
        raise argparse.ArgumentTypeError(f"{text} is not FAMILY:SIZE, a .mtx file or a folder of them")
    return [Problem(file.name, partial(scipy.io.mmread, file)) for file in files]


def run_spp(spp: Spp) -> Solve:
    run = spp.run(REPEAT)
    iterations, residual = run.outputs["iterations"], float(run.outputs["residual"])
    return Solve(iterations, residual, run.prepare, run.run, run.kernel_bytes)


def run_peer(command: Sequence[Word], environment: Mapping[str, str] | None = None) -> Solve:
    return Solve(**json.loads(harness.output_of(command, environment)))


def blas_settings() -> dict[str, str]:
    """One thread per rank, and vector kernels even on a processor too new for OpenBLAS to know."""
    flags = Path("/proc/cpuinfo").read_text().split()
    variables = {"OPENBLAS_NUM_THREADS": "1"}
    if "avx2" in flags:
        variables["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512vl" in flags else "Haswell"
    return variables


def best_petsc(matrix: Path, iterations: int, cores: int, method: str = "cg") -> tuple[str, Solver]:
    """Tries both matrix formats, on one rank and on all cores, and keeps the fastest."""
    flags = harness.output_of(["pkg-config", "--cflags", "--libs", "PETSc"]).split()
    binary = harness.build("petsc_cg", flags, compiler="mpicc")
    variants: dict[str, Solver] = {
        f"PETSc {layout} x{ranks}": partial(
            run_peer,
            [*harness.mpirun(ranks), binary, matrix, layout, str(iterations), str(REPEAT), method],
            blas_settings(),
        )
        for layout in ("aij", "sell")
        for ranks in sorted({1, cores})
    }
    trials = harness.in_turn(variants, 2)
    fastest = min(trials, key=lambda name: min(solve.run for solve in trials[name]))
    return fastest, variants[fastest]


def contestants(
    options: argparse.Namespace, problem: Problem, matrix: matrices.Matrix, folder: Path
) -> tuple[int, dict[str, Solver]]:
    """The iterations to do, and those that run here, peers first. Each has run once, so its caches are warm."""
    archive, petsc_file = folder / "A.npz", folder / "A.petsc"
    sparse.save_npz(archive, matrix, compressed=False)
    source = settings(A=problem.expression) if problem.expression else [f"--load=A={archive}"]
    converging = [*source, *settings(tol=CONVERGED, limit=options.iterations)]
    iterations = Spp(options.spp, harness.CG, options.place[0], converging).run().outputs["iterations"]
    found: dict[str, Solver] = {}
    if "petsc" in options.peers:
        matrices.save_for_petsc(petsc_file, matrix)
        try:
            found.update([best_petsc(petsc_file, iterations, options.cores)])
        except CommandError as error:
            leave_out("PETSc", error)
    others: dict[str, Solver] = {}
    for name in ("SciPy", "CuPy"):
        if name.lower() in options.peers:
            arguments: list[Word] = [name.lower(), archive, str(iterations), str(REPEAT)]
            others[name] = partial(run_peer, [sys.executable, library_cg.__file__, *arguments])
    for place in options.place:
        spp = Spp(options.spp, harness.CG, place, [*source, *settings(tol=0, limit=iterations)])
        others[f"spp {place}"] = partial(run_spp, spp)
    for name, solver in others.items():
        try:
            solver()
            found[name] = solver
        except CommandError as error:
            leave_out(name, error)
    return iterations, found


def leave_out(name: str, error: CommandError) -> None:
    print(f"{name} is left out: {str(error).splitlines()[-1]}", file=sys.stderr)


def same_work(solves: Sequence[Solve], iterations: int, residual: float) -> bool:
    low, high = residual / RESIDUAL_FACTOR - ROUNDING, residual * RESIDUAL_FACTOR + ROUNDING
    return all(solve.iterations == iterations and low <= solve.residual <= high for solve in solves)


def traffic(name: str, solves: Sequence[Solve], bandwidth: Bandwidth) -> list[str]:
    """The bytes that spp counts for its kernels per second, and their share of the memory's."""
    rate = median(solve.kernel_bytes / solve.run for solve in solves)
    most = bandwidth.gpu if "opencl" in name else bandwidth.cpu
    share = f"{rate / most:.0%}" if most else ""
    return [f"{rate / 1e9:.1f}", share] if rate else ["", ""]


def compare(options: argparse.Namespace, problem: Problem, bandwidth: Bandwidth) -> bool:
    matrix = matrices.canonical(problem.load())
    with tempfile.TemporaryDirectory(dir=harness.BUILD) as folder:
        iterations, solvers = contestants(options, problem, matrix, Path(folder))
        results = harness.in_turn(solvers, options.rounds)
    times = {name: [solve.run for solve in solves] for name, solves in results.items()}
    baseline = next(iter(results))
    residual = results[baseline][0].residual
    agrees = {name: same_work(solves, iterations, residual) for name, solves in results.items()}
    rows = [
        [
            name,
            f"{median(times[name]) / iterations * 1e6:.1f}",
            harness.paired_ratio(times[name], times[baseline]),
            f"{median(solve.prepare for solve in solves) * 1e3:.1f}",
            *traffic(name, solves, bandwidth),
            f"{solves[0].residual:.2e}",
            "yes" if agrees[name] else f"NO ({solves[0].iterations} iterations)",
        ]
        for name, solves in results.items()
    ]
    title = f"{problem.name}: {matrix.shape[0]:,} rows, {matrix.nnz:,} entries, {iterations} iterations"
    header = [
        "",
        "µs/iteration",
        f"time / {baseline}",
        "prepare ms",
        "GB/s",
        "of memory",
        "residual",
        "same work",
    ]
    harness.print_table(title, header, rows)
    return all(agrees.values())


def compare_memory(options: argparse.Namespace) -> None:
    side, place = options.memory, f"cpu:{options.cores}"
    rows, entries = side**3, 7 * side**3 - 6 * side**2
    needed = (4 + 8) * entries + 4 * (rows + 1) + 5 * 8 * rows
    peak = Spp(options.spp, harness.CG, place, settings(A=f"poisson3d({side})", tol=0, limit=5)).peak_memory()
    sizes = {"32-bit CSR and five vectors": needed, f"spp {place}": peak}
    table = [[name, f"{size / harness.MEGABYTE:.1f}", f"{size / needed:.2f}"] for name, size in sizes.items()]
    harness.print_table(f"Peak resident memory on poisson:{side}", ["", "MB", "ratio"], table)


def measure_bandwidth(options: argparse.Namespace) -> Bandwidth:
    cpu = float(harness.output_of([harness.build("bandwidth", ["-fopenmp"]), str(options.cores)]))
    print(f"Memory gives {options.cores} threads {cpu / 1e9:.1f} GB/s. A problem in cache can exceed that.")
    if "cupy" not in options.peers or importlib.util.find_spec("cupy") is None:
        return Bandwidth(cpu, None)
    gpu = float(harness.output_of([sys.executable, harness.BENCHES / "peers/gpu_bandwidth.py"]))
    print(f"The GPU's memory gives {gpu / 1e9:.0f} GB/s.")
    return Bandwidth(cpu, gpu)


def main() -> bool:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("problems", nargs="*", type=problems_of, metavar="PROBLEM", help=" ".join(PROBLEMS))
    parser.add_argument("--place", action="append", help="a placement of spp (threads, ranks, and any GPU)")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="(all)")
    parser.add_argument("--iterations", type=harness.positive, default=100, help="at most (%(default)s)")
    parser.add_argument("--memory", type=int, default=128, metavar="SIDE", help="0 skips it (%(default)s)")
    options = parser.parse_args()
    if not options.place:
        has_gpu = any(map(os.path.exists, ["/dev/nvidiactl", "/dev/kfd", "/dev/dri/renderD128"]))
        options.place = [f"cpu:{options.cores}", f"{options.cores}xcpu:1", *["opencl"] * has_gpu]

    bandwidth = measure_bandwidth(options)
    groups = options.problems or map(problems_of, PROBLEMS)
    agreed = [compare(options, problem, bandwidth) for group in groups for problem in group]
    if options.memory:
        compare_memory(options)
    return all(agreed)


if __name__ == "__main__":
    harness.exit_with(main)
