"""A warp scheduler: when each of its warps can issue, which one goes next, and where the waiting went.

A scheduler's choice is one integer, so that the smallest wins. From its high bits down it holds the cycle, the
scheduler's number and the warp's place in it.
"""

from warpsim.engine.state import (
    FIRST_LONG_SCOREBOARD,
    GROUPS,
    NEVER,
    REGISTER_SCOREBOARDS,
    STORES,
    Kind,
    Tables,
)
from warpsim.engine.trace import Stall
from warpsim.hardware.model import SCHEDULERS
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import trailing_zeros
from warpsim.program.opcodes import Op, Pipe, Queue

SCHEDULER_SHIFT, CYCLE_SHIFT = 4, 6


@inline
def decode_choice(choice: int) -> tuple[int, int, int]:
    """(cycle, scheduler, the warp's place in it)."""
    return choice >> CYCLE_SHIFT, (choice >> SCHEDULER_SHIFT) & (SCHEDULERS - 1), choice & ((1 << SCHEDULER_SHIFT) - 1)


@inline
def choose(sm: Record, scheduler: Record) -> int:
    """Notes the scheduler's next issue, and returns it. It falls to the oldest of the warps that can go soonest."""
    earliest, chosen = NEVER, 0
    for age in range(scheduler.warps):
        place = scheduler.oldest_first[age]
        cycle = max(scheduler.ready_at[place], scheduler.pipe_free_at[scheduler.pipe[place]])
        if cycle <= scheduler.free_at:
            earliest, chosen = scheduler.free_at, place
            break
        if cycle < earliest:
            earliest, chosen = cycle, place
    choice = (earliest << CYCLE_SHIFT) | (scheduler.number << SCHEDULER_SHIFT) | chosen
    sm.next_issue[scheduler.number & (SCHEDULERS - 1)] = choice
    return choice


@inline
def prepare(scheduler: Record, place: int, warp: Record, tables: Tables) -> None:
    """Finds when the warp's next instruction has all that it needs. That is NEVER while an answer is awaited."""
    decoded = tables.decoded[warp.pc]
    passes = decoded.passes_barrier & (warp.held_by == Stall.BARRIER)
    warp.ready_at = warp.wait_until if passes else max(warp.wait_until, warp.held_until)
    warp.reason = warp.held_by
    if warp.fetched_at > warp.ready_at:
        warp.ready_at = i64(warp.fetched_at)
        warp.reason = Stall.NO_INSTRUCTION.value
    waits = decoded.waits
    while waits:
        scoreboard = trailing_zeros(waits)
        is_long = scoreboard >= FIRST_LONG_SCOREBOARD
        _wait_for(warp, scoreboard, Stall.LONG_SCOREBOARD if is_long else Stall.SHORT_SCOREBOARD)
        waits &= waits - 1
    if decoded.gated:
        _pass_gate(warp, tables.instructions[warp.pc])
    scheduler.ready_at[place], scheduler.pipe[place] = warp.ready_at, decoded.pipe


@inline
def occupy(scheduler: Record, decoded: Record, now: int) -> None:
    """All instructions share the register file's ports. MMAs and FMAs have none to spare, so the others delay them."""
    shift, free_at = scheduler.width_shift & 1, scheduler.pipe_free_at
    scheduler.next_slot = max(scheduler.next_slot, now << shift) + 1
    scheduler.ports_free_at = max(scheduler.ports_free_at, now << shift) + decoded.port_cycles
    scheduler.free_at = scheduler.next_slot >> shift
    ports_free_at = scheduler.ports_free_at >> shift
    free_at[decoded.pipe] = now + decoded.interval
    free_at[Pipe.TENSOR.value] = max(free_at[Pipe.TENSOR.value], ports_free_at)
    free_at[Pipe.FMA.value] = max(free_at[Pipe.FMA.value], ports_free_at - scheduler.port_slack)


