#!/usr/bin/env python3
"""Races the schedules for work-groups on the first device beside CuPy, or beside NumPy where there is no CuPy."""

import importlib
import importlib.util
import math
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import harness
from harness import Spp
from programs import Timing, race, scaled

HAS_CUPY = importlib.util.find_spec("cupy") is not None
xp = importlib.import_module("cupy" if HAS_CUPY else "numpy")

# Both sides make the same numbers, and end with a sum in which their order matters.
FRAME = """use linalg; use graphs; input n: int; input side: int;
input xs: [f64] = tabulate(n, |i| i * 7919 % 10007 / 10007.0);
input G: grid2<f64> = tabulate((side, side), |i, j| xs[(i * side + j) % n]);
input keys: [int] = tabulate(n, |i| i * 7919 % n);
input mesh: sparse = poisson2d(side);
output result = sum(imap(WORK, |i, x| x * (1 + i % 3)));"""


def levels(side: int) -> Any:
    """A breadth-first search of the mesh, by frontiers."""
    depths, frontier, depth = xp.full(side * side, -1), xp.zeros(1, dtype=int), 0
    while frontier.size:
        depths[frontier], column = depth, frontier % side
        beside = [frontier[column > 0] - 1, frontier[column < side - 1] + 1, frontier - side, frontier + side]
        reached = xp.unique(xp.concatenate(beside))
        reached = reached[(reached >= 0) & (reached < side * side)]
        frontier, depth = reached[depths[reached] < 0], depth + 1
    return depths


def peers(n: int, side: int) -> dict[str, tuple[str, Callable[[], Any]]]:
    """Each in SCL, and for the peer."""
    xs, keys = xp.arange(n) * 7919 % 10007 / 10007.0, xp.arange(n) * 7919 % n
    grid = xs[xp.arange(side * side) % n].reshape(side, side)
    row = grid[0]
    return {
        "scan": ("scan(xs, 0.0, add)", lambda: xp.cumsum(xs)),
        "filter": ("filter(xs, |x| x > 0.5)", lambda: xs[xs > 0.5]),
        "sort": ("sort(xs)", lambda: xp.sort(xs)),
        "histogram": ("scatter(fill(64, 0.0), map(keys, |k| k % 64), xs, add)", lambda: xp.bincount(keys % 64, xs)),
        "scatter": ("scatter(fill(n, 0.0), map(keys, |k| k / 2), xs, add)", lambda: xp.bincount(keys // 2, xs)),
        "gemv": ("gemv(G, G[0, ..])", lambda: grid @ row),
        "gemm": ("flatten(gemm(G, G))", lambda: (grid @ grid).ravel()),
        "all pairs": (
            "map(G[0, ..], |p| sum(map(G[0, ..], |q| 1.0 / (0.01 + (q - p) * (q - p)))))",
            lambda: (1.0 / (0.01 + (row[:, None] - row) ** 2)).sum(axis=1),
        ),
        "bfs": ("bfs(mesh, 0)", partial(levels, side)),
    }


def by_peer(work: Callable[[], Any], weights: Any) -> Timing:
    started = time.perf_counter()
    found = work()
    # Taking the number waits for the device.
    result = float(weights[: found.size] @ found)
    return time.perf_counter() - started, result


def by_spp(spp: Spp) -> Timing:
    run = spp.run(repeat=3)
    return run.run, float(run.outputs["result"])


def main() -> bool:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--scale", type=float, default=1.0 if HAS_CUPY else 0.02, help="multiplies the sizes (%(default)s)")
    options, agreed = parser.parse_args(), True
    n, side = scaled(options, 50_000_000), scaled(options, 3000, 2)
    weights = 1.0 + xp.arange(max(n, side * side)) % 3
    with tempfile.TemporaryDirectory() as folder:
        for name, (text, work) in peers(n, side).items():
            program = Path(folder, "main.scl")
            program.write_text(FRAME.replace("WORK", text))
            spp = Spp(options.spp, program, "opencl", harness.settings(n=n, side=side))
            by_peer(work, weights)
            agreed &= math.isclose(*race(name, {xp.__name__: partial(by_peer, work, weights), "spp": partial(by_spp, spp)}, options.rounds), rel_tol=1e-8)
    return agreed


if __name__ == "__main__":
    harness.exit_with(main)
