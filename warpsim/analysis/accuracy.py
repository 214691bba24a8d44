"""How far timing is from a real GPU's, as `benchmarks/` measured it."""

import functools
import json
from pathlib import Path

from warpsim.hardware.catalogue import load_gpu
from warpsim.hardware.model import Gpu
from warpsim.scenario.schema import Scenario

MEASURED = Path(__file__).with_name("measured_error.json")
_KINDS = {"ptx": "CUDA and Triton kernels"}
_PUBLISHED = {
    "b200": (
        "tcgen05",
        "Against times that others have published, built tcgen05 GEMMs are off by 3.4% on average on one block "
        "(471 runs, to which TMA's start and rate were fitted), by 6.0% on the whole GPU (12 runs, to which the clock "
        "under load was fitted), and by 8.6% over 10 runs that had no part in fitting.",
    ),
    "rtx5090": (
        "mma_two_stage",
        "Against times that others have published, built mma_two_stage GEMMs are off by 4.6% on average, over 6 runs "
        "that had no part in fitting. No time with fp8, fp6 or fp4 has been checked.",
    ),
}
"""For GPUs that were not recorded: a family, and what docs/internals/evidence.md says of it."""


@functools.cache
def _measured() -> dict[str, dict]:
    return json.loads(MEASURED.read_text(encoding="utf-8"))


def publish(errors: dict[str, dict]) -> None:
    """For the benchmarks. The keys are such as "h100 wgmma fast", and those of others stay."""
    lines = ",\n".join(
        f" {json.dumps(key)}: {json.dumps(value)}" for key, value in sorted((_measured() | errors).items())
    )
    MEASURED.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def measured_error(gpu: Gpu, kind: str, timing: str, scenario: Scenario) -> str:
    """`kind` is a family or a way to split k. The figures say nothing of a model that was changed."""
    measured, kernels = _measured(), _KINDS.get(kind, f"{kind} kernels")
    found = next(
        (measured[key] for mode in (timing, "detailed", "fast") if (key := f"{gpu.name} {kind} {mode}") in measured),
        None,
    )
    unmeasured = f"No error has been measured for {kernels} on this GPU model."
    if gpu.name in _PUBLISHED and gpu == load_gpu(gpu.name):
        family, published = _PUBLISHED[gpu.name]
        return published if kind == family else f"{unmeasured} {published}"
    if found is None or gpu != load_gpu(gpu.name):
        return unmeasured
    epilogue = scenario.epilogue
    if (
        scenario.scales
        or scenario.sparsity
        or epilogue.bias_beside_c
        or epilogue.activation not in ("identity", "relu")
    ):
        return "Too few runs with scales, sparsity, a bias beside C, GELU or SiLU have been recorded to quote an error."
    is_split_wgmma = scenario.kernel.op == "wgmma" and scenario.kernel.split_k_mode
    if scenario.groups or scenario.kernel.swap_ab or is_split_wgmma:
        return "Too few wgmma runs with groups, swapped operands or a split of k have been recorded to quote an error."
    if scenario.kernel.void_c or scenario.kernel.schedule == "nonpersistent":
        return "Too few runs with a void C or the nonpersistent schedule have been recorded to quote an error."
    if scenario.l2 == "warm" or scenario.clock_mhz:
        return f"No error has been measured with {'a warm L2' if scenario.l2 == 'warm' else 'a locked clock'}."
    where = f" on an {found['on']}" if "on" in found else ""
    return (
        f"Off by {found['mean']:.1%} on average, and by under {found['p90']:.0%} nine times in ten, "
        f"over {found['cases']} recorded runs of {kernels}{where} that had no part in fitting."
    )
