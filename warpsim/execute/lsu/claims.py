"""Keeps apart the host's threads that run one launch. Before a thread touches a cell of global memory, it claims it.

Any number of threads may read a cell, or one may read and write it. A claim is taken atomically and is never given up,
so of two that conflict the second fails, however close they come, and its access is not made. A cell is that of the
checks' stamps, so the claims keep those apart too. Its bytes are saved when it is first claimed for writing.
"""

import numpy as np

from warpsim.execute.lsu.addressing import find_buffer
from warpsim.execute.masks import take_lane
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import Memory, Sharing
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import compare_and_swap, copy_bytes, trailing_zeros

WRITTEN = 1
"""A claim is a byte: twice the number of its thread, plus this if the thread has written the cell."""
UNCLAIMED, READ_BY_SEVERAL, FIRST_THREAD = 0, 2, 2
MOST_THREADS = 128 - FIRST_THREAD
REFUSED = -1
WORD_CLAIMS, EACH_CLAIM = 8, 0x0101010101010101


@routine
def claim_lanes(block: Record, warp: Record, memory: Memory, lanes: int, writes: bool) -> None:
    """`block.results` has each lane's bytes. Lanes that follow on from one another make one claim."""
    start = end = i64(0)
    while lanes:
        lane, lanes = take_lane(lanes)
        if block.global_addresses[lane] != end:
            claim(block, warp, memory, start, end, writes)
            start = block.global_addresses[lane]
        end = block.global_addresses[lane] + block.results[lane]
    claim(block, warp, memory, start, end, writes)


@routine
def claim(block: Record, warp: Record, memory: Memory, start: int, end: int, writes: bool) -> bool:
    """Of bytes that all lie in buffers. A refusal is a fault. A launch that has one thread needs no claims."""
    while block.thread and start < end:
        buffer = memory.buffers[find_buffer(memory.buffers, start)]
        if buffer.sharing == Sharing.CLAIMED:
            granted = _claim_cells(memory, buffer, start, min(end, buffer.end), block.thread, writes)
        else:
            granted = buffer.sharing == Sharing.PRIVATE or not writes
        if not granted:
            raise_fault(block, warp, Fault.CLAIM_REFUSED, 0, start, False)
            return False
        start = buffer.end
    return True


@inline
def _claim_cells(memory: Memory, buffer: Record, start: int, end: int, thread: int, writes: bool) -> bool:
    """Neighbours in one word that have the same claim change together."""
    cell, stop = start >> buffer.cell_shift, ((end - 1) >> buffer.cell_shift) + 1
    while cell < stop:
        place = (cell + buffer.to_claim) >> 3
        shift = ((cell + buffer.to_claim) & (WORD_CLAIMS - 1)) * 8
        word = memory.claims[place]
        held = (word >> shift) & 0xFF
        count = min(stop - cell, min(trailing_zeros((word >> shift) ^ (held * EACH_CLAIM)), 64 - shift) >> 3)
        wanted = _joined(held, thread, writes)
        if wanted == REFUSED:
            return False
        if wanted != held:
            change = ((held ^ wanted) * (EACH_CLAIM >> (64 - 8 * count))) << shift
            if not compare_and_swap(memory.claims, place, word, word ^ change):
                continue
            if writes:
                _save(memory.origin, buffer, cell << buffer.cell_shift, (cell + count) << buffer.cell_shift)
        cell += count
    return True


@inline
def _joined(held: int, thread: int, writes: bool) -> int:
    """What a cell's claim becomes with a thread's access."""
    if held == UNCLAIMED or held >> 1 == thread:
        return held | (thread << 1) | (WRITTEN if writes else 0)
    return REFUSED if writes or held & WRITTEN else READ_BY_SEVERAL


@inline
def _save(origin: np.ndarray, buffer: Record, start: int, end: int) -> None:
    start, end = max(start, buffer.start), min(end, buffer.end)
    copy_bytes(origin, start + buffer.to_saved, start + buffer.to_bytes, end - start)
    if buffer.has_unwritten:
        copy_bytes(origin, start + buffer.to_saved_flags, start + buffer.to_written, end - start)
