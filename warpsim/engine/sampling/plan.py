"""How much of a run is simulated. Fast timing cuts it down to a budget, as far as its parts are known to be alike."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from warpsim.engine.state import Kind
from warpsim.hardware.model import SCHEDULERS, Gpu
from warpsim.hardware.occupancy import Launch
from warpsim.layout.gemm import ceil_div
from warpsim.program.instructions import PersistentLoop, SteadyLoop
from warpsim.program.invocation import Invocation
from warpsim.program.opcodes import Op, Pipe
from warpsim.program.program import PARAMETERS, Program
from warpsim.program.scalars import GLOBAL

# What an effort of 1 pays for.
INSTRUCTION_BUDGET = 700_000
LINE_BUDGET, SCALED_LINE_BUDGET = 3_000_000, 700_000
LONGEST_WINDOW = 64
LEAST_WAVES = 3
"""The first, one that stands for those skipped, and the last full one. A partial wave comes on top."""
MOST_WAVES = 16
MORE_EFFORT = 4

LEAST_WINDOW, LEAST_LEADERS, LARGEST_SCALE = 10, 3, 8
DRIFT = 0.015  # where an SM has many tiles; chosen to match detailed timing
FEW_BLOCKS = 4  # that take turns, and can still afford a long window
FEW_BLOCKS_EACH = 7  # for each SM
SPARSE_ROUND = 2 / 3  # of the SMs; from recorded GEMMs
LARGE_BUDGET = 5_000_000  # instructions, where few SMs cannot stand for all
SHORT_RUN = 1_200_000  # instructions, of which sampling would save little
UNEVEN_BUDGET = 40_000_000  # instructions, where blocks make different numbers of trips
TRACED_BUDGET = 3_000_000  # instructions, where only waves can be skipped


class Waves(NamedTuple):
    """The waves from `first` up to `last` stand for the `skipped` ones that follow them too."""

    first: int = 0
    last: int = 0
    skipped: int = 0

    @classmethod
    def keeping(cls, kept: int, waves: int, period: int = 1) -> "Waves":
        """Half of the waves that run warm L2 up, and all but a last period of the others are the window."""
        periods = max(LEAST_WAVES, kept // period)
        skipped = max(0, waves // period - periods) * period
        return cls(periods // 2 * period, (periods - 1) * period, skipped) if skipped else cls()

    def weight(self, wave: int) -> float:
        return 1 + self.skipped / (self.last - self.first) if self.first <= wave < self.last else 1.0


NO_SKIPPED_WAVES = Waves()


@dataclass(frozen=True)
class Sampling:
    groups: tuple[int, ...]
    """How many SMs each simulated SM stands for."""
    window_trips: int = 0
    """The trips of a steady loop that stand for the rest. With 0, all of them run."""
    kept_waves: int = 0
    """Of the grid's blocks. With 0, all of them run."""
    persistent_waves: Waves = NO_SKIPPED_WAVES
    memory_scale: int = 1
    """One line of so many goes through L2 and DRAM."""
    deals_evenly: bool = False
    """Whether no SM takes more than its share of the blocks."""
    drift: float = 0
    """The most by which an SM gets out of step with the one that stands for it, as a share of the time so far."""

    @classmethod
    def everything(cls, program: Program, launch: Launch, gpu: Gpu) -> "Sampling":
        size = math.prod(program.cluster)
        return cls((1,) * min(gpu.sm.count // size * size, launch.blocks))

    @property
    def is_whole(self) -> bool:
        return self == Sampling((1,) * len(self.groups), deals_evenly=self.deals_evenly)


@dataclass(frozen=True)
class Loops:
    """What a program's loops are like."""

    inside: np.ndarray
    """Whether each instruction is in a steady loop."""
    filling_trips: int
    """That fill and drain its pipeline."""
    most_trips: int
    wave_period: int
    """Of a persistent loop around it, or 0."""

    @classmethod
    def of(cls, program: Program) -> "Loops":
        inside = np.zeros(len(program.instructions), bool)
        filling_trips = 0
        most_trips = 0
        wave_period = 0
        for pc, branch in enumerate(program.instructions):
            if branch.target and isinstance(branch.loop, SteadyLoop):
                inside[branch.target.pc : pc + 1] = True
                filling_trips = 2 * branch.loop.depth
                most_trips = max(most_trips, branch.loop.most_trips)
            elif isinstance(branch.loop, PersistentLoop):
                wave_period = branch.loop.period
        return cls(inside, filling_trips, most_trips, wave_period)

    def window(self, lines: np.ndarray, tiles: int, effort: int) -> int:
        """The trips that the budget pays for, in each of so many tiles."""
        affordable = effort * LINE_BUDGET // max(1, tiles * int(lines[self.inside].sum())) - self.filling_trips
        return effort * LEAST_WINDOW if affordable < effort * LEAST_WINDOW else min(affordable, effort * LONGEST_WINDOW)

    def total(self, costs: np.ndarray, window: int) -> int:
        """Of one tile, from each instruction's cost."""
        return int(costs.sum() + costs[self.inside].sum() * min(window + self.filling_trips, self.most_trips))


class Planner:
    """For a program whose paths follow from its uniform registers, so that its loops tell what is alike."""

    def __init__(self, program: Program, launch: Launch, gpu: Gpu, lines: np.ndarray) -> None:
        """`lines` is about how many each instruction touches, for a whole block."""
        self.program = program
        self.launch = launch
        self.lines = lines
        self.loops = Loops.of(program)
        self.whole = Sampling.everything(program, launch, gpu)
        self.size = math.prod(program.cluster)
        self.sms, self.ones = len(self.whole.groups), np.ones_like(lines)

    @property
    def instructions(self) -> int:
        """About how many the whole run issues."""
        program, loops = self.program, self.loops
        if program.uneven_trips:
            return self.launch.warps * int(
                program.uneven_trips * loops.inside.sum() + self.launch.blocks * len(loops.inside)
            )
        tiles = program.persistent_tiles * self.size or self.launch.blocks
        return tiles * self._warps_per_instruction * loops.total(self.ones, loops.most_trips)

    @property
    def _warps_per_instruction(self) -> int:
        """In a persistent kernel, the warps divide the program among them by their roles."""
        return self.launch.warps // 2 if self.loops.wave_period else self.launch.warps

    @property
    def overhangs(self) -> bool:
        """Whether some box of TMA's lies partly outside its tensor."""
        maps = (tensor for _, tensor in self.program.tensor_maps.values())
        return any(size % side for tensor in maps for size, side in zip(tensor.sizes, tensor.box, strict=True))

    def least_cycles(self, decoded: np.ndarray) -> float:
        """For which its busiest pipe is busy, in the average SM."""
        loops = self.loops
        intervals = (np.where(decoded["pipe"] == pipe, decoded["interval"], 0) for pipe in Pipe)
        busiest = max(loops.total(cycles, loops.most_trips) for cycles in intervals)
        return self.instructions * busiest / loops.total(self.ones, loops.most_trips) / (SCHEDULERS * self.sms)

    def plan(self, effort: int, rough: bool = False) -> Sampling:
        """A `rough` plan is only to be compared with others like it."""
        short = LARGE_BUDGET if last_wave_matters(self.launch, self.sms) else SHORT_RUN
        if self.instructions <= (INSTRUCTION_BUDGET if rough else short):
            return self.whole
        if self.program.uneven_trips and not rough:
            return self._for_uneven_blocks()
        if not self.program.blocks_alike:
            return self._for_blocks_in_turn(1 if rough else MORE_EFFORT)
        return self._for_like_blocks(effort, rough)

    def _for_blocks_in_turn(self, effort: int) -> Sampling:
        """Every block runs, so only trips can be saved."""
        few, loops = self.launch.blocks <= FEW_BLOCKS, self.loops
        window = loops.window(self.lines, self.launch.blocks, effort) if few else effort * LEAST_WINDOW
        return replace(self.whole, window_trips=window if window + loops.filling_trips < loops.most_trips else 0)

    def _for_uneven_blocks(self) -> Sampling:
        """Skipping trips moves such blocks against one another, so as few are skipped as the budget allows."""
        if self.instructions <= UNEVEN_BUDGET:
            return self.whole
        loops = self.program.uneven_trips // self.loops.most_trips + self.launch.blocks
        affordable = UNEVEN_BUDGET // (loops * self.launch.warps * int(self.loops.inside.sum()))
        return replace(self.whole, window_trips=max(LEAST_WINDOW, affordable - self.loops.filling_trips))

    def _for_like_blocks(self, effort: int, rough: bool) -> Sampling:
        """Waves, trips, SMs and lines are each cut down in turn."""
        launch = self.launch
        loops = self.loops
        is_persistent = self.loops.wave_period > 0
        kept = min(effort * LEAST_WAVES, MOST_WAVES)
        tiles = min(launch.blocks, (kept + 1) * self.sms * launch.blocks_per_sm)
        if is_persistent:
            tiles, window, persistent = self._persistent_sample(tiles, kept, effort)
        else:
            window = loops.window(self.lines, tiles, effort)
            persistent = NO_SKIPPED_WAVES
        clusters = self.sms // self.size
        each_sm = ceil_div(tiles, self.sms) * self.size * launch.warps * loops.total(self.ones, window)
        leaders = self._leaders(each_sm, clusters, effort > 1, rough)
        groups = _groups(clusters, leaders, busier=self.program.persistent_tiles % clusters)
        scale = 1 << (tiles * loops.total(self.lines, window) // (effort * SCALED_LINE_BUDGET)).bit_length()
        has_many_tiles = is_persistent or (launch.blocks_per_sm > 1 and launch.blocks > self.sms)
        return Sampling(
            groups=tuple(np.repeat(groups, self.size).tolist()),
            window_trips=window,
            kept_waves=kept if not is_persistent and self.size == 1 else 0,
            persistent_waves=persistent,
            memory_scale=min(scale, LARGEST_SCALE),
            drift=DRIFT if leaders < clusters and has_many_tiles else 0,
        )

    def _persistent_sample(self, blocks: int, kept: int, effort: int) -> tuple[int, int, Waves]:
        """The tiles that run, the window of trips in each, and the waves that stand for the others."""
        loops, lines, period = self.loops, self.lines, self.loops.wave_period
        waves, busier = divmod(self.program.persistent_tiles, self.sms // self.size)
        partial_waves = 1 if busier else 0
        window = loops.window(lines, blocks * (min(waves, kept * period) + partial_waves), effort)
        wave_lines = self.sms * (loops.total(lines, window) - int(lines[loops.inside].sum()))
        sample = Waves.keeping(min(effort * LINE_BUDGET // max(1, wave_lines), MOST_WAVES), waves, period)
        return self.sms * (waves - sample.skipped + partial_waves), window, sample

    def _leaders(self, each_sm: int, clusters: int, is_thorough: bool, rough: bool) -> int:
        """How many SMs or clusters are simulated, at `each_sm` instructions.

        Followers keep step with their leader and do what it does. So more are needed where SMs come to differ: in a
        last wave, where they take turns at a busy DRAM, and where TMA fills a tile's overhang.
        """
        budget = INSTRUCTION_BUDGET
        if self.overhangs and not rough:
            budget = 2 * LARGE_BUDGET  # since `each_sm` counts every warp in every role
        elif (is_thorough or last_wave_matters(self.launch, self.sms)) and not rough:
            budget = max(budget, min(LARGE_BUDGET, self.instructions // 3))
        return min(clusters, max(LEAST_LEADERS, budget // each_sm))


def _has_few_waves(launch: Launch, sms: int) -> bool:
    return launch.blocks_per_sm > 1 and sms * launch.blocks_per_sm < launch.blocks <= FEW_BLOCKS_EACH * sms


def last_round_is_sparse(launch: Launch, sms: int) -> bool:
    """Whether so many SMs go without a last block that, among like blocks, a GPU seldom gives one SM two."""
    return _has_few_waves(launch, sms) and 0 < launch.blocks % sms <= SPARSE_ROUND * sms


def last_wave_matters(launch: Launch, sms: int) -> bool:
    """Whether an SM may take a block more than its share, and end much later for it. Few leaders seldom show one."""
    return _has_few_waves(launch, sms) and not last_round_is_sparse(launch, sms)


def keeping_like_waves(whole: Sampling, launch: Launch, block_instructions: float) -> Sampling:
    """For traced blocks that a survey has found alike. Each SM is simulated, since no other has its addresses."""
    affordable = TRACED_BUDGET / (block_instructions * len(whole.groups) * launch.blocks_per_sm)
    return replace(whole, kept_waves=max(LEAST_WAVES + 1, int(affordable)))


def _groups(count: int, leaders: int, busier: int) -> list[int]:
    """Even groups. The first `busier` have one more wave than the rest, so no group holds both kinds."""
    parts = [part for part in (busier, count - busier) if part]
    shares = [np.array_split(np.arange(part), min(part, max(1, round(leaders * part / count)))) for part in parts]
    return [len(group) for share in shares for group in share]


def lines_touched(program: Program, invocation: Invocation, decoded: np.ndarray, footprints: np.ndarray) -> np.ndarray:
    """Counts a line for each span of warp 0, and for each row of a TMA box."""
    spans = np.append(footprints["last_span"] - footprints["first_span"], 0)
    lines = np.where(decoded["kind"] == Kind.GLOBAL, spans[decoded["global_footprint"]], 0) * program.warps
    for pc, instruction in enumerate(program.instructions):
        if instruction.op in (Op.TENSOR_LOAD, Op.TENSOR_STORE):
            address = invocation.uniforms(program)[instruction.scalars[GLOBAL].uniform]
            _, tensor = program.tensor_maps[address - invocation.symbols[PARAMETERS]]
            lines[pc] = math.prod(tensor.box[1:])
    return lines
