"""What the SMs share: L2, the link between its partitions, and DRAM.

Requests are served in the order of their issue. Each resource is a queue that drains at its bandwidth, and a request
is as late as the longest queue on its way makes it.
"""

import numpy as np

from warpsim.engine.l2 import MAX_PARTITIONS, MAX_WEIGHT, PARTITION, find, make_dirty, use
from warpsim.engine.scheduler import wake
from warpsim.engine.state import ANSWERS, MAX_QUANTUM, MAX_REQUESTS, NEVER, NO_ACCESS, SECTOR_COUNTS, Tables, Traffic
from warpsim.jit import Record, entry, f64, i64, inline, record

WHOLE_LINE = 0b1111
END = -1

SERVER = record(cycles_per_sector=np.float64, free_at=np.float64)
MEMORY = record(
    partition_count=np.int64,
    l2_latency=np.float64,
    far_latency=np.float64,
    dram_latency=np.float64,
    read_cycles_per_sector=np.float64,
    slices=(SERVER, MAX_PARTITIONS),
    links=(SERVER, MAX_PARTITIONS),  # into each partition
    dram=SERVER,
    read_sectors=np.float64,
    write_sectors=np.float64,
    missed_sectors=np.float64,
    dram_read_sectors=np.float64,
    dram_write_sectors=np.float64,
    first_request=(np.int64, MAX_QUANTUM),  # issued in each cycle of the quantum
    partitions=(PARTITION, MAX_PARTITIONS),
)


