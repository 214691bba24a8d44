"""Records short_kernels.cu on a Hopper GPU, as a zip of its PTX and its cycles.

python -m benchmarks.on_gpu.short_kernels OUT.zip
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

from benchmarks.on_gpu import nsight

SOURCE = Path(__file__).resolve().with_suffix(".cu")


def record(folder: str) -> list[dict[str, object]]:
    """The median of each kernel's launches on each grid. It leaves the PTX in `folder`."""
    subprocess.run(["nvcc", "-O3", "-arch=sm_90", "--keep", SOURCE, "-o", "short"], cwd=folder, check=True)
    alike = defaultdict(list)
    for launch in nsight.profile([f"{folder}/short"], [nsight.CYCLES, nsight.BLOCKS]):
        alike[launch.kernel, int(launch.metrics[nsight.BLOCKS])].append(launch)
    return [
        {"entry": entry, "blocks": blocks, "cycles": nsight.median(launches, nsight.CYCLES)}
        for (entry, blocks), launches in alike.items()
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cases.json", json.dumps(record(scratch)))
        archive.write(Path(scratch, "short_kernels.ptx"), "kernels.ptx")
