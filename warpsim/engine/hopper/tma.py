"""The tensor memory accelerator. It walks a box row by row, and sends requests at its own steady rate.

It takes loads in order, and stores in order beside them, so a copy's timetable is known when it issues. The requests
themselves are made as their cycles come.
"""

import numpy as np

from warpsim.engine.hopper.rows import BULK, list_lines
from warpsim.engine.hopper.state import MAX_COPIES
from warpsim.engine.lsu import congestion_slot
from warpsim.engine.scheduler import group_scoreboard
from warpsim.engine.state import CONGESTION_SLOTS, CONGESTION_STEP, MAX_REQUESTS, NO_ACCESS, STORES, Tables, Traffic
from warpsim.engine.stream import evaluate_scalars
from warpsim.engine.vocabulary import Stall
from warpsim.jit import Record, i64, inline, routine
from warpsim.layout.units import LINE_BYTES, SECTOR_BYTES
from warpsim.program.boxes import box_row, find_tensor_map, is_outside
from warpsim.program.clusters import split_address
from warpsim.program.opcodes import Op, Queue
from warpsim.program.scalars import COORDINATES, COPIED_BYTES, GLOBAL, MBARRIER, MULTICAST, SHARED
from warpsim.program.tensor_map import GRANULE, MAX_RANK

QUEUE_DEPTH = 32  # copies; deeper than any ring of stages fills it
BYTES_PER_REQUEST, ROWS_PER_REQUEST = 4096, 32  # at most
UNALIGNED_LOOKUPS = 1.5  # more, for a row that starts inside a sector


@inline
def issue_copy(sm: Record, warp: Record, op: int, tables: Tables, now: int) -> None:
    given, timing, is_load = sm.hopper.scalars, sm.hopper.timing, op == Op.TENSOR_LOAD or op == Op.BULK_LOAD
    traffic = Traffic.READ.value if is_load else Traffic.WRITE.value
    lane = sm.hopper.lanes[traffic]
    copy = lane.copies[lane.queued % MAX_COPIES]
    _describe(sm, warp, copy, op, tables, _place(traffic, lane.queued))
    copy.start = max(lane.free_at, warp.dequeued_at + timing.tma_start_cycles)
    if is_load:
        copy.cycles_per_row = max(copy.lookups_per_row, copy.width / timing.tma_load_bytes_per_cycle)
        copy.targets = given[MULTICAST] or 1 << split_address(given[SHARED], sm.rank)[0]
    else:
        copy.cycles_per_row, copy.targets = max(copy.lookups_per_row, copy.width / timing.tma_store_bytes_per_cycle), 0
        copy.start = max(copy.start, _congested_until(sm, now))
    lane.free_at = copy.start + max(copy.rows * copy.cycles_per_row, timing.tma_copy_cycles)
    if not is_load:
        group = group_scoreboard(Queue.BULK.value, warp.committed[Queue.BULK.value])
        warp.done[group] = i64(lane.free_at) + timing.tma_read_cycles
        _expect_answer(warp)
    lane.queued, sm.hopper.busy = lane.queued + 1, True
    if lane.queued > QUEUE_DEPTH:
        warp.held_until = i64(lane.copies[(lane.queued - QUEUE_DEPTH) % MAX_COPIES].start)
        warp.held_by = Stall.MIO_THROTTLE.value


