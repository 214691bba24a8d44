"""Fast timing's way through a long loop: warm up, measure a window of trips, skip ahead, and run the last trips.

The window's counts are weighted to stand for the skipped trips too. The time that those would have taken comes from
the SM's pace while all of its blocks were in their steady state.
"""

from warpsim.engine.state import NEVER, Kind, Tables
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.opcodes import Op
from warpsim.program.uniform import run_uniform

SETTLING_TRIPS = 2
PEELED_TRIPS = 2  # by which the loops of a block's producer and consumers may differ


@routine
def end_trip(chip: Record, sm: Record, warp: Record, tables: Tables, now: int) -> None:
    """The warp is at the branch of a steady loop, whose `count` is both its period and its pipeline's depth."""
    branch, block = tables.instructions[warp.pc], sm.blocks[warp.block]
    warp.trips += 1
    if warp.trips == branch.count:
        _open_window(chip, block, warp, warp.uniforms[branch.a], branch.count)
    if warp.number == 0:
        _keep_pace(sm, block, warp, warp.trips >= SETTLING_TRIPS and warp.uniforms[branch.a] > branch.count, now)
    if warp.skip and warp.trips == branch.count + chip.window_trips:
        _skip(sm, block, warp, branch.target, tables)
    if warp.uniforms[branch.a] == 0:
        warp.trips = 0


@inline
def _open_window(chip: Record, block: Record, warp: Record, left: int, period: int) -> None:
    """The first warp to get here decides for the block, since they must all skip alike."""
    if abs(left - block.trips_left) > PEELED_TRIPS:
        block.trips_left = left
        block.skip = max(0, left - chip.window_trips - period - 1) // period * period
    warp.skip = block.skip
    warp.stretch = 1 + warp.skip / chip.window_trips
    warp.weight = block.weight * warp.stretch


@inline
def _keep_pace(sm: Record, block: Record, warp: Record, steady: bool, now: int) -> None:
    """Adds the last trip to the SM's pace. While n blocks share the SM, a trip costs it an nth of its time."""
    if block.steady:
        mixed = i64(sm.steady_since > block.trip_started)
        sm.paces[mixed, 0] += (now - block.trip_started) / sm.resident_blocks
        sm.paces[mixed, 1] += 1
    block.trip_started = now
    if steady != block.steady:
        block.steady = steady
        sm.steady_blocks += 1 if steady else -1
        update_steadiness(sm, now)


@inline
def update_steadiness(sm: Record, now: int) -> None:
    sm.steady_since = now if sm.steady_blocks == sm.resident_blocks else NEVER


@inline
def _skip(sm: Record, block: Record, warp: Record, top: int, tables: Tables) -> None:
    """Runs the skipped trips' uniform instructions. The followers' registers move by as much as the warp's own."""
    _shift_followers(sm, block, warp, tables, -1)
    for _ in range(warp.skip):
        pc = tables.steps[top].next_uniform
        while pc < warp.pc:
            instruction = tables.instructions[pc]
            if tables.steps[pc].kind == Kind.UNIFORM:
                run_uniform(instruction, warp.uniforms)
            taken = instruction.op == Op.UBRANCH and warp.uniforms[instruction.a] != 0
            pc = tables.steps[instruction.target if taken else pc + 1].next_uniform
    _shift_followers(sm, block, warp, tables, 1)
    block.skipped_trips += warp.skip if warp.number == 0 else 0
    warp.skip, warp.stretch, warp.weight = 0, 1.0, block.weight


@inline
def _shift_followers(sm: Record, block: Record, warp: Record, tables: Tables, sign: int) -> None:
    for follower in range(block.followers):
        for register in range(len(tables.uniforms)):
            tables.followers[sm.number, warp.slot, follower, register] += sign * warp.uniforms[register]
