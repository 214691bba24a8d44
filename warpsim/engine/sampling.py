"""How much of a run is simulated. Fast timing cuts it down to a fixed budget, whatever the problem's size."""

import math
from dataclasses import dataclass

import numpy as np

from warpsim.engine.state import NEVER, Kind
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Launch
from warpsim.layout.gemm import ceil_div
from warpsim.program.instructions import Program
from warpsim.program.opcodes import Op
from warpsim.program.scalars import GLOBAL

INSTRUCTION_BUDGET = 1_200_000
LINE_BUDGET = 3_000_000
LEAST_WINDOW, LONGEST_WINDOW = 10, 64
SCALED_LINE_BUDGET, LARGEST_SCALE = 700_000, 8
LEAST_LEADERS = 3
MOST_WAVES = 16  # of a persistent loop
SIMULATED_WAVES = 3
"""The first, one that stands for those skipped, and the last full one. A partial wave comes on top."""


@dataclass(frozen=True)
class Sampling:
    groups: tuple[int, ...]
    """How many SMs each simulated SM stands for."""
    window_trips: int = 0
    """The trips of a steady loop that stand for the rest. With 0, all of them run."""
    skips_waves: bool = False
    wave_window: tuple[int, int] = (0, 0)
    """The waves of a persistent loop that stand for its `skipped_waves` too."""
    skipped_waves: int = 0
    memory_scale: int = 1
    """One line of so many goes through L2 and DRAM."""

    @classmethod
    def everything(cls, program: Program, launch: Launch, gpu: Gpu) -> "Sampling":
        size = math.prod(program.cluster)
        return cls((1,) * min(gpu.sm.count // size * size, launch.blocks))

    @classmethod
    def within_budget(
        cls, program: Program, launch: Launch, gpu: Gpu, steps: np.ndarray, lines: np.ndarray
    ) -> "Sampling":
        """`lines` is about how many each instruction touches, for a whole block."""
        sms, size = len(cls.everything(program, launch, gpu).groups), math.prod(program.cluster)
        blocks = launch.blocks
        if program.blocks_alike:
            blocks = min(blocks, (SIMULATED_WAVES + 1) * sms * launch.blocks_per_sm)
        in_loop, overhead, most_trips, period = np.zeros(len(steps), bool), 0, 0, 0
        for pc, instruction in enumerate(program.instructions):
            if instruction.target and instruction.count:
                in_loop[instruction.target.pc : pc + 1] = True
                overhead, most_trips = 2 * instruction.index, max(most_trips, instruction.width)
            elif instruction.op == Op.UBRANCH and len(instruction.uniform_src) > 1:
                period = instruction.index
        waves, extra = divmod(program.persistent_tiles, sms // size)
        if period:
            blocks *= min(waves, SIMULATED_WAVES * period) + (extra > 0)
        window = int(
            np.clip(LINE_BUDGET // max(1, blocks * lines[in_loop].sum()) - overhead, LEAST_WINDOW, LONGEST_WINDOW)
        )
        if not program.blocks_alike:
            return cls((1,) * sms, LEAST_WINDOW if blocks > 4 else window)
        trips, wave_window, skipped = min(window + overhead, most_trips or NEVER), (0, 0), 0
        if period:
            wave_lines = sms * int(lines[in_loop].sum() * trips + lines[~in_loop].sum())
            wave_window, skipped = _wave_window(waves, LINE_BUDGET // max(1, wave_lines), period)
            blocks = sms * (waves - skipped + (extra > 0))
        per_sm = ceil_div(blocks, sms) * launch.warps * int(len(steps) + in_loop.sum() * trips)
        leaders = min(sms // size, max(LEAST_LEADERS, INSTRUCTION_BUDGET // (per_sm * size)))
        groups = np.repeat(_groups(sms // size, leaders, extra), size)
        scale = _memory_scale(blocks * int(lines.sum() + lines[in_loop].sum() * trips))
        return cls(tuple(groups.tolist()), window, not period and size == 1, wave_window, skipped, scale)


def _memory_scale(lines: int) -> int:
    return min(1 << (lines // SCALED_LINE_BUDGET).bit_length(), LARGEST_SCALE)


def _wave_window(waves: int, affordable: int, period: int) -> tuple[tuple[int, int], int]:
    """Half of the waves that run warm L2 up, and all but a last period of the others are the window."""
    periods = max(SIMULATED_WAVES, min(affordable, MOST_WAVES) // period)
    skipped = max(0, waves // period - periods) * period
    return (periods // 2 * period, (periods - 1) * period) if skipped else (0, 0), skipped


def _groups(count: int, leaders: int, busier: int) -> list[int]:
    """Even groups. The first `busier` have one more wave than the rest, so no group holds both kinds."""
    parts = [part for part in (busier, count - busier) if part]
    shares = [np.array_split(np.arange(part), min(part, max(1, round(leaders * part / count)))) for part in parts]
    return [len(group) for share in shares for group in share]


def lines_touched(program: Program, steps: np.ndarray, footprints: np.ndarray) -> np.ndarray:
    """Counts a line for each span of warp 0, and for each row of a TMA box."""
    spans = np.append(footprints["last_span"] - footprints["first_span"], 0)
    lines = np.where(steps["kind"] == Kind.GLOBAL, spans[steps["global_footprint"]], 0) * program.warps
    for pc, instruction in enumerate(program.instructions):
        if instruction.op in (Op.TENSOR_LOAD, Op.TENSOR_STORE):
            tensor = program.tensor_maps.get(instruction.scalars[GLOBAL].offset)
            lines[pc] = math.prod(tensor.box[1:]) if tensor else 0
    return lines
