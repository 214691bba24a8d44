"""How much of a run is simulated. Fast timing cuts it down to a fixed budget, whatever the problem's size."""

from dataclasses import dataclass

import numpy as np

from warpsim.engine.state import Kind
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Launch
from warpsim.layout.gemm import ceil_div
from warpsim.program.instructions import Program

INSTRUCTION_BUDGET = 1_200_000
LINE_BUDGET = 3_000_000
LEAST_WINDOW, LONGEST_WINDOW = 10, 64
LEAST_LEADERS = 3
SIMULATED_WAVES = 3
"""The first, one that stands for those skipped, and the last full one. A partial wave comes on top."""


@dataclass(frozen=True)
class Sampling:
    groups: tuple[int, ...]
    """How many SMs each simulated SM stands for."""
    window_trips: int = 0
    """The trips of a steady loop that stand for the rest. With 0, all of them run."""
    skips_waves: bool = False

    @classmethod
    def everything(cls, launch: Launch, gpu: Gpu) -> "Sampling":
        return cls((1,) * min(gpu.sm.count, launch.blocks))

    @classmethod
    def within_budget(
        cls, program: Program, launch: Launch, gpu: Gpu, steps: np.ndarray, lines: np.ndarray
    ) -> "Sampling":
        """`lines` is about how many each instruction touches, for a whole block."""
        sms = min(gpu.sm.count, launch.blocks)
        blocks = launch.blocks
        if program.blocks_alike:
            blocks = min(blocks, (SIMULATED_WAVES + 1) * sms * launch.blocks_per_sm)
        in_loop, overhead = np.zeros(len(steps), bool), 0
        for pc, instruction in enumerate(program.instructions):
            if instruction.target and instruction.count:
                in_loop[instruction.target.pc : pc + 1], overhead = True, 2 * instruction.count
        window = int(
            np.clip(LINE_BUDGET // max(1, blocks * lines[in_loop].sum()) - overhead, LEAST_WINDOW, LONGEST_WINDOW)
        )
        if not program.blocks_alike:
            return cls((1,) * sms, LEAST_WINDOW if blocks > 4 else window)
        per_sm = ceil_div(blocks, sms) * launch.warps * int(len(steps) + in_loop.sum() * (window + overhead))
        leaders = min(sms, max(LEAST_LEADERS, INSTRUCTION_BUDGET // per_sm))
        return cls(tuple(len(group) for group in np.array_split(np.arange(sms), leaders)), window, skips_waves=True)


def lines_touched(steps: np.ndarray, footprints: np.ndarray, warps: int) -> np.ndarray:
    """Counts a line for each span of warp 0."""
    spans = np.append(footprints["last_span"] - footprints["first_span"], 0)
    return np.where(steps["kind"] == Kind.GLOBAL, spans[steps["global_footprint"]], 0) * warps
