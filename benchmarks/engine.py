"""The engine's speed, beside a bare SimPy event loop on the same core. Its memory is read from Linux's /proc."""

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import simpy

import warpsim

EVENTS = 200_000
LEAST_INSTRUCTIONS_PER_EVENT = 14
MOST_TIME_FOR_TEN_TIMES_THE_WORK = 12
KERNELS = {
    "multistage": {"op": "mma", "threadblock": [128, 128, 32], "warp": [64, 64, 32], "stages": 4},
    "two-stage": {"op": "mma", "threadblock": [128, 128, 32], "warp": [64, 64, 32], "stages": 2},
    "WMMA": {"op": "wmma"},
    "wgmma": {"op": "wgmma"},
}


def bare_events() -> None:
    def ticks(env: simpy.Environment) -> Iterator[simpy.Event]:
        for _ in range(EVENTS):
            yield env.timeout(1)

    env = simpy.Environment()
    env.run(env.process(ticks(env)))


def gemm(kernel: dict[str, Any], timing: Any, side: int, k: int) -> Callable[[], warpsim.Result]:
    """The whole call, with building the program."""
    scenario = {"gpu": "h100", "problem": {"m": side, "n": side, "k": k}, "kernel": kernel}
    return lambda: warpsim.run(scenario, values=None, timing=timing)


def best(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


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
    bare, _ = best(bare_events, 5)
    print(f"{EVENTS} bare SimPy events: {bare:.3f} s\n\nAt 4096 cubed:")
    holds = True
    for name, kernel in KERNELS.items():
        detailed, result = best(gemm(kernel, "detailed", 4096, 4096), 1)
        fast, _ = best(gemm(kernel, "fast", 4096, 4096), 5)
        rate = result.metrics["smsp__inst_executed.sum"] / detailed
        print(
            f"  {name:12} detailed {detailed:5.1f} s, {rate / 1e6:4.1f} M instructions/s, "
            f"{rate * bare / EVENTS:4.1f} an event; fast {fast:.2f} s, {fast / bare:.2f} of the bare events"
        )
        holds &= kernel is not headline or (rate * bare / EVENTS >= LEAST_INSTRUCTIONS_PER_EVENT and fast <= bare)
    print("\nWith ten times the work:")
    for timing in "detailed", "fast":
        runs = [(headline, timing, 4096, k) for k in (1024, 10240)]
        (short, _), (long, _) = (best(gemm(*run), 1) for run in runs)
        memory = " to ".join(f"{peak_megabytes(*run):.0f}" for run in runs)
        print(f"  {timing:12} {long / short:4.1f} times the time; {memory} MB")
        holds &= long / short <= MOST_TIME_FOR_TEN_TIMES_THE_WORK
    print(f"\nFast at 65536 cubed: {best(gemm(headline, 'fast', 65536, 65536), 3)[0]:.2f} s")
    sys.exit(not holds)


if __name__ == "__main__":
    main()
