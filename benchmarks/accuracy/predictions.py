"""Every recording, with what warpsim and its peers predict for it."""

import json
import math
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from rich.progress import track

import warpsim
from tests import recorded, recorded_ptx, recorded_triton
from tests.recorded import json_lines
from warpsim.analysis.metrics import STALL_METRIC
from warpsim.hardware.model import SCHEDULERS
from warpsim.hardware.tensor_cores import tensor_pipe
from warpsim.kernels.families import kernel_for
from warpsim.progress import quiet
from warpsim.scenario.loading import load_scenario

Case = dict[str, Any]
Timing = Literal["detailed", "fast"]

GEMM_SETS = "H100, used in fitting", "H100, held out", "H100, drawn", "H100, unseen", "H200, unseen"
OTHER_SETS = "H100, parallel split-K", "H100, stream-K", "H100, simple PTX", "H100, Triton and torch.compile"
FITTED, HELD_OUT, DRAWN, UNSEEN_H100, UNSEEN_H200 = GEMM_SETS
PARALLEL, STREAM_K, PTX, TRITON = OTHER_SETS
NEVER_FITTED = UNSEEN_H100, UNSEEN_H200, PARALLEL, STREAM_K
COUNTERS = {
    "instructions": "smsp__inst_executed.sum",
    "occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "tensor activity": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "shared wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "L2 sectors": "lts__t_sectors_srcunit_tex_op_read.sum",
    "DRAM bytes": "dram__bytes_read.sum",
}
STALLS = (
    "barrier", "gmma", "lg_throttle", "long_scoreboard", "math_pipe_throttle", "mio_throttle", "not_selected",
    "short_scoreboard", "wait",
)  # fmt: skip


def all_cases() -> list[Case]:
    cases = [case | {"set": HELD_OUT if recorded.held_out(case) else FITTED} for case in recorded.cases("timings")]
    for name, file in (DRAWN, "drawn_h100"), (UNSEEN_H100, "unseen_h100"), (UNSEEN_H200, "unseen_h200"):
        cases += [case | {"set": name} for case in recorded.cases(file)]
    for case in json_lines(recorded.DATA / "split_k/h100.jsonl"):
        if "cycles" in case:
            name = STREAM_K if case["scenario"]["kernel"]["split_k_mode"] == "stream_k" else PARALLEL
            cases.append(case | {"set": name, "family": "mma_multistage", "kind": "split_k"})
    for name, kernels in (PTX, recorded_ptx.cases("timing")), (TRITON, recorded_triton.cases()):
        cases += [case | {"set": name, "family": "ptx", "kind": "ptx"} for case in kernels]
    return cases


def simulate(case: Case, timing: Timing) -> warpsim.Result:
    with quiet():
        if case["family"] == "ptx":
            return (recorded_ptx if case["set"] == PTX else recorded_triton).predict(case, timing)
        return warpsim.run(case["scenario"], values=None, timing=timing)


def predict(job: tuple[int, Case, Timing]) -> dict[str, Any]:
    number, case, timing = job
    result = simulate(case, timing)
    row = {"number": number, "timing": timing, "cycles": result.cycles, "seconds": result.seconds}
    return row | {"quoted as": result.workload.split or result.family, "metrics": dict(result.metrics)}


def _is_wanted(case: Case, timing: Timing, max_cycles: float) -> bool:
    """To save time, the random kernels get fast timing only, and PTX detailed timing only."""
    if timing == "fast":
        return case["family"] != "ptx"  # nearly all of those are simulated whole
    return case["set"] in OTHER_SETS or (case["set"] in (FITTED, HELD_OUT) and case["cycles"] <= max_cycles)


def predictions(cases: list[Case], max_cycles: float, file: Path, jobs: int | None) -> pd.DataFrame:
    """Those that `file` lacks are made, shortest first, and added to it."""
    done = {(row["number"], row["timing"]) for row in json_lines(file)}
    order = sorted(enumerate(cases), key=lambda pair: pair[1]["cycles"])
    wanted = [
        (number, case, timing)
        for timing in ("fast", "detailed")
        for number, case in order
        if _is_wanted(case, timing, max_cycles) and (number, timing) not in done
    ]
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool, file.open("a") as lines:
        for row in track(pool.map(predict, wanted), "Simulating", total=len(wanted)):
            print(json.dumps(row), file=lines, flush=True)
    return pd.DataFrame(_scored(row, cases[row["number"]]) for row in json_lines(file))


def _scored(row: dict[str, Any], case: Case) -> dict[str, Any]:
    scored = row | {key: case[key] for key in ("set", "family", "kind")} | {"measured": case["cycles"]}
    scored |= {"error": row["cycles"] / case["cycles"] - 1, "error in seconds": row["seconds"] / case["seconds"] - 1}
    if row["timing"] == "fast" or case["set"] not in (FITTED, HELD_OUT) or "counters" not in case:
        return scored
    ours, real = row["metrics"], case["counters"]
    scored |= {label: ours[name] / real[name] - 1 for label, name in COUNTERS.items() if real[name] > 1}
    return scored | {"top stall": float(_worst_stalls(ours)[0] in _worst_stalls(real)[:2])}


def _worst_stalls(counters: dict[str, float]) -> list[str]:
    return sorted(STALLS, key=lambda name: -(counters.get(STALL_METRIC.format(name)) or 0))


def roofline_seconds(scenario: dict[str, Any]) -> float:
    """Whole waves of tiles at the instruction's peak rate, or each matrix once through DRAM, and a launch."""
    kernel = kernel_for(load_scenario(scenario))
    gemm = kernel.gemm
    tile = scenario["kernel"]["threadblock"]
    slices = scenario["kernel"].get("split_k", 1)
    m, n, k = gemm.shape
    gpu = gemm.gpu
    atom = kernel.atom
    waves = math.ceil(math.ceil(m / tile[0]) * math.ceil(n / tile[1]) * gemm.batch * slices / gpu.sm.count)
    rate = SCHEDULERS * atom.shape.mnk * 32 / atom.threads / tensor_pipe(gpu, atom).interval_cycles
    math_seconds = waves * tile[0] * tile[1] * k / slices / rate / (gpu.clock.boost_mhz * 1e6)
    moved = gemm.batch * (gemm.a.bytes + gemm.b.bytes + m * n * gemm.c.bytes)
    return max(math_seconds, moved / (gpu.dram.peak_gb_per_s * 1e9)) + gpu.dispatch.kernel_ns * 1e-9


def peers(cases: list[Case]) -> pd.DataFrame:
    """Their errors in seconds, by the case's number."""
    models = {"A roofline with waves": roofline_seconds}
    if find_spec("nvMatmulHeuristics"):
        from benchmarks.nv_heuristics import predicted_seconds

        models["nvMatmulHeuristics"] = predicted_seconds
    return pd.DataFrame(
        {
            name: {
                number: (model(case["scenario"]) or math.nan) / case["seconds"] - 1
                for number, case in enumerate(cases)
                if case["set"] in (FITTED, HELD_OUT)
            }
            for name, model in models.items()
        }
    )
