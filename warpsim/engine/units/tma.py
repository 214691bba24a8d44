"""The tensor memory accelerator. It walks a box row by row, and sends requests at its own steady rate.

It takes loads in order, and stores in order beside them, so a copy's timetable is known when it issues. The requests
themselves are made as their cycles come.
"""

import numpy as np

from warpsim.engine.sm.lsu import congestion_slot
from warpsim.engine.sm.scheduler import group_scoreboard, hold
from warpsim.engine.state import CONGESTION_SLOTS, CONGESTION_STEP, MAX_REQUESTS, STORES, Tables, Traffic
from warpsim.engine.trace import Stall
from warpsim.engine.units.mbarriers import signal
from warpsim.engine.units.state import MAX_COPIES, USUAL_COPIES
from warpsim.engine.units.tma_rows import describe, list_lines
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.clusters import split_address
from warpsim.program.opcodes import Op, Queue
from warpsim.program.scalars import COPIED_BYTES, MBARRIER, MULTICAST, SHARED

BYTES_PER_REQUEST, ROWS_PER_REQUEST = 4096, 32  # at most: how finely a copy is simulated


@inline
def issue_copy(sm: Record, warp: Record, op: int, tables: Tables, now: int) -> None:
    given = sm.units.scalars
    timing = sm.units.tma
    is_load = op == Op.TENSOR_LOAD or op == Op.BULK_LOAD
    traffic = Traffic.READ.value if is_load else Traffic.WRITE.value
    ring = sm.units.rings[traffic]
    if ring.queued - ring.sent == USUAL_COPIES and not ring.has_grown:
        _grow(ring)
    copy = _copy(ring, ring.queued)
    describe(sm, warp, copy, op, tables, _place(traffic, ring.queued))
    start = max(ring.free_at, warp.dequeued_at + timing.start_cycles)
    if is_load:
        copy.targets = given[MULTICAST] or 1 << split_address(given[SHARED], sm.rank)[0]
        _book(ring, copy, start, timing.load_bytes_per_cycle, timing)
    else:
        copy.targets = 0
        _book(ring, copy, max(start, _congested_until(sm, now)), timing.store_bytes_per_cycle, timing)
        group = group_scoreboard(Queue.BULK.value, warp.committed[Queue.BULK.value])
        warp.done[group] = i64(ring.free_at) + timing.read_cycles
        _expect_answer(warp)
    sm.units.tma_busy = True
    if ring.queued > timing.queue:
        hold(warp, i64(_copy(ring, ring.queued - timing.queue).start), Stall.MIO_THROTTLE)


@inline
def issue_cluster_copy(sm: Record, warp: Record, lanes: int, now: int) -> None:
    """It leaves among the stores and at their rate, and goes to the other block as one signal for all the lanes."""
    given = sm.units.scalars
    timing = sm.units.tma
    ring = sm.units.rings[Traffic.WRITE.value]
    cycles = max(given[COPIED_BYTES] / timing.store_bytes_per_cycle, timing.copy_cycles)
    ring.free_at = max(ring.free_at, warp.dequeued_at + timing.start_cycles) + lanes * cycles
    rank = split_address(given[SHARED], sm.rank)[0]
    mbarrier = split_address(given[MBARRIER], sm.rank)[1]
    signal(sm, warp, 1 << rank, mbarrier, i64(0), -lanes * given[COPIED_BYTES], now)
    sm.requests[sm.request_count - 1].sent = i64(ring.free_at) + sm.units.cluster.signal_cycles


@inline
def _copy(ring: Record, number: int) -> Record:
    return ring.copies[number % MAX_COPIES if ring.has_grown else number % USUAL_COPIES]


@routine
def _grow(ring: Record) -> None:
    """Only traced warps fill it, and they have no followers whose shifts would have to move too."""
    for number in range(ring.sent, ring.queued):
        ring.copies[number % MAX_COPIES] = ring.copies[number % USUAL_COPIES]
    ring.has_grown = True


@inline
def _book(ring: Record, copy: Record, start: float, bytes_per_cycle: float, timing: Record) -> None:
    """A row takes as long as its bytes, or as its lookups."""
    copy.start = start
    copy.cycles_per_row = max(copy.lookups_per_row, copy.width / bytes_per_cycle)
    ring.free_at = start + max(copy.rows * copy.cycles_per_row, timing.copy_cycles)
    ring.queued += 1


@inline
def _expect_answer(warp: Record) -> None:
    warp.pending[STORES] += 1


@inline
def _congested_until(sm: Record, now: int) -> int:
    """By the latest news of L2's write queues. TMA's requests are too far apart to leave some in every slot."""
    latest = 0
    for age in range(CONGESTION_SLOTS // 2):
        latest = max(latest, sm.congested_until[congestion_slot(now - age * CONGESTION_STEP)])
    return latest


@inline
def _place(traffic: int, number: int) -> int:
    """The row of `tables.shifts` that holds a copy's shifts until it is sent. The requests' rows come first."""
    return MAX_REQUESTS + traffic * USUAL_COPIES + number % USUAL_COPIES


@routine
def run_tma(sm: Record, tables: Tables, until: int) -> None:
    """Makes the requests that are due before a cycle."""
    sm.units.tma_busy = False
    for traffic in range(len(sm.units.rings)):
        ring = sm.units.rings[traffic]
        while ring.sent < ring.queued:
            copy = _copy(ring, ring.sent)
            if copy.start + copy.next_row * copy.cycles_per_row >= until:
                sm.units.tma_busy = True
                break
            _request(sm, copy, traffic, tables.shifts[sm.number], _place(traffic, ring.sent))
            if copy.next_row == copy.rows:
                ring.sent += 1


@inline
def _request(sm: Record, copy: Record, traffic: int, shifts: np.ndarray, place: int) -> None:
    """For the copy's next rows. Their bytes count towards its mbarrier as they land."""
    request = sm.requests[sm.request_count]
    warp = sm.warps[copy.warp]
    first_row = copy.next_row
    rows = max(1, min(BYTES_PER_REQUEST * copy.rows // max(copy.bytes, 1), ROWS_PER_REQUEST))
    copy.next_row = min(copy.rows, first_row + rows)
    list_lines(sm, request, copy, first_row, traffic == Traffic.READ)
    request.cycle = i64(copy.start + first_row * copy.cycles_per_row)
    request.sent = i64(copy.start + copy.next_row * copy.cycles_per_row)
    request.traffic = traffic
    request.prefetch = not copy.is_bulk
    request.through_l1 = False
    request.turns = 0
    request.warp = copy.warp
    request.scoreboard = STORES
    request.after = -1
    request.serial = -1
    request.followers = 0 if copy.is_bulk else warp.followers
    request.weight = copy.weight / (1 + request.followers)
    request.stretch = copy.stretch
    request.wave, request.side = copy.wave, copy.side
    request.targets, request.mbarrier, request.arrivals = copy.targets, copy.mbarrier, 0
    request.expected = copy.bytes * first_row // copy.rows - copy.bytes * copy.next_row // copy.rows
    for follower in range(request.followers):
        shifts[sm.request_count, follower] = shifts[place, follower]
    if traffic == Traffic.WRITE and copy.next_row < copy.rows:  # the last one was counted when the copy issued
        _expect_answer(warp)
    sm.request_count += 1
