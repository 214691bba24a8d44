"""Cluster launch control. Clusters run one at a time here, so which one each is given has been planned beforehand."""

import numpy as np

from warpsim.execute.gen5.state import Fate, Gen5
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.units.distributed import is_present
from warpsim.execute.units.hazards import check_async_write, writer_for
from warpsim.execute.units.mbarriers import MISSING, arrive, find_mbarrier
from warpsim.execute.units.rules import Rule, break_rule
from warpsim.execute.units.state import Cluster
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import write_unsigned
from warpsim.program.clusters import block_of, split_address
from warpsim.program.scalars import MBARRIER, RESPONSE_BYTES, SHARED

NONE_LEFT = -1


@inline
def launch(gen5: Gen5, cluster: int) -> bool:
    """Returns False if it has been cancelled."""
    fates = gen5.launches.fates
    if len(fates) and fates[cluster] == Fate.PENDING:
        fates[cluster] = Fate.LAUNCHED.value
    return not len(fates) or fates[cluster] == Fate.LAUNCHED


@routine
def try_cancel(i: Record, given: np.ndarray, block: Record, warp: Record, cluster: Cluster, gen5: Gen5) -> None:
    address = split_address(given[SHARED], block.rank)[1]
    signal = split_address(given[MBARRIER], block.rank)[1]
    if address % RESPONSE_BYTES:
        break_rule(block, warp, Rule.BULK_ALIGNMENT.value, 0, address)
        return
    gen5.launches.asked[block.cluster] = warp.cursor
    cancelled = _cancel(gen5, block.cluster)
    across, down = block.grid[0], block.grid[1]
    first = block_of(max(cancelled, 0), 0, block.grid, block.cluster_shape)
    answer = first % across, first // across % down, first // (across * down), i64(cancelled != NONE_LEFT)
    ranks = range(len(cluster.members)) if i.mode else range(block.rank, block.rank + 1)
    for rank in ranks:
        mbarrier = find_mbarrier(cluster, rank, signal)
        if mbarrier == MISSING:
            raise_fault(block, warp, Fault.NO_MBARRIER, 0, signal, True)
        if mbarrier == MISSING or not is_present(cluster, block, warp, i64(0), rank):
            return
        agent, epoch = writer_for(cluster, rank, rank, mbarrier)
        if check_async_write(cluster, block, warp, rank, agent, epoch, address, False):
            for place in range(len(answer)):
                write_unsigned(cluster.shared.bytes[rank], address + 4 * place, np.uint32(answer[place]))
            arrive(cluster, block, warp, rank, mbarrier, 0, i64(-RESPONSE_BYTES))


@inline
def _cancel(gen5: Gen5, asking: int) -> int:
    fates, successors = gen5.launches.fates, gen5.launches.successors
    while successors[asking] < len(fates):
        cluster = successors[asking]
        successors[asking] = successors[cluster]
        if fates[cluster] == Fate.PENDING:
            fates[cluster] = Fate.CANCELLED.value
            return cluster
    return NONE_LEFT
