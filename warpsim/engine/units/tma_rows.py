"""What a TMA copy moves: its rows, their lines and lookups in L2, and where its followers' boxes lie."""

from warpsim.engine.sm.addresses import evaluate_scalars
from warpsim.engine.sm.coalescer import touch
from warpsim.engine.state import NO_ACCESS, UNALIGNED, Tables
from warpsim.engine.units.state import EITHER_SIDE
from warpsim.jit import Record, i64, inline
from warpsim.layout.units import LINE_BYTES, SECTOR_BYTES
from warpsim.program.boxes import box_row, is_outside, read_tensor_map
from warpsim.program.clusters import split_address
from warpsim.program.flags import PAIRED
from warpsim.program.opcodes import Op
from warpsim.program.scalars import COORDINATES, COPIED_BYTES, GLOBAL, MBARRIER
from warpsim.program.tensor_map import GRANULE


@inline
def describe(sm: Record, warp: Record, copy: Record, op: int, tables: Tables, place: int) -> None:
    """Notes what is copied, and for whom. A bulk copy's rows are lines."""
    given, width, lines, unaligned = sm.units.scalars, LINE_BYTES, 1.0, 0.0
    copy.outside = copy.any_outside = False
    copy.is_bulk = op == Op.BULK_LOAD or op == Op.BULK_STORE or op == Op.BULK_REDUCE
    if copy.is_bulk:
        copy.coordinates[0], copy.bytes = given[GLOBAL], given[COPIED_BYTES]
    else:
        tensor, mode = copy.tensor, i64(tables.instructions[warp.pc].index)
        read_tensor_map(tables.tensor_maps, given[GLOBAL] - sm.units.maps_address, mode, tensor)
        for axis in range(len(copy.coordinates)):
            copy.coordinates[axis] = given[COORDINATES + axis]
        copy.bytes, width = tensor.rows * tensor.width, tensor.width
        copy.outside = is_outside(tensor, copy.coordinates)
        copy.any_outside = _follow(sm, warp, tensor, tables, place) or copy.outside
        lines, unaligned = _lines_per_row(box_row(tensor, copy.coordinates, 0)[0], tensor.strides[1], width)
    copy.rows, copy.next_row = max(1, (copy.bytes + width - 1) // width), 0
    copy.warp = warp.slot
    copy.weight = warp.weight
    copy.stretch = warp.stretch
    copy.wave = sm.blocks[warp.block].wave
    rank, copy.mbarrier = split_address(given[MBARRIER], sm.rank)
    copy.side = rank & 1 if tables.instructions[warp.pc].flags & PAIRED else EITHER_SIDE
    copy.width, copy.lookups_per_row = width, lines
    if op == Op.TENSOR_LOAD:
        copy.lookups_per_row += unaligned * sm.units.tma.unaligned_lookups


@inline
def _lines_per_row(start: int, pitch: int, width: int) -> tuple[float, float]:
    """The mean, and the share of rows that start inside a sector. Every eighth row starts alike in its line."""
    lines, unaligned = 0, 0
    for row in range(LINE_BYTES // GRANULE):
        lines += ((start + row * pitch) % LINE_BYTES + width - 1) // LINE_BYTES + 1
        unaligned += (start + row * pitch) % SECTOR_BYTES != 0
    return lines * GRANULE / LINE_BYTES, unaligned * GRANULE / LINE_BYTES


@inline
def _follow(sm: Record, warp: Record, tensor: Record, tables: Tables, place: int) -> bool:
    """Notes by how many lines each follower's box is shifted. Returns whether any misses the tensor."""
    own = box_row(tensor, sm.units.scalars[COORDINATES:], 0)[0]
    other, any_outside = sm.units.follower_scalars, False
    for follower in range(warp.followers):
        evaluate_scalars(tables.scalars[warp.pc], tables.followers[sm.number, warp.slot, follower], other)
        start = box_row(tensor, other[COORDINATES:], 0)[0]
        outside = is_outside(tensor, other[COORDINATES:])
        tables.shifts[sm.number, place, follower] = NO_ACCESS if outside else start // LINE_BYTES - own // LINE_BYTES
        any_outside |= outside
    return any_outside


@inline
def list_lines(sm: Record, request: Record, copy: Record, first_row: int, is_load: bool) -> None:
    """Gives the request the lines of the rows from `first_row` up to the copy's `next_row`."""
    request.first_line, request.filled, request.unwritten, request.outside = sm.line_count, 0, 0.0, copy.outside
    if copy.is_bulk:
        first = first_row * LINE_BYTES
        last = min(copy.bytes, copy.next_row * LINE_BYTES)
        if first < last:
            touch(sm, sm.line_count, copy.coordinates[0] + first, last - first)
    else:
        request.filled = _touch_rows(sm, copy, copy.tensor, first_row, is_load)
    request.last_line = sm.line_count
    request.lookups = (copy.next_row - first_row) * copy.lookups_per_row
    if copy.any_outside and is_load:
        for row in range(first_row, copy.next_row):
            _touch_fill(sm, request.last_line, copy.tensor.address, row, copy.width)
    request.last_fill = sm.line_count


@inline
def _touch_rows(sm: Record, copy: Record, tensor: Record, first_row: int, is_load: bool) -> int:
    """Returns how many are filled. A box that misses its tensor gets the lines that it would have, for followers."""
    first_line = sm.line_count
    start = box_row(tensor, copy.coordinates, 0)[0]
    filled = 0
    for row in range(first_row, copy.next_row):
        address, first, last = box_row(tensor, copy.coordinates, row)
        if copy.outside or (is_load and first < last):
            first, last = 0, copy.width
        if first < last:
            before = sm.line_count
            touch(sm, first_line, address + first, last - first)
            if address % SECTOR_BYTES:
                for index in range(before, sm.line_count):
                    sm.lines[index].sectors |= UNALIGNED
        elif is_load:
            _touch_fill(sm, first_line, start, row, copy.width)
            filled += 1
    return filled


@inline
def _touch_fill(sm: Record, first_line: int, near: int, row: int, width: int) -> None:
    """A row outside its tensor is read all the same, from one of a few lines, and then replaced by zeros."""
    few = sm.units.tma.fill_lines
    line = near // LINE_BYTES // few * few + row % few
    touch(sm, first_line, line * LINE_BYTES, min(width, LINE_BYTES))
