"""Fast timing's way through a long loop: warm up, measure a window of trips, skip ahead, and run the last trips.

The window's counts are weighted to stand for the skipped trips too. The time that those would have taken comes from
the SM's pace while all of its blocks were in the loop.

In a persistent loop, a window of waves stands for the skipped ones. All of a block's warps skip the same waves, so its
mbarriers and pipelines go on as if those had never been.
"""

from warpsim.engine.state import NEVER, Kind, Tables
from warpsim.jit import Record, inline, routine
from warpsim.program.opcodes import Op
from warpsim.program.uniform import run_uniform

OUTSIDE = -1.0
SETTLING_TRIPS = 1
PEELED_TRIPS = 2  # by which the loops of a block's producer and consumers may differ


@routine
def end_trip(chip: Record, sm: Record, warp: Record, tables: Tables, now: int) -> None:
    """The warp is at the branch of a steady loop."""
    branch, block = tables.instructions[warp.pc], sm.blocks[warp.block]
    settling = SETTLING_TRIPS if branch.depth == branch.period else branch.depth + 2  # a producer first fills its ring
    if warp.number == 0 and warp.trips >= settling and warp.uniforms[branch.a] >= branch.depth:
        _keep_pace(chip, sm, branch, warp.pc, now)
    warp.trips += 1
    if warp.trips == branch.depth:
        _open_window(chip, block, warp, warp.uniforms[branch.a], branch)
    if warp.skip and warp.trips == branch.depth + chip.window_trips:
        _skip(chip, sm, block, warp, branch.target, tables)
    if warp.uniforms[branch.a] == 0:
        warp.trips = 0
        if warp.number == 0:
            block.progress = OUTSIDE


@inline
def _open_window(chip: Record, block: Record, warp: Record, left: int, loop: Record) -> None:
    """The first warp to get here decides for the block, since they must all skip alike."""
    if abs(left - block.trips_left) > PEELED_TRIPS:
        block.trips_left = left
        block.skip = max(0, left - chip.window_trips - loop.depth - 1) // loop.period * loop.period
    warp.skip = block.skip
    warp.stretch = 1 + warp.skip / chip.window_trips
    warp.weight = block.weight * warp.waves * warp.stretch


@inline
def _keep_pace(chip: Record, sm: Record, loop: Record, end: int, now: int) -> None:
    """Adds to the SM's pace what all its blocks have done since it was last taken. Schedulers favour some blocks."""
    resident, looping, trips = 0, 0, 0.0
    for slot in range(chip.blocks_per_sm):
        block = sm.blocks[slot]
        warp, before = sm.warps[block.first_warp], block.progress
        inside = block.live_warps > 0 and loop.target <= warp.pc <= end
        block.progress = warp.trips + (warp.pc - loop.target) / (end + 1 - loop.target) if inside else OUTSIDE
        resident += block.live_warps > 0
        if OUTSIDE < before <= block.progress:
            looping, trips = looping + 1, trips + block.progress - before
    pace = sm.mixed if looping < resident else sm.steady
    pace.cycles += (now - sm.paced_at) * looping / resident * sm.warps[0].waves
    pace.trips += trips * sm.warps[0].waves
    sm.paced_at = now


@inline
def _skip(chip: Record, sm: Record, block: Record, warp: Record, top: int, tables: Tables) -> None:
    """Runs the skipped trips' uniform instructions. The followers' registers move by as much as the warp's own."""
    _shift_followers(sm, block, warp, tables, -1)
    for _ in range(warp.skip):
        pc = tables.decoded[top].next_uniform
        while pc < warp.pc:
            instruction = tables.instructions[pc]
            if tables.decoded[pc].kind == Kind.UNIFORM:
                run_uniform(instruction, warp.uniforms)
            taken = instruction.op == Op.UBRANCH and warp.uniforms[instruction.a] != 0
            pc = tables.decoded[instruction.target if taken else pc + 1].next_uniform
    _shift_followers(sm, block, warp, tables, 1)
    if warp.number == 0:
        block.skipped_trips += warp.skip * warp.waves
        _count_bystanders(chip, sm, block, warp.skip, tables)
    warp.skip, warp.stretch, warp.weight = 0, 1.0, block.weight * warp.waves


@inline
def _count_bystanders(chip: Record, sm: Record, block: Record, trips: int, tables: Tables) -> None:
    """A warp that waits outside the loop would have waited through the skipped trips too."""
    pace = (sm.steady.cycles + sm.mixed.cycles) / max(sm.steady.trips + sm.mixed.trips, 1)
    for slot in range(block.first_warp, block.first_warp + chip.warps_per_block):
        warp = sm.warps[slot]
        if warp.trips == 0 and warp.held_until == NEVER != warp.counted_until:
            tables.decoded[warp.pc].stalls[warp.held_by] += trips * pace * warp.weight


@inline
def _shift_followers(sm: Record, block: Record, warp: Record, tables: Tables, sign: int) -> None:
    for follower in range(block.followers):
        for register in range(len(tables.uniforms)):
            tables.followers[sm.number, warp.slot, follower, register] += sign * warp.uniforms[register]


@routine
def end_wave(chip: Record, sm: Record, warp: Record, tables: Tables, now: int) -> None:
    """The warp is at the loop's branch, with the number of its next wave. The block's last warp keeps the time."""
    register, block = tables.instructions[warp.pc].b, sm.blocks[warp.block]
    first, last = chip.first_wave, chip.last_wave
    inside = first <= warp.uniforms[register] < last
    keeps_time = warp.number == chip.warps_per_block - 1
    if inside and warp.waves == 1:
        warp.waves = 1 + chip.skipped_waves / (last - first)
        if keeps_time:
            block.window_opened = now
    elif not inside and warp.waves > 1:
        if keeps_time:
            block.skipped_cycles += (now - block.window_opened) * (warp.waves - 1)
        warp.waves = 1.0
        warp.uniforms[register] += chip.skipped_waves
        for follower in range(warp.followers):
            tables.followers[sm.number, warp.slot, follower, register] += chip.skipped_waves
    if warp.number == 0:
        block.wave += 1
    warp.weight = block.weight * warp.waves
