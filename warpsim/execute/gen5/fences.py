"""What tcgen05's fences order.

One before a thread sync ends its warp's epoch, and hands over all that the warp has issued. One after a sync takes a
snapshot of what its warp knows, and only that orders the warp's later instructions.
"""

from warpsim.execute.gen5.state import REMEMBERED_FENCES, Gen5
from warpsim.execute.state import FIRST_MBARRIER_AGENT
from warpsim.execute.units.state import Cluster
from warpsim.jit import Record, inline, routine


@inline
def known_epoch(cluster: Cluster, block: Record, warp: Record, rank: int, agent: int) -> int:
    """The latest of an agent of block `rank` that the warp knows to be over."""
    return warp.clock[agent] if rank == block.rank else cluster.members[block.rank].known[rank, agent]


@inline
def fence_before(gen5: Gen5, block: Record, warp: Record) -> None:
    own = gen5.memories[block.rank].fences[warp.number]
    own.epochs[own.count % REMEMBERED_FENCES] = warp.clock[warp.number]
    own.count += 1
    warp.clock[warp.number] += 1


@routine
def fence_after(gen5: Gen5, cluster: Cluster, block: Record, warp: Record) -> None:
    own, even = gen5.memories[block.rank].fences[warp.number], block.rank & ~1
    for rank in range(even, min(even + 2, len(gen5.memories))):
        for agent in range(FIRST_MBARRIER_AGENT):
            own.seen[rank & 1, agent] = known_epoch(cluster, block, warp, rank, agent)
        for number in range(block.warp_count):
            own.handed[rank & 1, number] = _last_fence(gen5.memories[rank].fences[number], own.seen[rank & 1, number])


@inline
def _last_fence(fences: Record, known: int) -> int:
    """Up to a known epoch. If those have all been forgotten, one may have come as late as can be."""
    last = -1
    for place in range(REMEMBERED_FENCES):
        if last < fences.epochs[place] <= known:
            last = fences.epochs[place]
    return known if last < 0 else last
