"""mbarriers and the cluster barrier. Each passes on to those who wait what those who arrived knew."""

import numpy as np

from warpsim.execute.sanitizer.hazards import learn
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import FIRST_MBARRIER_AGENT, Status
from warpsim.execute.units.rules import Rule, break_rule
from warpsim.execute.units.state import Cluster
from warpsim.jit import Record, inline, routine
from warpsim.program.scalars import MAX_MBARRIERS, MBARRIER_BYTES

MISSING = -1


@routine
def find_mbarrier(cluster: Cluster, rank: int, address: int) -> int:
    if 0 <= rank < len(cluster.members):
        for index in range(cluster.members[rank].mbarrier_count):
            if cluster.mbarriers[rank, index].address == address:
                return index
    return MISSING


@inline
def initialise(cluster: Cluster, block: Record, warp: Record, lane: int, address: int, arrivals: int) -> None:
    member = cluster.members[block.rank]
    index = find_mbarrier(cluster, block.rank, address)
    if address % MBARRIER_BYTES:
        break_rule(block, warp, Rule.MBARRIER_ALIGNMENT.value, lane, address)
    elif not 0 <= address < cluster.shared.bytes.shape[1]:
        raise_fault(block, warp, Fault.OUT_OF_RANGE, lane, address, True)
    elif index == MISSING and member.mbarrier_count == MAX_MBARRIERS:
        raise_fault(block, warp, Fault.TOO_MANY_MBARRIERS, lane, address, True)
    else:
        if index == MISSING:
            index = member.mbarrier_count
            member.mbarrier_count += 1
        mbarrier = cluster.mbarriers[block.rank, index]
        mbarrier.address, mbarrier.arrivals, mbarrier.pending = address, arrivals, arrivals
        mbarrier.bytes = 0
        mbarrier.parity = 0
        mbarrier.epoch = max(mbarrier.epoch + 1, block.first_epoch)


@routine
def arrive(cluster: Cluster, block: Record, warp: Record, rank: int, index: int, arrivals: int, expected: int) -> None:
    """A copy that has landed arrives 0 times, and expects its bytes with a minus sign."""
    mbarrier, ranks = cluster.mbarriers[rank, index], len(cluster.members)
    _tell(cluster, block, warp, mbarrier.gathered)
    mbarrier.bytes += expected
    mbarrier.pending -= arrivals
    if mbarrier.pending < 0:
        raise_fault(block, warp, Fault.EXTRA_ARRIVAL, 0, mbarrier.address, True)
    elif mbarrier.pending == 0 and mbarrier.bytes == 0:
        mbarrier.gathered[rank, FIRST_MBARRIER_AGENT + index] = mbarrier.epoch
        mbarrier.pending = mbarrier.arrivals
        mbarrier.parity = 1 - mbarrier.parity
        mbarrier.epoch += 1
        for other in range(ranks):
            learn(mbarrier.released[other], mbarrier.gathered[other])


@inline
def phase_ended(cluster: Cluster, block: Record, warp: Record, index: int, parity: int) -> bool:
    mbarrier = cluster.mbarriers[block.rank, index]
    if mbarrier.parity == (parity & 1):
        return False
    _hear(cluster, block, warp, mbarrier.released)
    return True


@inline
def arrive_at_cluster(cluster: Cluster, block: Record, warp: Record) -> None:
    member = cluster.members[block.rank]
    member.cluster_arrivals[warp.number] += 1
    _tell(cluster, block, warp, member.cluster_clocks[member.cluster_arrivals[warp.number] % 2])


@inline
def cluster_arrived(cluster: Cluster, block: Record, warp: Record) -> bool:
    """Whether every warp of the cluster has arrived as often as this one, or has exited."""
    member = cluster.members[block.rank]
    for rank in range(len(cluster.members)):
        for number in range(block.warp_count):
            behind = cluster.members[rank].cluster_arrivals[number] < member.cluster_arrivals[warp.number]
            if behind and cluster.blocks[rank].warps[number].status != Status.EXITED:
                return False
    for rank in range(len(cluster.members)):
        _hear(cluster, block, warp, cluster.members[rank].cluster_clocks[member.cluster_arrivals[warp.number] % 2])
    return True


@routine
def _tell(cluster: Cluster, block: Record, warp: Record, clocks: np.ndarray) -> None:
    """The clocks, one for each block, learn what the warp knows. Its epoch ends."""
    for rank in range(len(cluster.members)):
        learn(clocks[rank], warp.clock[:] if rank == block.rank else cluster.members[block.rank].known[rank])
    warp.clock[warp.number] += 1


@routine
def _hear(cluster: Cluster, block: Record, warp: Record, clocks: np.ndarray) -> None:
    for rank in range(len(cluster.members)):
        learn(warp.clock[:] if rank == block.rank else cluster.members[block.rank].known[rank], clocks[rank])
