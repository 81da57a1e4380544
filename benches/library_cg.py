"""The conjugate gradients of SciPy and CuPy, as peers: library_cg.py scipy|cupy MATRIX.npz ITERATIONS REPEAT."""

import importlib
import inspect
import json
import statistics
import sys
import time
from typing import Any

from scipy import sparse

from matrices import Matrix

MODULES = {"scipy": ("numpy", "scipy.sparse"), "cupy": ("cupy", "cupyx.scipy.sparse")}


def solve(library: str, matrix: Matrix, limit: int) -> tuple[int, float]:
    """The work of `examples/cg/cg.scl`. It gives the iterations and the true relative residual."""
    dense, sparse_name = MODULES[library]
    arrays, cg = importlib.import_module(dense), importlib.import_module(f"{sparse_name}.linalg").cg
    iterations = 0

    def count(_: Any) -> None:
        nonlocal iterations
        iterations += 1

    # Newer versions of both libraries have renamed the parameter.
    relative = {"rtol" if "rtol" in inspect.signature(cg).parameters else "tol": 0.0}
    b = matrix @ arrays.ones(matrix.shape[1])
    x, _ = cg(matrix, b, atol=0.0, maxiter=limit, callback=count, **relative)
    if library == "cupy":
        x.get()
    return iterations, float(arrays.linalg.norm(b - matrix @ x) / arrays.linalg.norm(b))


def main(library: str, path: str, limit: str, repeat: str) -> None:
    loaded = sparse.load_npz(path)
    constructor = importlib.import_module(MODULES[library][1]).csr_matrix
    start = time.perf_counter()
    matrix = constructor(loaded)
    prepare = time.perf_counter() - start
    times = []
    for _ in range(int(repeat)):
        start = time.perf_counter()
        iterations, residual = solve(library, matrix, int(limit))
        times.append(time.perf_counter() - start)
    run = statistics.median(times)
    print(json.dumps({"iterations": iterations, "residual": residual, "prepare": prepare, "run": run}))


if __name__ == "__main__":
    main(*sys.argv[1:])
