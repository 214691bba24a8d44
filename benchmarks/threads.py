"""How the engine and the executor gain from more threads, on the clock."""

import argparse
from collections.abc import Callable

import numba
import numpy as np

import warpsim
from benchmarks.engine import KERNELS, gemm
from benchmarks.timers import best_seconds
from warpsim.jit import threads


def product(values: str, side: int) -> Callable[[], object]:
    a, b = np.random.default_rng(0).standard_normal((2, side, side)).astype(np.float16)
    return lambda: warpsim.run({"gpu": "h100", "kernel": KERNELS["multistage"]}, a, b, values=values, timing=None)


def seconds_on(count: int, work: Callable[[], object], repeats: int) -> float:
    numba.config.NUMBA_NUM_THREADS = count
    return best_seconds(work, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    counts = [1 << power for power in range(threads.count().bit_length())]
    jobs = {
        "Detailed timing, mma.sync at 4096 cubed": gemm(KERNELS["multistage"], "detailed", 4096, 4096),
        "Detailed timing, wgmma at 4096 cubed": gemm(KERNELS["wgmma"], "detailed", 4096, 4096),
        'values="lanes" at 2048 cubed': product("lanes", 2048),
        'values="matrix" at 2048 cubed': product("matrix", 2048),
    }
    print(f"{'Seconds, with threads':42}", *(f"{count:6}" for count in counts))
    for name, work in jobs.items():
        print(f"{name:42}", *(f"{seconds_on(count, work, args.repeats):6.2f}" for count in counts), flush=True)


if __name__ == "__main__":
    main()
