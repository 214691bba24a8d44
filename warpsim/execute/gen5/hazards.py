"""Races in tensor memory, by the same clocks as in shared memory.

A warp's loads and stores join its epoch only once it has waited for them. Its MMAs and copies run in order, and another
warp's follow them without a wait if both warps fence.
"""

from enum import IntEnum

from warpsim.execute.gen5.fences import known_epoch
from warpsim.execute.gen5.state import BAND, Gen5
from warpsim.execute.sanitizer.hazards import epoch_of, queue_agent
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import MAX_WARPS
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
"""The end of an access that its warp has not waited for."""


class Use(IntEnum):
    LOAD = 0
    MULTIPLY = 1
    STORE = 2
    FREE = 3
    PRODUCE = 4
    """An MMA or a copy writes it."""


@inline
def _is_queued(use: int) -> bool:
    return use == Use.MULTIPLY or use == Use.PRODUCE


@routine
def use_cells(
    gen5: Gen5, cluster: Cluster, block: Record, warp: Record, rank: int, lane: int, first: int, count: int, use: int
) -> int:
    """Some columns of the lane's band. Returns how many of them had been written, or -1 if one doesn't exist."""
    memory = gen5.memories[rank]
    written = 0
    agent = warp.number
    ends = IN_FLIGHT
    if _is_queued(use):
        agent = queue_agent(warp, Queue.WGMMA.value)
        ends = epoch_of(cluster.blocks[rank].warps[warp.number], agent)
    issued = warp.clock[warp.number] if rank == block.rank else 0
    for column in range(first, first + count):
        cell = (lane << LANE_SHIFT) | column
        if lane >= LANES or column >= COLUMNS or not (memory.allocated >> (column // LEAST_COLUMNS)) & 1:
            break_rule(block, warp, Rule.UNALLOCATED.value, 0, cell)
            return -1
        shadow = memory.shadows[lane // BAND, column]
        written += shadow.write.ends != 0
        _check(gen5, cluster, block, warp, rank, cell, use, shadow.write, Fault.STORE_NOT_AWAITED)
        if use >= Use.STORE:
            for slot in range(len(shadow.loads)):
                load = shadow.loads[slot]
                if not (use == Use.FREE and load.ends == IN_FLIGHT and _has_waited(memory, lane // BAND, slot)):
                    _check(gen5, cluster, block, warp, rank, cell, use, load, Fault.LOAD_NOT_AWAITED)
            _check(gen5, cluster, block, warp, rank, cell, use, shadow.product, Fault.MMA_NOT_AWAITED)
            _note(shadow.write, agent, issued, ends)
        elif use == Use.LOAD:
            _note(shadow.loads[warp.number // WARPGROUP], agent, issued, ends)
        elif shadow.write.ends:
            _note(shadow.product, agent, issued, ends)
        else:
            raise_fault(block, warp, Fault.CELL_UNWRITTEN, 0, cell, True)
    return written


@inline
def _note(access: Record, agent: int, issued: int, ends: int) -> None:
    access.agent, access.issued, access.ends = agent, issued, ends


@inline
def _check(
    gen5: Gen5,
    cluster: Cluster,
    block: Record,
    warp: Record,
    rank: int,
    cell: int,
    use: int,
    earlier: Record,
    unawaited: Fault,
) -> None:
    if earlier.ends and block.fault.kind == Fault.NONE:
        kind = _hazard(gen5, cluster, block, warp, rank, use, earlier, unawaited)
        if kind != Fault.NONE:
            raise_fault(block, warp, kind, 0, cell, True)
            block.fault.other_agent = earlier.agent


@routine
def _hazard(
    gen5: Gen5, cluster: Cluster, block: Record, warp: Record, rank: int, use: int, earlier: Record, unawaited: Fault
) -> Fault:
    """What is missing between an earlier access and this use. A warp may overwrite what it has loaded or stored."""
    fences = gen5.memories[block.rank].fences[warp.number]
    was_queued, issuer = earlier.agent >= MAX_WARPS, earlier.agent % MAX_WARPS
    is_pipelined = was_queued and _is_queued(use)
    is_own = issuer == warp.number and rank == block.rank
    if is_pipelined and (is_own or rank != block.rank):
        return Fault.NONE
    if earlier.ends <= known_epoch(cluster, block, warp, rank, i64(earlier.agent)):
        is_exempt = use == Use.FREE or (is_own and not was_queued)
        return Fault.NONE if is_exempt else _missing_fence(gen5, fences, rank & 1, earlier)
    if is_pipelined:
        return _missing_handover(fences, rank & 1, earlier, known_epoch(cluster, block, warp, rank, issuer))
    if was_queued:
        return Fault.MMA_NOT_AWAITED
    if is_own and (use == Use.STORE or use == Use.FREE):
        return Fault.NONE
    return unawaited if earlier.ends == IN_FLIGHT else Fault.CELL_RACE


@inline
def _missing_fence(gen5: Gen5, fences: Record, side: int, earlier: Record) -> Fault:
    """After an access that is known to be over. A commit has handed an MMA or a copy over."""
    if gen5.fencing.after and earlier.ends > fences.seen[side, earlier.agent]:
        return Fault.NO_FENCE_AFTER
    if gen5.fencing.before and earlier.agent < MAX_WARPS and earlier.issued > fences.handed[side, earlier.agent]:
        return Fault.NO_FENCE_BEFORE
    return Fault.NONE


@inline
def _missing_handover(fences: Record, side: int, earlier: Record, known: int) -> Fault:
    """Of another warp's MMA or copy that may still be running. `known` is that warp's epoch."""
    issuer = earlier.agent % MAX_WARPS
    if earlier.issued > known:
        return Fault.CELL_RACE
    if earlier.issued > fences.seen[side, issuer]:
        return Fault.NO_FENCE_AFTER
    return Fault.NO_FENCE_BEFORE if earlier.issued > fences.handed[side, issuer] else Fault.NONE


@routine
def _has_waited(memory: Record, band: int, slot: int) -> bool:
    """For any load. Where tiles overlap, CUTLASS waits for a tile's first load, and just uses the others' results."""
    found = False
    for column in range(COLUMNS):
        found |= 0 < memory.shadows[band, column].loads[slot].ends < IN_FLIGHT
    return found


@routine
def await_accesses(memory: Record, warp: Record, stores: bool) -> None:
    """A warp's accesses end in order, so a wait for its stores is one for its loads too."""
    epoch = warp.clock[warp.number]
    slot = warp.number // WARPGROUP
    lane = warp.number % WARPGROUP * WARP_SIZE
    for band in range(lane // BAND, (lane + WARP_SIZE) // BAND):
        for column in range(COLUMNS):
            shadow = memory.shadows[band, column]
            if shadow.loads[slot].ends == IN_FLIGHT:
                shadow.loads[slot].ends = epoch
            if stores and shadow.write.ends == IN_FLIGHT and shadow.write.agent == warp.number:
                shadow.write.ends = epoch


@inline
def forget(memory: Record, first: int, count: int) -> None:
    """Of columns that have just been allocated: what was in them, and who used it."""
    for lane in range(LANES):
        for column in range(first, first + count):
            memory.cells[lane, column] = 0
    for band in range(len(memory.shadows)):
        for column in range(first, first + count):
            shadow = memory.shadows[band, column]
            shadow.write.ends = shadow.product.ends = 0
            for slot in range(len(shadow.loads)):
                shadow.loads[slot].ends = 0
