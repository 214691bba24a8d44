"""Writes each warp's address trace. program/address_trace.py has the format.

A record holds the words of one run of code up to a branch, in the order in which that is timed. It is a draft until the
last lane has left the run, so lanes that pass through while others wait there are timed together with them. Recent lane
patterns are remembered, so that most accesses cost one word and no analysis.
"""

import numpy as np

from warpsim.execute.lsu.addressing import (
    buffer_end,
    bytes_copied,
    check_global,
    check_shared,
    from_register,
    in_dram,
    on_host,
)
from warpsim.execute.state import REMEMBERED_PATTERNS, Code, Fault, Memory, has_lane, lanes_equal, raise_fault
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import read_unsigned, trailing_zeros
from warpsim.jit.vectors import lanes_less, load, store, total, where_lanes
from warpsim.layout.units import BANK_BYTES, LINE_BYTES, SECTOR_BYTES
from warpsim.program.address_trace import (
    DRAFT_HEADER,
    IN_TURN,
    PAIRS,
    POINTS_AT_A_MAP,
    global_word,
    shared_word,
    split_shared,
)
from warpsim.program.banks import count_wavefronts
from warpsim.program.clusters import split_address
from warpsim.program.flags import BYPASS_L1, LOCAL
from warpsim.program.opcodes import Op
from warpsim.program.scalars import GLOBAL, MAX_SCALARS
from warpsim.program.tensor_map import TENSOR_MAP_BYTES

MAP_WORDS, ADDRESS_WORD = TENSOR_MAP_BYTES // 8, 0
LONGEST_ENTRY = 1 + (1 + MAX_SCALARS + MAP_WORDS) * WARP_SIZE
ANY_BLOCK = -1
HASH_MULTIPLIER = 0x2545F4914F6CDD1D
LANES, ENTRY, FIRST, COUNT = range(DRAFT_HEADER)
"""A draft's header: the lanes in its run, 1 more than the lowest pc at which any entered, and the places from there."""


@routine
def start_trace(block: Record, warp: Record, trace: np.ndarray) -> None:
    warp.cursor, warp.has_records = block.trace_start + warp.number * block.trace_words, False
    warp.patterns = warp.drafts = warp.cursor + max(0, block.trace_words - block.draft_words)
    for place in range(warp.drafts, warp.cursor + block.trace_words):
        trace[place] = 0


@routine
def run_tracing(
    i: Record,
    lanes: int,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    code: Code,
    memory: Memory,
    shared_bytes: int,
) -> None:
    trace, place, operands = memory.address_trace, warp.drafts + i.index, code.operands
    if i.op == Op.TRACE_TALLY:
        _tally(i, lanes, block, warp, trace)
    elif not _has_room(block, warp, LONGEST_ENTRY):
        return
    elif i.op == Op.TRACE_OPEN:
        trace[place + LANES] |= lanes
        if not 0 < trace[place + ENTRY] <= i.width:
            trace[place + ENTRY], trace[place + FIRST], trace[place + COUNT] = i.width + 1, i.mode, i.count
    elif i.op == Op.TRACE_CLOSE:
        trace[place + LANES] &= ~lanes
        if not (trace[place + LANES] and warp.has_records) and _file(block, warp, trace, place):
            trace[warp.cursor], warp.cursor, warp.has_records = i.width, warp.cursor + 1, True
    elif i.op == Op.TRACE_BARRIER:
        trace[place] = i.width if warp.has_arrived else trace[place] or i.width + 1
        warp.has_arrived = False
    elif i.op == Op.TRACE_REMOTE:
        addresses = registers[operands[i.src]]
        sectors = _remote_pieces(addresses, lanes, block.rank, i64(SECTOR_BYTES))
        trace[place] += shared_word(sectors, _remote_pieces(addresses, lanes, block.rank, i64(LINE_BYTES)))
    elif lanes and i.op == Op.TRACE_SCALARS:
        if i.count and _has_unfiled(warp, trace, i.index):
            return
        earlier, src = trace[place], operands[i.src : i.end]
        if _has_room(block, warp, LONGEST_ENTRY + trace[earlier] * (1 + MAX_SCALARS)):
            warp.patterns = trace[place] = _note_scalars(trace, warp.patterns, earlier, lanes, registers, src)
            for group in range(trace[trace[place]] - trace[earlier] if i.mode else 0):
                scalar = trace[place] + 1 + group * (1 + MAX_SCALARS) + 1 + GLOBAL
                if i.mode == POINTS_AT_A_MAP:
                    _note_tensor_map(block, warp, memory, scalar)
                else:
                    trace[scalar] = in_dram(memory.buffers, trace[scalar])
    elif lanes:
        if i.has_global:
            from_register(i.global_, registers, block.global_addresses, False)
            reading = bytes_copied(i, lanes, registers, operands, block.results)
            check_global(i, block, warp, reading, memory.buffers, code.rules[warp.pc].buffers, True)
            if reading and block.fault.kind == Fault.NONE:
                trace[place] = _note_global(i, reading, block, warp, trace)
        if i.has_shared:
            pointing = lanes & (1 << i.count) - 1
            from_register(i.shared, registers, block.shared_addresses, True)
            check_shared(block, warp, pointing, i64(i.width), shared_bytes)
            trace[place + i.has_global] = _note_shared(i, pointing, block, warp, memory.collisions) if pointing else 0
            if i.has_global and not i.flags & BYPASS_L1:
                trace[place + 1] = _line_by_line(i, pointing, block, trace[place + 1])


