#!/usr/bin/env python3
"""Times `fft` beside `scipy.fft` on as many threads, and CG on a complex system beside a real one."""

import argparse
import math
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.fft

import harness
from harness import Spp
from programs import Timed, race

SHAPES = [(1 << 20,), (256, 256, 256), (1_000_000,), (100_003,), (1_000_003,)]
# Both systems within a cache of 32 MiB, only the real one, and neither.
SIDES = [32, 64, 96]
TRANSFORM = """use fourier;
input cells: [complex] = tabulate({cells}, |i| complex(i % 11, i % 7));
output result = re(fft(reshape(cells, {shape}))[{fifth}]);
"""
CG = """use linalg; use solvers;
input A: matrix<{number}> = {{
    let value = |i, e| if e.col == i {{ 6.0 }} else {{ {coupling} }};
    #{{ rows: imap(poisson3d({side}).rows, |i, row| map(row, |e| #{{ col: e.col, val: value(i, e) }})), cols: {side} ** 3 }}
}};
input b: [{number}] = tabulate(A.cols, |i| random(1, i));
output result = cg(A, b, 0.0, 200).iterations;
"""


def of_spp(options: argparse.Namespace, program: Path, text: str) -> Timed:
    program.write_text(text)

    def once() -> tuple[float, float]:
        run = Spp(options.spp, program, "cpu", []).run(repeat=3)
        return run.run, float(run.outputs["result"])

    return once


def of_scipy(shape: tuple[int, ...]) -> Timed:
    counts = np.arange(math.prod(shape))
    cells = (counts % 11 + 1j * (counts % 7)).reshape(shape)

    def transform() -> tuple[float, float]:
        start = time.perf_counter()
        result = scipy.fft.fftn(cells, workers=len(os.sched_getaffinity(0)))
        return time.perf_counter() - start, result.flat[5].real

    return lambda: sorted(transform() for _ in range(3))[1]


def main() -> bool:
    options = harness.argument_parser(__doc__).parse_args()
    agreements = []
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            fifth = ", ".join(["0"] * (len(shape) - 1) + ["5"])
            text = TRANSFORM.format(cells=math.prod(shape), shape=shape, fifth=fifth)
            contestants = {"SciPy": of_scipy(shape), "spp": of_spp(options, Path(folder, "fft.scl"), text)}
            theirs, ours = race(f"An FFT of {shape}", contestants, options.rounds)
            agreements.append(abs(theirs - ours) <= 1e-12 * math.prod(shape))
        couplings = {
            "f64": "-1.0 + 0.01 * random(1, i + e.col)",
            "complex": "complex(-0.8 + 0.01 * random(1, i + e.col), 0.6 * sign(e.col - i))",
        }
        for side in SIDES:
            texts = {number: CG.format(number=number, coupling=own, side=side) for number, own in couplings.items()}
            contestants = {name: of_spp(options, Path(folder, f"{name}.scl"), text) for name, text in texts.items()}
            agreements.append(race(f"200 iterations of CG on {side}³", contestants, options.rounds) == [200, 200])
    return all(agreements)


if __name__ == "__main__":
    harness.exit_with(main)
