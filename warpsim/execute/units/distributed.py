"""Distributed shared memory: loads, stores and atomics in any block of the cluster."""

import numpy as np

from warpsim.execute.lsu.elements import apply_atomic, read_element, write_element
from warpsim.execute.masks import take_lane
from warpsim.execute.sanitizer.hazards import check_reads, check_writes, learn
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.sanitizer.ordering import fence, now, observe, release, release_into
from warpsim.execute.state import Access, Code, Memory, SharedMemory
from warpsim.execute.units.hazards import check_remote_read, check_remote_write
from warpsim.execute.units.rules import Rule, break_rule
from warpsim.execute.units.state import Cluster
from warpsim.isa.scalar import low_bits
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.clusters import split_address
from warpsim.program.opcodes import Op
from warpsim.program.scalars import MAX_CLUSTER, MAX_MBARRIERS


@routine
def access_cluster(
    i: Record,
    lanes: int,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    code: Code,
    memory: Memory,
    cluster: Cluster,
) -> None:
    dst = code.operands[i.dst : i.src]
    src = code.operands[i.src : i.end - 1]
    rule = code.rules[warp.pc]
    own = changing = 0
    if rule.releases and lanes:
        fence(block, warp, rule.within_block)
    while lanes:
        lane, lanes = take_lane(lanes)
        rank, address = split_address(registers[code.operands[i.end - 1], lane], block.rank)
        if not is_present(cluster, block, warp, lane, rank):
            return
        if address % i.width or address + i.width > cluster.shared.bytes.shape[1]:
            raise_fault(block, warp, Fault.MISALIGNED if address % i.width else Fault.OUT_OF_RANGE, lane, address, True)
            return
        changing |= i64(_move(i, cluster.shared.bytes[rank], address, registers, lane, dst, src)) << lane
        if rank == block.rank:
            own, block.shared_addresses[lane] = own | (1 << lane), address
        elif block.checks_races:
            _check_remote(i, rule.access != Access.PLAIN, cluster, block, warp, memory, rank, address)
        if block.fault.kind != Fault.NONE:
            block.fault.lane = lane
            return
    if own and block.checks_races:
        _check_own(i, rule, cluster, block, warp, memory, own, changing)


@routine
def is_present(cluster: Cluster, block: Record, warp: Record, lane: int, rank: int) -> bool:
    """A block that isn't there is a fault."""
    if rank >= len(cluster.blocks):
        break_rule(block, warp, Rule.RANK.value, lane, rank)
    elif cluster.blocks[rank].live_warps == 0:
        break_rule(block, warp, Rule.BLOCK_EXITED.value, lane, rank)
    return bool(block.fault.kind == Fault.NONE)


@inline
def _move(
    i: Record, space: np.ndarray, address: int, registers: np.ndarray, lane: int, dst: np.ndarray, src: np.ndarray
) -> bool:
    """For one lane. Returns whether memory has changed."""
    if i.op == Op.CLUSTER_ATOMIC:
        return apply_atomic(i, space, address, registers, lane, dst, src)
    size, changed = i.width // (len(dst) + len(src)), False
    for part in range(len(dst)):
        registers[dst[part], lane] = read_element(space, address + part * size, size)
    for part in range(len(src)):
        changed |= read_element(space, address + part * size, size) != low_bits(registers[src[part], lane], 8 * size)
        write_element(space, address + part * size, size, registers[src[part], lane])
    return changed


@inline
def _check_remote(
    i: Record, is_flag: bool, cluster: Cluster, block: Record, warp: Record, memory: Memory, rank: int, address: int
) -> None:
    """After a fence, a flag passes on what its writer knows of either block."""
    width = i64(i.width)
    target = cluster.blocks[rank]
    known = cluster.members[block.rank].known
    if i.op != Op.CLUSTER_STORE:
        if is_flag and i.src > i.dst and now(memory):
            learn(known[rank], target.released)
        check_remote_read(cluster, block, warp, rank, address, width, is_flag)
    if i.op != Op.CLUSTER_LOAD:
        if cluster.members[rank].mbarrier_count > MAX_MBARRIERS - MAX_CLUSTER:
            break_rule(block, warp, Rule.MBARRIER_ROOM.value, 0, rank)
        check_remote_write(cluster, block, warp, rank, address, width, is_flag)
        if is_flag and block.has_fenced:
            release_into(target, known[rank], memory, address)
            learn(cluster.members[rank].known[block.rank], block.fenced)


@inline
def _check_own(
    i: Record, rule: Record, cluster: Cluster, block: Record, warp: Record, memory: Memory, lanes: int, changing: int
) -> None:
    shared, width, access = cluster.shared, i64(i.width), i64(rule.access)
    own = SharedMemory(shared.bytes[block.rank], shared.writes[block.rank], shared.reads[block.rank])
    if access != Access.PLAIN and i.src > i.dst and now(memory):
        observe(block, warp, memory, block.shared_addresses, lanes, True, rule.acquires)
    if i.op != Op.CLUSTER_STORE:
        check_reads(block, warp, own, lanes, width, access)
    if i.op != Op.CLUSTER_LOAD:
        check_writes(block, warp, own, lanes, changing, width, warp.number, access)
        if access != Access.PLAIN and block.has_fenced:
            release(block, warp, memory, block.shared_addresses, lanes, True)
