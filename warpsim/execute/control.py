"""Branches, barriers, waits and locks."""

import numpy as np

from warpsim.execute.lanes import gather, move_on, park, try_again
from warpsim.execute.masks import has_lane, take_lane
from warpsim.execute.sanitizer.hazards import await_groups, learn
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.sanitizer.ordering import fence
from warpsim.execute.state import NO_PC, Code, Status
from warpsim.execute.units.wgmma_groups import commit_wgmma, warpgroup_done
from warpsim.execute.waiting import retry
from warpsim.hardware.model import BARRIERS
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, inline, record, routine
from warpsim.jit.intrinsics import trailing_zeros
from warpsim.program.modes import UNALIGNED
from warpsim.program.opcodes import Op, Queue

FREE = -1
LOCK = record(address=np.int64, value=np.int64)


@routine
def run_control(
    i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, code: Code, locks: np.ndarray
) -> None:
    """`warp.pc` is already that of the next instruction."""
    if i.op == Op.UBRANCH:
        if warp.uniforms[i.a]:
            warp.pc = i.target
    elif _is_barrier(i):
        if warp.active == warp.live or _all_at_barrier(i, block, warp, code):
            _arrive(block, warp, i.index, i.count, i.op == Op.BARRIER)
    elif i.op == Op.COMMIT or i.op == Op.WAIT:
        _use_queue(i, block, warp)
    elif i.op == Op.RELEASE:
        _lock_at(locks, warp.uniforms[i.a]).value += warp.uniforms[i.b]
    elif i.op == Op.ACQUIRE:
        if _lock_at(locks, warp.uniforms[i.a]).value != warp.uniforms[i.b]:
            try_again(warp)
    elif lanes:
        _run_for_lanes(i, lanes, block, warp, registers, code)


@inline
def _run_for_lanes(i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, code: Code) -> None:
    """What only the lanes that pass the guard do."""
    if i.op == Op.BRANCH and lanes == warp.active:
        warp.pc = i.target
    elif i.op == Op.BRANCH:
        park(warp, lanes, i.target)
    elif i.op == Op.EXIT:
        _exit_lanes(lanes, block, warp, code)
    elif i.op == Op.RETRY:
        retry(i, lanes, block, warp, registers, code.operands)
    elif i.op == Op.FENCE:
        fence(block, warp, code.rules[warp.pc - 1].within_block)
    elif i.op == Op.TRAP:
        warp.pc -= 1
        raise_fault(block, warp, Fault.TRAP, trailing_zeros(lanes), 0, False)


@inline
def _use_queue(i: Record, block: Record, warp: Record) -> None:
    if i.op == Op.COMMIT and i.index == Queue.WGMMA:
        commit_wgmma(warp)
    elif i.op == Op.COMMIT:
        warp.committed[i.index] += 1
    elif i.index != Queue.WGMMA:
        await_groups(warp, i.index, i.count)
    elif not warpgroup_done(block, warp, i.count):
        try_again(warp)


@inline
def _is_barrier(i: Record) -> bool:
    return i.op == Op.BARRIER or i.op == Op.BARRIER_ARRIVE


@routine
def _exit_lanes(lanes: int, block: Record, warp: Record, code: Code) -> None:
    """Lanes may return before a barrier at which the others wait. They may not go round an aligned one.

    nvcc merges an early return's last steps with those after the barrier, so only a use of shared memory tells.
    """
    others = warp.gathered & ~warp.active
    while others:
        lane, others = take_lane(others)
        if warp.last_shared > warp.parked[lane]:
            awaited = code.instructions[warp.parked[lane]]
            if _is_barrier(awaited) and awaited.mode != UNALIGNED:
                _blame_barrier(block, warp, trailing_zeros(lanes), warp.parked[lane])
    park(warp, lanes, NO_PC)
    warp.live &= ~lanes


@routine
def _all_at_barrier(i: Record, block: Record, warp: Record, code: Code) -> bool:
    """A warp arrives with the last of its lanes. Until then the others gather."""
    others = warp.live & ~warp.active
    if others & ~warp.gathered:
        warp.last_shared = 0
        gather(warp)
        return False
    for lane in range(WARP_SIZE):
        if has_lane(others, lane) and warp.parked[lane] != warp.pc - 1:
            other = code.instructions[warp.parked[lane]]
            if not _is_barrier(other) or other.index != i.index or not other.mode == i.mode == UNALIGNED:
                if _is_barrier(other):
                    _blame_barrier(block, warp, lane, warp.pc - 1)
                gather(warp)
                return False
    move_on(warp, others)
    return True


@routine
def exit_warp(block: Record, warp: Record) -> None:
    """A barrier for the whole block no longer waits for this warp."""
    warp.status = Status.EXITED.value
    block.live_warps -= 1
    for barrier in range(BARRIERS):
        if block.arrived[barrier] == block.live_warps > 0 and not block.expected[barrier]:
            _release(block, barrier)


@inline
def _arrive(block: Record, warp: Record, barrier: int, count: int, waits: bool) -> None:
    warp.gathered, warp.has_arrived = 0, True
    learn(block.gathered[barrier], warp.clock)
    warp.clock[warp.number] += 1
    if waits:
        warp.status = Status.AT_BARRIER.value
        warp.barrier = barrier
        warp.last_shared = 0
    block.arrived[barrier] += 1
    block.expected[barrier] = count
    if block.arrived[barrier] == (count or block.live_warps):
        _release(block, barrier)


@routine
def _release(block: Record, barrier: int) -> None:
    """A warp may have returned before a barrier for the whole block. It may not have gone round it."""
    pc = NO_PC
    for number in range(block.warp_count):
        warp = block.warps[number]
        if warp.status == Status.AT_BARRIER and warp.barrier == barrier:
            learn(warp.clock, block.gathered[barrier])
            warp.status, pc = Status.RUNNING.value, min(pc, warp.pc - 1)
    for number in range(block.warp_count):
        warp = block.warps[number]
        if warp.status == Status.EXITED and warp.last_shared > pc and not block.expected[barrier]:
            _blame_barrier(block, warp, 0, pc)
    block.arrived[barrier] = 0


@inline
def _blame_barrier(block: Record, warp: Record, lane: int, pc: int) -> None:
    if block.fault.kind == Fault.NONE:
        raise_fault(block, warp, Fault.BARRIER_SKIPPED, lane, 0, False)
        block.fault.pc = pc


def new_locks(most: int) -> np.ndarray:
    """A hash table that stays half empty."""
    locks = np.zeros(2 * most + 1, LOCK)
    locks["address"] = FREE
    return locks


@inline
def _lock_at(locks: np.ndarray, address: int) -> Record:
    """Its value starts at 0."""
    place = address % len(locks)
    while locks[place].address != address and locks[place].address != FREE:
        place = (place + 1) % len(locks)
    locks[place].address = address
    return locks[place]
