#!/usr/bin/env python3
"""Times the task forms on one worker, on threads and on ranks.

farm        tasks whose cost grows with their number
pipe        two balanced stages
quicksort   the recursive teamsplit of examples/quicksort
dealing     what a farm itself costs for each task
sort        the built-in sort beside rayon's
stream      the peak memory of a pipe of items of 1 MB
"""

import argparse
import math
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import harness
from harness import Spp, settings
from programs import PROGRAMS, Timed, race, run_c, run_chosen, scaled

QUICKSORT = harness.ROOT / "examples/quicksort/quicksort.scl"
KEYS = 50_000_000


def places(options: argparse.Namespace) -> list[str]:
    return [f"cpu:{options.cores}", f"{options.cores}xcpu:1"]


def timed(spp: Spp, output: str, repeat: int = 1) -> Timed:
    """Compiling counts as start-up, which is not timed, so it needs no run to warm up."""

    def once() -> tuple[float, float]:
        run = spp.run(repeat)
        return run.run, float(run.outputs[output])

    return once


def agree(results: Sequence[float]) -> bool:
    return all(math.isclose(result, results[0]) for result in results)


def gain(options: argparse.Namespace, program: Path, output: str = "result", **inputs: object) -> bool:
    contestants = {
        place: timed(Spp(options.spp, program, place, settings(**inputs)), output)
        for place in ["cpu:1", *places(options)]
    }
    return agree(race(f"{program.stem}, {' '.join(settings(**inputs))}", contestants, options.rounds))


def farm(options: argparse.Namespace) -> bool:
    return gain(options, PROGRAMS / "uneven_farm.scl", steps=scaled(options, 300))


def pipe(options: argparse.Namespace) -> bool:
    return gain(options, PROGRAMS / "two_stages.scl", items=scaled(options, 400))


def quicksort(options: argparse.Namespace) -> bool:
    return gain(options, QUICKSORT, "median", n=scaled(options, KEYS))


def dealing(options: argparse.Namespace) -> bool:
    rows, total = [], scaled(options, 1_000_000)
    contestants = ["cpu:1", places(options)[0]]
    for program, tasks in product(["tiny_farm", "looping_farm"], [100, 1000, 10_000, 1_000_000]):
        farms = max(1, total // tasks)
        inputs = settings(tasks=tasks, farms=farms)
        runs = [Spp(options.spp, PROGRAMS / f"{program}.scl", place, inputs) for place in contestants]
        seconds = [median(spp.run().run for _ in range(options.rounds)) for spp in runs]
        rows.append([program, f"{tasks:,}", *(f"{each / (tasks * farms) * 1e9:.1f}" for each in seconds)])
    harness.print_table("Farms of tiny tasks, ns a task", ["program", "tasks", *contestants], rows)
    return True


def sort(options: argparse.Namespace) -> bool:
    manifest = harness.BENCHES / "peers/rayon_sort/Cargo.toml"
    build = ["cargo", "build", "--release", "--examples"]
    harness.output_of([*build, "--manifest-path", manifest, "--target-dir", harness.BUILD])
    n = scaled(options, KEYS)
    rayon: list[harness.Word] = [
        "env",
        f"RAYON_NUM_THREADS={options.cores}",
        harness.BUILD / "release/examples/rayon_sort",
    ]
    contestants: dict[str, Timed] = {
        "par_sort": partial(run_c, [*rayon, str(n), "stable"]),
        "par_sort_unstable": partial(run_c, [*rayon, str(n), "unstable"]),
    }
    for place in places(options):
        contestants[place] = timed(Spp(options.spp, PROGRAMS / "sort.scl", place, settings(n=n)), "median")
    return agree(race(f"Sorting {n:,} floats", contestants, options.rounds))


def stream(options: argparse.Namespace) -> bool:
    items = scaled(options, 10_000)
    runs = {
        place: Spp(options.spp, PROGRAMS / "stream.scl", place, settings(items=items))
        for place in places(options)
    }
    rows = [[place, f"{spp.peak_memory() / harness.MEGABYTE:.0f}"] for place, spp in runs.items()]
    harness.print_table(
        f"Peak resident memory of a pipe of {items:,} items of 1 MB", ["", "MB a process"], rows
    )
    return True


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__)
    harness.exit_with(partial(run_chosen, parser, [farm, pipe, quicksort, dealing, sort, stream]))
