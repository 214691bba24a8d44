"""Records short_kernels.cu on a Hopper GPU, as a zip of its PTX and its cycles: `python short_kernels.py OUT.zip`."""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).resolve().with_suffix(".cu")
CYCLES = "sm__cycles_active.max"
NCU = f"ncu --csv --page raw --print-units base --cache-control all --clock-control none --metrics {CYCLES}"


def record(folder: str) -> list[dict[str, object]]:
    """The median of each kernel's launches on each grid. It leaves the PTX in `folder`."""
    subprocess.run(["nvcc", "-O3", "-arch=sm_90", "--keep", SOURCE, "-o", "short"], cwd=folder, check=True)
    lines = subprocess.check_output([*NCU.split(), "./short"], cwd=folder, text=True).splitlines()
    launches = defaultdict(list)
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        if row["ID"]:
            launches[row["Kernel Name"], int(row["launch__grid_size"])].append(int(row[CYCLES].replace(",", "")))
    return [
        {"entry": entry, "blocks": blocks, "cycles": statistics.median(cycles)}
        for (entry, blocks), cycles in launches.items()
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cases.json", json.dumps(record(scratch)))
        archive.write(Path(scratch, "short_kernels.ptx"), "kernels.ptx")
