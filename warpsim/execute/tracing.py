"""Writes each warp's address trace. program/address_trace.py has the format.

A record holds the words of one run of code up to a branch, in the order in which that is timed. It is a draft until the
last lane has left the run, so lanes that pass through while others wait there are timed together with them.
"""

import numpy as np

from warpsim.execute.lane_patterns import line_by_line, note_global, note_shared, remembered, remote_pieces
from warpsim.execute.lsu.addressing import (
    buffer_end,
    bytes_copied,
    check_global,
    check_shared,
    from_register,
    in_dram,
    on_host,
)
from warpsim.execute.masks import has_lane
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import Code, Memory
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import count_ones, read_unsigned
from warpsim.layout.units import LINE_BYTES, SECTOR_BYTES
from warpsim.program.address_trace import (
    DRAFT_HEADER,
    GROUP_WORDS,
    POINTS_AT_A_MAP,
    POINTS_AT_DATA,
    group_start,
    shared_word,
)
from warpsim.program.flags import BYPASS_L1
from warpsim.program.opcodes import Op
from warpsim.program.scalars import GLOBAL, MAX_SCALARS
from warpsim.program.tensor_map import TENSOR_MAP_BYTES

MAP_WORDS, ADDRESS_WORD = TENSOR_MAP_BYTES // 8, 0
LONGEST_ENTRY = 1 + (GROUP_WORDS + MAP_WORDS) * WARP_SIZE
LANES, ENTRY, FIRST, COUNT = range(DRAFT_HEADER)
"""A draft's header: the lanes in its run, 1 more than the lowest pc at which any entered, and the places from there."""


@routine
def start_trace(block: Record, warp: Record, trace: np.ndarray) -> None:
    warp.cursor = block.trace_start + warp.number * block.trace_words
    warp.has_records = False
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
    trace, place = memory.address_trace, warp.drafts + i.index
    if i.op == Op.TRACE_TALLY:
        _tally(i, lanes, block, warp, trace)
    elif not _has_room(block, warp, LONGEST_ENTRY):
        return
    elif i.op == Op.TRACE_OPEN:
        _enter_run(i, lanes, trace, place)
    elif i.op == Op.TRACE_CLOSE:
        _leave_run(i, lanes, block, warp, trace, place)
    elif i.op == Op.TRACE_BARRIER:
        trace[place] = i.width if warp.has_arrived else trace[place] or i.width + 1
        warp.has_arrived = False
    elif i.op == Op.TRACE_REMOTE:
        addresses = registers[code.operands[i.src]]
        sectors = remote_pieces(addresses, lanes, block.rank, i64(SECTOR_BYTES))
        trace[place] += shared_word(sectors, remote_pieces(addresses, lanes, block.rank, i64(LINE_BYTES)))
    elif lanes and i.op == Op.TRACE_SCALARS:
        _trace_scalars(i, lanes, block, warp, registers, code.operands[i.src : i.end], memory)
    elif lanes:
        _trace_access(i, lanes, block, warp, registers, code, memory, shared_bytes)


@inline
def _enter_run(i: Record, lanes: int, trace: np.ndarray, draft: int) -> None:
    trace[draft + LANES] |= lanes
    if not 0 < trace[draft + ENTRY] <= i.width:
        trace[draft + ENTRY] = i.width + 1
        trace[draft + FIRST], trace[draft + COUNT] = i.mode, i.count


@inline
def _leave_run(i: Record, lanes: int, block: Record, warp: Record, trace: np.ndarray, draft: int) -> None:
    trace[draft + LANES] &= ~lanes
    if not (trace[draft + LANES] and warp.has_records) and _file(block, warp, trace, draft):
        trace[warp.cursor] = i.width
        warp.cursor += 1
        warp.has_records = True


@inline
def _trace_scalars(
    i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, src: np.ndarray, memory: Memory
) -> None:
    trace, place = memory.address_trace, warp.drafts + i.index
    earlier = trace[place]
    if i.count and _has_unfiled(warp, trace, i.index):
        return
    if not _has_room(block, warp, LONGEST_ENTRY + trace[earlier] * GROUP_WORDS):
        return
    warp.patterns = trace[place] = groups = _note_scalars(trace, warp.patterns, earlier, lanes, registers, src)
    for group in range(trace[groups] - trace[earlier]):
        scalar = group_start(groups, group) + 1 + GLOBAL
        if i.mode == POINTS_AT_A_MAP:
            _note_tensor_map(block, warp, memory, scalar)
        elif i.mode == POINTS_AT_DATA:
            trace[scalar] = in_dram(memory.buffers, trace[scalar])


@inline
def _trace_access(
    i: Record,
    lanes: int,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    code: Code,
    memory: Memory,
    shared_bytes: int,
) -> None:
    trace, place = memory.address_trace, warp.drafts + i.index
    if i.has_global:
        from_register(i.global_, registers, block.global_addresses, False)
        reading = bytes_copied(i, lanes, registers, code.operands, block.results)
        check_global(i, block, warp, reading, memory.buffers, code.rules[warp.pc].buffers, True)
        if reading and block.fault.kind == Fault.NONE:
            trace[place] = note_global(i, reading, block, warp, trace)
        place += 1
    if i.has_shared:
        pointing = lanes & ((1 << i.count) - 1)
        from_register(i.shared, registers, block.shared_addresses, True)
        check_shared(block, warp, pointing, i64(i.width), shared_bytes)
        trace[place] = note_shared(i, pointing, block, warp, memory.collisions) if pointing else 0
        if i.has_global and not i.flags & BYPASS_L1:
            trace[place] = line_by_line(i, pointing, block, trace[place])


@inline
def _tally(i: Record, lanes: int, block: Record, warp: Record, trace: np.ndarray) -> None:
    """The first word is the work of the block's longest warp, and the second that of all."""
    work = i.count + i.width * count_ones(lanes)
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
    place = end - trace[earlier] * GROUP_WORDS
    for index in range(end - place):
        trace[place + index] = trace[earlier + 1 + index]
    for lane in range(WARP_SIZE - 1, -1, -1):
        if has_lane(lanes, lane):
            differs = place == end
            for index in range(len(src)):
                differs = differs or trace[place + 1 + index] != registers[src[index], lane]
            if differs:
                place -= GROUP_WORDS
                trace[place] = 0
                for index in range(MAX_SCALARS):
                    trace[place + 1 + index] = registers[src[index], lane] if index < len(src) else 0
            trace[place] += 1
    trace[place - 1] = (end - place) // GROUP_WORDS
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
        number, found = remembered(block, words, i64((1 << MAP_WORDS) - 1), i64(0), i64(0), block.earlier_instructions)
        if not found:
            warp.patterns = block.patterns[number].word = warp.patterns - MAP_WORDS
            for index in range(MAP_WORDS):
                trace[warp.patterns + index] = words[index]
        trace[scalar] = 8 * block.patterns[number].word
