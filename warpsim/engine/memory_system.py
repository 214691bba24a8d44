"""A request's way through its GPC's port, L2, the link between L2's partitions, and DRAM.

Requests are served in the order of their issue, and each is as late as the longest queue on its way makes it.
"""

import numpy as np

from warpsim.engine.hopper.mbarriers import deliver
from warpsim.engine.l2 import MAX_WEIGHT, find, make_dirty, use
from warpsim.engine.lsu import congestion_slot
from warpsim.engine.queues import PENDING_READS, queue
from warpsim.engine.scheduler import wake
from warpsim.engine.state import (
    ANSWERS,
    CONGESTION_STEP,
    MAX_QUANTUM,
    MAX_REQUESTS,
    NEVER,
    NO_ACCESS,
    SECTOR_COUNTS,
    SECTORS_PER_LINE,
    Tables,
    Traffic,
)
from warpsim.jit import Record, entry, f64, i64, inline

WHOLE_LINE = 0b1111
LINES_PER_PAGE = 32  # that have one home
LINES_PER_ROW = 2  # of DRAM, before the address hash moves on to another bank
MERGED_READS = 4  # at most, into one
MERGED_FILLS = 2  # on average (recorded GEMMs)
END = -1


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
            done = _finish_time(memory, entries, sm, request, shifts)
            if request.targets:
                deliver(sms, sm, request, _filled(memory, request, done), _port_cycles(memory, sm, request), tables)
            else:
                _answer(sm, request, tables, done)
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
    if request.last_line > request.first_line and request.serial >= 0:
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
            ready = _access(memory, entries, sm, request, sm.first_sm + sender * sm.sm_step, shift)
            latest = latest if sender else ready
    if request.traffic == Traffic.READ:
        sm.read_port_free_at = max(sm.read_port_free_at, request.cycle) + _port_cycles(memory, sm, request)
        latest = max(latest, sm.read_port_free_at)
    else:
        slot = congestion_slot(request.cycle + MAX_QUANTUM + CONGESTION_STEP)
        sm.congested_until[slot] = max(sm.congested_until[slot], i64(latest - memory.l2_latency))
        memory.last_write = max(memory.last_write, latest + memory.l2_latency)
    return i64(latest + memory.l2_latency)


@inline
def _filled(memory: Record, request: Record, done: int) -> int:
    """TMA asks L2 even for rows outside their tensor, and one place answers for them all. Unicast ones merge."""
    if request.expected >= 0 or request.arrivals:  # a signal
        return done
    asked = request.all_filled / (1 if _is_multicast(request) else MERGED_FILLS)
    memory.read_sectors += asked * SECTORS_PER_LINE * request.weight
    filled = queue(memory.fills, asked, request.cycle)
    return max(done, i64(max(filled if request.filled else 0.0, request.sent) + memory.l2_latency))


@inline
def _is_multicast(request: Record) -> bool:
    return request.targets & (request.targets - 1) != 0


@inline
def _port_cycles(memory: Record, sm: Record, request: Record) -> float:
    total = 0
    for index in range(request.first_line, request.last_line):
        total += SECTOR_COUNTS[sm.lines[index].sectors & WHOLE_LINE]
    return total * memory.read_cycles_per_sector


@inline
def _access(memory: Record, entries: np.ndarray, sm: Record, request: Record, sender: int, shift: int) -> float:
    gpc, latest = memory.gpcs[memory.gpc_of[sender]], f64(request.sent)
    for index in range(request.first_line, request.last_line):
        line, sectors = sm.lines[index].number + shift, sm.lines[index].sectors & WHOLE_LINE
        looked_up = max(queue(memory.tags[gpc.partition], 1, request.cycle), request.sent)
        if request.traffic == Traffic.READ:
            latest = max(latest, _read(memory, entries, gpc, line, sectors, request, looked_up))
        else:
            latest = max(latest, looked_up, _write(memory, find(entries, line), gpc, sectors, request))
    return latest


@inline
def _scatter(number: int, salt: int) -> float:
    """Stands for NVIDIA's address hashes: a fraction that looks random, and is always the same for one number."""
    mixed = (number + salt) * 0x9E3779B1 & 0xFFFFFFFF
    return ((mixed ^ mixed >> 15) * 0x2C1B3C6D >> 16 & 0xFFFF) / 0x10000


