"""Records every scalar instruction that ptxas takes: `python -m benchmarks.on_gpu.scalar OUT.tsv.gz`."""

import gzip
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.on_gpu.fma_cases import fma_cases
from benchmarks.on_gpu.run_ptx import launch
from benchmarks.on_gpu.scalar_spellings import spellings
from tests.recorded_scalar import FEW_ROWS, MANY_ROWS, batches, results, short_digest

FMA_CASES = 400


def record(batch: list[str]) -> str:
    found = zip(batch, results(launch, batch, MANY_ROWS), strict=True)
    return "".join(f"{case}\t{short_digest(bits[:FEW_ROWS])}\t{short_digest(bits)}\n" for case, bits in found)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        lines = "".join(pool.map(record, batches(spellings() + fma_cases(FMA_CASES))))
    Path(sys.argv[1]).write_bytes(gzip.compress(lines.encode(), mtime=0))
