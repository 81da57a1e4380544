#!/usr/bin/env python3
"""Checks that programs other than CG get no worse from spp.

kernels     compiled Rhai kernels beside the same loops in C
updates     whether single-element updates take linear time
products    a user's min-plus product and PageRank beside the library's spmv
overhead    what spp adds to a warm run on the CPU
ranks       whether memory per rank falls with the number of ranks
"""

import argparse
import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median

import harness
from harness import Run, Spp, settings

PROGRAMS = harness.BENCHES / "programs"

# Seconds, and the output called `result`.
Timing = tuple[float, float]
Timed = Callable[[], Timing]
# It says whether the results agreed.
Benchmark = Callable[[argparse.Namespace], bool]


def warm(spp: Spp) -> Timed:
    def timed() -> Timing:
        run = spp.run()
        return run.run, float(run.outputs["result"])

    timed()
    return timed


def run_c(command: Sequence[harness.Word]) -> Timing:
    seconds, result = json.loads(harness.output_of(command))
    return seconds, result


def race(title: str, contestants: Mapping[str, Timed], rounds: int) -> list[float]:
    """Prints each one's time against that of the first, and gives their results."""
    timings = harness.in_turn(contestants, rounds)
    times = {name: [seconds for seconds, _ in runs] for name, runs in timings.items()}
    first = next(iter(times))
    rows = [
        [
            name,
            f"{median(own) * 1e3:.2f}",
            harness.paired_ratio(own, times[first]),
            f"{timings[name][0][1]:.10g}",
        ]
        for name, own in times.items()
    ]
    harness.print_table(title, ["", "ms", f"time / {first}", "result"], rows)
    return [runs[0][1] for runs in timings.values()]


def scaled(options: argparse.Namespace, size: int, dimensions: int = 1) -> int:
    return max(2, round(size * float(options.scale) ** (1 / dimensions)))


def kernels(options: argparse.Namespace) -> bool:
    binary = harness.build("loops")
    sizes = {"escape": scaled(options, 1000, 2), "recurrence": scaled(options, 100_000)}
    agreed = True
    for name, n in sizes.items():
        spp = Spp(options.spp, PROGRAMS / f"{name}.scl", "cpu:1", settings(n=n))
        contestants: dict[str, Timed] = {"C": partial(run_c, [binary, name, str(n)]), "spp": warm(spp)}
        # A multiply-add that only one side fuses can change the fate of a point near the boundary.
        agreed &= math.isclose(*race(f"{name}, n = {n:,}", contestants, options.rounds), rel_tol=1e-3)
    return agreed


def updates(options: argparse.Namespace) -> bool:
    sizes = [scaled(options, 1_000_000) * factor for factor in (1, 2, 4)]
    program, place = PROGRAMS / "updates.scl", f"cpu:{options.cores}"
    contestants = {f"{n:,}": warm(Spp(options.spp, program, place, settings(n=n))) for n in sizes}
    return race("Updates of one element each: linear time is 1, 2, 4", contestants, options.rounds) == sizes


def products(options: argparse.Namespace) -> bool:
    matrix, place = f"poisson3d({scaled(options, 64, 3)})", f"cpu:{options.cores}"
    contestants = {
        name: warm(Spp(options.spp, PROGRAMS / f"{name}.scl", place, settings(A=matrix, steps=200)))
        for name in ("spmv", "min_plus", "pagerank")
    }
    *_, total_rank = race(f"200 products with {matrix} on {place}", contestants, options.rounds)
    return math.isclose(total_rank, 1.0)


def overhead(options: argparse.Namespace) -> bool:
    def beyond_phases(spp: Spp) -> tuple[float, Run]:
        start = time.perf_counter()
        run = spp.run()
        return time.perf_counter() - start - run.startup - run.prepare - run.run, run

    rows = []
    matrix = f"poisson3d({scaled(options, 32, 3)})"
    for place in (f"cpu:{options.cores}", None):
        spp = Spp(options.spp, harness.CG, place, settings(A=matrix))
        spp.run()
        own, runs = zip(*(beyond_phases(spp) for _ in range(options.rounds)), strict=True)
        columns = [[run.startup for run in runs], [run.prepare + run.run for run in runs], own]
        rows.append([place or "placed by spp", *(f"{median(times) * 1e3:.1f}" for times in columns)])
    harness.print_table(
        f"The whole command on {matrix}, in ms", ["", "startup", "prepare, run", "the rest"], rows
    )
    return True


def ranks(options: argparse.Namespace) -> bool:
    def peak(count: int, side: int) -> float:
        inputs = settings(A=f"poisson3d({side})", tol=0, limit=5)
        return Spp(options.spp, harness.CG, f"{count}xcpu:1", inputs).peak_memory() / harness.MEGABYTE

    side = scaled(options, 128, 3)
    peaks = {count: (peak(count, side), peak(count, 2)) for count in (1, 2, 4)}
    rows = [[str(count), f"{full:.1f}", f"{full - idle:.1f}"] for count, (full, idle) in peaks.items()]
    title = f"Peak resident memory of the largest rank on poisson3d({side})"
    harness.print_table(title, ["ranks", "MB", "above a tiny problem"], rows)
    return True


def run_chosen(parser: argparse.ArgumentParser, functions: Sequence[Benchmark]) -> bool:
    """Runs the benchmarks that the command line names."""
    benchmarks = {function.__name__: function for function in functions}
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks), help="(all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the work (%(default)s)")
    options = parser.parse_args()
    agreed = [benchmarks[name](options) for name in options.only]
    return all(agreed)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__)
    harness.exit_with(partial(run_chosen, parser, [kernels, updates, products, overhead, ranks]))
