"""What the benchmarks share: running spp and the C peers, paired timing, and tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

BENCHES = Path(__file__).resolve().parent
ROOT = BENCHES.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
BUILD = TARGET / "benches"
CG = ROOT / "examples/cg/cg.scl"
MEGABYTE = 1e6

# Ranks stay on this machine.
ENVIRONMENT = {
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

Word = str | Path
T = TypeVar("T")


class CommandError(Exception):
    """A command could not be started, or failed."""


@dataclass(frozen=True)
class Run:
    """What `spp run --json` reported about the placement that it ran. Times are seconds."""

    outputs: dict[str, Any]
    wall: float
    startup: float
    prepare: float
    run: float
    kernel_bytes: int
    by_line: Mapping[int, float]


@dataclass(frozen=True)
class Spp:
    """One program with its options, on one placement."""

    binary: Path
    program: Path
    place: str | None
    options: Sequence[str]

    def run(self, repeat: int = 1) -> Run:
        result = json.loads(output_of([*self._command(), "--repeat", str(repeat)]))
        chosen = next(c for c in result["candidates"] if c["place"] == result["chosen"])
        kernel_bytes = sum(step["bytes"] for step in chosen["steps"] if step["kind"] == "kernel")
        times = {"wall": result["wall"], **chosen["measured"]}
        by_line: dict[int, float] = defaultdict(float)
        for step in chosen["steps"]:
            by_line[step["line"]] += step.get("measured") or 0.0
        return Run(result["outputs"], kernel_bytes=kernel_bytes, by_line=by_line, **times)

    def peak_memory(self) -> int:
        """The most resident bytes of any one process, in a run that has nothing left to compile."""
        self.run()
        return int(output_of([build("peak_memory"), *self._command()]).split()[-1])

    def _command(self) -> list[Word]:
        place = ["--place", self.place] if self.place else []
        return [self.binary, "run", self.program, "--json", *place, *self.options]


def settings(**inputs: object) -> list[str]:
    return [f"--set={name}={value}" for name, value in inputs.items()]


def output_of(command: Sequence[Word], environment: Mapping[str, str] | None = None) -> str:
    variables = {**ENVIRONMENT, **(environment or {}), **os.environ}
    try:
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    except OSError as error:
        raise CommandError(f"cannot start {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise CommandError(f"{Path(command[0]).name} failed: {done.stderr.strip()}")
    return done.stdout


def build(name: str, flags: Sequence[str] = (), compiler: str | None = None) -> Path:
    """Compiles `peers/NAME.c` with the optimisations that spp gives its own C."""
    BUILD.mkdir(parents=True, exist_ok=True)
    words = (compiler or os.environ.get("CC") or "cc").split()
    source, binary = BENCHES / "peers" / f"{name}.c", BUILD / name
    output_of([*words, "-O3", "-march=native", source, "-o", binary, *flags, "-lm"])
    return binary


def mpirun(ranks: int) -> list[Word]:
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated", "-np", str(ranks)]


def in_turn(contestants: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Runs each once per round, so that a slow spell of the machine hits all alike."""
    results: dict[str, list[T]] = {name: [] for name in contestants}
    for number in range(rounds):
        for name in reversed(results) if number % 2 else results:
            results[name].append(contestants[name]())
    return results


def paired_ratio(times: Sequence[float], baseline: Sequence[float]) -> str:
    """The median of the rounds' ratios, and their range."""
    ratios = [time / base for time, base in zip(times, baseline, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n{title}")
    for row in [header, *rows]:
        cells = [cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True)]
        print("  ".join(["", row[0].ljust(widths[0]), *cells]).rstrip(), flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--spp", type=Path, default=TARGET / "release/spp", help="the binary (%(default)s)")
    parser.add_argument("--rounds", type=positive, default=5, help="runs of each contestant (%(default)s)")
    parser.add_argument("--cores", type=positive, default=2, help="threads or ranks (%(default)s)")
    return parser


def exit_with(main: Callable[[], bool]) -> None:
    """`main` says whether the contestants' results agreed."""
    try:
        agreed = main()
    except CommandError as error:
        sys.exit(str(error))
    if not agreed:
        sys.exit("some results differ, so those times are not comparable")
