"""wgmma. A warp queues it for its scheduler's tensor core and goes on.

The four tensor cores share each read of shared memory. They get the cycles that the LSU leaves, so an instruction
takes as long as its arithmetic, or as its operands and the LSU's traffic together.
"""

from warpsim.engine.scheduler import group_scoreboard, wake
from warpsim.engine.state import NEVER, Tables
from warpsim.engine.vocabulary import Pipe, Stall
from warpsim.hardware.model import MAX_QUEUE
from warpsim.jit import Record, i64, inline
from warpsim.program.opcodes import Queue
from warpsim.program.scalars import WARPGROUP


@inline
def issue_wgmma(sm: Record, scheduler: Record, warp: Record, step: Record, now: int) -> None:
    core, wavefronts = sm.hopper.tensor_cores[scheduler.number], step.operand_wavefronts
    contended = i64(sm.shared_cycles - core.lsu_cycles) if core.free_at > now else 0
    core.free_at = max(core.free_at, now) + max(step.interval, wavefronts + contended)
    core.lsu_cycles, core.ends[core.queued % MAX_QUEUE] = sm.shared_cycles, core.free_at
    core.queued += 1
    room_at = core.ends[(core.queued - sm.hopper.timing.wgmma_queue) % MAX_QUEUE]
    scheduler.pipe_free_at[Pipe.TENSOR.value] = max(now + sm.hopper.timing.wgmma_issue_cycles, room_at)
    group = group_scoreboard(Queue.WGMMA.value, warp.committed[Queue.WGMMA.value])
    warp.done[group] = core.free_at + sm.hopper.timing.wgmma_latency_cycles
    share = wavefronts * warp.weight / WARPGROUP
    step.wavefronts += share
    step.ideal_wavefronts += share
    step.pipe_wavefronts += share
    sm.lsu_cycles += share


@inline
def arrive_at_fence(sm: Record, warp: Record, tables: Tables, now: int) -> None:
    """A warpgroup's next wgmma starts once all four warps are here."""
    arrived, group = sm.hopper.members[warp.block].at_fence, warp.number // WARPGROUP
    warp.held_until, warp.held_by = NEVER, Stall.GMMA.value
    arrived[group] = (arrived[group] + 1) % WARPGROUP
    if arrived[group] == 0:
        first = warp.slot - warp.number % WARPGROUP
        for slot in range(first, first + WARPGROUP):
            sm.warps[slot].held_until = now + sm.hopper.timing.wgmma_issue_cycles
            wake(sm, sm.warps[slot], tables)
