"""A request's lines, on their way through their GPC's port, L2, and the link between L2's partitions.

Fast timing may run all of this as a scale model. It then keeps one line of every `scale` neighbours, and has that
share of each capacity and bandwidth.
"""

import numpy as np

from warpsim.engine.memory.atomics import backlog_at, modify, room_at
from warpsim.engine.memory.dram import fetch, widened, write_back
from warpsim.engine.memory.l2 import MAX_WEIGHT, find, make_dirty, place_of, use
from warpsim.engine.memory.link import send_read, send_write
from warpsim.engine.memory.state import queue, scatter
from warpsim.engine.state import GOLDEN_32, NO_ACCESS, SECTOR_COUNTS, UNALIGNED, WHOLE_LINE, Traffic, hashed
from warpsim.jit import Record, f64, i64, inline
from warpsim.jit.intrinsics import prefetch, trailing_zeros

LONGEST_LAG = 3000.0
"""In cycles, chosen to match detailed timing. An SM that falls behind finds its lines in L2, and catches up."""


@inline
def keep_lines(memory: Record, sm: Record, request: Record, shift: int, version: Record, kept: int) -> int:
    """Fills in the request's version that lies `shift` lines away. Returns how long `memory.kept` is with its lines."""
    first, last, scale, widest = request.first_line, request.last_line, memory.scale, 0
    version.outside, version.first_kept = shift == NO_ACCESS, kept
    if version.outside:  # a TMA box that misses its tensor has other lines to read
        first = last
        last = request.last_fill if request.targets else last
        shift = 0
    for index in range(np.uint32(first), np.uint32(last)):
        number, sectors = sm.lines[index].number + shift, sm.lines[index].sectors
        line = number >> trailing_zeros(scale)
        widest = max(widest, SECTOR_COUNTS[sectors & WHOLE_LINE])
        place = memory.kept[np.uint32(kept)]
        place.number, place.sectors = line, sectors
        kept += _is_kept(number, line, scale)  # the next overwrites one that is not, which spares the host a branch
    version.lines = last - first
    version.widest = widest
    version.last_kept = kept
    return kept


@inline
def _is_kept(number: int, group: int, scale: int) -> bool:
    """A hash picks the line that stands for each group of `scale` neighbours."""
    return ((number + ((group * GOLDEN_32) >> 20)) & (scale - 1)) == 0


@inline
def access(memory: Record, entries: np.ndarray, request: Record, sender: int, version: Record) -> float:
    """When L2 has dealt with the request, as SM `sender` makes it."""
    gpc, count = memory.gpcs[memory.gpc_of[sender]], version.lines
    lookups, filled = (request.lookups, request.filled) if request.targets else (f64(count), 0)
    if version.outside:
        lookups, filled = f64(count), count
    late_share = _late_share(memory, gpc, request, filled)
    now = max(queue(memory.tags[gpc.partition], lookups, request.cycle), f64(request.sent))
    now = max(now, gpc.writes.free_at)  # reads and writes go up through one port
    latest, moved, merged = now, 0, 0
    most_lag = min(memory.drift * request.cycle * request.weight, LONGEST_LAG) if request.followers else 0.0
    for index in range(version.first_kept, version.last_kept):
        line = memory.kept[index].number
        sectors = memory.kept[index].sectors & WHOLE_LINE
        if request.traffic == Traffic.WRITE or request.turns:
            latest = max(latest, _write(memory, find(entries, line), gpc.partition, sectors, request))
            moved += SECTOR_COUNTS[sectors]
            continue
        pending = _pending(memory, gpc, line)
        alone = _is_late(line, sectors, sender, late_share) or memory.kept[index].sectors & UNALIGNED
        if alone or not _merges(memory, pending, line, sectors, request, now + _lag(line, sender, most_lag)):
            pending.line, pending.sectors, pending.readers = line, sectors, 0
            backlog = _backlog(memory, gpc, line, now)
            pending.ready = max(backlog, _read(memory, find(entries, line), gpc.partition, sectors, request, now))
            moved += SECTOR_COUNTS[sectors]
        else:
            merged += SECTOR_COUNTS[sectors]
        pending.readers += 1
        latest = max(latest, pending.ready)
    repeated = merged if version.widest <= memory.unshared_sectors else 0
    if filled:  # they all go to a few slices, and hold up what is behind them
        queue(memory.banks[gpc.partition], filled * memory.fill_cost, request.cycle)
    return max(latest, _move(memory, gpc, moved, repeated, request)) + memory.l2_spread * count / (count + 1)


@inline
def anticipate(memory: Record, entries: np.ndarray, sm: Record, request: Record) -> None:
    """Changes nothing. Most of the time of `access` would go to the CPU's own cache misses."""
    gpc = memory.gpcs[memory.gpc_of[sm.first_sm]]
    for index in range(request.first_line, request.last_line):
        prefetch(_pending(memory, gpc, sm.lines[index].number))
        prefetch(place_of(entries, sm.lines[index].number))


@inline
def _pending(memory: Record, gpc: Record, line: int) -> Record:
    return gpc.pending[hashed(line, memory.pending_reads)]


@inline
def _backlog(memory: Record, gpc: Record, line: int, now: float) -> float:
    """When L2's banks, the GPC's port and the line's slice have dealt with what came before a read."""
    queues = max(now, memory.banks[gpc.partition].free_at, gpc.reads.free_at)
    return max(queues, backlog_at(memory.atomics, line * memory.scale, now))


