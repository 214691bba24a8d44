"""A plan of parts that only leave a note of having run."""

import os
import subprocess
import sys

import loky
import pytest

from tests.jit.conftest import CHECKOUT

PLAN = """
import os
from functools import partial
from pathlib import Path
from warpsim.jit.first_run import Part

def note(name):
    if name == "broken":
        raise RuntimeError
    with open("notes", "a") as notes:
        print(name, os.getpid(), file=notes)

PARTS = [Part(partial(note, name), 1, is_usual=name != "rare") for name in os.environ["PARTS"].split()]
"""
RUN = """
import os, sys
sys.path.append(os.getcwd())
from warpsim.jit.first_run import compile_all, plan
plan("toy.plan")
compile_all("target")
print(os.getpid())
"""


@pytest.fixture
def start(toy):
    (toy.package / "plan.py").write_text(PLAN)

    def started(parts, **changes):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(toy.cache), "PYTHONPATH": str(CHECKOUT), "PARTS": parts}
        environment |= changes
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-B", "-c", RUN], cwd=toy.root, env=environment, **pipes)

    return started


def test_runs_that_start_together_have_each_part_compiled_once_by_a_worker(toy, start):
    runs = [process.communicate() for process in [start("a b c") for _ in range(2)]]
    names, workers = zip(*map(str.split, (toy.root / "notes").read_text().splitlines()), strict=True)
    assert sorted(names) == ["a", "b", "c"]
    assert {pid.strip() for pid, _ in runs}.isdisjoint(workers)
    assert sorted(said[:9] for _, said in runs) == ["", "Compiling"]


@pytest.mark.parametrize(("cores", "compiled"), [(1, ["a"]), (2, ["a", "rare"])])
def test_a_part_that_is_seldom_needed_takes_only_an_idle_core(toy, start, cores, compiled):
    if loky.cpu_count() < cores:
        pytest.skip("this machine has too few cores")
    start("a rare", LOKY_MAX_CPU_COUNT=str(cores)).communicate()
    assert sorted((toy.root / "notes").read_text().split()[::2]) == compiled


def test_a_run_goes_on_when_its_workers_fail(start):
    process = start("broken broken broken")
    _, said = process.communicate()
    assert (process.returncode, said.count("\n")) == (0, 1)
