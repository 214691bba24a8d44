"""The state of tensor memory and of cluster launch control."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from warpsim.execute.state import FIRST_MBARRIER_AGENT, MAX_WARPS
from warpsim.execute.tensor.products import PRODUCT
from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import has, summation
from warpsim.isa.kinds import MMA_KINDS
from warpsim.isa.sums import SUMMATION
from warpsim.isa.tcgen05 import COLUMNS, LANES, example_of
from warpsim.jit import record
from warpsim.jit.references import by_reference
from warpsim.program.opcodes import Op
from warpsim.program.program import Program
from warpsim.program.scalars import WARPGROUP
from warpsim.program.tensor_memory import D_TYPES

BAND = 16
"""Lanes. Every access takes all of a band's cells in a column or none, so hazards are tracked by bands."""
ACCESS = record(
    agent=np.int32,
    issued=np.int32,  # its warp's epoch then, or 0 if that warp is in the other block of a pair
    ends=np.int32,  # the agent's epoch with which it is over, or 0 if there has been none
)
SHADOW = record(
    write=ACCESS,
    product=ACCESS,  # the last MMA that read it
    loads=(ACCESS, MAX_WARPS // WARPGROUP),  # of each warp that has this quarter
)
REMEMBERED_FENCES = 8
FENCES = record(
    count=np.int64,  # of those before a thread sync
    epochs=(np.int64, REMEMBERED_FENCES),  # a ring: the epochs that the latest of them ended
    seen=(np.int64, (2, FIRST_MBARRIER_AGENT)),  # its clock for each block of its pair, at its last fence after one
    handed=(np.int64, (2, MAX_WARPS)),  # and the last of each warp's fences before one that it then knew of
)
"""A warp's."""
TENSOR_MEMORY = record(
    allocated=np.int64,  # a mask, with a bit for each LEAST_COLUMNS
    relinquished=np.bool_,
    allocations=np.int64,
    awaits_peer=np.bool_,  # whether it has made its part of a pair's allocation
    latest=np.int64,  # the address of that
    allocated_at=np.int64,  # and its pc
    fences=(FENCES, MAX_WARPS),
    shadows=(SHADOW, (LANES // BAND, COLUMNS)),
    cells=(np.int32, (LANES, COLUMNS)),
)


class Fate(IntEnum):
    """Of a cluster."""

    PENDING = 0
    LAUNCHED = 1
    CANCELLED = 2


class Launches(NamedTuple):
    fates: np.ndarray
    """Of all clusters, if the kernel can cancel any."""
    successors: np.ndarray
    """[cluster] -> the next one that is cancelled by whoever does its tile, or their count."""
    asked: np.ndarray
    """[cluster] -> the work that its asking warp had done by its last request, in a program that tallies work."""
    wave: int
    """How many the GPU holds at once."""

    @classmethod
    def in_turn(cls, clusters: int, wave: int) -> "Launches":
        """As they would go if all tiles took the same time."""
        return cls(np.zeros(clusters, np.uint8), np.arange(clusters) + wave, np.zeros(clusters, np.int64), wave)

    def is_cancelled(self, cluster: int) -> bool:
        return bool(len(self.fates) and self.fates[cluster] == Fate.CANCELLED)


class Fencing(NamedTuple):
    """Which fences a kernel needs around an access that it has waited for.

    The manual asks for both, but CUTLASS and Triton have neither. So only a kernel that fences is held to the manual.
    """

    before: bool
    after: bool


@by_reference
class Gen5(NamedTuple):
    memories: np.ndarray
    """[rank] -> its tensor memory."""
    rules: np.ndarray
    """[kind, D's type by its number] -> how tcgen05.mma sums. One that doesn't exist has no products."""
    products: np.ndarray
    """One, as scratch space."""
    launches: Launches
    fencing: Fencing


NO_GEN5 = Gen5(
    np.zeros(0, TENSOR_MEMORY),
    np.zeros((0, 0), SUMMATION),
    np.zeros(0, PRODUCT),
    Launches.in_turn(0, 1),
    Fencing(before=False, after=False),
)
"""For a kernel that has none of Blackwell's instructions."""


def make_gen5(program: Program, gpu: Gpu, launches: Launches) -> Gen5:
    rules = np.zeros((len(MMA_KINDS), 4), SUMMATION)
    kinds = list(MMA_KINDS.values())
    for number in {i.mode for i in program.instructions if i.op == Op.TCGEN05_MMA}:
        for d in kinds[number].accumulators:
            if has(gpu, atom := example_of(kinds[number], d)):
                rules[number, D_TYPES.index(d.type)] = summation(gpu, atom)
    fences = [i for i in program.instructions if i.op == Op.TCGEN05_FENCE]
    fencing = Fencing(before=any(not i.mode for i in fences), after=bool(fences))
    return Gen5(np.zeros(np.prod(program.cluster), TENSOR_MEMORY), rules, np.zeros(1, PRODUCT), launches, fencing)
