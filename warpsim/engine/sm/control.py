"""Branches, barriers, groups, locks, and the start and end of a block."""

import numpy as np

from warpsim.engine.sampling.loops import OUTSIDE, end_trip, end_wave
from warpsim.engine.sm.addresses import next_pc
from warpsim.engine.sm.fetch import go_round, start_fetching
from warpsim.engine.sm.l1 import empty_l1
from warpsim.engine.sm.scheduler import hold, wake
from warpsim.engine.state import NEVER, STORES, Notice, Tables
from warpsim.engine.trace import Stall
from warpsim.engine.units.mbarriers import leave_cluster_barrier, start_member
from warpsim.hardware.model import BARRIERS
from warpsim.jit import Record, inline, routine, scalar_entry
from warpsim.program.opcodes import Op
from warpsim.program.uniform import start_uniforms


@scalar_entry
def start_block(
    chips: np.ndarray,
    sms: np.ndarray,
    tables: Tables,
    sm_number: int,
    slot: int,
    numbers: np.ndarray,
    weight: float,
    cycle: int,
    trace_start: int,
) -> None:
    """`numbers` has the block's own and then its followers'. Its counts stand for `weight` blocks."""
    chip, sm = chips[0], sms[sm_number]
    block = sm.blocks[slot]
    block.number = numbers[0]
    block.followers = len(numbers) - 1
    block.weight = weight
    block.first_warp = slot * chip.warps_per_block
    block.live_warps = chip.warps_per_block
    block.wave += 1
    block.trips_left, block.progress = NEVER, OUTSIDE
    block.skipped_trips = block.skipped_cycles = 0.0
    block.lock = block.counter = block.passed = -1
    for barrier in range(BARRIERS):  # the last block may have ended with arrivals that nothing waited for
        block.arrived[barrier] = 0
    start_member(chip, sm, slot)
    for index in range(chip.warps_per_block):
        warp = sm.warps[block.first_warp + index]
        warp.slot, warp.number, warp.block = block.first_warp + index, index, slot
        warp.cursor = trace_start + index * chip.trace_words
        _start_warp(chip, block, warp, cycle)
        start_uniforms(warp.uniforms, tables.uniforms, chip.grid, block.number, index)
        for follower in range(block.followers):
            uniforms = tables.followers[sm_number, warp.slot, follower]
            start_uniforms(uniforms, tables.uniforms, chip.grid, numbers[1 + follower], index)
        wake(sm, warp, tables)


@inline
def _start_warp(chip: Record, block: Record, warp: Record, cycle: int) -> None:
    warp.pc, warp.held_until, warp.barrier = 0, 0, -1
    warp.weight, warp.followers = block.weight, block.followers
    warp.stretch = warp.waves = 1.0
    warp.stalled_since = warp.counted_until = warp.wait_until = cycle
    start_fetching(chip, warp, block.wave == 1, cycle)
    for queue in range(len(warp.committed)):
        warp.committed[queue] = warp.awaited[queue] = 0


@scalar_entry
def release_warp(sms: np.ndarray, tables: Tables, sm_number: int, slot: int, cycle: int) -> None:
    """The warp's wait for another block is over."""
    warp = sms[sm_number].warps[slot]
    warp.held_until = cycle
    wake(sms[sm_number], warp, tables)


@routine
def issue_control(chip: Record, sm: Record, warp: Record, tables: Tables, now: int) -> None:
    """Moves the warp's program counter too."""
    instruction, following = tables.instructions[warp.pc], warp.pc + 1
    op = instruction.op
    if instruction.period and chip.window_trips:
        end_trip(chip, sm, warp, tables, now)
    elif instruction.ends_wave:
        end_wave(chip, sm, warp, tables, now)
    branches = op == Op.UBRANCH or op == Op.BRANCH
    if branches:
        warp.pc = next_pc(warp, instruction, tables)
    elif op != Op.EXIT:
        warp.pc = following
    if branches and warp.pc != following:
        warp.wait_until = max(warp.wait_until, now + chip.branch_cycles)
        go_round(chip, warp, following)
    elif op == Op.BARRIER or op == Op.BARRIER_ARRIVE:
        _arrive(chip, sm, warp, instruction, tables, now)
    elif op == Op.COMMIT:
        warp.committed[instruction.index] += 1
    elif op == Op.WAIT:
        queue = instruction.index
        warp.awaited[queue] = max(warp.awaited[queue], warp.committed[queue] - instruction.count)
    elif op == Op.EXIT:
        _exit(chip, sm, warp, tables, now)
    elif op == Op.FENCE:
        _fence(chip, sm, warp, tables.decoded[following - 1], now)
    elif op == Op.TRAP:  # printf
        cold_cycles = 0 if sm.has_printed else chip.first_printf_cycles
        hold(warp, now + chip.printf_cycles + cold_cycles, Stall.LONG_SCOREBOARD)
        sm.has_printed = True
    elif op == Op.ACQUIRE or op == Op.RELEASE:
        _use_semaphore(chip, sm, warp, instruction, tables, now)


