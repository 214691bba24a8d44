"""L1: its tags, what it holds, and what a fill costs."""

from warpsim.engine.state import (
    ANSWERS,
    L1_SETS,
    SECTOR_COUNTS,
    WHOLE_LINE,
    hashed,
)
from warpsim.jit import Record, i64, inline
from warpsim.jit.intrinsics import prefetch


@inline
def tag_cycles(chip: Record, sm: Record, first_line: int) -> int:
    """L1 looks up one line a cycle in each bank of tags, which a hash picks."""
    counts = 0  # a byte for each bank
    for index in range(first_line, sm.line_count):
        counts += 1 << (8 * (_folded(sm.lines[index].number) & (chip.tag_banks - 1)))
    return max(counts & 0xFF, (counts >> 8) & 0xFF, (counts >> 16) & 0xFF, counts >> 24)


@inline
def _folded(line: int) -> int:
    """Its pairs of bits, all combined. That deals lines evenly at any pitch that is a power of two."""
    for shift in 16, 8, 4, 2:
        line ^= line >> shift
    return line


@inline
def room_in_l1(chip: Record, lines: int) -> int:
    """A miss in flight holds a whole line of L1. Their share of L1 counts as that share of the SM's limit."""
    return lines * chip.most_sectors_in_flight // chip.l1_lines


@inline
def fill_l1(chip: Record, sm: Record, warp: Record, sectors: int) -> None:
    """The sectors that arrive for a copy take their turn on L1's data path."""
    sm.lsu_cycles += sectors / chip.fill_sectors * chip.wavefront_cycles * warp.weight
    sm.lsu_free_at += (sm.filled_sectors + sectors) // chip.fill_sectors * chip.wavefront_cycles
    sm.filled_sectors = (sm.filled_sectors + sectors) % chip.fill_sectors


@inline
def look_up_l1(chip: Record, sm: Record, request: Record) -> int:
    """Keeps and counts the sectors that miss. A line stays in L1 until as many others as it holds have been filled
    since its last use.
    """
    last, sm.line_count, missed = sm.line_count, request.first_line, 0
    for index in range(request.first_line, last):
        prefetch(sm.l1[_set_of(sm.lines[index].number), 0])
    for index in range(request.first_line, last):
        number, wanted = sm.lines[index].number, sm.lines[index].sectors
        entry = _use(chip, sm, number)
        if wanted & entry.sectors and entry.request > sm.serial - ANSWERS:
            request.after = max(request.after, entry.request)
        if wanted & ~entry.sectors:
            sm.lines[sm.line_count].number = number
            sm.lines[sm.line_count].sectors = wanted & ~entry.sectors
            sm.line_count += 1
            missed += SECTOR_COUNTS[wanted & ~entry.sectors & WHOLE_LINE]
            entry.sectors, entry.request = entry.sectors | wanted, sm.serial
    return missed


@inline
def write_through_l1(chip: Record, sm: Record, first_line: int) -> None:
    """A store to local memory leaves its sectors there."""
    for index in range(first_line, sm.line_count):
        entry = _use(chip, sm, sm.lines[index].number)
        entry.sectors |= sm.lines[index].sectors
        entry.request = -ANSWERS


@inline
def empty_l1(chip: Record, sm: Record) -> None:
    """After an acquire, nothing that it held may be read."""
    sm.l1_fills += chip.l1_lines


@inline
def _use(chip: Record, sm: Record, line: int) -> Record:
    """Its entry, which has no sectors if it was not there."""
    first, second = sm.l1[_set_of(line), 0], sm.l1[_set_of(line), 1]
    entry = sm.l1[_set_of(line), i64(second.line == line or (first.line != line and second.used < first.used))]
    if entry.line != line or entry.used + chip.l1_lines <= sm.l1_fills or entry.sectors == 0:
        entry.line, entry.sectors = line, 0
        sm.l1_fills += 1
    entry.used = sm.l1_fills
    return entry


@inline
def _set_of(line: int) -> int:
    return hashed(line, L1_SETS)
