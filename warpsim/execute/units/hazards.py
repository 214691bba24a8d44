"""Races in which TMA, an MMA or another block takes part. The first two reach shared memory a granule at a time."""

import numpy as np

from warpsim.execute.sanitizer.hazards import access_of, epoch_of, note_write, queue_agent, reader_agent, reader_row
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import FIRST_MBARRIER_AGENT, MAX_WARPS, Access
from warpsim.execute.units.state import FIRST_REMOTE_AGENT, Cluster
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.opcodes import Queue
from warpsim.program.tensor_map import GRANULE

NO_QUEUE = -1
"""For a read whose end the reader is never told of."""


@inline
def _are_flags(volatile: bool, write: Record) -> bool:
    """Whether an access and an earlier write both are. Across a cluster, every volatile access is taken for one."""
    return volatile and access_of(write) != Access.PLAIN


@inline
def fence_proxy(cluster: Cluster, block: Record, warp: Record) -> None:
    """The stores that the warp knows of become visible to TMA and wgmma."""
    fenced = cluster.members[block.rank].fenced
    for number in range(block.warp_count):
        fenced[number] = max(fenced[number], warp.clock[number])
    warp.clock[warp.number] += 1


@routine
def check_async_read(
    cluster: Cluster, block: Record, warp: Record, rank: int, queue: int, address: int, width: int
) -> bool:
    """Returns whether the granule exists in block `rank`. Only its first `width` bytes count, as the rest is padding.

    The read belongs to the open group of the warp's `queue`. In another block, its namesake there stands for it.
    """
    if not 0 <= address <= cluster.shared.bytes.shape[1] - GRANULE:
        raise_fault(block, warp, Fault.OUT_OF_RANGE, 0, address, True)
        return False
    agent, owner = queue_agent(warp, queue), cluster.blocks[rank]
    known = warp.clock[:] if rank == block.rank else cluster.members[block.rank].known[rank]
    row = reader_row(block, agent)
    epoch = epoch_of(owner.warps[warp.number], agent)
    if queue != NO_QUEUE:
        owner.last_reads[row] = epoch
    writes = cluster.shared.writes[np.uint64(rank)]
    reads = cluster.shared.reads[np.uint64(rank), np.uint64(row)]
    for cell in range(
        np.uint64(address >> block.cell_shift), np.uint64(((address + width - 1) >> block.cell_shift) + 1)
    ):
        write = writes[cell]
        if queue != NO_QUEUE:
            reads[cell] = epoch
        kind = _hazard_of(write, owner.first_epoch, known, cluster.members[rank])
        if kind != Fault.NONE:
            _blame(block, warp, kind, address, write.agent)
    return True


@inline
def _hazard_of(write: Record, first_epoch: int, known: np.ndarray, member: Record) -> Fault:
    """For a read by TMA or an MMA, of a cell with this last write."""
    if write.epoch < first_epoch:
        return Fault.UNINITIALISED
    if write.epoch > known[write.agent]:
        return Fault.READ_RACES_WRITE
    is_unfenced = write.agent < MAX_WARPS and write.epoch > member.fenced[write.agent]
    return Fault.NO_PROXY_FENCE if is_unfenced else Fault.NONE


@routine
def check_operand(cluster: Cluster, block: Record, warp: Record, granules: np.ndarray) -> bool:
    """`check_async_read` for all granules of a wgmma's operand. Most have the same writer as the one before."""
    queue = i64(Queue.WGMMA.value)
    agent = queue_agent(warp, queue)
    shared = cluster.shared
    member = cluster.members[block.rank]
    row = reader_row(block, agent)
    epoch = epoch_of(warp, agent)
    shift = block.cell_shift
    writes = shared.writes[block.rank]
    reads = shared.reads[block.rank, row]
    last = shared.bytes.shape[1] - GRANULE
    block.last_reads[row], cleared = epoch, i64(-1)
    for place in range(len(granules)):
        address = i64(granules[place])
        is_clear = 0 <= address <= last
        end = address + GRANULE if is_clear else address
        for cell in range(np.uint64(address >> shift), np.uint64(end >> shift)):
            write, reads[cell] = writes[cell], epoch
            writer = (i64(write.epoch) << 8) | write.agent
            if writer != cleared:
                is_clear &= _hazard_of(write, block.first_epoch, warp.clock[:], member) == Fault.NONE
                cleared = writer if is_clear else cleared
        if not (is_clear or check_async_read(cluster, block, warp, block.rank, queue, address, i64(GRANULE))):
            return False
    return True


