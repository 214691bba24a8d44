"""The memory system's loop: it takes the SMs' requests, and answers them.

Requests are served in the order of their issue, and each is as late as the longest queue on its way makes it.
"""

import numpy as np

from warpsim.engine.memory.crossbar import access, anticipate, keep_lines
from warpsim.engine.memory.l2 import place_of
from warpsim.engine.memory.link import hold_back, let_through, next_turn
from warpsim.engine.sm.lsu import congestion_slot
from warpsim.engine.sm.scheduler import complete, wake
from warpsim.engine.state import (
    ANSWERS,
    CONGESTION_STEP,
    MAX_QUANTUM,
    NEVER,
    NO_ACCESS,
    SECTOR_COUNTS,
    WHOLE_LINE,
    Tables,
    Traffic,
)
from warpsim.engine.units.mbarriers import deliver
from warpsim.jit import Record, f64, i64, inline, record, scalar_entry
from warpsim.jit.intrinsics import prefetch, prefetch_item

TURN = record(sm=np.uint16, request=np.uint16)
LOOK_AHEAD = 2  # turns


@scalar_entry
def serve(
    memories: np.ndarray, entries: np.ndarray, sms: np.ndarray, tables: Tables, order: np.ndarray, start: int, end: int
) -> bool:
    """Answers a quantum's requests: by cycle, then by SM, then in order of issue. Returns whether any are held back."""
    memory = memories[0]
    count = _sort(memory, sms, order, start)
    for turn in range(count):
        if turn + 3 * LOOK_AHEAD < count and memory.scale == 1:
            _look_ahead(memory, entries, sms, order, turn)
        sm, request = sms[order[turn].sm], _request(sms, order[turn])
        _answer_held(memory, sms, tables, request.cycle)
        link = memory.links[memory.gpcs[memory.gpc_of[sm.first_sm]].partition]
        link.unheld_sectors = 0
        done = _finish_time(memory, entries, sm, request, tables.shifts[sm.number, order[turn].request])
        if request.targets:
            deliver(sms, sm, request, done, _port_cycles(memory, sm, request), tables)
            continue
        done = _in_order(memory, sm, request, done)
        if request.traffic == Traffic.WRITE or not hold_back(link, sm, request, done, memory.l2_latency):
            _answer(sm, request, tables, done)
    _answer_held(memory, sms, tables, end)
    return min(next_turn(memory.links[0]), next_turn(memory.links[1])) < NEVER


@inline
def _answer_held(memory: Record, sms: np.ndarray, tables: Tables, now: int) -> None:
    for partition in range(memory.partition_count):
        while next_turn(memory.links[partition]) < now:
            read = let_through(memory.links[partition])
            _answer(sms[read.sm], read, tables, read.done)


@inline
def _request(sms: np.ndarray, turn: Record) -> Record:
    return sms[turn.sm].requests[turn.request]


@inline
def _look_ahead(memory: Record, entries: np.ndarray, sms: np.ndarray, order: np.ndarray, turn: int) -> None:
    """Changes nothing. It fetches into the CPU's cache in three steps, each of which tells what the next one needs."""
    far = order[turn + 3 * LOOK_AHEAD]
    nearer = order[turn + 2 * LOOK_AHEAD]
    near = order[turn + LOOK_AHEAD]
    prefetch(_request(sms, far))
    sm, request = sms[nearer.sm], _request(sms, nearer)
    prefetch_item(sm.lines, request.first_line)
    prefetch_item(sm.lines, request.last_line)
    prefetch_item(sm.warps[request.warp].done, request.scoreboard)
    prefetch_item(sm.warps[request.warp].pending, request.scoreboard)
    anticipate(memory, entries, sms[near.sm], _request(sms, near))


