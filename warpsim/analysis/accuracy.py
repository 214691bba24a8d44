"""How far timing is from a real GPU's, as `benchmarks/accuracy/` measured it."""

import functools
import json
from pathlib import Path

from warpsim.hardware.catalogue import load_gpu
from warpsim.hardware.model import Gpu

MEASURED = Path(__file__).with_name("measured_error.json")


@functools.cache
def _measured() -> dict[str, dict[str, float]]:
    return json.loads(MEASURED.read_text(encoding="utf-8"))


def measured_error(gpu: Gpu, family: str, timing: str) -> str:
    """The figures are for the shipped models, and say nothing of one that was changed."""
    measured = _measured()
    found = measured.get(f"{gpu.name} {family} {timing}") or measured.get(f"{gpu.name} {family} fast")
    if found is None or gpu != load_gpu(gpu.name):
        return f"No error has been measured for {family} kernels on this GPU model."
    return (
        f"Off by {found['mean']:.1%} on average, and by under {found['p90']:.0%} nine times in ten, "
        f"over {found['cases']} {family} runs recorded on this GPU."
    )
