#!/usr/bin/env python3
"""Programs on a device beside the same on threads: their times, and what crosses the bus or stays on the CPU.

Where CuPy is installed, and NAME.py beside NAME.scl defines `with_numpy(n)`, that is raced too, with CuPy in NumPy's place.
Each time is a median of three runs in one process.
"""

import importlib
import importlib.util
import json
import math
import re
import runpy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import harness

REPEAT = 3


class CuPy:
    """Its functions also take the small tables that a program keeps in NumPy's arrays or in lists."""

    def __getattr__(self, name: str) -> Any:
        cupy = importlib.import_module("cupy")
        found = getattr(cupy, name)
        if name in ("outer", "tensordot"):
            return lambda table, *rest: found(cupy.asarray(table), *rest)
        return found


def peer_of(program: Path) -> Callable[[], tuple[float, float]] | None:
    """It gives the seconds and the checksum."""
    script, size = program.with_suffix(".py"), re.search(r"input n: int = ([\d_]+);", program.read_text())
    if not (size and script.exists() and importlib.util.find_spec("cupy")):
        return None
    if (work := runpy.run_path(str(script)).get("with_numpy")) is None:
        return None
    work.__globals__["np"] = CuPy()

    def once() -> tuple[float, float]:
        started = time.perf_counter()
        checksum = float(work(int(size[1])))
        return time.perf_counter() - started, checksum

    once()
    return lambda: sorted(once() for _ in range(REPEAT))[REPEAT // 2]


def by_spp(spp: Path, program: Path, place: str, steps: list[dict[str, Any]]) -> tuple[float, float]:
    """Leaves the steps that ran in `steps`."""
    result = json.loads(harness.output_of([spp, "run", program, "--place", place, "--json", f"--repeat={REPEAT}"]))
    run = next(candidate for candidate in result["candidates"] if candidate.get("measured"))
    steps[:] = [step for step in run["steps"] if "measured" in step]
    return run["measured"]["prepare"] + run["measured"]["run"], result["outputs"].get("checksum", 0.0)


def main() -> bool:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("programs", nargs="+", type=Path)
    options, agreed, gains = parser.parse_args(), True, []
    row = "{:14} {:>11} {:>17} {:>14} {:>10} {:>8} {:>10}".format
    print(row("program", "device, ms", "threads / device", "CuPy / device", "transfers", "MB", "CPU calls"))
    for program in options.programs:
        steps: list[dict[str, Any]] = []
        contestants: dict[str, Callable[[], tuple[float, float]]] = {
            "device": partial(by_spp, options.spp, program, "opencl", steps),
            "threads": partial(by_spp, options.spp, program, "cpu", []),
        }
        if peer := peer_of(program):
            contestants["CuPy"] = peer
        runs = harness.in_turn(contestants, options.rounds)
        device = runs.pop("device")
        agreed &= all(math.isclose(own[0][1], device[0][1], rel_tol=1e-6) for own in runs.values())
        ratios = {name: median(a / b for (a, _), (b, _) in zip(own, device, strict=True)) for name, own in runs.items()}
        gains += [ratios["CuPy"]] if peer else []
        moves = [step for step in steps if step["kind"] == "transfer"]
        cells = [
            f"{1e3 * median(seconds for seconds, _ in device):.2f}",
            f"{ratios['threads']:.2f}",
            f"{ratios['CuPy']:.2f}" if peer else "",
            sum(move["calls"] for move in moves),
            f"{sum(move['bytes'] for move in moves) / 1e6:.2f}",
            sum(step["calls"] for step in steps if (step["kind"], step["unit"]) == ("kernel", "cpu")),
        ]
        print(row(program.stem, *cells), flush=True)
    if gains:
        print(f"CuPy takes {geometric_mean(gains):.2f} times as long as the device, in the geometric mean of {len(gains)}.")
    return agreed


if __name__ == "__main__":
    harness.exit_with(main)
