"""wgmma. A warp queues it for its scheduler's tensor core and goes on.

The four tensor cores share each read of shared memory. They get the cycles that the LSU leaves, so an instruction
takes as long as its arithmetic, or as its operands and the LSU's traffic together.
"""

from warpsim.engine.sm.scheduler import group_scoreboard, hold, wake
from warpsim.engine.state import NEVER, Tables
from warpsim.engine.trace import Stall
from warpsim.hardware.model import MAX_QUEUE
from warpsim.jit import Record, i64, inline
from warpsim.program.opcodes import Pipe, Queue
from warpsim.program.scalars import WARPGROUP


@inline
def issue_wgmma(chip: Record, sm: Record, scheduler: Record, warp: Record, decoded: Record, now: int) -> None:
    core = sm.units.tensor_cores[scheduler.number]
    own = sm.units.warps[warp.slot]
    timing = sm.units.wgmma
    wavefronts = i64(decoded.operand_wavefronts)
    reading = reading_cycles(chip, sm, core, wavefronts, now)
    core.free_at = max(core.free_at, now) + max(decoded.interval, i64(reading))
    scheduler.pipe_free_at[Pipe.TENSOR.value] = now + timing.issue_cycles
    hold(warp, own.ends[(own.queued - timing.queue) % MAX_QUEUE], Stall.MIO_THROTTLE)
    own.ends[own.queued % MAX_QUEUE] = core.free_at  # in the deepest queue, over the one just read
    own.queued += 1
    group = group_scoreboard(Queue.WGMMA.value, warp.committed[Queue.WGMMA.value])
    warp.done[group] = core.free_at + timing.latency_cycles
    count_wavefronts(chip, sm, decoded, wavefronts * warp.weight / WARPGROUP)


@inline
def reading_cycles(chip: Record, sm: Record, core: Record, wavefronts: int, now: int) -> float:
    """For a tensor core's next operands. If it is busy, it also pays for the LSU's traffic since its last ones."""
    contended = sm.shared_cycles - core.shared_cycles if core.free_at > now else 0.0
    core.shared_cycles = sm.shared_cycles
    return wavefronts * chip.wavefront_cycles + contended


@inline
def count_wavefronts(chip: Record, sm: Record, decoded: Record, share: float) -> None:
    decoded.wavefronts += share
    decoded.ideal_wavefronts += share
    decoded.pipe_wavefronts += share
    sm.lsu_cycles += share * chip.wavefront_cycles


@inline
def arrive_at_fence(sm: Record, warp: Record, tables: Tables, now: int) -> None:
    """A warpgroup's next wgmma starts once all four warps are here."""
    arrived = sm.units.members[warp.block].at_fence
    group = warp.number // WARPGROUP
    hold(warp, NEVER, Stall.GMMA)
    arrived[group] = (arrived[group] + 1) % WARPGROUP
    if arrived[group] == 0:
        first = warp.slot - warp.number % WARPGROUP
        for slot in range(first, first + WARPGROUP):
            sm.warps[slot].held_until = now + sm.units.wgmma.issue_cycles
            wake(sm, sm.warps[slot], tables)