@inline
def _tally(i: Record, lanes: int, block: Record, warp: Record, trace: np.ndarray) -> None:
    """The first word is the work of the block's longest warp, and the second that of all."""
    work = i64(i.count)
    while lanes and i.width:
        lanes, work = lanes & lanes - 1, work + i.width
    warp.cursor += work
    trace[2 * block.number] = max(trace[2 * block.number], warp.cursor)
    trace[2 * block.number + 1] += work


@inline
def end_trace(block: Record, warp: Record, trace: np.ndarray) -> None:
    """The run that ends in the exit comes last, whenever its lanes went through it. Its draft is the first."""
    _file(block, warp, trace, warp.drafts)


@inline
def _has_unfiled(warp: Record, trace: np.ndarray, place: int) -> bool:
    """Whether other lanes have done something that will come later on the trace. The engine can't wait for that."""
    last = warp.drafts
    return warp.behind != 0 or (trace[last + ENTRY] != 0 and place >= trace[last + FIRST] + trace[last + COUNT])


@inline
def _has_room(block: Record, warp: Record, words: int) -> bool:
    if warp.cursor + words >= warp.patterns:
        raise_fault(block, warp, Fault.TRACE_FULL, 0, 0, False)
    return warp.cursor + words < warp.patterns


@routine
def _file(block: Record, warp: Record, trace: np.ndarray, draft: int) -> bool:
    """Makes a draft the next record, and points the branch before it there. Returns whether there was one."""
    first, count = warp.drafts + trace[draft + FIRST], trace[draft + COUNT]
    if not (trace[draft + ENTRY] and _has_room(block, warp, count + 1)):
        return False
    if warp.has_records:
        trace[warp.cursor - 1] = trace[draft + ENTRY] - 1
    for index in range(count):
        trace[warp.cursor + index], trace[first + index] = trace[first + index], 0
    warp.cursor, trace[draft + ENTRY] = warp.cursor + count, 0
    return True


@inline
def _note_scalars(trace: np.ndarray, end: int, earlier: int, lanes: int, registers: np.ndarray, src: np.ndarray) -> int:
    """Returns where the groups start. They are written from the last to the first, so lane 0's comes first.

    `earlier` is where those of other lanes start, which have been through the same draft.
    """
    place = end - trace[earlier] * (1 + MAX_SCALARS)
    for index in range(end - place):
        trace[place + index] = trace[earlier + 1 + index]
    for lane in range(WARP_SIZE - 1, -1, -1):
        if has_lane(lanes, lane):
            differs = place == end
            for index in range(0 if differs else len(src)):
                differs |= trace[place + 1 + index] != registers[src[index], lane]
            if differs:
                place -= 1 + MAX_SCALARS
                trace[place] = 0
                for index in range(MAX_SCALARS):
                    trace[place + 1 + index] = registers[src[index], lane] if index < len(src) else 0
            trace[place] += 1
    trace[place - 1] = (end - place) // (1 + MAX_SCALARS)
    return place - 1


