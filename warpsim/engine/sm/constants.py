"""The constant cache, for loads at an index. It gives one word at a time, to all the lanes that want it."""

from warpsim.engine.sm.addresses import traced_access
from warpsim.engine.sm.scheduler import complete
from warpsim.engine.state import CONSTANT_CHUNK_BYTES, Tables
from warpsim.jit import Record, inline, routine
from warpsim.layout.units import BANK_BYTES, CONSTANT_LINE_BYTES


@routine
def issue_constant(chip: Record, sm: Record, warp: Record, decoded: Record, tables: Tables, now: int) -> None:
    """Lanes that agree are served on the uniform datapath, which the schedulers don't share."""
    start, runs = traced_access(warp, tables)
    cache = sm.constants
    ready = now
    size = 0
    for index in range(0, len(runs), 2):
        first, size = start + runs[index], size + runs[index + 1]
        for line in range(first // CONSTANT_LINE_BYTES, (first + runs[index + 1] - 1) // CONSTANT_LINE_BYTES + 1):
            ready = max(ready, _arrival(chip, cache, line, now))
    if size > tables.instructions[warp.pc].width:
        cache.free_at = max(cache.free_at, now) + (size + BANK_BYTES - 1) // BANK_BYTES * chip.constant.word_cycles
        ready = max(ready, cache.free_at)
    complete(warp, decoded.signal, ready + chip.constant.latency_cycles)


@inline
def _arrival(chip: Record, cache: Record, line: int, now: int) -> int:
    """A miss goes to the GPC's cache, which holds all of constant memory once it has fetched each chunk."""
    held = cache.lines[line % len(cache.lines)]
    if held.number != line + 1:
        number = line * CONSTANT_LINE_BYTES // CONSTANT_CHUNK_BYTES
        chunk = cache.chunks[number % len(cache.chunks)]
        if chunk.number != number + 1:
            chunk.number, chunk.arrival = number + 1, now + chip.cold_constant_cycles
        held.number = line + 1
        held.arrival = max(chunk.arrival, now) + chip.constant.miss_cycles
    return held.arrival
