"""Counters from Nsight Compute, with a cold L2 and free clocks. It needs only the standard library."""

import csv
import statistics
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

NCU = "ncu --csv --page raw --print-units base --cache-control all --clock-control none"
CYCLES, BLOCKS = "sm__cycles_active.max", "launch__grid_size"


class Launch(NamedTuple):
    kernel: str
    metrics: dict[str, float]


def profile(command: Sequence[str], metrics: Sequence[str]) -> list[Launch]:
    """Every launch that the command makes, in order."""
    text = subprocess.check_output([*NCU.split(), "--metrics", ",".join(metrics), *command], text=True)
    table = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
    return [
        Launch(row["Kernel Name"], {metric: float(row[metric].replace(",", "")) for metric in metrics})
        for row in table
        if row["ID"]  # the row of units has none
    ]


def median(launches: Sequence[Launch], metric: str) -> int:
    return round(statistics.median(launch.metrics[metric] for launch in launches))
