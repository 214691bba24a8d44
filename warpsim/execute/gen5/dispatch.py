"""Hands each of Blackwell's own instructions to what carries it out."""

import numpy as np

from warpsim.execute.gen5.accesses import access_cells, copy_to_cells
from warpsim.execute.gen5.allocation import MUST_WAIT, allocate, free
from warpsim.execute.gen5.fences import fence_after, fence_before
from warpsim.execute.gen5.hazards import await_accesses
from warpsim.execute.gen5.launch_control import try_cancel
from warpsim.execute.gen5.narrow_mma import repack, run_narrow_mma
from warpsim.execute.gen5.state import Gen5
from warpsim.execute.gen5.tcgen05_mma import run_tcgen05_mma
from warpsim.execute.lanes import try_again
from warpsim.execute.masks import has_lane, take_lane
from warpsim.execute.sanitizer.hazards import queue_agent
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import Code
from warpsim.execute.units.mbarriers import MISSING, arrive, find_mbarrier
from warpsim.execute.units.rules import Rule, break_rule
from warpsim.execute.units.state import Cluster, evaluate
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, entry, i64, inline
from warpsim.jit.intrinsics import trailing_zeros
from warpsim.program.clusters import split_address
from warpsim.program.flags import ELECTED, PAIRED
from warpsim.program.opcodes import Op, Queue
from warpsim.program.scalars import COMMIT_MASK, FREED_ADDRESS, MBARRIER, TMEM_ADDRESS, TMEM_COLUMNS

MASK_WORDS = 8
"""Of an MMA's disabled lanes, for a pair."""


@entry
def run_gen5(
    i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, code: Code, cluster: Cluster, gen5: Gen5
) -> None:
    memory = gen5.memories[block.rank]
    if not lanes:
        return
    if i.op == Op.MMA:
        run_narrow_mma(i, code.atoms[i.atom], block, warp, registers, code.operands, gen5.products[0])
    elif i.op == Op.REPACK:
        repack(i, registers, code.operands[i.dst : i.src], block.sources)
    elif i.op == Op.TMEM_WAIT:
        await_accesses(memory, warp, i.mode != 0)
    elif i.op == Op.TCGEN05_FENCE and i.mode:
        fence_after(gen5, cluster, block, warp)
    elif i.op == Op.TCGEN05_FENCE:
        fence_before(gen5, block, warp)
    elif i.op == Op.TMEM_RELINQUISH:
        memory.relinquished = True
    elif code.rules[warp.pc].aligned:
        given = evaluate(cluster.scalars[warp.pc], warp, registers, trailing_zeros(lanes), block.results)
        _run_for_warp(i, given, block, warp, registers, code.operands[i.dst : i.end], cluster, gen5)
    else:
        for lane in range(WARP_SIZE):
            if has_lane(lanes & -lanes if i.flags & ELECTED else lanes, lane) and block.fault.kind == Fault.NONE:
                given = evaluate(cluster.scalars[warp.pc], warp, registers, lane, block.results)
                masks = block.sources[0]
                for word in range(MASK_WORDS):
                    masks[word] = registers[code.operands[i.src + word], lane] if i.src + word < i.end else 0
                _run_for_thread(i, given, masks, block, warp, cluster, gen5)
                if block.fault.kind != Fault.NONE:
                    block.fault.lane = lane


@inline
def _run_for_warp(
    i: Record,
    given: np.ndarray,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    names: np.ndarray,
    cluster: Cluster,
    gen5: Gen5,
) -> None:
    if i.op == Op.TMEM_ALLOCATE:
        address = allocate(gen5, block, warp, given[TMEM_COLUMNS], (i.flags & PAIRED) != 0)
        for lane in range(WARP_SIZE):
            registers[names[0], lane] = address
        if address == MUST_WAIT:
            try_again(warp)
    elif i.op == Op.TMEM_FREE:
        free(gen5, cluster, block, warp, given[FREED_ADDRESS], given[TMEM_COLUMNS])
    else:
        access_cells(i, given[TMEM_ADDRESS], block, warp, registers, names, cluster, gen5)


@inline
def _run_for_thread(
    i: Record, given: np.ndarray, masks: np.ndarray, block: Record, warp: Record, cluster: Cluster, gen5: Gen5
) -> None:
    blocks = 2 if i.flags & PAIRED else 1
    leader = block.rank & -blocks
    if i.op == Op.TCGEN05_MMA:
        run_tcgen05_mma(i, given, masks, block, warp, cluster, gen5)
    elif i.op == Op.TCGEN05_COPY:
        for rank in range(leader, leader + blocks):
            copy_to_cells(i, given, rank, block, warp, cluster, gen5)
    elif i.op == Op.TCGEN05_COMMIT:
        fence_before(gen5, block, warp)  # which a commit implies
        _commit(given, leader, blocks, block, warp, cluster)
    else:
        try_cancel(i, given, block, warp, cluster, gen5)


@inline
def _commit(given: np.ndarray, leader: int, blocks: int, block: Record, warp: Record, cluster: Cluster) -> None:
    """Whoever waits for one of the mbarriers learns that the group is over, in both blocks of a pair."""
    only, address = split_address(given[MBARRIER], block.rank)
    queue = Queue.WGMMA.value
    mask = given[COMMIT_MASK] or 1 << min(only, WARP_SIZE)
    if mask >> len(cluster.members):
        break_rule(block, warp, Rule.MASK.value, 0, mask)
        return
    for rank in range(leader, leader + blocks):
        cluster.blocks[rank].warps[warp.number].committed[queue] += 1
    while mask:
        target, mask = take_lane(mask)
        index = find_mbarrier(cluster, target, address)
        if index == MISSING:
            raise_fault(block, warp, Fault.NO_MBARRIER, 0, address, True)
            return
        for rank in range(leader, leader + blocks):
            epoch = cluster.blocks[rank].warps[warp.number].committed[queue]
            cluster.mbarriers[target, index].gathered[rank, queue_agent(warp, queue)] = epoch
        arrive(cluster, block, warp, target, index, i64(1), i64(0))
