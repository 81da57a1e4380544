#!/usr/bin/env python3
"""Large jobs: the memory and the messages of a rank, a shuffled mesh, a graph under --memory, and the cost of a checkpoint. It writes about 3 GB."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CG, HEAT = (str(ROOT / f"examples/{name}/{name}.scl") for name in ("cg", "heat"))
MATRIX = "use linalg; output A = poisson3d(180);"
GRAPH = """use linalg; let n = 1000000;
output G = #{ cols: n, rows: tabulate(n, |v| tabulate(64, |k| #{ col: (v * 7 + k * 15619) % n, val: 1.0 + (v + k) % 9 })) };"""
SHUFFLED = """use linalg; let P = MESH; let order = sort_by(iota(P.cols), |i| random(1, i));
let places = scatter(fill(P.cols, 0), order, iota(P.cols), max);
output A = #{ cols: P.cols, rows: map(order, |i| map(P.rows[i], |e| #{ col: places[e.col], val: e.val })) };"""
SEARCHES = {"bfs": "bfs(G, 0)", "sssp": "sssp(G, 0)", "components": "components(G)", "pagerank": "pagerank(G, 0.85, 10)"}
ELEMENTS, TRIPS = 50_000_000, 6
LOOP = f"""let u = tabulate({ELEMENTS}, |i| 1.0 * i);
for t in 0..{TRIPS} {{ let m = sum(u) / len(u); u = map(u, |x| 0.5 * (x + m)); }}
output total = sum(u);"""


def family(pid: int) -> list[int]:
    children = (int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split())
    return [pid, *(own for child in children for own in family(child))]


def watched(command: list[str], file: str, field: str) -> tuple[float, dict[int, float]]:
    """The seconds, and the most MB that each process had in the lines of a file in /proc that start with `field`."""
    started, peaks = time.perf_counter(), dict[int, float]()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                for pid in family(process.pid):
                    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
                    kib = sum(int(line.split()[1]) for line in lines if line.startswith(field))
                    peaks[pid] = max(peaks.get(pid, 0), kib * 1024 / 1e6)
            except OSError:
                pass  # A process has just ended.
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - started, peaks


def program(text: str) -> str:
    Path("main.scl").write_text(text)
    return "main.scl"


def made(spp: str, text: str, name: str) -> float:
    """Saves an output, and gives the MB of its file."""
    subprocess.run([spp, "run", program(text), "--place", "cpu", "--save", f"{name}={name}.npz"], check=True, capture_output=True)
    return os.path.getsize(f"{name}.npz") / 1e6


def ranks(spp: str, _rounds: int) -> None:
    size = made(spp, MATRIX, "A")
    for count in (4, 16):
        command = [spp, "run", CG, "--load", "A=A.npz", "--set", "limit=30", "--place", f"{count}xcpu:1"]
        peaks = list(watched(command, "smaps_rollup", "Private_")[1].values())
        print(f"CG on {size:.0f} MB, {count} ranks: {max(peaks[1:]):.0f} MB private in a rank, {peaks[0]:.0f} in the reader")


def saving(spp: str, _rounds: int) -> None:
    command = [spp, "run", program(f"output x = tabulate({ELEMENTS}, |i| 0.5 * i);"), "--save", "x=x.npy", "--place", "8xcpu:1"]
    peaks = watched(command, "smaps_rollup", "Anonymous")[1].values()
    print(f"saving {8 * ELEMENTS / 1e6:.0f} MB from 8 ranks: {max(peaks):.0f} MB of anonymous memory in a process")


def messages(spp: str, _rounds: int) -> None:
    counter = os.path.abspath("counter.so")
    subprocess.run(["mpicc", "-O2", "-shared", "-fPIC", ROOT / "benches/peers/count_messages.c", "-o", counter], check=True)
    jobs = {"CG": [CG, "--set", "A=poisson2d(512)", "--set", "limit=50"], "heat": [HEAT, "--set", "n=1024", "--set", "steps=50"]}
    for name, job in jobs.items():
        subprocess.run([spp, "run", *job, "--place", "2xcpu:1"], check=True, capture_output=True)
        for count in (4, 16, 64):
            launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(count), "-x", f"LD_PRELOAD={counter}"]
            said = subprocess.run([*launcher, spp, "run", *job, "--place", "cpu:1"], check=True, capture_output=True, text=True).stderr
            counts = [[int(word) for word in line.split()[1:]] for line in said.splitlines() if line.startswith("counted ")]
            calls, moved, heap = map(max, zip(*counts, strict=True))
            print(f"{name} on {len(counts)} ranks, at most: {calls} messages, {moved / 1e3:.0f} kB, {heap / 1e3:.0f} kB of heap")


def mesh(spp: str, rounds: int) -> None:
    def run(text: str, place: str) -> tuple[float, float]:
        made(spp, text, "A")
        command = [spp, "run", CG, "--load", "A=A.npz", "--place", place, "--json"]
        runs = [json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["candidates"][0] for _ in range(rounds)]
        seconds = statistics.median(own["measured"]["prepare"] + own["measured"]["run"] for own in runs)
        return seconds, sum(step["bytes"] for step in runs[0]["steps"] if step["kind"] == "exchange") / 1e6

    for matrix in ("poisson2d(500)", "poisson3d(64)"):
        for place in ("cpu", "8xcpu:1"):
            natural, shuffled = run(f"use linalg; output A = {matrix};", place), run(SHUFFLED.replace("MESH", matrix), place)
            print(f"CG on {matrix}, {place}: {natural[0]:.2f} s and {natural[1]:.0f} MB; shuffled, {shuffled[0]:.2f} s and {shuffled[1]:.0f} MB")


def graph(spp: str, rounds: int) -> None:
    made(spp, GRAPH, "G")
    for name, call in SEARCHES.items():
        text = f"use linalg; use graphs; input G: sparse; output found = sum({call});"
        free = [spp, "run", program(text), "--load", "G=G.npz", "--place", "cpu"]
        runs = [[watched(command, "status", "VmHWM") for command in (free, [*free, "--memory", "256M"])] for _ in range(rounds + 1)][1:]
        ratio = statistics.median(within[0] / whole[0] for whole, within in runs)
        whole, within = (max(max(run[k][1].values()) for run in runs) for k in (0, 1))
        print(f"{name}: {whole:.0f} MB without a limit, {within:.0f} MB with one of 268, in {ratio:.2f} times the time")


def checkpoint(spp: str, rounds: int) -> None:
    def run(*options: str) -> float:
        result = subprocess.run([spp, "run", program(LOOP), "--place", "cpu", "--json", *options], check=True, capture_output=True)
        return float(json.loads(result.stdout)["wall"])

    def plain(data: bytes) -> float:
        started = time.perf_counter()
        for _ in range(TRIPS):
            with open("draft", "wb") as file:
                file.write(data)
                os.fsync(file.fileno())
            os.rename("draft", "plain")
        return time.perf_counter() - started

    data = os.urandom(8 * ELEMENTS)
    run()
    ratios = [(run("--checkpoint", "state", "--every", "0") - run()) / plain(data) for _ in range(rounds)]
    print(f"checkpoints of {len(data) / 1e6:.0f} MB: {statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f}) times plain writes")


def main() -> None:
    parts = {part.__name__: part for part in (ranks, saving, messages, mesh, graph, checkpoint)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spp", type=os.path.abspath)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.only:
            parts[name](options.spp, options.rounds)


if __name__ == "__main__":
    main()
