"""Branches, barriers, waits and locks."""

import numpy as np

from warpsim.execute.hazards import await_groups, learn
from warpsim.execute.hopper.wgmma import warpgroup_done
from warpsim.execute.state import BARRIERS, NO_PC, Status, has_lane
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, inline, routine
from warpsim.program.opcodes import Op, Queue

FREE = -1


@routine
def run_control(i: Record, lanes: int, block: Record, warp: Record, locks: np.ndarray) -> None:
    """`warp.pc` is already that of the next instruction."""
    if i.op == Op.UBRANCH:
        warp.pc = i.target if warp.uniforms[i.a] else warp.pc
    elif i.op == Op.BRANCH:
        _park(warp, lanes, i.target)
    elif i.op == Op.EXIT:
        _park(warp, lanes, NO_PC)
    elif i.op == Op.BARRIER:
        _arrive(block, warp, i.index, i.count)
    elif i.op == Op.COMMIT:
        warp.committed[i.index] += 1
    elif i.op == Op.WAIT and i.index == Queue.WGMMA:
        if not warpgroup_done(block, warp, i.count):
            warp.status, warp.pc = Status.POLLING.value, warp.pc - 1
    elif i.op == Op.WAIT:
        await_groups(warp, i.index, i.count)
    elif i.op == Op.RELEASE:
        locks[_find_lock(locks, warp.uniforms[i.a]), 1] = warp.uniforms[i.b]
    elif locks[_find_lock(locks, warp.uniforms[i.a]), 1] != warp.uniforms[i.b]:
        warp.status, warp.pc = Status.POLLING.value, warp.pc - 1


@inline
def _park(warp: Record, lanes: int, pc: int) -> None:
    if lanes:
        for lane in range(WARP_SIZE):
            if has_lane(lanes, lane):
                warp.parked[lane] = pc
        warp.active &= ~lanes
        warp.rejoin = min(warp.rejoin, pc)


@routine
def reconverge(block: Record, warp: Record) -> None:
    """Runs the lanes that are furthest behind. The others wait for them, which joins paths where they meet."""
    _park(warp, warp.active, warp.pc)
    warp.pc, warp.rejoin = warp.rejoin, NO_PC
    if warp.pc == NO_PC:
        _exit(block, warp)
        return
    for lane in range(WARP_SIZE):
        if warp.parked[lane] == warp.pc:
            warp.parked[lane] = NO_PC
            warp.active |= 1 << lane
        warp.rejoin = min(warp.rejoin, warp.parked[lane])


@inline
def _exit(block: Record, warp: Record) -> None:
    warp.status = Status.EXITED.value
    block.live_warps -= 1
    for barrier in range(BARRIERS):
        if block.arrived[barrier] == block.live_warps > 0:
            _release(block, barrier)


@inline
def _arrive(block: Record, warp: Record, barrier: int, count: int) -> None:
    warp.status, warp.barrier = Status.AT_BARRIER.value, barrier
    block.arrived[barrier] += 1
    if block.arrived[barrier] == (count or block.live_warps):
        _release(block, barrier)


@routine
def _release(block: Record, barrier: int) -> None:
    """The first warp learns what all the others know, and then they all learn it back and start a new epoch."""
    first = -1
    for number in range(block.warp_count):
        if _waits_at(block.warps[number], barrier):
            first = number if first < 0 else first
            learn(block.warps[first], block.warps[number])
    for number in range(block.warp_count - 1, -1, -1):
        warp = block.warps[number]
        if _waits_at(warp, barrier):
            learn(warp, block.warps[first])
            warp.clock[number] += 1
            warp.status = Status.RUNNING.value
    block.arrived[barrier] = 0


@inline
def _waits_at(warp: Record, barrier: int) -> bool:
    return warp.status == Status.AT_BARRIER and warp.barrier == barrier


@inline
def _find_lock(locks: np.ndarray, key: int) -> int:
    """The lock's place in the table. Its value starts at 0."""
    place = key % len(locks)
    while locks[place, 0] != key and locks[place, 0] != FREE:
        place = (place + 1) % len(locks)
    locks[place, 0] = key
    return place
