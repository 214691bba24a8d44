"""What fences, atomics and flags order.

A fence marks all that its warp knows of, and a later store to a flag releases what is marked. Whoever reads the flag
then knows of it. Within a block that is a vector clock. Between blocks it is one time, a count of releases: who has
read a flag knows of all that was released up to that flag's last release. So a race may be missed where some other
release came between, and none is ever reported that a fence and a flag rule out.
"""

import numpy as np

from warpsim.execute.masks import take_lane
from warpsim.execute.sanitizer.hazards import learn
from warpsim.execute.state import ACQUIRED, CLOCK, OBSERVED, Memory
from warpsim.hardware.model import BARRIERS
from warpsim.jit import Record, inline, routine

LAST_EPOCH = (1 << 15) - 1
"""Of those that global memory's checks tell apart."""
FLAG_SLOTS = 65521


@routine
def start_ordering(block: Record) -> None:
    """A block knows of no release when it starts. It needs no earlier block's epochs reset, since they are over."""
    block.has_fenced = False
    for place in (OBSERVED, ACQUIRED):
        block.fenced[place] = block.released[place] = 0
        for barrier in range(BARRIERS):
            block.gathered[barrier, place] = 0
        for number in range(block.warp_count):
            block.warps[number].clock[place] = 0


@inline
def own_epoch(block: Record, epoch: int) -> int:
    """The epoch as counted from the block's start, where the first is 1."""
    return min(epoch - block.first_epoch + 1, LAST_EPOCH)


@routine
def fence(block: Record, warp: Record, within_block: bool) -> None:
    if not within_block:
        warp.clock[ACQUIRED] = warp.clock[OBSERVED]
        for number in range(block.warp_count):
            block.flushed[number] = max(block.flushed[number], warp.clock[number])
    learn(block.fenced, warp.clock)
    block.has_fenced = True
    warp.clock[warp.number] += 1


@routine
def release(block: Record, warp: Record, memory: Memory, addresses: np.ndarray, lanes: int, shared: bool) -> None:
    """The lanes have stored to flags."""
    time = _tick(memory)
    for agent in range(CLOCK):
        block.released[agent] = max(block.released[agent], min(block.fenced[agent], warp.clock[agent]))
    for number in range(block.warp_count):
        _publish(block, memory, number, min(block.flushed[number], warp.clock[number]), time)
    while lanes:
        lane, lanes = take_lane(lanes)
        memory.releases[_slot(block, addresses[lane], shared)] = time


@routine
def release_into(target: Record, known: np.ndarray, memory: Memory, address: int) -> None:
    """Another block has stored to a flag in the target's shared memory, and `known` is what it knows of the target."""
    learn(target.released, known)
    memory.releases[_slot(target, address, True)] = _tick(memory)


@routine
def observe(
    block: Record, warp: Record, memory: Memory, addresses: np.ndarray, lanes: int, shared: bool, acquires: bool
) -> None:
    """The lanes have read flags. What other blocks released may be stale in L1 until it is acquired."""
    time = 0
    while lanes:
        lane, lanes = take_lane(lanes)
        time = max(time, memory.releases[_slot(block, addresses[lane], shared)])
    if time:
        learn(warp.clock, block.released)
        warp.clock[OBSERVED] = max(warp.clock[OBSERVED], time)
        if acquires:
            warp.clock[ACQUIRED] = warp.clock[OBSERVED]


@routine
def release_to_cluster(block: Record, warp: Record, memory: Memory) -> None:
    time = _tick(memory)
    for number in range(block.warp_count):
        _publish(block, memory, number, warp.clock[number], time)


@inline
def acquire_from_cluster(warp: Record, memory: Memory) -> None:
    warp.clock[OBSERVED] = warp.clock[ACQUIRED] = now(memory)


@inline
def is_published(memory: Memory, grid_warp: int, epoch: int, time: int) -> bool:
    """Whether a warp's epoch had been released by that time."""
    if grid_warp >= len(memory.published):
        return False
    published = memory.published[grid_warp]
    since = published.time if epoch > published.earlier_epoch else published.first_time
    return epoch <= published.epoch and since <= time


@inline
def now(memory: Memory) -> int:
    return memory.releases[len(memory.releases) - 1]


@inline
def _tick(memory: Memory) -> int:
    memory.releases[len(memory.releases) - 1] += 1
    return now(memory)


@inline
def _publish(block: Record, memory: Memory, number: int, epoch: int, time: int) -> None:
    if len(memory.published):
        published = memory.published[block.number * block.warp_count + number]
        if own_epoch(block, epoch) > published.epoch:
            published.earlier_epoch = published.epoch
            published.epoch, published.time = own_epoch(block, epoch), time
            published.first_time = published.first_time or time


@inline
def _slot(block: Record, address: int, shared: bool) -> int:
    return ((address >> 2) + (((block.number + 1) << 32) if shared else 0)) % FLAG_SLOTS
