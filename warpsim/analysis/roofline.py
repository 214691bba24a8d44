"""A run against the most that its pipes and memories allow, at its own clock."""

from typing import NamedTuple

import numpy as np

from warpsim.analysis.resources import ISSUE, MEMORIES, Usage, pipe_title
from warpsim.analysis.run_data import RunData
from warpsim.analysis.wording import mnemonic
from warpsim.engine.trace import PIPE_NAMES, Stall
from warpsim.program.instructions import Phase


class Roofline(NamedTuple):
    """A GEMM counts its 2mnk operations. Any other kernel counts warp instructions."""

    unit: str
    rate: float
    """Units a second."""
    ceiling: str
    peak: float
    bandwidths: dict[str, float]
    """Bytes a second, of each memory that the run used."""
    intensities: dict[str, float]
    """Units for each of its bytes."""


def roofline(run: RunData) -> Roofline:
    """Each peak is what the run achieved over how busy that made the resource, so no model is needed."""
    usage = Usage(run)
    if run.tflops:
        unit = "OP" if run.scenario.types.accumulator == "s32" else "FLOP"
        rate, ceiling = run.tflops * 1e12, usage.math_pipe
        useful = usage.busy[ceiling] * (1 - run.workload.padding) * _multiplying_share(usage)
    else:
        unit = "inst"
        rate = run.metrics["smsp__inst_executed.sum"] / usage.seconds
        ceiling = ISSUE
        useful = usage.busy[ISSUE]
    traffic = {name: usage.traffic[name] / usage.seconds for name in MEMORIES if usage.traffic[name]}
    bandwidths = {name: moved / usage.busy[name] for name, moved in traffic.items()}
    return Roofline(unit, rate, ceiling, rate / useful, bandwidths, {name: rate / traffic[name] for name in traffic})


def _multiplying_share(usage: Usage) -> float:
    """The share of the math pipe's instructions that multiply A by B. The FMA pipe also indexes and scales."""
    steps = usage.trace.steps
    on_pipe = np.array([pipe_title(pipe) == usage.math_pipe for pipe in PIPE_NAMES])[steps["pipe"]]
    multiplies = (steps["phase"] == Phase.MAIN_LOOP) & [mnemonic(text) != "index" for text in usage.trace.texts]
    executions = steps["stalls"][:, Stall.SELECTED] * on_pipe
    return executions[multiplies].sum() / executions.sum()
