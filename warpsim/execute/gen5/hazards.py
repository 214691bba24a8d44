"""Races in tensor memory, by the same clocks as in shared memory.

A warp's loads and stores join its epoch only once it has waited for them. MMAs and copies run in order, so they don't
race with one another.
"""

from enum import IntEnum

from warpsim.execute.gen5.state import BAND, Gen5
from warpsim.execute.sanitizer.hazards import epoch_of, queue_agent
from warpsim.execute.state import MAX_WARPS, Fault, raise_fault
from warpsim.execute.units.rules import Rule, break_rule
from warpsim.execute.units.state import Cluster
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.bits import S32_MAX
from warpsim.isa.tcgen05 import COLUMNS, LANES
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.opcodes import Queue
from warpsim.program.scalars import WARPGROUP
from warpsim.program.tensor_memory import LANE_SHIFT, LEAST_COLUMNS

IN_FLIGHT = S32_MAX
"""The epoch of an access that its warp has not waited for."""


class Use(IntEnum):
    LOAD = 0
    MULTIPLY = 1
    STORE = 2
    FREE = 3
    PRODUCE = 4
    """An MMA or a copy writes it."""


@routine
def use_cells(
    gen5: Gen5, cluster: Cluster, block: Record, warp: Record, rank: int, lane: int, first: int, count: int, use: int
) -> int:
    """Some columns of the lane's band. Returns how many of them had been written, or -1 if one doesn't exist."""
    memory, written = gen5.memories[rank], 0
    known = warp.clock[:] if rank == block.rank else cluster.members[block.rank].known[rank]
    queue = queue_agent(warp, Queue.WGMMA.value)
    epoch = epoch_of(cluster.blocks[rank].warps[warp.number], queue)
    for column in range(first, first + count):
        cell = lane << LANE_SHIFT | column
        if lane >= LANES or column >= COLUMNS or not memory.allocated >> column // LEAST_COLUMNS & 1:
            break_rule(block, warp, Rule.UNALLOCATED.value, 0, cell)
            return -1
        shadow = memory.shadows[lane // BAND, column]
        written += shadow.written != 0
        if shadow.written > known[shadow.writer] and not _follows_in_order(shadow.writer, warp, use):
            _blame(block, warp, cell, i64(shadow.writer), i64(shadow.written), Fault.STORE_NOT_AWAITED)
        if use >= Use.STORE:
            for slot in range(len(shadow.loaded)):
                loader = slot * WARPGROUP + lane // WARP_SIZE
                if shadow.loaded[slot] <= known[loader] or _follows_in_order(loader, warp, use):
                    continue
                if use != Use.FREE or shadow.loaded[slot] != IN_FLIGHT or not _has_waited(memory, lane // BAND, slot):
                    _blame(block, warp, cell, loader, i64(shadow.loaded[slot]), Fault.LOAD_NOT_AWAITED)
            if shadow.multiplied > known[shadow.multiplier] and use != Use.PRODUCE:
                _blame(block, warp, cell, i64(shadow.multiplier), i64(0), Fault.MMA_NOT_AWAITED)
            shadow.writer, shadow.written = (queue, epoch) if use == Use.PRODUCE else (warp.number, IN_FLIGHT)
        elif use == Use.LOAD:
            shadow.loaded[warp.number // WARPGROUP] = IN_FLIGHT
        elif shadow.written:
            shadow.multiplier, shadow.multiplied = queue, epoch
        else:
            raise_fault(block, warp, Fault.CELL_UNWRITTEN, 0, cell, True)
    return written


@inline
def _follows_in_order(agent: int, warp: Record, use: int) -> bool:
    """A warp may overwrite what it has itself loaded or stored."""
    return agent >= MAX_WARPS if use == Use.MULTIPLY or use == Use.PRODUCE else agent == warp.number and use != Use.LOAD


@routine
def _has_waited(memory: Record, band: int, slot: int) -> bool:
    """For any load. Where tiles overlap, CUTLASS waits for a tile's first load, and just uses the others' results."""
    found = False
    for column in range(COLUMNS):
        found |= 0 < memory.shadows[band, column].loaded[slot] < IN_FLIGHT
    return found


@routine
def _blame(block: Record, warp: Record, cell: int, agent: int, epoch: int, unawaited: Fault) -> None:
    if block.fault.kind == Fault.NONE:
        kind = Fault.MMA_NOT_AWAITED if agent >= MAX_WARPS else unawaited if epoch == IN_FLIGHT else Fault.CELL_RACE
        raise_fault(block, warp, kind, 0, cell, True)
        block.fault.other_agent = agent


@routine
def await_accesses(memory: Record, warp: Record, stores: bool) -> None:
    """A warp's accesses end in order, so a wait for its stores is one for its loads too."""
    epoch, slot, lane = warp.clock[warp.number], warp.number // WARPGROUP, warp.number % WARPGROUP * WARP_SIZE
    for band in range(lane // BAND, (lane + WARP_SIZE) // BAND):
        for column in range(COLUMNS):
            shadow = memory.shadows[band, column]
            if shadow.loaded[slot] == IN_FLIGHT:
                shadow.loaded[slot] = epoch
            if stores and shadow.written == IN_FLIGHT and shadow.writer == warp.number:
                shadow.written = epoch


@inline
def forget(memory: Record, first: int, count: int) -> None:
    for band in range(len(memory.shadows)):
        for column in range(first, first + count):
            shadow = memory.shadows[band, column]
            shadow.written = shadow.multiplied = 0
            for slot in range(len(shadow.loaded)):
                shadow.loaded[slot] = 0
