"""What the pattern of a warp's addresses costs, as words of its address trace.

Recent patterns are remembered, so that most accesses cost one word and no analysis.
"""

import numpy as np

from warpsim.execute.masks import has_lane, lanes_equal
from warpsim.execute.state import HASH_MULTIPLIER, REMEMBERED_PATTERNS
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import count_ones, trailing_zeros
from warpsim.jit.vectors import lanes_less, load, store, total, where_lanes
from warpsim.layout.units import BANK_BYTES, LINE_BYTES
from warpsim.program.address_trace import (
    IN_TURN,
    PAIRS,
    global_word,
    shared_word,
    split_shared,
)
from warpsim.program.banks import count_wavefronts
from warpsim.program.clusters import split_address
from warpsim.program.flags import LOCAL

ANY_BLOCK = -1


@routine
def remembered(block: Record, addresses: np.ndarray, lanes: int, start: int, kind: int, owner: int) -> tuple[int, bool]:
    """Makes the addresses relative to `start`. Returns their entry, and whether that already has their word."""
    offsets = where_lanes(~lanes, 0, load(addresses) - start)
    number = (((total(offsets) + lanes + kind) * HASH_MULTIPLIER) >> 40) & (REMEMBERED_PATTERNS - 1)
    entry = block.patterns[number]
    differences = lanes_less(offsets, load(entry.offsets)) | lanes_less(load(entry.offsets), offsets)
    if differences == 0 and entry.lanes == lanes and entry.kind == kind and entry.owner == owner:
        return number, True
    store(addresses, offsets)
    store(entry.offsets, offsets)
    entry.lanes, entry.kind, entry.owner = lanes, kind, owner
    return number, False


@inline
def note_shared(i: Record, lanes: int, block: Record, warp: Record, collisions: np.ndarray) -> int:
    addresses = block.shared_addresses
    start = addresses[trailing_zeros(lanes)] & -BANK_BYTES
    number, found = remembered(block, addresses, lanes, start, 4 * i.width + i.mode, i64(ANY_BLOCK))
    entry = block.patterns[number]
    if not found:
        passes, ideal = count_wavefronts(addresses, lanes, i64(i.width), i.mode == PAIRS)
        turns = _most_at_one_word(addresses, lanes) - 1 if i.mode == IN_TURN else 0
        entry.word = shared_word(passes + turns, ideal + turns)
    passes, ideal = split_shared(entry.word)
    if passes - ideal > collisions[i.target].excess:
        worst = collisions[i.target]
        worst.pc = i.target
        worst.warp = warp.number
        worst.lanes = lanes
        worst.excess = passes - ideal
        worst.width, worst.may_pair = i.width, i.mode == PAIRS
        store(worst.addresses, load(entry.offsets) + start)
    return entry.word


@routine
def line_by_line(i: Record, lanes: int, block: Record, word: int) -> int:
    """A copy through L1 writes each line apart, so lanes that conflict within their lines take passes for each."""
    passes, ideal = split_shared(word)
    if passes == ideal:
        return word
    lines, conflicts = load(block.global_addresses) & -LINE_BYTES, 0
    while lanes:
        alike = lanes & lanes_equal(lines, block.global_addresses[trailing_zeros(lanes)] & -LINE_BYTES)
        own, least = count_wavefronts(block.shared_addresses, alike, i64(i.width), False)
        lanes, conflicts = lanes & ~alike, conflicts + own - least
    return shared_word(max(passes, ideal + conflicts), ideal)


@routine
def remote_pieces(addresses: np.ndarray, lanes: int, rank: int, size: int) -> int:
    count = 0
    while lanes:
        address = addresses[trailing_zeros(lanes)]
        lanes &= ~lanes_equal(load(addresses) & -size, address & -size)
        count += split_address(address & 0xFFFFFFFF, rank)[0] != rank
    return count


@routine
def _most_at_one_word(addresses: np.ndarray, lanes: int) -> int:
    most = 0
    while lanes:
        alike = lanes & lanes_equal(load(addresses), addresses[trailing_zeros(lanes)])
        lanes &= ~alike
        most = max(most, count_ones(alike))
    return most


@inline
def note_global(i: Record, lanes: int, block: Record, warp: Record, trace: np.ndarray) -> int:
    """A pattern lies on the trace of the first warp that had it, and lasts as long as the block."""
    addresses = block.translated
    width = i64(i.width)
    first = trailing_zeros(lanes)
    if i.flags & LOCAL:
        frames = block.local_memory + addresses[first] - block.global_addresses[first]
        _interleave(
            addresses, frames + (block.rank * block.threads + warp.number * WARP_SIZE) * i.count, i.count, width
        )
    start = addresses[first]
    number, found = remembered(block, addresses, lanes, start, 4 * width + i.mode, block.earlier_instructions)
    entry = block.patterns[number]
    if not found:
        in_turn = i.mode == IN_TURN
        passes = _most_at_one_word(addresses, lanes) if in_turn else count_wavefronts(addresses, lanes, width, False)[0]
        warp.patterns = entry.word = _write_runs(trace, warp.patterns, addresses, lanes, width)
        trace[entry.word + 1] = passes
    return global_word(start, entry.word)


@inline
def _interleave(addresses: np.ndarray, warps_start: int, frame: int, width: int) -> None:
    """The hardware keeps the same word of each lane's frame side by side."""
    size = max(width, BANK_BYTES)
    for lane in range(WARP_SIZE):
        offset = (addresses[lane] - lane * frame - warps_start) % frame
        addresses[lane] = warps_start + offset // size * size * WARP_SIZE + lane * size


@routine
def _write_runs(trace: np.ndarray, end: int, offsets: np.ndarray, lanes: int, width: int) -> int:
    """Sorts the offsets, joins neighbours, and returns where the pattern starts."""
    count = 0
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            offset, place = offsets[lane], count
            while place and offsets[place - 1] < offset:
                offsets[place], place = offsets[place - 1], place - 1
            offsets[place], count = offset, count + 1
    place = end
    for index in range(count):
        if index and offsets[index] + width >= trace[place]:
            trace[place + 1] += trace[place] - offsets[index]
            trace[place] = offsets[index]
        else:
            place -= 2
            trace[place], trace[place + 1] = offsets[index], width
    trace[place - 2] = (end - place) // 2
    return place - 2
