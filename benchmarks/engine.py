"""The engine's speed, on the clock and beside a bare SimPy event loop. Its memory is read from Linux's /proc."""

import argparse
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import warpsim
from benchmarks.timers import EVENTS, bare_events, seconds

LEAST_INSTRUCTIONS_PER_EVENT = 20
MOST_TIME_FOR_TEN_TIMES_THE_WORK = 12
KERNELS = {
    "multistage": {"op": "mma", "threadblock": [128, 128, 32], "warp": [64, 64, 32], "stages": 4},
    "two-stage": {"op": "mma", "threadblock": [128, 128, 32], "warp": [64, 64, 32], "stages": 2},
    "WMMA": {"op": "wmma"},
    "wgmma": {"op": "wgmma"},
}


def gemm(kernel: dict[str, Any], timing: Any, side: int, k: int) -> Callable[[], warpsim.Result]:
    """The whole call, with building the program."""
    scenario = {"gpu": "h100", "problem": {"m": side, "n": side, "k": k}, "kernel": kernel}
    return lambda: warpsim.run(scenario, values=None, timing=timing)


def beside_peer(work: Callable[[], object], repeats: int) -> tuple[float, float]:
    """Its median seconds, and those as a multiple of the bare events'. They alternate, as a host's speed drifts."""
    times = [(seconds(bare_events), seconds(work)) for _ in range(repeats)]
    return median(ours for _, ours in times), median(ours / bare for bare, ours in times)


def peak_megabytes(*arguments: Any) -> float:
    """Resident, in a new process that runs `gemm(*arguments)`."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_run_for_peak, *arguments).result()


def _run_for_peak(*arguments: Any) -> float:
    gemm(*arguments)()
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    headline = KERNELS["multistage"]
    gemm(headline, "fast", 256, 256)()
    print(f"At 4096 cubed, beside {EVENTS} bare SimPy events:")
    holds = True
    for name, kernel in KERNELS.items():
        instructions = gemm(kernel, "detailed", 4096, 4096)().metrics["smsp__inst_executed.sum"]
        detailed, detailed_ratio = beside_peer(gemm(kernel, "detailed", 4096, 4096), 3)
        fast, fast_ratio = beside_peer(gemm(kernel, "fast", 4096, 4096), 15)
        per_event = instructions / detailed_ratio / EVENTS
        print(
            f"  {name:12} detailed {detailed:5.1f} s, {instructions / detailed / 1e6:4.1f} M instructions/s, "
            f"{per_event:4.1f} an event; fast {fast:.2f} s, {fast_ratio:.2f} of the bare events"
        )
        holds &= kernel is not headline or (per_event >= LEAST_INSTRUCTIONS_PER_EVENT and fast_ratio <= 1)
    print("\nWith ten times the work:")
    for timing in "detailed", "fast":
        runs = [(headline, timing, 4096, k) for k in (1024, 10240)]
        short, long = (seconds(gemm(*run)) for run in runs)
        memory = " to ".join(f"{peak_megabytes(*run):.0f}" for run in runs)
        print(f"  {timing:12} {long / short:4.1f} times the time; {memory} MB")
        holds &= long / short <= MOST_TIME_FOR_TEN_TIMES_THE_WORK
    print(f"\nFast at 65536 cubed: {seconds(gemm(headline, 'fast', 65536, 65536)):.2f} s")
    sys.exit(not holds)


if __name__ == "__main__":
    main()
