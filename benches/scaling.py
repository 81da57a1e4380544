#!/usr/bin/env python3
"""How the time and memory of compiling grow with a program's size: python3 benches/scaling.py target/release/spp"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

HEAD = "input n: int = 100_000;\nlet x = tabulate(n, |i| random(1, i));\nlet s = x[0];\n"
TAIL = "output total = sum(x) + s;\n"

# Line number k of each kind of program.
LINES: dict[str, Callable[[int], str]] = {
    "scalars": lambda k: f"let s = sin(s) + {k}.5;",
    "branches": lambda k: f"if s > {k}.5 {{ s = cos(s); }} else {{ s += 1.0; }}",
    "maps": lambda k: f"let x = map(x, |v| sin(v) + {k}.5);",
    "reductions": lambda k: f"s += sum(map(x, |v| sin(v + {k}.5)));",
    "dependent passes": lambda k: f"let x = x * (1.0 / (sum(x) + {k}.5));",
    "stencils": lambda k: f"let x = stencil(x, 1, |i| x[i - 1] + {k}.5 * x[i + 1]);",
    "loops": lambda k: f"for t in 0..3 {{ x = x * s + {k}.5; }}",
    "updates": lambda k: f"x[{k}] += s;",
    "outputs": lambda k: f"output o{k} = x[{k}];",
    "skeletons": lambda k: f"skeleton f{k}(v: f64) -> f64 {{ sin(v) + {k}.5 }} s = f{k}(s);",
    "kernels": lambda k: f"kernel f{k}(v: f64) -> f64 {{ sin(v) + {k}.5 }} s = f{k}(s);",
}
COMMANDS = {
    "check": ["check"],
    "compile": ["explain", "--emit", "c"],
    "predict": ["predict", "--machine", "workstation"],
}


def cost(command: list[str]) -> tuple[float, float]:
    """Its processor seconds, and its peak in MB."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spp")
    parser.add_argument("--lines", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--kinds", nargs="+", choices=LINES, default=list(LINES))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "main.scl")
        for kind in options.kinds:
            for name in options.commands:
                row = f"{kind:<17}{name:<8}"
                for lines in options.lines:
                    file.write_text(HEAD + "".join(LINES[kind](k) + "\n" for k in range(lines)) + TAIL)
                    seconds, peak = cost([options.spp, *COMMANDS[name], str(file)])
                    row += f"{lines:>8} lines {seconds:6.3f} s {peak:5.0f} MB"
                print(row, flush=True)


if __name__ == "__main__":
    main()
