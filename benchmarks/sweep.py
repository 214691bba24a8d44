"""A sweep's throughput on one core and on two, beside bare SimPy events, and its memory over many points."""

import argparse
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import psutil

import warpsim
from benchmarks.timers import events_per_second

SCENARIO = {"gpu": "h100", "problem": {"m": 4096, "n": 4096, "k": 4096}, "kernel": {"op": "mma"}}
TILES = ["128x128x32", "128x256x32", "256x128x32", "128x128x64"]
SMALL_KERNEL = {"op": "mma", "threadblock": "32x32x32", "stages": 2}
SAMPLE_SECONDS = 0.5
ROUNDS = 5  # of one core and then two, as a host's speed drifts


def points_per_minute(count: int, jobs: int, op: str, bound: bool = True) -> float:
    """The workers are started, and their code is loaded, before the clock is. One core's time is CPU time."""
    clock = time.process_time if jobs == 1 else time.perf_counter
    scenario = SCENARIO | {"kernel": {"op": op}}
    tiles = TILES if op == "mma" else [tile.replace("x32", "x64") for tile in TILES[:3]]
    warpsim.sweep(scenario, {"k": [64, 128, 192, 256]}, jobs=jobs)
    start = clock()
    sizes = range(3584, 3584 + 64 * (count // len(tiles)), 64)
    frame = warpsim.sweep(scenario, {"kernel.threadblock": tiles, "k": sizes}, bound=bound, jobs=jobs)
    assert frame["error"].isna().all()
    return 60 * len(frame) / (clock() - start)


def resident_megabytes() -> float:
    """Of this process and its workers."""
    parent = psutil.Process()
    return sum(process.memory_info().rss for process in [parent, *parent.children()]) / 1e6


def memory_by_quarter(count: int) -> list[float]:
    """The most that was resident in each quarter of a sweep of small problems, which makes it quick."""
    samples, done = [], threading.Event()

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            samples.append(resident_megabytes())

    threading.Thread(target=sample, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        over = {"m": range(1, count // 100 + 1), "n": range(8, 81, 8), "k": range(8, 81, 8)}
        warpsim.sweep(SCENARIO | {"kernel": SMALL_KERNEL}, over, out=Path(folder) / "rows.csv")
    done.set()
    return [max(samples[len(samples) * quarter // 4 : len(samples) * (quarter + 1) // 4]) for quarter in range(4)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=64, help="for throughput, at sizes around 4096 cubed")
    parser.add_argument("--memory-points", type=int, default=10_000)
    arguments = parser.parse_args()
    event_rate = events_per_second(time.process_time)
    for op in "mma", "wgmma":
        rounds = [[points_per_minute(arguments.points, jobs, op) for jobs in (1, 2)] for _ in range(ROUNDS)]
        one, two = map(median, zip(*rounds, strict=True))
        print(f"{op}: {one:.0f} points a minute on one core, and {two:.0f} on two ({two / one:.2f} times).", end=" ")
        print(f"Without `bound`, {points_per_minute(arguments.points, 1, op, bound=False):.0f} on one.", end=" ")
        print(f"A point takes as long as {60 / one * event_rate:,.0f} bare SimPy events.")
    peaks = ", ".join(f"{peak:.0f}" for peak in memory_by_quarter(arguments.memory_points))
    print(f"Peak memory in each quarter of {arguments.memory_points} points, workers included: {peaks} MB.")


if __name__ == "__main__":
    main()
