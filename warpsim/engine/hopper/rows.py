"""The lines that TMA asks for, for some rows of a copy."""

import numpy as np

from warpsim.engine.accesses import touch
from warpsim.engine.hopper.state import BULK
from warpsim.engine.state import UNALIGNED
from warpsim.jit import Record, inline
from warpsim.layout.units import LINE_BYTES, SECTOR_BYTES
from warpsim.program.boxes import box_row

FILL_LINES = 8  # that are read in place of rows outside a tensor


@inline
def list_lines(sm: Record, request: Record, copy: Record, tensors: np.ndarray, first_row: int, is_load: bool) -> None:
    """Gives the request the lines of the rows from `first_row` up to the copy's `next_row`."""
    request.first_line, request.filled, request.unwritten, request.outside = sm.line_count, 0, 0.0, copy.outside
    if copy.tensor_map == BULK:
        first, last = first_row * LINE_BYTES, min(copy.bytes, copy.next_row * LINE_BYTES)
        if first < last:
            touch(sm, sm.line_count, copy.coordinates[0] + first, last - first)
    else:
        request.filled = _touch_rows(sm, copy, tensors[copy.tensor_map], first_row, is_load)
    request.last_line, request.lookups = sm.line_count, (copy.next_row - first_row) * copy.lookups_per_row
    if copy.any_outside and is_load:
        for row in range(first_row, copy.next_row):
            _touch_fill(sm, request.last_line, tensors[copy.tensor_map].address, row, copy.width)
    request.last_fill = sm.line_count


@inline
def _touch_rows(sm: Record, copy: Record, tensor: Record, first_row: int, is_load: bool) -> int:
    """Returns how many are filled. A box that misses its tensor gets the lines that it would have, for followers."""
    first_line, start, filled = sm.line_count, box_row(tensor, copy.coordinates, 0)[0], 0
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
    line = near // LINE_BYTES // FILL_LINES * FILL_LINES + row % FILL_LINES
    touch(sm, first_line, line * LINE_BYTES, min(width, LINE_BYTES))
