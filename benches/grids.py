#!/usr/bin/env python3
"""Times examples/jacobi beside hand-written MPI, with and without a test of convergence at every sweep.

Both sides set up the grid, sweep and sum it within the time. spp also brings the grid to its first rank.
"""

import argparse
import math
from functools import partial

import harness
from harness import Spp, settings
from programs import Timed, race, run_c
from tasks import places, timed

JACOBI = harness.ROOT / "examples/jacobi/jacobi.scl"
# Above zero, so that it is tested, and too small to be met.
NEVER_MET = 1e-300


def compare(options: argparse.Namespace, tolerance: float) -> bool:
    peer = harness.build("jacobi_mpi", compiler="mpicc")
    sizes = [str(options.side), str(options.sweeps), str(tolerance)]
    contestants: dict[str, Timed] = {"MPI C": partial(run_c, [*harness.mpirun(options.cores), peer, *sizes])}
    inputs = settings(n=options.side, sweeps=options.sweeps, tol=tolerance)
    for place in options.place or places(options):
        contestants[f"spp {place}"] = timed(Spp(options.spp, JACOBI, place, inputs), "total")
    title = f"{options.sweeps} sweeps of {options.side}², {'each' if tolerance else 'none'} tested"
    totals = race(title, contestants, options.rounds)
    return all(math.isclose(total, totals[0]) for total in totals)


def main() -> bool:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--side", type=harness.positive, default=5000, help="(%(default)s)")
    parser.add_argument("--sweeps", type=harness.positive, default=100, help="(%(default)s)")
    parser.add_argument("--place", action="append", help="a placement of spp (threads and ranks)")
    options = parser.parse_args()
    agreed = [compare(options, tolerance) for tolerance in (0.0, NEVER_MET)]
    return all(agreed)


if __name__ == "__main__":
    harness.exit_with(main)
