"""The lines and sectors that one global access touches."""

from warpsim.engine.sm.addresses import global_access, traced_access
from warpsim.engine.state import SECTOR_COUNTS, UNALIGNED, WHOLE_LINE, Tables
from warpsim.jit import Record, inline
from warpsim.layout.units import LINE_BYTES, SECTOR_BYTES
from warpsim.program.flags import BYPASS_L1
from warpsim.program.opcodes import Op

LINE_SHIFT, SECTOR_SHIFT = LINE_BYTES.bit_length() - 1, SECTOR_BYTES.bit_length() - 1
HALF_SECTOR = SECTOR_BYTES // 2

Touched = tuple[int, int]
"""The bytes that the lanes ask for, and the sectors that are asked for twice."""


@inline
def coalesce(sm: Record, warp: Record, decoded: Record, instruction: Record, tables: Tables) -> int:
    """Appends the lines that the access touches to the SM's list, and returns how many sectors that is."""
    first_line = sm.line_count
    direct = instruction.op == Op.CP_ASYNC and (instruction.flags & BYPASS_L1) != 0
    if decoded.global_footprint < 0:
        total, repeated = _touch_runs(sm, warp, direct, tables)
    else:
        total, repeated = _touch_spans(sm, warp, decoded, instruction.global_, direct, tables)
    sectors = -repeated
    for index in range(first_line, sm.line_count):
        sectors += SECTOR_COUNTS[sm.lines[index].sectors & WHOLE_LINE]
    sm.requests[sm.request_count].unwritten = 1 - total / max(1, sectors * SECTOR_BYTES)
    decoded.sectors += sectors * warp.weight
    decoded.ideal_sectors += (total + SECTOR_BYTES - 1) // SECTOR_BYTES * warp.weight
    return sectors


@inline
def _touch_spans(sm: Record, warp: Record, decoded: Record, address: Record, direct: bool, tables: Tables) -> Touched:
    number, start, rows, columns = global_access(warp, decoded, address)
    footprint = tables.footprints[number]
    first_line = sm.line_count
    total = 0
    repeated = 0
    for index in range(footprint.first_span, footprint.last_span):
        span = tables.spans[index]
        if span.row < rows and span.column < columns:
            size = min(span.columns, columns - span.column) * address.unit
            first = start + span.row * address.pitch + span.column * address.unit
            total += size
            repeated += _touch_run(sm, first_line, first, size, direct)
    return total, repeated


@inline
def _touch_runs(sm: Record, warp: Record, direct: bool, tables: Tables) -> Touched:
    """The same, from the warp's address trace."""
    start, runs = traced_access(warp, tables)
    first_line = sm.line_count
    total = 0
    repeated = 0
    for index in range(0, len(runs), 2):
        repeated += _touch_run(sm, first_line, start + runs[index], runs[index + 1], direct)
        total += runs[index + 1]
    return total, repeated


@inline
def _touch_run(sm: Record, first_line: int, address: int, size: int, direct: bool) -> int:
    """A copy `direct` to shared memory cannot shift a sector by half: its even and odd lanes then ask separately.

    Returns how many sectors are asked for twice.
    """
    if not (direct and address % SECTOR_BYTES and size > HALF_SECTOR):
        touch(sm, first_line, address, size)
        return 0
    lanes, first = (size + HALF_SECTOR - 1) // HALF_SECTOR, sm.line_count
    touch(sm, sm.line_count, address, (lanes + 1) // 2 * SECTOR_BYTES - HALF_SECTOR)
    touch(sm, sm.line_count, address + HALF_SECTOR, lanes // 2 * SECTOR_BYTES)
    for index in range(first, sm.line_count):
        sm.lines[index].sectors |= UNALIGNED
    return (lanes - 1) // 2


@inline
def touch(sm: Record, first_line: int, address: int, size: int) -> None:
    end, count = address + size, sm.line_count
    while address < end:
        number, low = address >> LINE_SHIFT, address & (LINE_BYTES - 1)
        high = min(low + end - address, LINE_BYTES) - 1
        sectors = (2 << (high >> SECTOR_SHIFT)) - (1 << (low >> SECTOR_SHIFT))
        if count > first_line and sm.lines[count - 1].number == number:
            sm.lines[count - 1].sectors |= sectors
        else:
            sm.lines[count].number, sm.lines[count].sectors = number, sectors
            count += 1
        address += LINE_BYTES - low
    sm.line_count = count
