#!/usr/bin/env python3
"""Times examples/cg/cg.scl with and without --reproducible, and checks that the flag gives one residual everywhere."""

import argparse
from pathlib import Path

import harness
from harness import Spp, settings
from programs import Timed, race
from tasks import places

# Each run reports the median of this many solves in one process.
REPEAT = 3


def solve(spp: Spp) -> Timed:
    def timed() -> tuple[float, float]:
        run = spp.run(REPEAT)
        return run.run, float(run.outputs["residual"])

    return timed


def compare(options: argparse.Namespace, place: str) -> float:
    """Gives the residual with the flag."""
    source = "--load" if Path(options.matrix).is_file() else "--set"
    inputs = [f"{source}=A={options.matrix}", *settings(tol=0, limit=options.iterations)]
    flags = {"usual": [], "reproducible": ["--reproducible"]}
    contestants = {
        name: solve(Spp(options.spp, harness.CG, place, [*inputs, *flag])) for name, flag in flags.items()
    }
    return race(f"{options.iterations} iterations on {place}", contestants, options.rounds)[1]


def main() -> bool:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("matrix", help="a file, or an SCL expression")
    parser.add_argument("--iterations", type=harness.positive, default=2000, help="(%(default)s)")
    parser.add_argument("--place", action="append", help="a placement (one thread, threads, ranks)")
    options = parser.parse_args()
    return len({compare(options, place) for place in options.place or ["cpu:1", *places(options)]}) == 1


if __name__ == "__main__":
    harness.exit_with(main)
