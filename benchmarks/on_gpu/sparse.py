"""Records the sparse matrix instructions: `python -m benchmarks.on_gpu.sparse OUT.json [SOME_BITS.npz]`."""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.on_gpu.run_ptx import launch
from tests.recorded_sparse import CASES, FAMILIES, STREAMS, Case, Stream, digest, operands, results

ROUNDS = 10
"""Of one trial from each family."""
FEW_TRIPS, MANY_TRIPS = 100, 600
SHOWN_BYTES = 50_000
"""Of each case's results, for working out a rule. The digests of the rest then test it."""


def bits_of(case: Case) -> np.ndarray:
    return results(launch, case, operands(case, range(ROUNDS * len(FAMILIES))))


def cycles_of(stream: Stream) -> float:
    """For each instruction of one scheduler."""
    few, many = (stream.launch(launch, trips) for trips in (FEW_TRIPS, MANY_TRIPS))
    return round((many - few) / (MANY_TRIPS - FEW_TRIPS) / (stream.unrolled * stream.warps), 2)


def main(summary: str, some_bits: str | None = None) -> None:
    with ProcessPoolExecutor(8, get_context("spawn")) as pool:
        bits = dict(zip(map(str, CASES), pool.map(bits_of, CASES), strict=True))
    if some_bits:
        np.savez_compressed(some_bits, **{name: d[: SHOWN_BYTES // d[0].nbytes] for name, d in bits.items()})
    digests = {name: [digest(d[: len(FAMILIES)]), digest(d)] for name, d in bits.items()}
    cycles = {str(stream): cycles_of(stream) for stream in STREAMS}
    Path(summary).write_text(json.dumps({"digests": digests, "cycles": cycles}, indent=0) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