@inline
def _home(memory: Record, line: int) -> int:
    """The partition in front of the line's DRAM."""
    return i64(_scatter(line // LINES_PER_PAGE, 0) * memory.partition_count)


@inline
def _read(
    memory: Record, entries: np.ndarray, gpc: Record, line: int, wanted: int, request: Record, now: float
) -> float:
    """A read that finds another from its GPC still waiting for the same sectors shares that one's answer.

    A multicast does not.
    """
    pending = gpc.pending[(line * 0x9E3779B1 >> 16) & (PENDING_READS - 1)]
    matches = pending.line == line and not wanted & ~pending.sectors and not _is_multicast(request)
    if matches and pending.readers < MERGED_READS and now < pending.ready + memory.merge_window:
        pending.readers += 1
        return max(now, pending.ready)
    count = SECTOR_COUNTS[wanted]
    memory.read_sectors += count * request.weight
    served = max(queue(memory.banks[gpc.partition], count, request.cycle), queue(gpc.reads, count, request.cycle))
    arrival = _look_up(memory, find(entries, line), wanted, gpc.partition, request)
    ready = max(now, served, arrival) + memory.l2_spread * _scatter(line, 0)
    pending.line, pending.sectors, pending.ready, pending.readers = line, wanted, ready, 1
    return ready


@inline
def _look_up(memory: Record, entry: Record, wanted: int, near: int, request: Record) -> float:
    """When the sectors are in the SM's own partition."""
    copy = _use(memory, entry, near, request)
    missing = wanted & ~i64(copy.sectors)
    if missing:
        home = _home(memory, entry.line)
        if home == near:
            _fetch(memory, entry.line, copy, missing, request)
        else:
            far = _use(memory, entry, home, request)
            _fetch(memory, entry.line, far, missing, request)
            queue(memory.tags[home], 1, request.cycle)
            crossed = queue(memory.links[near], SECTOR_COUNTS[missing], request.cycle)
            copy.arrival = max(far.arrival, crossed, request.sent) + memory.far_latency
            copy.sectors |= missing
    return copy.arrival


@inline
def _use(memory: Record, entry: Record, partition: int, request: Record) -> Record:
    copy = entry.copies[partition]
    weight = min(i64(request.stretch + 0.5), MAX_WEIGHT)
    written = use(memory.partitions[partition], copy, weight, request.wave if weight > 1 else 0)
    if written:
        memory.dram_write_sectors += written * request.weight / request.stretch
        queue(memory.dram, written / request.stretch, request.cycle)
    return copy


@inline
def _fetch(memory: Record, line: int, copy: Record, wanted: int, request: Record) -> None:
    """DRAM is read in aligned pairs of sectors, or a whole line on a hint."""
    missing = wanted & ~i64(copy.sectors)
    if missing:
        pairs = missing | (missing & 0b0101) << 1 | (missing & 0b1010) >> 1
        fetched = (WHOLE_LINE if request.prefetch else pairs) & ~i64(copy.sectors)
        memory.missed_sectors += SECTOR_COUNTS[missing] * request.weight
        memory.dram_read_sectors += SECTOR_COUNTS[fetched] * request.weight
        start = max(queue(memory.dram, max(SECTOR_COUNTS[fetched], memory.least_burst), request.cycle), request.sent)
        copy.arrival = _open_row(memory, line // LINES_PER_ROW, start) + memory.dram_latency
        copy.sectors |= fetched


@inline
def _open_row(memory: Record, row: int, now: float) -> float:
    """A bank opens one row at a time, and stops in its turn to refresh."""
    place = _scatter(row, 1)
    bank = memory.dram_banks[i64(place * memory.dram_bank_count)]
    now = max(now, bank.opened_at + (0 if bank.row == row else memory.row_cycle))
    periods = now / memory.refresh_period + place
    bank.row, bank.opened_at = row, now + max(0.0, memory.refresh - (periods - i64(periods)) * memory.refresh_period)
    return bank.opened_at


@inline
def _write(memory: Record, entry: Record, gpc: Record, sectors: int, request: Record) -> float:
    """A write leaves a copy in the SM's partition, and is dirty in the line's home. It waits while DRAM is behind."""
    count, near, home = SECTOR_COUNTS[sectors], gpc.partition, _home(memory, entry.line)
    memory.write_sectors += count * request.weight
    stored = queue(memory.banks[near], count * memory.write_cost, request.cycle)
    ready = max(stored, queue(gpc.writes, count, request.cycle), memory.dram.free_at)
    if home != near:
        _use(memory, entry, near, request).sectors |= sectors
        ready = max(ready, queue(memory.links[home], count, request.cycle), request.sent) + memory.far_latency
    make_dirty(memory.partitions[home], _use(memory, entry, home, request), sectors)
    return ready
