"""Stores on their way out of the SM. A warp's stores to parts of one sector go together if they wait together."""

from warpsim.engine.state import SECTOR_COUNTS, WAITING_STORES, hashed
from warpsim.jit import Record, inline


@inline
def merge_stores(sm: Record, warp: Record, first_line: int, ready: int, leaves: float) -> int:
    """Keeps and counts the sectors that no waiting store has. Those will have left at `leaves`."""
    last, sm.line_count, count = sm.line_count, first_line, 0
    for index in range(first_line, last):
        number, sectors = sm.lines[index].number, sm.lines[index].sectors
        waiting = sm.stores[hashed(number, WAITING_STORES)]
        if waiting.line != number or waiting.warp != warp.slot or waiting.leaves <= ready:
            waiting.line, waiting.warp, waiting.sectors, waiting.leaves = number, warp.slot, 0, leaves
        own = sectors & ~waiting.sectors
        if own:
            sm.lines[sm.line_count].number, sm.lines[sm.line_count].sectors = number, own
            sm.line_count += 1
            count += SECTOR_COUNTS[own]
            waiting.sectors |= own
    return count