@inline
def _sort(memory: Record, sms: np.ndarray, order: np.ndarray, start: int) -> int:
    """A counting sort of all the SMs' requests into `order`. Returns how many there are."""
    turns, count = memory.turns, 0
    for cycle in range(MAX_QUANTUM):
        turns[cycle] = 0
    for number in range(len(sms)):
        for index in range(sms[number].request_count):
            turns[sms[number].requests[index].cycle - start] += 1
    for cycle in range(MAX_QUANTUM):
        turns[cycle], count = count, count + turns[cycle]
    for number in range(len(sms)):
        sm = sms[number]
        for index in range(sm.request_count):
            cycle = sm.requests[index].cycle - start
            order[turns[cycle]].sm, order[turns[cycle]].request = number, index
            turns[cycle] += 1
        sm.request_count = sm.line_count = 0
    return count


@inline
def _in_order(memory: Record, sm: Record, request: Record, done: int) -> int:
    """L1 hands its misses back nearly in order, so one slow line holds up the later reads of all the SM's warps."""
    if request.through_l1 and request.last_line > request.first_line:
        sm.missed_until = max(sm.missed_until, done)
        done = max(done, sm.missed_until - memory.overtaking)
    if request.after >= 0:
        done = max(done, sm.answers[request.after % ANSWERS])
    if request.last_line > request.first_line and request.serial >= 0:
        sm.answers[request.serial % ANSWERS] = done
    return done


@inline
def _answer(sm: Record, request: Record, tables: Tables, done: int) -> None:
    warp = sm.warps[request.warp]
    complete(warp, request.scoreboard, done)
    warp.pending[request.scoreboard] -= 1
    if warp.ready_at == NEVER and warp.pending[request.scoreboard] == 0:
        wake(sm, warp, tables)


@inline
def _finish_time(memory: Record, entries: np.ndarray, sm: Record, request: Record, shifts: np.ndarray) -> int:
    """The SM's own request takes its turn halfway among its followers'."""
    if request.first_line == request.last_line:  # a signal, a hit on a miss, or rows that TMA found outside its tensor
        return i64(request.sent + memory.l2_latency) if request.traffic == Traffic.WRITE else 0
    _make_versions(memory, entries, sm, request, shifts)
    latest = f64(request.sent)  # this stands for a store whose box misses its tensor
    total = 0.0
    sender = request.followers // 2
    for _ in range(request.followers + 1):
        sender = sender + 1 if sender < request.followers else 0
        if request.targets or not memory.versions[sender].outside:
            ready = access(memory, entries, request, sm.first_sm + sender * sm.sm_step, memory.versions[sender])
            total = total + ready - request.cycle
            if sender == 0:
                latest = ready
    if request.targets:  # TMA's followers have much in flight, and must feel the queues that they fill
        latest = max(latest, request.cycle + total / (request.followers + 1))
    if request.traffic == Traffic.READ:
        sm.read_port_free_at = max(sm.read_port_free_at, request.cycle) + _port_cycles(memory, sm, request)
        latest = max(latest, sm.read_port_free_at)
    else:
        slot = congestion_slot(request.cycle + MAX_QUANTUM + CONGESTION_STEP)
        sm.congested_until[slot] = max(sm.congested_until[slot], i64(latest - memory.l2_latency))
        memory.last_write = max(memory.last_write, request.sent, latest - memory.l2_latency)
        latest += memory.far_latency  # a fence hears from both partitions
    return i64(latest + memory.l2_latency)


@inline
def _make_versions(memory: Record, entries: np.ndarray, sm: Record, request: Record, shifts: np.ndarray) -> None:
    """The SM's own, and then its followers'. Making them all first lets the CPU fetch their entries side by side."""
    kept = 0
    own_shift = NO_ACCESS if request.outside else 0
    for sender in range(request.followers + 1):
        shift = shifts[sender - 1] if sender else own_shift
        kept = keep_lines(memory, sm, request, shift, memory.versions[sender], kept)
    if request.followers:
        for index in range(kept):
            prefetch(place_of(entries, memory.kept[index].number))


@inline
def _port_cycles(memory: Record, sm: Record, request: Record) -> float:
    total = 0
    for index in range(request.first_line, request.last_line):
        total += SECTOR_COUNTS[sm.lines[index].sectors & WHOLE_LINE]
    return total * memory.read_cycles_per_sector
