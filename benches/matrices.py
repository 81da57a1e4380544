"""Symmetric positive definite test matrices, the same on every run, and the files that carry them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

# SciPy has no type annotations.
Matrix = Any
Array = Any

SEED = 1
PETSC_MATRIX_ID = 1211216


def poisson(side: int) -> Matrix:
    """The matrix of `poisson3d` in `linalg`."""
    rows, strides = side**3, (1, side, side**2)
    upper = [np.where(np.arange(rows - stride) // stride % side < side - 1, -1.0, 0.0) for stride in strides]
    offsets = [0, *strides, *(-stride for stride in strides)]
    return sparse.diags([np.full(rows, 6.0), *upper, *upper], offsets, format="csr")


def variable(side: int) -> Matrix:
    """The same pattern, with a different coefficient on each edge."""
    return _weighted_laplacian(side**3, _grid_edges(side))


def permuted(side: int) -> Matrix:
    """`variable` with its unknowns in random order, so that reads have no locality."""
    order = np.random.default_rng(SEED).permutation(side**3)
    starts, ends = _grid_edges(side)
    return _weighted_laplacian(side**3, (order[starts], order[ends]))


def power_law(rows: int) -> Matrix:
    """A graph with about 8 neighbours per vertex, whose degrees follow a power law of exponent 3."""
    random = np.random.default_rng(SEED)
    ends = (rows * random.random((2, 4 * rows)) ** 2).astype(np.int64)
    starts, ends = random.permutation(rows)[ends]
    laplacian = _weighted_laplacian(rows, (starts, ends))
    # Unscaled, the hubs' large eigenvalues would let rounding decide the residual.
    scale = sparse.diags(laplacian.diagonal() ** -0.5)
    return scale @ laplacian @ scale


def one_percent(rows: int) -> Matrix:
    """About one entry in a hundred is stored, anywhere."""
    starts, ends = np.random.default_rng(SEED).integers(rows, size=(2, rows * rows // 200))
    return _weighted_laplacian(rows, (starts, ends))


FAMILIES: dict[str, Callable[[int], Matrix]] = {
    "poisson": poisson,
    "variable": variable,
    "permuted": permuted,
    "power-law": power_law,
    "one-percent": one_percent,
}


def canonical(matrix: Matrix) -> Matrix:
    """CSR of doubles, with sorted rows and no duplicates."""
    rows = sparse.csr_matrix(matrix, dtype=np.float64)
    rows.sum_duplicates()
    return rows


def save_for_petsc(path: Path, matrix: Matrix) -> None:
    """Writes PETSc's binary format, with 32-bit indices."""
    header = [PETSC_MATRIX_ID, *matrix.shape, matrix.nnz]
    with path.open("wb") as file:
        for ints in (header, np.diff(matrix.indptr), matrix.indices):
            file.write(np.asarray(ints, dtype=">i4").tobytes())
        file.write(matrix.data.astype(">f8").tobytes())


def _grid_edges(side: int) -> tuple[Array, Array]:
    cells = np.arange(side**3).reshape(side, side, side)
    axes = [np.moveaxis(cells, axis, 0) for axis in range(3)]
    return np.concatenate([a[:-1].ravel() for a in axes]), np.concatenate([a[1:].ravel() for a in axes])


def _symmetric(rows: int, edges: tuple[Array, Array], weights: Array) -> Matrix:
    one_way = sparse.csr_matrix((weights, edges), shape=(rows, rows))
    return one_way + one_way.T


def _weighted_laplacian(rows: int, edges: tuple[Array, Array]) -> Matrix:
    """Its diagonal is shifted unevenly: with an even shift, CG would solve A x = A·1 in one step."""
    random = np.random.default_rng(SEED + 1)
    adjacency = _symmetric(rows, edges, random.uniform(0.1, 1.0, len(edges[0])))
    return sparse.diags(adjacency @ np.ones(rows) + random.uniform(1e-4, 1e-2, rows)) - adjacency
