"""How long a first run compiles for, and how long a later command takes, beside a bare SimPy event loop.

It has a cache of its own, and leaves yours alone.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import loky

from benchmarks.timers import events_per_second

MOST_EVENTS_COMPILING, MOST_EVENTS_LATER = 35e6, 2.5e6
FIRST_RUN = """
import warpsim
from tests.recorded_ptx import launch, small_case

warpsim.run("h100_f16_4096", timing="fast", values=None)
warpsim.run({"gpu": "h100", "problem": {"m": 256, "n": 256, "k": 256}})
for name in KERNELS:
    launch(small_case(name))
"""
KERNELS = "softmax_rows", "mma_pipelined", "triton_matmul_f16_sm90"
LATER_RUN = ["-m", "warpsim", "run", "h100_f16_4096", "--values", "none", "--timing", "fast", "--json"]


class Times(NamedTuple):
    wall: float
    processor: float
    """Of all its processes."""


def timed(*arguments: str) -> Times:
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return Times(time.perf_counter() - start, used)


def report(name: str, times: Times, rate: float) -> None:
    events = times.wall * rate / 1e6
    print(f"{name}: {times.wall:.2f} s, or {events:.2f} million events ({times.processor:.2f} s of processor time)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(NUMBA_CACHE_DIR=folder)
        before = events_per_second()
        first = timed("-c", f"KERNELS = {KERNELS}{FIRST_RUN}")
        rate = (before + events_per_second()) / 2
        later = min(timed(*LATER_RUN) for _ in range(repeats))
    print(f"On the clock, with {loky.cpu_count()} cores, beside {rate / 1e6:.2f} million bare SimPy events a second:")
    report("  first run", first, rate)
    report("  later run", later, rate)
    sys.exit(first.wall * rate > MOST_EVENTS_COMPILING or later.wall * rate > MOST_EVENTS_LATER)


if __name__ == "__main__":
    main()