@routine
def wake(sm: Record, warp: Record, tables: Tables) -> None:
    """Something that the warp may be waiting for now has a time."""
    scheduler = sm.schedulers[warp.slot % SCHEDULERS]
    prepare(scheduler, warp.slot // SCHEDULERS, warp, tables)
    choose(sm, scheduler)


@inline
def hold(warp: Record, until: int, reason: Stall) -> None:
    """Its next instruction waits until then, whatever it is. NEVER is until something else sets a time."""
    warp.held_until, warp.held_by = until, reason.value


@inline
def complete(warp: Record, scoreboard: int, cycle: int) -> None:
    """An operation on the scoreboard is done then."""
    warp.done[scoreboard] = max(warp.done[scoreboard], cycle)


@inline
def group_scoreboard(queue: int, group: int) -> int:
    return REGISTER_SCOREBOARDS + queue * GROUPS + group % GROUPS


@routine
def _pass_gate(warp: Record, instruction: Record) -> None:
    if instruction.op == Op.WAIT:
        queue = instruction.index
        reason = Stall.BARRIER if queue == Queue.WGMMA else Stall.LONG_SCOREBOARD
        for group in range(warp.awaited[queue], warp.committed[queue] - instruction.count):
            _wait_for(warp, group_scoreboard(queue, group), reason)
    elif instruction.op == Op.EXIT:
        if warp.dequeued_at > warp.ready_at:
            warp.ready_at, warp.reason = warp.dequeued_at, Stall.DRAIN.value
    else:
        _wait_for(warp, STORES, Stall.DRAIN)


@inline
def _wait_for(warp: Record, scoreboard: int, reason: Stall) -> None:
    done = NEVER if warp.pending[scoreboard] else warp.done[scoreboard]
    if done > warp.ready_at:
        warp.ready_at, warp.reason = done, reason.value


@inline
def count_stalls(warp: Record, decoded: Record, pipe_free_at: int, until: int) -> None:
    """Charges the warp's cycles up to `until` to its next instruction, each to the first cause that still held."""
    start = warp.counted_until
    if start >= until:
        return
    waited = min(max(warp.wait_until, start), until)
    ready = min(max(warp.ready_at, waited), until)
    eligible = min(max(pipe_free_at, ready), until)
    decoded.stalls[Stall.WAIT.value] += (waited - start) * warp.weight
    decoded.stalls[warp.reason] += (ready - waited) * warp.weight
    passed_over = max(eligible - ready - decoded.interval, 0) * decoded.open_share
    decoded.stalls[decoded.throttle] += (eligible - ready - passed_over) * warp.weight
    decoded.stalls[Stall.NOT_SELECTED.value] += (until - eligible + passed_over) * warp.weight
    warp.counted_until = until


@inline
def give_way(scheduler: Record, place: int, warp: Record, decoded: Record) -> None:
    """A new warp goes behind the older ones, and one that waited for room in the LSU's queue falls back a place.

    A yield lets in a warp that soon yields back, so those two alternate, and older pairs stay ahead.
    """
    queues = (decoded.kind == Kind.SHARED) | (decoded.kind == Kind.GLOBAL)
    if warp.pc == 0:
        _make_youngest(scheduler, place)
    elif queues & (scheduler.pipe_free_at[Pipe.LSU.value] > warp.ready_at + scheduler.throttle_cycles):
        _swap_with_next(scheduler, place, 1)
    elif decoded.yields:
        _swap_with_next(scheduler, place, 2)


@inline
def _swap_with_next(scheduler: Record, place: int, stride: int) -> None:
    """If the warp's age is a multiple of `stride`."""
    order = scheduler.oldest_first
    for age in range(0, scheduler.warps - 1, stride):
        if order[age] == place:
            order[age], order[age + 1] = order[age + 1], place
            break


@inline
def _make_youngest(scheduler: Record, place: int) -> None:
    order, older = scheduler.oldest_first, 0
    for age in range(scheduler.warps):
        order[older] = order[age]
        older += order[age] != place
    order[older] = place
