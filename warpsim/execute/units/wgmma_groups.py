"""Groups of wgmma, which the four warps of a warpgroup commit and wait for together."""

from warpsim.execute.sanitizer.hazards import queue_agent
from warpsim.execute.state import REMEMBERED_GROUPS
from warpsim.jit import Record, i64, inline
from warpsim.program.opcodes import Queue
from warpsim.program.scalars import WARPGROUP


@inline
def commit_wgmma(warp: Record) -> None:
    warp.committed[Queue.WGMMA.value] += 1
    warp.wgmma_epochs[warp.committed[Queue.WGMMA.value] % REMEMBERED_GROUPS] = warp.clock[warp.number]
    warp.clock[warp.number] += 1


@inline
def warpgroup_done(block: Record, warp: Record, pending: int) -> bool:
    """Whether all four warps have committed the groups that this one waits for. If so it knows that they are over.

    So is what each warp did before them, such as loading metadata or scales from a stage that one warp then releases.
    """
    queue, first = Queue.WGMMA.value, i64(warp.number) // WARPGROUP * WARPGROUP
    epoch = warp.committed[queue] - pending
    last = min(first + WARPGROUP, block.warp_count)
    for number in range(first, last):
        if block.warps[number].committed[queue] < epoch:
            return False
    for number in range(first, last):
        agent = queue_agent(block.warps[number], queue)
        warp.clock[agent] = max(warp.clock[agent], epoch)
        if epoch >= block.first_epoch:
            warp.clock[number] = max(warp.clock[number], block.warps[number].wgmma_epochs[epoch % REMEMBERED_GROUPS])
    return True
