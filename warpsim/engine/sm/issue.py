"""An SM's loop: it jumps from one issue to the next, whichever scheduler that falls to."""

import numpy as np

from warpsim.engine.sampling.followers import follow_uniform
from warpsim.engine.sm.addresses import first_address
from warpsim.engine.sm.constants import issue_constant
from warpsim.engine.sm.control import issue_control
from warpsim.engine.sm.fetch import fetch_next
from warpsim.engine.sm.lsu import issue_global, issue_shared, issue_shuffle
from warpsim.engine.sm.scheduler import choose, count_stalls, decode_choice, give_way, occupy, prepare
from warpsim.engine.sm.waits import drop_late_poll, follow_wait
from warpsim.engine.state import NEVER, REGISTER_SCOREBOARDS, Kind, Role, Tables
from warpsim.engine.trace import Stall
from warpsim.engine.units.issue import issue_to_unit
from warpsim.engine.units.tma import run_tma
from warpsim.hardware.model import SCHEDULERS
from warpsim.jit import Record, inline, routine, scalar_entry
from warpsim.jit.intrinsics import CACHE_LINE_BYTES, prefetch, prefetch_item
from warpsim.program.uniform import run_uniform


@scalar_entry
def advance_sms(
    chips: np.ndarray, sms: np.ndarray, tables: Tables, numbers: np.ndarray, until: int
) -> tuple[int, int, int, bool]:
    """Runs some SMs up to a cycle. Returns their numbers of turns, requests and notices, and if any warp can go on."""
    chip, turns, requests, alive = chips[0], 0, 0, False
    chip.notice_count = 0
    for number in numbers:
        sm = sms[number]
        _fetch_warps(sm, tables, until)
        turns += _advance(chip, sm, tables, until)
        alive |= _next_issue(sm)[0] < NEVER
        if sm.units.tma_busy:
            run_tma(sm, tables, until)
            alive = True
        requests += sm.request_count
    return turns, requests, chip.notice_count, alive


@inline
def _fetch_warps(sm: Record, tables: Tables, until: int) -> None:
    """Changes nothing. Since its last turn, the other SMs have pushed this one out of the CPU's cache."""
    for number in range(SCHEDULERS):
        scheduler = sm.schedulers[number]
        for place in range(scheduler.warps):
            if scheduler.ready_at[place] < until:
                warp = sm.warps[place * SCHEDULERS + number]
                prefetch(warp)
                _fetch_first(warp.uniforms, len(tables.uniforms))
                _fetch_first(warp.done, REGISTER_SCOREBOARDS)
                _fetch_first(warp.pending, REGISTER_SCOREBOARDS)


@inline
def _fetch_first(items: np.ndarray, count: int) -> None:
    for index in range(0, count, CACHE_LINE_BYTES // items.itemsize):
        prefetch_item(items, index)


@inline
def _advance(chip: Record, sm: Record, tables: Tables, until: int) -> int:
    """Returns how many turns its warps have had."""
    turns = 0
    while True:
        now, number, place = _next_issue(sm)
        if now >= until:
            return turns
        _run_warp(chip, sm, number, place, tables, now, min(until, now + sm.lead_cycles))
        turns += 1


@inline
def _next_issue(sm: Record) -> tuple[int, int, int]:
    return decode_choice(min(sm.next_issue[0], sm.next_issue[1], sm.next_issue[2], sm.next_issue[3]))


@inline
def _run_warp(chip: Record, sm: Record, number: int, place: int, tables: Tables, now: int, horizon: int) -> None:
    """Issues one instruction, and then more for as long as the other schedulers have no say in them.

    They cannot see an instruction that only touches registers, and cannot wake a rival before the horizon.
    """
    scheduler = sm.schedulers[number]
    warp = sm.warps[place * SCHEDULERS + number]
    while True:
        give_way(scheduler, place, warp, tables.decoded[warp.pc])
        _issue(chip, sm, scheduler, warp, tables, now)
        fetch_next(chip, warp, now)
        prepare(scheduler, place, warp, tables)
        now, _, chosen = decode_choice(choose(sm, scheduler))
        if chosen != place or now >= horizon or tables.decoded[warp.pc].kind > Kind.UNIFORM:
            return


@inline
def _issue(chip: Record, sm: Record, scheduler: Record, warp: Record, tables: Tables, now: int) -> None:
    decoded = tables.decoded[warp.pc]
    if sm.traced and chip.event_count < len(tables.events) and chip.events_from <= now < chip.events_until:
        _record(chip, sm, warp, tables, scheduler.pipe_free_at[decoded.pipe], now)
    count_stalls(warp, decoded, scheduler.pipe_free_at[decoded.pipe], now)
    decoded.stalls[Stall.SELECTED.value] += warp.weight
    warp.counted_until = warp.stalled_since = now + 1
    warp.wait_until = now + decoded.stall
    occupy(scheduler, decoded, now)
    if decoded.kind != Kind.PLAIN:
        if decoded.kind == Kind.CONTROL:
            issue_control(chip, sm, warp, tables, now)
            return
        _hand_on(chip, sm, scheduler, warp, decoded, tables, now)
    warp.pc += 1


@inline
def _hand_on(
    chip: Record, sm: Record, scheduler: Record, warp: Record, decoded: Record, tables: Tables, now: int
) -> None:
    """To the unit that has more to do with the instruction than its pipe does."""
    if decoded.kind == Kind.UNIFORM:
        run_uniform(tables.instructions[warp.pc], warp.uniforms)
        follow_uniform(sm, warp, tables)
    elif decoded.kind == Kind.SHARED:
        issue_shared(chip, sm, scheduler, warp, decoded, tables, now)
    elif decoded.kind == Kind.GLOBAL:
        if decoded.role == Role.POLL:
            drop_late_poll(sm, warp, tables)
        issue_global(chip, sm, scheduler, warp, tables, now)
        if decoded.role:
            follow_wait(chip, sm, warp, decoded.role, tables, now)
    elif decoded.kind == Kind.SHUFFLE:
        issue_shuffle(chip, sm, scheduler, warp, decoded, now)
    elif decoded.kind == Kind.CONSTANT:
        issue_constant(chip, sm, warp, decoded, tables, now)
    else:
        issue_to_unit(chip, sm, scheduler, warp, tables, now)


@routine
def _record(chip: Record, sm: Record, warp: Record, tables: Tables, pipe_free_at: int, now: int) -> None:
    event = tables.events[chip.event_count]
    instruction = tables.instructions[warp.pc]
    event.cycle, event.stalled_since, event.wait_until = now, warp.stalled_since, warp.wait_until
    event.ready_at, event.reason, event.pipe_free_at = warp.ready_at, warp.reason, pipe_free_at
    event.sm, event.block = sm.first_sm, sm.blocks[warp.block].number
    event.slot, event.warp, event.pc = warp.slot, warp.number, warp.pc
    event.address = first_address(warp, instruction, tables)
    chip.event_count += 1
