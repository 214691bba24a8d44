"""Which lanes of a warp run, and which of them have met.

The lanes that are furthest behind run first, which joins paths where they meet. Lanes that wait go to sleep, so that
the others can run on and do what they wait for. Sleepers try again on the warp's next turn.
"""

from warpsim.execute.masks import has_lane, lanes_equal
from warpsim.execute.state import NO_PC, Status
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, inline, routine
from warpsim.jit.intrinsics import trailing_zeros
from warpsim.jit.vectors import load, maximum, store, where_lanes


@routine
def start_lanes(warp: Record, count: int) -> None:
    warp.pc, warp.rejoin, warp.active = 0, NO_PC, (1 << count) - 1
    warp.live, warp.asleep, warp.behind, warp.gathered = warp.active, 0, 0, 0
    for lane in range(WARP_SIZE):
        warp.parked[lane] = NO_PC
    warp.first_meeting = warp.meetings
    meet_all(warp)


@routine
def park(warp: Record, lanes: int, pc: int) -> None:
    if lanes:
        store(warp.parked, where_lanes(lanes, pc, load(warp.parked)))
        warp.active &= ~lanes
        warp.rejoin = min(warp.rejoin, pc)


@routine
def reconverge(warp: Record) -> bool:
    """Chooses the lanes that run next. Returns whether any are left."""
    park(warp, warp.active, warp.pc)
    if warp.rejoin == NO_PC and warp.asleep:
        wake(warp, warp.asleep)
    warp.pc = warp.rejoin
    if warp.pc == NO_PC:
        return False
    warp.active = lanes_equal(load(warp.parked), warp.pc)
    store(warp.parked, where_lanes(warp.active, NO_PC, load(warp.parked)))
    warp.behind &= ~warp.active
    wake(warp, warp.active)
    return True


@routine
def wake(warp: Record, lanes: int) -> None:
    asleep, rejoin = warp.asleep & ~lanes, NO_PC
    for lane in range(WARP_SIZE):
        rejoin = min(rejoin, NO_PC if has_lane(asleep, lane) else warp.parked[lane])
    warp.asleep, warp.rejoin = asleep, rejoin


@routine
def give_way(warp: Record) -> None:
    """The active lanes can't go on. If no others are awake either, the warp's turn is over."""
    warp.status = Status.POLLING.value if warp.rejoin == NO_PC else Status.RUNNING.value
    if warp.active != warp.live:
        store(warp.parked, where_lanes(warp.active, warp.pc, load(warp.parked)))
        warp.asleep = warp.asleep | warp.active
        warp.behind = warp.behind | warp.active
        warp.active = 0


@inline
def try_again(warp: Record) -> None:
    """The warp has to wait for another. It comes back to the same instruction on its next turn."""
    warp.status = Status.POLLING.value
    warp.pc -= 1


@inline
def gather(warp: Record) -> None:
    """The active lanes stay at the instruction that they have just tried, where others can find them."""
    warp.status = Status.GATHERING.value
    warp.pc -= 1
    warp.gathered = warp.gathered | warp.active


@routine
def move_on(warp: Record, lanes: int) -> None:
    """Other lanes have completed the instructions at which these had gathered."""
    store(warp.parked, where_lanes(lanes, load(warp.parked) + 1, load(warp.parked)))
    warp.gathered, warp.behind = warp.gathered & ~lanes, warp.behind & ~lanes
    wake(warp, lanes)


@inline
def meet_all(warp: Record) -> None:
    warp.meetings += 1
    warp.met_all = warp.meetings


@routine
def meet(warp: Record, lanes: int) -> None:
    """What any of the lanes has written or knows of, they all may now read."""
    if lanes == warp.live:
        meet_all(warp)
        return
    warp.meetings += 1
    known = warp.met[trailing_zeros(lanes)]
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            store(known, where_lanes(lanes, warp.meetings, maximum(load(known), load(warp.met[lane]))))
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            store(warp.met[lane], load(known))


@inline
def have_met(warp: Record, lane: int, other: int, since: int) -> bool:
    """Whether `lane` has met `other` since the warp's count of meetings was `since`."""
    return lane == other or since < warp.met_all or since < warp.met[lane, other]
