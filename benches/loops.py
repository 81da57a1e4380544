#!/usr/bin/env python3
"""Times loops that assign elements on one worker and on several, and searches of graphs beside SciPy's.

indirect      an independent loop through index arrays, and one that an inspection finds to be a chain
speculation   a loop whose speculation succeeds, fails once, and has failed before
wavefront     Smith-Waterman
levels        conjugate gradients with IC(0)
bfs           a power-law graph and each --graph, beside scipy.sparse.csgraph
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from scipy import io, sparse
from scipy.sparse import csgraph

import harness
import matrices
from harness import Spp, settings
from programs import PROGRAMS, Timed, Timing, race, run_chosen, scaled
from tasks import agree, gain, places, timed

# A search is short, so each of its times is the median of this many.
SEARCHES = 9
# With 8 edges for each, this gives 10 million.
VERTICES = 1_250_000


def indirect(options: argparse.Namespace) -> bool:
    n = scaled(options, 2_000_000)
    return all(gain(options, PROGRAMS / "indirect.scl", n=n, chained=flag) for flag in ("false", "true"))


def speculation(options: argparse.Namespace) -> bool:
    n, cases = scaled(options, 2_000_000), [("false", 1), ("true", 1), ("true", 5)]
    return all(gain(options, PROGRAMS / "speculative.scl", n=n, clash=c, runs=runs) for c, runs in cases)


def wavefront(options: argparse.Namespace) -> bool:
    return gain(options, PROGRAMS / "alignment.scl", n=scaled(options, 10_000))


def levels(options: argparse.Namespace) -> bool:
    return gain(options, PROGRAMS / "preconditioned.scl", A=f"poisson3d({scaled(options, 64)})")


def search(options: argparse.Namespace, name: str, graph: matrices.Matrix) -> bool:
    source = graph.shape[0] // 2

    def with_scipy() -> Timing:
        times = []
        for _ in range(SEARCHES):
            start = time.perf_counter()
            order = csgraph.breadth_first_order(graph, source, return_predecessors=False)
            times.append(time.perf_counter() - start)
        return median(times), len(order)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.npz"
        sparse.save_npz(path, graph, compressed=False)

        def spp(place: str) -> Spp:
            return Spp(options.spp, PROGRAMS / "bfs.scl", place, [f"--load=G={path}", *settings(source=source)])

        contestants: dict[str, Timed] = {"SciPy": with_scipy}
        contestants |= {place: timed(spp(place), "result", SEARCHES) for place in ["cpu:1", *places(options)]}
        reached = race(f"{name}, {graph.nnz} edges", contestants, options.rounds)
    return agree(reached)


def bfs(options: argparse.Namespace) -> bool:
    edges = matrices.power_law(scaled(options, VERTICES)).tocoo()
    graphs = {"power law": sparse.triu(edges, 1) + sparse.tril(edges, -1)}
    graphs |= {path.name: io.mmread(path) for path in options.graph}
    return all(search(options, name, matrices.canonical(graph)) for name, graph in graphs.items())


def main() -> bool:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--graph", type=Path, action="append", default=[], help="a Matrix Market file")
    return run_chosen(parser, [indirect, speculation, wavefront, levels, bfs])


if __name__ == "__main__":
    harness.exit_with(main)
