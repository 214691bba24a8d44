"""Races in global memory, and reads of what nothing wrote there.

Only a buffer that the kernel may write has a shadow. It has two stamps for each cell: one of the last write, and one of
a read that may still race. A stamp is one word, which says who touched which bytes of the cell, how and when.
"""

import numpy as np

from warpsim.execute.lanes import have_met
from warpsim.execute.lsu.addressing import find_buffer
from warpsim.execute.masks import LANE_NUMBERS, has_lane, take_lane
from warpsim.execute.sanitizer.hazards import conflict
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.sanitizer.ordering import LAST_EPOCH, is_published, own_epoch
from warpsim.execute.state import ACQUIRED, NO_STAMPS, OBSERVED, Access, Memory
from warpsim.isa.atoms import ALL_LANES, WARP_SIZE
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import read_unsigned, trailing_zeros, write_unsigned
from warpsim.jit.vectors import Vector, lanes_less, load, splat, store
from warpsim.program.flags import BYPASS_L1

# A stamp's fields, from its lowest bit. Below the lane is a mask of the bytes of a word.
LANE, ACCESS, MEETING, EPOCH, GRID_WARP = 4, 9, 11, 22, 37
BYTES, LAST_MEETING = (1 << LANE) - 1, (1 << (EPOCH - MEETING)) - 1
MOST_GRID_WARPS = 1 << (63 - GRID_WARP)
SMALLEST_CELL = 4
DISPLACED = Access.TESTED.value
"""Marks a plain write that an atomic has overwritten, among the reads. Other atomics may still race with it."""


@routine
def watch(
    i: Record, access: int, block: Record, warp: Record, memory: Memory, reading: int, writing: int, changing: int
) -> None:
    """Of the lanes that are `writing`, only those that are `changing` what was there can race.

    `block.results` has each lane's bytes.
    """
    lanes = reading | writing
    while lanes:
        shadow = memory.buffers[find_buffer(memory.buffers, block.global_addresses[trailing_zeros(lanes)])]
        start = shadow.start & (-1 << shadow.cell_shift)
        addresses = load(block.global_addresses)
        inside = lanes & lanes_less(addresses, shadow.end) & ~lanes_less(addresses, shadow.start)
        if shadow.has_unwritten:
            _check_written(block, warp, memory.origin, shadow.to_written, reading & inside, writing & inside)
        if inside == ALL_LANES and _stamp_fresh_row(access, block, warp, memory, shadow, start, reading, writing):
            return
        if shadow.writes != NO_STAMPS and writing & inside:
            _note_writes(access, block, warp, memory, shadow, start, writing & inside, changing)
        if shadow.writes != NO_STAMPS and reading & ~writing & inside:
            _note_reads(access, block, warp, memory, shadow, start, reading & ~writing & inside, i.flags & BYPASS_L1)
        lanes &= ~inside


@routine
def _stamp_fresh_row(
    access: int, block: Record, warp: Record, memory: Memory, shadow: Record, start: int, reading: int, writing: int
) -> bool:
    """The usual access, for all lanes at once: to 32 cells in a row, which no other warp has touched. False if not."""
    shift, lanes = i64(shadow.cell_shift), load(LANE_NUMBERS)
    first = (block.global_addresses[0] - start) >> shift
    misplaced = (load(block.global_addresses) ^ (((lanes + first) << shift) + start)) | (
        load(block.results) ^ (1 << shift)
    )
    if access != Access.PLAIN or shadow.writes == NO_STAMPS or (reading and writing) or not _all_zero(misplaced):
        return False
    own = _stamp(block, warp, access, False) | BYTES
    writes = memory.stamps[shadow.writes + first :]
    if not _all_zero(load(writes)):
        return False
    if shadow.reads != NO_STAMPS:
        reads = memory.stamps[shadow.reads + first :]
        if not _all_zero(load(reads)) and (reading or not _all_zero((load(reads) ^ own) >> EPOCH)):
            return False
        if reading:
            store(reads, splat(own, np.int64))
    if writing:
        store(writes, (lanes << LANE) | own)
    return True


@inline
def _all_zero(words: Vector) -> bool:
    """None of them is negative."""
    return lanes_less(words, 1) == ALL_LANES


@routine
def _check_written(block: Record, warp: Record, origin: np.ndarray, to_flags: int, reading: int, writing: int) -> None:
    """A read may take in padding, so it is a fault only if none of its bytes was written."""
    for lane in range(WARP_SIZE):
        flags, size = block.global_addresses[lane] + to_flags, block.results[lane]
        if has_lane(reading, lane) and not _any_written(origin, flags, size):
            raise_fault(block, warp, Fault.UNINITIALISED, lane, block.global_addresses[lane], False)
        if has_lane(writing, lane):
            for byte in range(size):
                write_unsigned(origin, flags + byte, np.uint8(1))


@inline
def _any_written(origin: np.ndarray, flags: int, size: int) -> bool:
    byte = 0
    while byte < size and not read_unsigned(origin, flags + byte, np.uint8):
        byte += 1
    return byte < size


@routine
def _note_reads(
    access: int, block: Record, warp: Record, memory: Memory, shadow: Record, start: int, lanes: int, past_l1: int
) -> None:
    """Of two reads that nothing orders, the earlier stays: the later one's warp is the likelier to write next."""
    own, stamps = _stamp(block, warp, access, False), memory.stamps
    time = warp.clock[OBSERVED if past_l1 else ACQUIRED]
    noted = shadow.reads != NO_STAMPS and access < Access.ATOMIC
    while lanes:
        lane, lanes = take_lane(lanes)
        first, last, touched = _cells(block, lane, start, shadow.cell_shift)
        for cell in range(first, last + 1):
            write = stamps[shadow.writes + cell]
            if write & touched and conflict(access, _access_of(write)):
                _check_read(block, warp, memory, lane, own, write, time)
            if noted:
                read = stamps[shadow.reads + cell]
                if _same_epoch(read, own):
                    stamps[shadow.reads + cell] = read | touched
                elif read == 0 or _is_over(block, warp, memory, read, warp.clock[OBSERVED]):
                    stamps[shadow.reads + cell] = own | touched