@inline
def _describe(sm: Record, warp: Record, copy: Record, op: int, tables: Tables, place: int) -> None:
    """Notes what is copied, and for whom. A bulk copy's rows are lines."""
    given, width, lines, unaligned = sm.hopper.scalars, LINE_BYTES, 1.0, 0.0
    copy.outside = copy.any_outside = False
    if op == Op.BULK_LOAD or op == Op.BULK_STORE:
        copy.tensor_map, copy.coordinates[0], copy.bytes = BULK, given[GLOBAL], given[COPIED_BYTES]
    else:
        copy.tensor_map = find_tensor_map(tables.tensor_maps, given[GLOBAL])
        tensor = tables.tensor_maps[copy.tensor_map]
        for axis in range(MAX_RANK):
            copy.coordinates[axis] = given[COORDINATES + axis]
        copy.bytes, width = tensor.box_bytes, tensor.box[0] * tensor.strides[0]
        copy.outside = is_outside(tensor, copy.coordinates)
        copy.any_outside = _follow(sm, warp, tensor, tables, place) or copy.outside
        lines, unaligned = _lines_per_row(box_row(tensor, copy.coordinates, 0)[0], tensor.strides[1], width)
    copy.rows, copy.next_row = max(1, (copy.bytes + width - 1) // width), 0
    copy.warp, copy.weight, copy.stretch, copy.wave = warp.slot, warp.weight, warp.stretch, sm.blocks[warp.block].wave
    copy.mbarrier = split_address(given[MBARRIER], sm.rank)[1]
    copy.width, copy.lookups_per_row = width, lines + unaligned * UNALIGNED_LOOKUPS * (op == Op.TENSOR_LOAD)


@inline
def _lines_per_row(start: int, pitch: int, width: int) -> tuple[float, float]:
    """On average, and the share of rows that start inside a sector. Every eighth row starts alike."""
    lines, unaligned = 0, 0
    for row in range(LINE_BYTES // GRANULE):
        lines += ((start + row * pitch) % LINE_BYTES + width - 1) // LINE_BYTES + 1
        unaligned += (start + row * pitch) % SECTOR_BYTES != 0
    return lines * GRANULE / LINE_BYTES, unaligned * GRANULE / LINE_BYTES


@inline
def _expect_answer(warp: Record) -> None:
    warp.pending[STORES] += 1
    warp.unanswered += 1


@inline
def _congested_until(sm: Record, now: int) -> int:
    """By the latest news of L2's write queues. TMA's requests are too far apart to leave some in every slot."""
    latest = 0
    for age in range(CONGESTION_SLOTS // 2):
        latest = max(latest, sm.congested_until[congestion_slot(now - age * CONGESTION_STEP)])
    return latest


@inline
def _place(traffic: int, number: int) -> int:
    """Where a copy's shifts wait, behind those of the requests."""
    return MAX_REQUESTS + traffic * MAX_COPIES + number % MAX_COPIES


@inline
def _follow(sm: Record, warp: Record, tensor: Record, tables: Tables, place: int) -> bool:
    """Notes by how many lines each follower's box is shifted. Returns whether any misses the tensor."""
    own, other, any_outside = box_row(tensor, sm.hopper.scalars[COORDINATES:], 0)[0], sm.hopper.others, False
    for follower in range(warp.followers):
        evaluate_scalars(tables.scalars[warp.pc], tables.followers[sm.number, warp.slot, follower], other)
        start, outside = box_row(tensor, other[COORDINATES:], 0)[0], is_outside(tensor, other[COORDINATES:])
        tables.shifts[sm.number, place, follower] = NO_ACCESS if outside else start // LINE_BYTES - own // LINE_BYTES
        any_outside |= outside
    return any_outside


@routine
def run_tma(sm: Record, tables: Tables, until: int) -> None:
    """Makes the requests that are due before a cycle."""
    sm.hopper.busy = False
    for traffic in range(len(sm.hopper.lanes)):
        lane = sm.hopper.lanes[traffic]
        while lane.sent < lane.queued:
            copy = lane.copies[lane.sent % MAX_COPIES]
            if copy.start + copy.next_row * copy.cycles_per_row >= until:
                sm.hopper.busy = True
                break
            _request(sm, copy, traffic, tables.shifts[sm.number], _place(traffic, lane.sent), tables.tensor_maps)
            lane.sent += copy.next_row == copy.rows


@inline
def _request(sm: Record, copy: Record, traffic: int, shifts: np.ndarray, place: int, tensor_maps: np.ndarray) -> None:
    """For the copy's next rows."""
    request, warp, first_row = sm.requests[sm.request_count], sm.warps[copy.warp], copy.next_row
    rows = max(1, min(BYTES_PER_REQUEST * copy.rows // max(copy.bytes, 1), ROWS_PER_REQUEST))
    copy.next_row = min(copy.rows, first_row + rows)
    list_lines(sm, request, copy, tensor_maps, first_row, traffic == Traffic.READ)
    request.cycle = i64(copy.start + first_row * copy.cycles_per_row)
    request.sent = i64(copy.start + copy.next_row * copy.cycles_per_row)
    request.traffic, request.prefetch = traffic, copy.tensor_map != BULK
    request.warp, request.scoreboard, request.after, request.serial = copy.warp, STORES, -1, -1
    request.followers = warp.followers if copy.tensor_map != BULK else 0
    request.weight, request.stretch = copy.weight / (1 + request.followers), copy.stretch
    request.wave = copy.wave
    request.targets, request.mbarrier, request.arrivals = copy.targets, copy.mbarrier, 0
    request.expected = copy.bytes * first_row // copy.rows - copy.bytes * copy.next_row // copy.rows
    for follower in range(request.followers):
        shifts[sm.request_count, follower] = shifts[place, follower]
    if traffic == Traffic.WRITE and copy.next_row < copy.rows:  # the last one was counted when the copy issued
        _expect_answer(warp)
    sm.request_count += 1
