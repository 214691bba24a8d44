"""The memory system's loop: it takes the SMs' requests, and answers them.

Requests are served in the order of their issue, and each is as late as the longest queue on its way makes it.
"""

import numpy as np

from warpsim.engine.dram import WHOLE_LINE
from warpsim.engine.hopper.mbarriers import deliver
from warpsim.engine.lines import access, anticipate, count_lookups, is_multicast
from warpsim.engine.lsu import congestion_slot
from warpsim.engine.queues import queue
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
from warpsim.jit import Record, entry, i64, inline

MERGED_FILLS = 2  # on average (recorded GEMMs)
END = -1


@entry
def serve(memories: np.ndarray, entries: np.ndarray, sms: np.ndarray, tables: Tables, start: int) -> None:
    """Answers the requests of the quantum that began at `start`: by cycle, then by SM, then in order of issue."""
    memory = memories[0]
    link = _sort(memory, sms, start)
    while link != END:
        sm = sms[link // MAX_REQUESTS]
        request, shifts = sm.requests[link % MAX_REQUESTS], tables.shifts[sm.number, link % MAX_REQUESTS]
        link = request.next
        if link != END and memory.scale == 1:
            following = sms[link // MAX_REQUESTS]
            anticipate(memory, entries, following, following.requests[link % MAX_REQUESTS])
        done = _finish_time(memory, entries, sm, request, shifts)
        if request.targets:
            deliver(sms, sm, request, _filled(memory, request, done), _port_cycles(memory, sm, request), tables)
        else:
            _answer(sm, request, tables, done)


@inline
def _sort(memory: Record, sms: np.ndarray, start: int) -> int:
    """Links the requests up in order, and returns the first."""
    for cycle in range(MAX_QUANTUM):
        memory.first_request[cycle] = END
    for number in range(len(sms) - 1, -1, -1):
        sm = sms[number]
        for index in range(sm.request_count - 1, -1, -1):
            request = sm.requests[index]
            cycle, link = request.cycle - start, number * MAX_REQUESTS + index
            request.next, memory.first_request[cycle] = memory.first_request[cycle], link
            memory.last_request[cycle] = link if request.next == END else memory.last_request[cycle]
        sm.request_count = sm.line_count = 0
    first = END
    for cycle in range(MAX_QUANTUM - 1, -1, -1):
        if memory.first_request[cycle] != END:
            last = memory.last_request[cycle]
            sms[last // MAX_REQUESTS].requests[last % MAX_REQUESTS].next, first = first, memory.first_request[cycle]
    return first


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
    latest, total, lookups = 0.0, 0.0, count_lookups(sm, request)
    for turn in range(request.followers + 1):
        sender = (turn + 1 + request.followers // 2) % (request.followers + 1)
        shift = shifts[sender - 1] if sender else 0
        if shift != NO_ACCESS:
            ready = access(memory, entries, sm, request, sm.first_sm + sender * sm.sm_step, shift, lookups)
            latest, total = latest if sender else ready, total + ready - request.cycle
    if request.targets:  # TMA's followers have much in flight, and must feel the queues that they fill
        latest = max(latest, request.cycle + total / (request.followers + 1))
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
    asked = request.all_filled / (1 if is_multicast(request) else MERGED_FILLS)
    memory.read_sectors += asked * SECTORS_PER_LINE * request.weight
    filled = queue(memory.fills, asked, request.cycle)
    return max(done, i64(max(filled if request.filled else 0.0, request.sent) + memory.l2_latency))


@inline
def _port_cycles(memory: Record, sm: Record, request: Record) -> float:
    total = 0
    for index in range(request.first_line, request.last_line):
        total += SECTOR_COUNTS[sm.lines[index].sectors & WHOLE_LINE]
    return total * memory.read_cycles_per_sector