@inline
def _check_read(block: Record, warp: Record, memory: Memory, lane: int, own: int, write: int, time: int) -> None:
    if _same_epoch(write, own):
        other = _lane_of(write)
        meeting = warp.first_meeting + ((write >> MEETING) & LAST_MEETING)
        if not have_met(warp, lane, other, meeting) and ((own >> EPOCH) & LAST_EPOCH) < LAST_EPOCH:
            _blame(block, warp, Fault.LANE_RACES_LANE, lane, write)
    elif not _is_over(block, warp, memory, write, time):
        seen = _is_over(block, warp, memory, write, warp.clock[OBSERVED])
        _blame(block, warp, Fault.NOT_ACQUIRED if seen else Fault.READ_RACES_WRITE, lane, write)


@routine
def _note_writes(
    access: int, block: Record, warp: Record, memory: Memory, shadow: Record, start: int, lanes: int, changing: int
) -> None:
    """Where lanes write parts of a cell, or one value, the stamp is of a meeting that they have all had."""
    own = _stamp(block, warp, access, access != Access.PLAIN)
    stamps = memory.stamps
    while lanes:
        lane, lanes = take_lane(lanes)
        first, last, touched = _cells(block, lane, start, shadow.cell_shift)
        for cell in range(first, last + 1):
            write, stamp = stamps[shadow.writes + cell], own | (lane << LANE) | touched
            if has_lane(changing, lane):
                read = stamps[shadow.reads + cell] if shadow.reads != NO_STAMPS else 0
                _check_write(access, block, warp, memory, lane, touched, write, read)
            if _same_epoch(write, own) and (write & BYTES & ~touched or not has_lane(changing, lane)):
                stamp = (stamp & ~(LAST_MEETING << MEETING)) | (write & BYTES)
            if access >= Access.ATOMIC and write and _access_of(write) == Access.PLAIN and shadow.reads != NO_STAMPS:
                stamps[shadow.reads + cell] = write | (DISPLACED << ACCESS)
            stamps[shadow.writes + cell] = stamp


@inline
def _check_write(
    access: int, block: Record, warp: Record, memory: Memory, lane: int, touched: int, write: int, read: int
) -> None:
    time = warp.clock[OBSERVED]
    either_plain = access == Access.PLAIN or _access_of(write) == Access.PLAIN
    if write & touched and either_plain and not _is_over(block, warp, memory, write, time):
        _blame(block, warp, Fault.WRITE_RACES_WRITE, lane, write)
    displaced = _access_of(read) == DISPLACED
    rivals = (read & touched) != 0 and (displaced or conflict(_access_of(read), access))
    if rivals and not _is_over(block, warp, memory, read, time):
        _blame(block, warp, Fault.WRITE_RACES_WRITE if displaced else Fault.WRITE_RACES_READ, lane, read)


@inline
def _stamp(block: Record, warp: Record, access: int, is_flag: bool) -> int:
    """A store to a flag counts as part of what it releases."""
    epoch = warp.clock[warp.number]
    if is_flag and block.fenced[warp.number] == epoch - 1 >= block.first_epoch:
        epoch -= 1
    grid_warp = block.number * block.warp_count + warp.number
    meeting = warp.meetings - warp.first_meeting
    when = (own_epoch(block, epoch) << EPOCH) | (min(meeting, LAST_MEETING) << MEETING)
    return (grid_warp << GRID_WARP) | when | (access << ACCESS)


@inline
def _access_of(stamp: int) -> int:
    return (stamp >> ACCESS) & 3


@inline
def _lane_of(stamp: int) -> int:
    return (stamp >> LANE) & (WARP_SIZE - 1)


@inline
def _same_epoch(stamp: int, other: int) -> bool:
    """Of the same warp."""
    return stamp >> EPOCH == other >> EPOCH


@inline
def _cells(block: Record, lane: int, start: int, shift: int) -> tuple[int, int, int]:
    """The first and the last that a lane touches, and its bytes of a word."""
    offset, size = block.global_addresses[lane] - start, block.results[lane]
    touched = BYTES if size >= SMALLEST_CELL else ((1 << size) - 1) << (offset & (SMALLEST_CELL - 1))
    return offset >> shift, (offset + size - 1) >> shift, touched


@inline
def _is_over(block: Record, warp: Record, memory: Memory, stamp: int, time: int) -> bool:
    """Whether the warp knows of an access, given that it knows of the releases up to `time`."""
    epoch = (stamp >> EPOCH) & LAST_EPOCH
    number = (stamp >> GRID_WARP) - block.number * block.warp_count
    if 0 <= number < block.warp_count:
        return epoch <= own_epoch(block, warp.clock[number])
    return is_published(memory, stamp >> GRID_WARP, epoch, time)


@routine
def _blame(block: Record, warp: Record, kind: Fault, lane: int, stamp: int) -> None:
    if block.fault.kind == Fault.NONE:
        raise_fault(block, warp, kind, lane, block.global_addresses[lane], False)
        grid_warp = i64(stamp >> GRID_WARP)
        block.fault.other_block = grid_warp // block.warp_count
        block.fault.other_agent = grid_warp % block.warp_count
        if kind == Fault.LANE_RACES_LANE:
            block.fault.other_agent = _lane_of(stamp)
