"""Evaluates the scalars of an optional unit's instruction, and hands it to that unit."""

import numpy as np

from warpsim.execute.lanes import try_again
from warpsim.execute.masks import has_lane
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import Code, Memory
from warpsim.execute.units.distributed import access_cluster
from warpsim.execute.units.hazards import fence_proxy
from warpsim.execute.units.mbarriers import (
    MISSING,
    arrive,
    arrive_at_cluster,
    cluster_arrived,
    find_mbarrier,
    initialise,
    phase_ended,
)
from warpsim.execute.units.state import Cluster, evaluate
from warpsim.execute.units.tma import run_copy
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, entry, inline
from warpsim.program.clusters import split_address
from warpsim.program.flags import ELECTED
from warpsim.program.opcodes import Op, Unit
from warpsim.program.scalars import ARRIVALS, DROPPED, EXPECTED_BYTES, MBARRIER, PARITY, PENDING_SHIFT


@entry
def run_on_unit(
    i: Record,
    lanes: int,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    code: Code,
    memory: Memory,
    cluster: Cluster,
) -> None:
    """A warp that has to wait polls: it stays at the instruction."""
    done, dst = True, code.operands[i.dst : i.src]
    if i.op == Op.PROXY_FENCE:
        fence_proxy(cluster, block, warp)
    elif i.op == Op.CLUSTER_ARRIVE:
        arrive_at_cluster(cluster, block, warp)
    elif i.op == Op.CLUSTER_WAIT:
        done = cluster_arrived(cluster, block, warp)
    elif i.op == Op.SETMAXNREG:
        done = _set_registers(cluster.members[block.rank], block.warp_count, warp.number, i.count)
    elif i.op == Op.CLUSTER_LOAD or i.op == Op.CLUSTER_STORE or i.op == Op.CLUSTER_ATOMIC:
        access_cluster(i, lanes, block, warp, registers, code, memory, cluster)
    elif i.op != Op.WGMMA_FENCE:
        acting = lanes & -lanes if i.flags & ELECTED else lanes
        for lane in range(WARP_SIZE):
            if has_lane(acting, lane):
                given = evaluate(cluster.scalars[warp.pc], warp, registers, lane, block.results)
                if i.unit == Unit.TMA:
                    run_copy(i, given, lane, block, warp, cluster, memory)
                else:
                    done &= _use_mbarrier(i.op, given, lane, block, warp, cluster, registers, dst)
    if not done:
        try_again(warp)


@inline
def _use_mbarrier(
    op: int,
    given: np.ndarray,
    lane: int,
    block: Record,
    warp: Record,
    cluster: Cluster,
    registers: np.ndarray,
    dst: np.ndarray,
) -> bool:
    rank, address = split_address(given[MBARRIER], block.rank)
    if op == Op.MBARRIER_INIT:
        initialise(cluster, block, warp, lane, address, given[ARRIVALS])
        return True
    index, result = find_mbarrier(cluster, rank, address), 1
    if index == MISSING or (op == Op.MBARRIER_WAIT and rank != block.rank):
        raise_fault(block, warp, Fault.NO_MBARRIER, lane, address, True)
    elif op == Op.MBARRIER_ARRIVE:
        mbarrier = cluster.mbarriers[rank, index]
        result = (mbarrier.pending << PENDING_SHIFT) | mbarrier.parity
        mbarrier.arrivals -= given[DROPPED]
        arrive(cluster, block, warp, rank, index, given[ARRIVALS], given[EXPECTED_BYTES])
    elif not phase_ended(cluster, block, warp, index, given[PARITY]):
        warp.barrier = index
        return False
    if len(dst):
        registers[dst[0], lane] = result
    return True


@inline
def _set_registers(member: Record, warps: int, number: int, count: int) -> bool:
    """Registers come from those that the block was launched with, so a warp waits until others give up enough."""
    spare = warps * member.launch_registers
    for other in range(warps):
        spare -= member.registers[other]
    if count - member.registers[number] > spare:
        return False
    member.registers[number] = count
    return True
