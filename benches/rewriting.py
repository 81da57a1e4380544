#!/usr/bin/env python3
"""Times programs before and after `spp rewrite --auto` beside their predictions, and the listing of matches."""

import argparse
import json
import math
import statistics
import time
from pathlib import Path
from typing import Any

from harness import (
    BENCHES,
    BUILD,
    ROOT,
    Spp,
    argument_parser,
    exit_with,
    in_turn,
    output_of,
    paired_ratio,
    print_table,
    settings,
)

STREAM = ROOT / "examples/stream/stream.scl"
FORMS = ["sequential", "farm", "farm of pipes", "pipe of two farms", "pipe with one farm"]
LINES = 500


def rewrite(spp: Spp, *options: str | Path) -> dict[str, Any]:
    place = ["--place", spp.place] if spp.place else []
    return json.loads(output_of([spp.binary, "rewrite", spp.program, "--json", *place, *spp.options, *options]))


def searched(spp: Spp, name: str) -> tuple[Spp, dict[str, Any]]:
    """The best form of a program, and the account of the search."""
    best = BUILD / f"{name}.scl"
    return Spp(spp.binary, best, spp.place, spp.options), rewrite(spp, "--auto", "--out", best)


def compare(title: str, programs: dict[str, Spp], rounds: int) -> bool:
    """Each program as written and as rewritten. It says whether all gave the same outputs."""
    contestants, predicted = {}, {}
    for number, (name, spp) in enumerate(programs.items()):
        best, account = searched(spp, f"rewritten-{number}")
        contestants[name], predicted[name] = spp, account["original"]["run"]
        if account["applied"]:
            name = f"{name}, after {' and '.join(step['rule'] for step in account['applied'])}"
            contestants[name], predicted[name] = best, account["predicted"]["run"]
    outputs = [list(spp.run().outputs.values()) for spp in contestants.values()]
    runs = in_turn({name: spp.run for name, spp in contestants.items()}, rounds)
    times = {name: [run.run for run in own] for name, own in runs.items()}
    first = next(iter(times.values()))
    rows = [
        [name, f"{predicted[name] * 1e3:.0f}", f"{statistics.median(own) * 1e3:.0f}", paired_ratio(own, first)]
        for name, own in times.items()
    ]
    print_table(title, ["", "predicted ms", "measured ms", "ratio"], rows)
    return all(math.isclose(a, b) for own in outputs for a, b in zip(own, outputs[0], strict=True))


def channels() -> list[str]:
    """Independent computations of ten lines each."""
    lines = ["input n: int = 100_000;"]
    for k in range(LINES // 10):
        lines += [
            f"// Channel {k}.",
            f"skeleton scale{k}(xs: [f64], w: f64) -> [f64] {{",
            f"    map(xs, |x| w * x + {k}.5)",
            "}",
            f"let raw{k} = tabulate(n, |i| random({k}, i));",
            f"let energy{k} = map(scale{k}(raw{k}, 0.5), |v| v * v + 1.0);",
            f"let aligned{k} = rotate(rotate(energy{k}, {k + 1}), 3);",
            f"let sums{k} = scan(aligned{k}, 0.0, add);",
            f"output peak{k} = maximum(sums{k});",
            "",
        ]
    return ["law distributes(add, max);", *lines]


def chain() -> list[str]:
    """Each line needs the one before and holds a match, so that no excerpt is shorter than the program."""
    steps = [f"let x{k + 1} = map(x{k}, |v| 0.5 * v + {k});" for k in range(LINES - 2)]
    return ["let x0 = tabulate(100_000, |i| random(1, i));", *steps, f"output total = sum(x{LINES - 2});"]


def listing(arguments: argparse.Namespace) -> None:
    rows = []
    for name, lines in [("channels", channels()), ("chain", chain())]:
        program = BUILD / f"{name}.scl"
        program.write_text("\n".join(lines) + "\n", encoding="utf-8")
        seconds, priced = [], []
        for _ in range(arguments.rounds):
            started = time.perf_counter()
            matches = rewrite(Spp(arguments.spp, program, None, []))["matches"]
            seconds.append(time.perf_counter() - started)
            priced.append(sum(match["after"] is not None for match in matches))
        figures = [len(lines), len(matches), statistics.median_low(priced), f"{statistics.median(seconds):.2f}"]
        rows.append([name, *map(str, figures)])
    print_table("Listing matches", ["", "lines", "matches", "priced", "seconds"], rows)


def main() -> bool:
    parser = argument_parser(__doc__)
    parts = ["segments", "stream", "listing"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    arguments = parser.parse_args()
    BUILD.mkdir(parents=True, exist_ok=True)
    place, agreed = f"cpu:{arguments.cores}", True
    if "segments" in arguments.only:
        segments = Spp(arguments.spp, BENCHES / "programs/segment_sum.scl", place, [])
        agreed &= compare(f"Segment sums on {place}", {"as written": segments}, arguments.rounds)
    if "stream" in arguments.only:
        forms = {name: Spp(arguments.spp, STREAM, place, settings(form=k)) for k, name in enumerate(FORMS, 1)}
        agreed &= compare(f"A stream on {place}", forms, arguments.rounds)
    if "listing" in arguments.only:
        listing(arguments)
    return agreed


if __name__ == "__main__":
    exit_with(main)