@inline
def _use_semaphore(chip: Record, sm: Record, warp: Record, instruction: Record, tables: Tables, now: int) -> None:
    acquires = instruction.op == Op.ACQUIRE
    notice = notify(chip, sm, tables, Notice.ACQUIRE if acquires else Notice.RELEASE, warp.slot, now)
    notice.lock = warp.uniforms[instruction.a]
    notice.value = warp.uniforms[instruction.b]
    if acquires:
        hold(warp, NEVER, Stall.LONG_SCOREBOARD)
    else:
        hold(warp, now + chip.fence_cycles, Stall.MEMBAR)


@inline
def _fence(chip: Record, sm: Record, warp: Record, decoded: Record, now: int) -> None:
    """A round trip to L2, unless the warp has just awaited one."""
    if warp.done[STORES] < now:
        hold(warp, now + chip.l2_latency, Stall.MEMBAR)
    if decoded.empties_l1:
        empty_l1(chip, sm)


@inline
def _arrive(chip: Record, sm: Record, warp: Record, instruction: Record, tables: Tables, now: int) -> None:
    """A warp arrives once its earlier memory instructions have left the queue."""
    block, barrier = sm.blocks[warp.block], instruction.index
    if instruction.op == Op.BARRIER:
        hold(warp, NEVER, Stall.BARRIER)
        warp.barrier = barrier
    block.arrived[barrier] += 1
    block.expected[barrier] = instruction.count
    block.last_arrival[barrier] = max(block.last_arrival[barrier], now, warp.dequeued_at)
    if block.arrived[barrier] == (instruction.count or block.live_warps):
        _release(chip, sm, block, barrier, tables, now)


@routine
def _release(chip: Record, sm: Record, block: Record, barrier: int, tables: Tables, now: int) -> None:
    block.arrived[barrier] = 0
    for slot in range(block.first_warp, block.first_warp + chip.warps_per_block):
        warp = sm.warps[slot]
        if warp.barrier == barrier:
            warp.held_until = max(block.last_arrival[barrier], now) + chip.barrier_cycles
            warp.barrier = -1
            wake(sm, warp, tables)


@inline
def _exit(chip: Record, sm: Record, warp: Record, tables: Tables, now: int) -> None:
    """A barrier for the whole block no longer waits for this warp."""
    block = sm.blocks[warp.block]
    hold(warp, NEVER, Stall.DRAIN)
    warp.counted_until = NEVER
    block.live_warps -= 1
    leave_cluster_barrier(chip, sm, warp, now)
    if block.live_warps == 0:
        if block.lock >= 0:
            notify(chip, sm, tables, Notice.UNLOCK, warp.slot, now).lock = block.lock
        notify(chip, sm, tables, Notice.BLOCK_DONE, warp.block, now + 1)
    for barrier in range(BARRIERS):
        if block.arrived[barrier] == block.live_warps > 0 and not block.expected[barrier]:
            _release(chip, sm, block, barrier, tables, now)


@inline
def notify(chip: Record, sm: Record, tables: Tables, kind: Notice, slot: int, cycle: int) -> Record:
    notice = tables.notices[chip.notice_count]
    notice.cycle, notice.sm, notice.kind, notice.slot = cycle, sm.number, kind.value, slot
    chip.notice_count += 1
    return notice
