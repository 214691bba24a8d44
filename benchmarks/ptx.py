"""The executor's speed on the recorded PTX kernels, beside a NumPy loop that does one 32-lane operation at a time.

Instructions are the PTX ones that the H100 executed.
"""

import argparse
import statistics
import sys
import time

import numpy as np

from tests.recorded_ptx import arguments, cases, launch, small_case

USUAL_CASES = ["timing_a"]
LEAST_TIMES_NUMPY = 2  # over all of those
NUMPY_STEPS = 200_000


def numpy_rate() -> float:
    """What an interpreter in NumPy could reach at best, with no decoding, masks or checks."""
    a, b, out = np.ones((3, 32), np.float32)
    start = time.process_time()
    for _ in range(NUMPY_STEPS):
        np.add(a, b, out)
    return NUMPY_STEPS / (time.process_time() - start)


def seconds(case: dict) -> float:
    """The whole call, after one that compiles warpsim and parses the PTX."""
    launch(small_case(case["ptx"].removesuffix(".ptx")), timing=None)
    args, start = arguments(case), time.process_time()
    launch(case, args, timing=None)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=USUAL_CASES, help="parts of the names of the cases to run")
    names = parser.parse_args().names
    peer = numpy_rate()
    rates = []
    total_seconds = 0.0
    chosen = [case for case in cases("timing") if any(name in case["name"] for name in names)]
    for case in chosen:
        total_seconds += (taken := seconds(case))
        rates.append(case["ptx_instructions"] / taken)
        print(f"{case['name']:40} {rates[-1] / 1e6:5.1f} million a second, {rates[-1] / peer:4.1f} x NumPy", flush=True)
    overall = sum(case["ptx_instructions"] for case in chosen) / total_seconds
    print(f"median {statistics.median(rates) / 1e6:.1f}, overall {overall / 1e6:.1f}, least {min(rates) / 1e6:.1f}")
    sys.exit(names == USUAL_CASES and overall < LEAST_TIMES_NUMPY * peer)


if __name__ == "__main__":
    main()
