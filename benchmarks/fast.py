"""Fast timing beside detailed timing, on GEMMs drawn at random."""

import argparse
import time

import numpy as np

import warpsim
from tests.random_scenarios import scenarios
from warpsim.progress import quiet


def timed(scenario: dict, timing: str) -> tuple[warpsim.Result, float]:
    start = time.process_time()
    return warpsim.run(scenario, values=None, timing=timing), time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--instructions", type=float, nargs=2, default=(1e6, 2e7), help="the least and the most")
    args, rows = parser.parse_args(), []
    timed({"gpu": "h100", "problem": "4096x4096x512", "kernel": {"op": "mma", "raster": 2}}, "fast")  # compiles
    with quiet():
        for scenario in scenarios(args.seed, args.count, *args.instructions):
            detailed, slow = timed(scenario, "detailed")
            fast, quick = timed(scenario, "fast")
            rows.append((abs(fast.cycles / detailed.cycles - 1), slow, quick, fast.trace.sampled))
    gaps, slow, quick, sampled = np.array(rows).T
    print(
        f"{len(rows)} GEMMs, {sampled.sum():.0f} of them sampled: {gaps.mean():.1%} apart, and {gaps.max():.1%} at most"
    )
    ratios = (quick / slow)[sampled > 0]
    print(f"Those that were sampled took {np.median(ratios):.2f} of the detailed time, and {ratios.max():.2f} at most")


if __name__ == "__main__":
    main()