@routine
def _note_tensor_map(block: Record, warp: Record, memory: Memory, scalar: int) -> None:
    """It is remembered as lane patterns are. The copy that follows refuses an address at which there is none."""
    trace, words = memory.address_trace, block.global_addresses
    if 0 < trace[scalar] <= buffer_end(memory.buffers, trace[scalar]) - TENSOR_MAP_BYTES:
        start = on_host(memory.buffers, trace[scalar])
        for index in range(MAP_WORDS):
            words[index] = read_unsigned(memory.origin, start + 8 * index, np.uint64)
        words[ADDRESS_WORD] = in_dram(memory.buffers, words[ADDRESS_WORD])
        number, found = _remembered(block, words, i64((1 << MAP_WORDS) - 1), i64(0), i64(0), block.earlier_instructions)
        if not found:
            warp.patterns = block.patterns[number].word = warp.patterns - MAP_WORDS
            for index in range(MAP_WORDS):
                trace[warp.patterns + index] = words[index]
        trace[scalar] = 8 * block.patterns[number].word


@routine
def _remembered(
    block: Record, addresses: np.ndarray, lanes: int, start: int, kind: int, owner: int
) -> tuple[int, bool]:
    """Makes the addresses relative to `start`. Returns their entry, and whether that already has their word."""
    offsets = where_lanes(~lanes, 0, load(addresses) - start)
    number = (total(offsets) + lanes + kind) * HASH_MULTIPLIER >> 40 & REMEMBERED_PATTERNS - 1
    entry = block.patterns[number]
    differences = lanes_less(offsets, load(entry.offsets)) | lanes_less(load(entry.offsets), offsets)
    if differences == 0 and entry.lanes == lanes and entry.kind == kind and entry.owner == owner:
        return number, True
    store(addresses, offsets)
    store(entry.offsets, offsets)
    entry.lanes, entry.kind, entry.owner = lanes, kind, owner
    return number, False


@inline
def _note_shared(i: Record, lanes: int, block: Record, warp: Record, collisions: np.ndarray) -> int:
    addresses = block.shared_addresses
    start = addresses[trailing_zeros(lanes)] & -BANK_BYTES
    number, found = _remembered(block, addresses, lanes, start, 4 * i.width + i.mode, i64(ANY_BLOCK))
    entry = block.patterns[number]
    if not found:
        passes, ideal = count_wavefronts(addresses, lanes, i64(i.width), i.mode == PAIRS)
        turns = _most_at_one_word(addresses, lanes) - 1 if i.mode == IN_TURN else 0
        entry.word = shared_word(passes + turns, ideal + turns)
    passes, ideal = split_shared(entry.word)
    if passes - ideal > collisions[i.target].excess:
        worst = collisions[i.target]
        worst.pc, worst.warp, worst.lanes, worst.excess = i.target, warp.number, lanes, passes - ideal
        worst.width, worst.may_pair = i.width, i.mode == PAIRS
        store(worst.addresses, load(entry.offsets) + start)
    return entry.word


@routine
def _line_by_line(i: Record, lanes: int, block: Record, word: int) -> int:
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
def _remote_pieces(addresses: np.ndarray, lanes: int, rank: int, size: int) -> int:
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
        alike, count = lanes & lanes_equal(load(addresses), addresses[trailing_zeros(lanes)]), 0
        lanes &= ~alike
        while alike:
            alike, count = alike & alike - 1, count + 1
        most = max(most, count)
    return most


@inline
def _note_global(i: Record, lanes: int, block: Record, warp: Record, trace: np.ndarray) -> int:
    """A pattern lies on the trace of the first warp that had it, and lasts as long as the block."""
    addresses, width, first = block.translated, i64(i.width), trailing_zeros(lanes)
    if i.flags & LOCAL:
        frames = block.local_memory + addresses[first] - block.global_addresses[first]
        _interleave(
            addresses, frames + (block.rank * block.threads + warp.number * WARP_SIZE) * i.count, i.count, width
        )
    start = addresses[first]
    number, found = _remembered(block, addresses, lanes, start, 4 * width + i.mode, block.earlier_instructions)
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
            trace[place], trace[place + 1] = offsets[index], trace[place + 1] + trace[place] - offsets[index]
        else:
            place -= 2
            trace[place], trace[place + 1] = offsets[index], width
    trace[place - 2] = (end - place) // 2
    return place - 2