@entry
def serve(memories: np.ndarray, entries: np.ndarray, sms: np.ndarray, tables: Tables, start: int) -> None:
    """Answers the requests of the quantum that began at `start`: by cycle, then by SM, then in order of issue."""
    memory = memories[0]
    _sort(memory, sms, start)
    for cycle in range(MAX_QUANTUM):
        link = memory.first_request[cycle]
        while link != END:
            sm = sms[link // MAX_REQUESTS]
            request = sm.requests[link % MAX_REQUESTS]
            shifts = tables.shifts[sm.number, link % MAX_REQUESTS]
            _answer(sm, request, tables, _finish_time(memory, entries, sm, request, shifts))
            link = request.next


@inline
def _sort(memory: Record, sms: np.ndarray, start: int) -> None:
    for cycle in range(MAX_QUANTUM):
        memory.first_request[cycle] = END
    for number in range(len(sms) - 1, -1, -1):
        sm = sms[number]
        for index in range(sm.request_count - 1, -1, -1):
            request = sm.requests[index]
            request.next = memory.first_request[request.cycle - start]
            memory.first_request[request.cycle - start] = number * MAX_REQUESTS + index
        sm.request_count = sm.line_count = 0


@inline
def _answer(sm: Record, request: Record, tables: Tables, done: int) -> None:
    if request.after >= 0:
        done = max(done, sm.answers[request.after % ANSWERS])
    if request.last_line > request.first_line:
        sm.answers[request.serial % ANSWERS] = done
    warp = sm.warps[request.warp]
    warp.done[request.scoreboard] = max(warp.done[request.scoreboard], done)
    warp.pending[request.scoreboard] -= 1
    warp.unanswered -= 1
    if warp.ready_at == NEVER and warp.pending[request.scoreboard] == 0:
        wake(sm, warp, tables)


@inline
def _finish_time(memory: Record, entries: np.ndarray, sm: Record, request: Record, shifts: np.ndarray) -> int:
    """The SM's own request takes its turn halfway among its followers'."""
    if request.first_line == request.last_line:
        return 0
    latest = 0.0
    for turn in range(request.followers + 1):
        sender = (turn + 1 + request.followers // 2) % (request.followers + 1)
        shift = shifts[sender - 1] if sender else 0
        if shift != NO_ACCESS:
            ready = _access(memory, entries, sm, request, sm.first_sm + sender, shift)
            latest = latest if sender else ready
    if request.traffic == Traffic.READ:
        sm.read_port_free_at = (
            max(sm.read_port_free_at, request.cycle) + _sectors(sm, request) * memory.read_cycles_per_sector
        )
        latest = max(latest, sm.read_port_free_at)
    return i64(latest + memory.l2_latency)


@inline
def _sectors(sm: Record, request: Record) -> int:
    total = 0
    for index in range(request.first_line, request.last_line):
        total += SECTOR_COUNTS[sm.lines[index].sectors & WHOLE_LINE]
    return total


@inline
def _access(memory: Record, entries: np.ndarray, sm: Record, request: Record, sender: int, shift: int) -> float:
    near, latest = sender & (memory.partition_count - 1), f64(request.sent)
    for index in range(request.first_line, request.last_line):
        line = sm.lines[index]
        entry = find(entries, line.number + shift)
        if request.traffic == Traffic.READ:
            latest = max(latest, _read(memory, entry, line.sectors, near, request))
        else:
            latest = max(latest, _write(memory, entry, line.sectors, near, request))
    return latest


@inline
def _queue(server: Record, sectors: float, now: int) -> float:
    """When the server is done with them."""
    server.free_at = max(server.free_at, now) + sectors * server.cycles_per_sector
    return server.free_at


@inline
def _home(memory: Record, line: int) -> int:
    """The partition in front of the line's DRAM. Pages of 4 KB are dealt out at random."""
    return ((line >> 5) * 0x9E3779B1 >> 20) & (memory.partition_count - 1)


@inline
def _use(memory: Record, entry: Record, partition: int, request: Record) -> Record:
    copy = entry.copies[partition]
    written = use(memory.partitions[partition], copy, min(i64(request.stretch + 0.5), MAX_WEIGHT))
    if written:
        memory.dram_write_sectors += written * request.weight / request.stretch
        _queue(memory.dram, written / request.stretch, request.cycle)
    return copy


@inline
def _read(memory: Record, entry: Record, wanted: int, near: int, request: Record) -> float:
    """When the sectors are ready to leave the SM's own partition."""
    count = SECTOR_COUNTS[wanted & WHOLE_LINE]
    memory.read_sectors += count * request.weight
    ready = _queue(memory.slices[near], count, request.cycle)
    copy = _use(memory, entry, near, request)
    missing = wanted & ~i64(copy.sectors)
    if missing:
        home = _home(memory, entry.line)
        if home == near:
            _fetch(memory, copy, missing, request)
        else:
            far = _use(memory, entry, home, request)
            _fetch(memory, far, missing, request)
            crossed = _queue(memory.links[near], SECTOR_COUNTS[missing], request.cycle)
            copy.arrival = max(far.arrival, crossed, request.sent) + memory.far_latency
            copy.sectors |= missing
    return max(ready, copy.arrival)


@inline
def _fetch(memory: Record, copy: Record, wanted: int, request: Record) -> None:
    """DRAM is read in aligned pairs of sectors, or a whole line on a hint."""
    missing = wanted & ~i64(copy.sectors)
    if missing:
        pairs = missing | (missing & 0b0101) << 1 | (missing & 0b1010) >> 1
        fetched = (WHOLE_LINE if request.prefetch else pairs) & ~i64(copy.sectors)
        memory.missed_sectors += SECTOR_COUNTS[missing] * request.weight
        memory.dram_read_sectors += SECTOR_COUNTS[fetched] * request.weight
        copy.arrival = (
            max(_queue(memory.dram, SECTOR_COUNTS[fetched], request.cycle), request.sent) + memory.dram_latency
        )
        copy.sectors |= fetched


@inline
def _write(memory: Record, entry: Record, sectors: int, near: int, request: Record) -> float:
    """A write goes to the line's home, and reaches DRAM when it is evicted. It waits while DRAM is behind."""
    count, home = SECTOR_COUNTS[sectors & WHOLE_LINE], _home(memory, entry.line)
    memory.write_sectors += count * request.weight
    ready = _queue(memory.slices[home], count, request.cycle)
    if home != near:
        ready = max(ready, _queue(memory.links[home], count, request.cycle))
    make_dirty(memory.partitions[home], _use(memory, entry, home, request), sectors)
    return max(ready, memory.dram.free_at)
