"""The package is a good guest in the caller's process."""
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
import spp

TOTAL = spp.compile("input xs: [f64]; output total = sum(xs);")


def total(program, n):
    return program(xs=np.ones(n))["total"]


def inherited_total(n):
    return total(TOTAL, n)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_children_run_programs_of_their_parent(start):
    assert inherited_total(300_000) == 300_000
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert pool.apply_async(inherited_total, [200_000]).get(120) == 200_000
        assert pool.apply_async(total, [TOTAL.on("cpu:1"), 5]).get(120) == 5


def test_signals_and_affinity_stay_as_they_were():
    script = """if True:
        import os, re, spp
        program = spp.compile("input n: int; output total = sum(tabulate(n, |i| i / n));")
        # The C library takes signals above 31 for its threads.
        state = lambda: (os.sched_getaffinity(0), int(re.search(r"SigCgt:\\s*(\\w+)", open("/proc/self/status").read())[1], 16) % 2**31)
        before = state()
        program(n=10**6), program.on("opencl")(n=10**6)
        assert state() == before
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("work", [
    "let xs = fill(100_000, 1.0); for k in 0..trips { xs = sin(xs) + 0.5; } output last = xs[0];",
    "let x = 1.0; for k in 0..trips { x = sin(x) + 0.5; } output last = x;",
    "let (x, k) = (1.0, 0); while k != trips { (x, k) = (sin(x) + 0.5, k + 1); } output last = x;",
])
def test_ctrl_c_ends_the_work_and_not_only_the_call(work):
    program = spp.compile("input trips: int; " + work)
    program(trips=1)
    threads = len(os.listdir("/proc/self/task"))
    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        program(trips=10**15)
    timer.join()
    deadline = time.monotonic() + 60
    while len(os.listdir("/proc/self/task")) >= threads:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert program(trips=0)["last"] == 1.0


def test_lines_go_to_pythons_standard_error(capsys):
    spp.compile('print("seen", 3);')()
    assert capsys.readouterr().err == "seen 3\n"


def test_ranks_take_arguments_and_give_outputs():
    program = spp.compile("input rows: [[f64]]; input k: int; output sums = map(rows, sum); output last = sums[k];").on("2xcpu:1")
    np.testing.assert_equal(program(rows=[[1, 2], [], [4]], k=2), {"sums": [3, 0, 4], "last": 4})
    with pytest.raises(spp.Error, match="77"):
        program(rows=[[1]], k=77)


def test_the_command_comes_with_it(tmp_path):
    (tmp_path / "a.scl").write_text("output n = sum(iota(5));")
    command = [Path(sys.executable).with_name("spp"), "run", tmp_path / "a.scl", "--place", "2xcpu:1"]
    assert subprocess.check_output(command, text=True) == "n = 10\n"
    assert spp.load(tmp_path / "a.scl")() == {"n": 10}


def test_the_notebook_runs_and_draws():
    notebook = nbformat.read(Path(__file__).parents[2] / "docs" / "python.ipynb", 4)
    nbclient.NotebookClient(notebook).execute()
    pages = [output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("<table" in page and "<svg" in page for page in pages) == 2