@inline
def writer_for(cluster: Cluster, rank: int, signalled: int, mbarrier: int) -> tuple[int, int]:
    """The agent and the epoch of a copy into block `rank`: the open phase of the mbarrier that it reports to.

    If that is in the other block of its pair, the copy is an epoch of the one remote agent that no block uses.
    """
    if signalled == rank:
        return FIRST_MBARRIER_AGENT + mbarrier, cluster.mbarriers[rank, mbarrier].epoch
    counts, agent = cluster.members[rank].known[rank], FIRST_REMOTE_AGENT + rank
    counts[agent] = max(counts[agent] + 1, cluster.blocks[rank].first_epoch)
    cluster.mbarriers[signalled, mbarrier].gathered[rank, agent] = counts[agent]
    return agent, counts[agent]


@routine
def check_async_write(
    cluster: Cluster, block: Record, warp: Record, rank: int, agent: int, epoch: int, address: int, volatile: bool
) -> bool:
    """Returns whether the granule exists in block `rank`."""
    if not 0 <= address <= cluster.shared.bytes.shape[1] - GRANULE:
        raise_fault(block, warp, Fault.OUT_OF_RANGE, 0, address, True)
        return False
    _check_write(cluster, block, warp, rank, address, i64(GRANULE), agent, epoch, volatile)
    return True


@routine
def check_remote_read(
    cluster: Cluster, block: Record, warp: Record, rank: int, address: int, width: int, volatile: bool
) -> None:
    """It leaves no mark, so a write that comes later is not checked against it."""
    known = cluster.members[block.rank].known[rank]
    for cell in range(address >> block.cell_shift, (address + width) >> block.cell_shift):
        write = cluster.shared.writes[rank, cell]
        if write.epoch < cluster.blocks[rank].first_epoch:
            raise_fault(block, warp, Fault.UNINITIALISED, 0, address, True)
        elif write.epoch > known[write.agent] and not _are_flags(volatile, write):
            _blame(block, warp, Fault.READ_RACES_WRITE, address, FIRST_REMOTE_AGENT + rank)


@inline
def check_remote_write(
    cluster: Cluster, block: Record, warp: Record, rank: int, address: int, width: int, volatile: bool
) -> None:
    """Each is an epoch of its own, which the block passes on with its next arrival."""
    known = cluster.members[block.rank].known[rank]
    agent = FIRST_REMOTE_AGENT + block.rank
    known[agent] = max(known[agent] + 1, cluster.blocks[rank].first_epoch)
    _check_write(cluster, block, warp, rank, address, width, agent, known[agent], volatile)


@routine
def _check_write(
    cluster: Cluster,
    block: Record,
    warp: Record,
    rank: int,
    address: int,
    width: int,
    agent: int,
    epoch: int,
    volatile: bool,
) -> None:
    known = warp.clock[:] if rank == block.rank else cluster.members[block.rank].known[rank]
    over = cluster.blocks[rank].first_epoch - 1
    reads = cluster.shared.reads[rank]
    cells = range(np.uint64(address >> block.cell_shift), np.uint64((address + width) >> block.cell_shift))
    writes = cluster.shared.writes[rank]
    races = _has_unordered_read(cluster.blocks[rank], known, reads, cells)
    for cell in cells:
        write = writes[cell]
        if write.epoch > max(known[write.agent], over) and not _are_flags(volatile, write):
            _blame(block, warp, Fault.WRITE_RACES_WRITE, address, i64(write.agent))
        if races:
            for row in range(len(reads)):
                if reads[row, cell] > max(known[reader_agent(block, row)], over):
                    _blame(block, warp, Fault.WRITE_RACES_READ, address, reader_agent(block, row))
        note_write(write, agent, epoch, Access.ATOMIC.value if volatile else Access.PLAIN.value, 0)


@inline
def _has_unordered_read(owner: Record, known: np.ndarray, reads: np.ndarray, cells: range) -> bool:
    """Of these cells. Most readers have made none anywhere."""
    found = False
    for row in range(len(reads)):
        if owner.last_reads[row] >= owner.first_epoch:
            over = max(known[reader_agent(owner, row)], owner.first_epoch - 1)
            epochs = reads[row]
            if owner.last_reads[row] > over:
                for cell in cells:
                    found |= epochs[cell] > over
    return found


@routine
def _blame(block: Record, warp: Record, kind: Fault, address: int, agent: int) -> None:
    if block.fault.kind == Fault.NONE:
        raise_fault(block, warp, kind, 0, address, True)
        block.fault.other_agent = agent