@inline
def _merges(memory: Record, pending: Record, line: int, wanted: int, request: Record, now: float) -> bool:
    """A read shares the answer to another from its GPC, while that one is still waiting for the same sectors."""
    return (
        (pending.line == line)
        & ((wanted & ~pending.sectors) == 0)
        & (pending.readers < memory.merged_reads)
        & (now < pending.ready + memory.merge_window)
        & ~is_multicast(request)
    )


@inline
def _lag(line: int, sender: int, most: float) -> float:
    """Followers keep step with their leader. The SMs that they stand for drift apart, so that fewer reads merge."""
    return most * scatter(line, sender << 20) if most else 0.0


@inline
def _late_share(memory: Record, gpc: Record, request: Record, filled: int) -> float:
    """Queues pull neighbours' boxes apart, so that some reads are too late to merge. Fills merge within one box."""
    waiting = max(memory.banks[gpc.partition].free_at, gpc.reads.free_at) - request.cycle
    return memory.late_share if request.targets and not filled and waiting > memory.merge_window else 0.0


@inline
def _is_late(line: int, sectors: int, sender: int, share: float) -> bool:
    """Twice that share of partial lines are."""
    return share > 0 and scatter(line, sender << 20) < share * (1 if sectors == WHOLE_LINE else 2)


@inline
def is_multicast(request: Record) -> bool:
    return (request.targets & (request.targets - 1)) != 0


@inline
def _move(memory: Record, gpc: Record, sectors: int, repeated: int, request: Record) -> float:
    """The data's turn in L2's banks and in the GPC's port. A write also waits while DRAM is behind."""
    banks, now = memory.banks[gpc.partition], request.cycle
    if request.traffic == Traffic.READ:
        memory.read_sectors += sectors * request.weight * memory.scale
        cost = sectors * (memory.multicast_cost if is_multicast(request) else 1.0)
        rewriting = sectors * memory.write_cost if request.turns else 0.0
        return max(queue(banks, cost + rewriting, now), queue(gpc.reads, cost + repeated, now))
    memory.write_sectors += sectors * request.weight * memory.scale
    reading = 1.0 if request.turns else request.unwritten * memory.write_cost  # a sector that is stored in part, too
    cost = memory.write_cost + reading
    return max(queue(banks, sectors * cost, now), queue(gpc.writes, sectors, now), memory.dram.free_at)


@inline
def _read(memory: Record, entry: Record, near: int, wanted: int, request: Record, now: float) -> float:
    """When the sectors are in the SM's own partition."""
    copy = _use(memory, entry, near, request)
    missing = wanted & ~i64(copy.sectors)
    if missing:
        home = _home(memory, entry)
        source = copy if home == near else _use(memory, entry, home, request)
        turn = fetch(memory, entry.line, source, missing, request, max(now, memory.banks[near].free_at))
        if home != near:
            missing = widened(memory, missing, request) & source.sectors & ~i64(copy.sectors)
            queue(memory.tags[home], memory.scale, request.cycle)
            due = turn + memory.dram_latency if turn else f64(request.cycle)
            crossed = send_read(memory.links[near], _crossing(memory, missing, request), due)
            copy.arrival = max(source.arrival, crossed, now) + memory.far_latency
            copy.sectors |= missing
    return f64(copy.arrival)


@inline
def _write(memory: Record, entry: Record, near: int, sectors: int, request: Record) -> float:
    """It is dirty in the line's home. A store leaves a copy in its SM's partition, and any other copy is stale."""
    home, ready = _home(memory, entry), 0.0
    for other in range(memory.partition_count):
        if other == near != home and not request.turns:
            _use(memory, entry, near, request).sectors |= sectors
        elif other != home:
            entry.copies[other].sectors &= ~sectors
    if home != near:
        crossed = send_write(memory.links[home], _crossing(memory, sectors, request), request.cycle)
        ready = max(crossed, request.sent) + memory.far_latency
    copy = _use(memory, entry, home, request)
    if request.turns:
        fetch(memory, entry.line, copy, sectors, request, f64(request.cycle))
        done = modify(memory.atomics, entry.line * memory.scale, sectors, request)
        if request.traffic == Traffic.READ:
            ready = max(ready, max(done, copy.arrival) + (0.0 if home == near else memory.far_latency))
        else:
            ready = max(ready, room_at(memory.atomics))
    make_dirty(memory.partitions[home], copy, sectors, request.weight / request.stretch)
    return ready


@inline
def _crossing(memory: Record, sectors: int, request: Record) -> int:
    """Counts the sectors of a mask."""
    memory.crossed_sectors += SECTOR_COUNTS[sectors] * request.weight * memory.scale
    return SECTOR_COUNTS[sectors]


@inline
def _home(memory: Record, entry: Record) -> int:
    """The partition in front of the line's DRAM."""
    return i64(scatter((entry.line * memory.scale) >> memory.interleave_shift, 0) * memory.partition_count)


@inline
def _use(memory: Record, entry: Record, partition: int, request: Record) -> Record:
    copy, contents = entry.copies[partition], memory.partitions[partition]
    if copy.epoch != contents.newest:
        weight = min(i64(request.stretch + 0.5), MAX_WEIGHT)
        written = use(contents, copy, weight, request.wave if weight > 1 else 0)
        if written:
            write_back(memory, written, request)
    return copy
