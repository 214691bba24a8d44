"""The state of tensor memory and of cluster launch control."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from warpsim.execute.state import MAX_WARPS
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
SHADOW = record(
    writer=np.int32,
    written=np.int32,  # its epoch, or 0
    multiplier=np.int32,  # the agent of the last MMA that read it
    multiplied=np.int32,
    loaded=(np.int32, MAX_WARPS // WARPGROUP),  # the epoch, for each warp that has this quarter
)
TENSOR_MEMORY = record(
    allocated=np.int64,  # a mask, with a bit for each LEAST_COLUMNS
    relinquished=np.bool_,
    allocations=np.int64,
    awaits_peer=np.bool_,  # whether it has made its part of a pair's allocation
    latest=np.int64,  # the address of that
    allocated_at=np.int64,  # and its pc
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
    wave: int
    """How many the GPU holds at once."""

    def is_cancelled(self, cluster: int) -> bool:
        return bool(len(self.fates) and self.fates[cluster] == Fate.CANCELLED)


@by_reference
class Gen5(NamedTuple):
    memories: np.ndarray
    """[rank] -> its tensor memory."""
    rules: np.ndarray
    """[kind, D's type by its number] -> how tcgen05.mma sums. One that doesn't exist has no products."""
    products: np.ndarray
    """One, as scratch space."""
    launches: Launches


def make_gen5(program: Program, gpu: Gpu, launches: Launches) -> Gen5:
    rules, kinds = np.zeros((len(MMA_KINDS), 4), SUMMATION), list(MMA_KINDS.values())
    for number in {i.mode for i in program.instructions if i.op == Op.TCGEN05_MMA}:
        for d in kinds[number].accumulators:
            if has(gpu, atom := example_of(kinds[number], d)):
                rules[number, D_TYPES.index(d.type)] = summation(gpu, atom)
    return Gen5(np.zeros(np.prod(program.cluster), TENSOR_MEMORY), rules, np.zeros(1, PRODUCT), launches)
