"""mbarriers, and the signals that the blocks of a cluster send each other.

An arrival is counted as soon as its time is known, which may be ahead of the SM. A phase ends at the latest of them.
"""

import numpy as np

from warpsim.engine.sm.scheduler import hold, wake
from warpsim.engine.state import NEVER, Tables, Traffic
from warpsim.engine.trace import Stall
from warpsim.engine.units.state import CLUSTER_BARRIER, EITHER_SIDE
from warpsim.jit import Record, inline, routine
from warpsim.jit.intrinsics import trailing_zeros
from warpsim.program.scalars import MAX_MBARRIERS


@inline
def start_member(chip: Record, sm: Record, slot: int) -> None:
    member, first = sm.units.members[slot], sm.blocks[slot].first_warp
    member.mbarrier_count = member.at_cluster_barrier = 0
    member.cluster_arrivals = member.cluster_waits = 0
    for number in range(first, first + chip.warps_per_block):
        sm.units.warps[number].cluster_arrivals = 0
    initialise(find(member, CLUSTER_BARRIER), chip.cluster_size)


@routine
def find(member: Record, address: int) -> Record:
    """The mbarrier at an address, or a new one. The executor has refused programs that misuse them."""
    for index in range(member.mbarrier_count):
        if member.mbarriers[index].address == address:
            return member.mbarriers[index]
    member.mbarrier_count = min(member.mbarrier_count, MAX_MBARRIERS) + 1
    mbarrier = member.mbarriers[member.mbarrier_count - 1]
    mbarrier.address = address
    return mbarrier


@inline
def initialise(mbarrier: Record, arrivals: int) -> None:
    mbarrier.arrivals = mbarrier.pending = arrivals
    mbarrier.bytes = mbarrier.parity = mbarrier.latest = mbarrier.ended_at = mbarrier.waiters = 0


@routine
def arrive(sm: Record, slot: int, address: int, arrivals: int, expected: int, when: int, tables: Tables) -> None:
    """A copy that lands arrives 0 times, and expects its bytes with a minus sign."""
    mbarrier = find(sm.units.members[slot], address)
    mbarrier.pending -= arrivals
    mbarrier.bytes += expected
    mbarrier.latest = max(mbarrier.latest, when)
    if mbarrier.pending == 0 and mbarrier.bytes == 0:
        mbarrier.pending = mbarrier.arrivals
        mbarrier.parity = 1 - mbarrier.parity
        mbarrier.ended_at = mbarrier.latest
        while mbarrier.waiters:
            warp = sm.warps[sm.blocks[slot].first_warp + trailing_zeros(mbarrier.waiters)]
            _end_wait(sm, warp, mbarrier, tables)
            mbarrier.waiters &= mbarrier.waiters - 1


@inline
def wait(sm: Record, warp: Record, address: int, parity: int, reason: Stall) -> None:
    """Holds the warp until the phase of that parity has ended, and any for which its other lanes wait."""
    mbarrier = find(sm.units.members[warp.block], address)
    own = sm.units.warps[warp.slot]
    bit = 1 << warp.number
    own.answered_at = max(own.answered_at, _answered(sm, warp, mbarrier))
    if mbarrier.parity == (parity & 1) and not (mbarrier.waiters & bit):
        mbarrier.waiters |= bit
        own.open_phases += 1
    hold(warp, NEVER if own.open_phases else own.answered_at, reason)


@inline
def _end_wait(sm: Record, warp: Record, mbarrier: Record, tables: Tables) -> None:
    own = sm.units.warps[warp.slot]
    own.answered_at = max(own.answered_at, _answered(sm, warp, mbarrier))
    own.open_phases -= 1
    if own.open_phases == 0:
        warp.held_until = own.answered_at
        wake(sm, warp, tables)


@inline
def _answered(sm: Record, warp: Record, mbarrier: Record) -> int:
    """When a warp learns that the last phase has ended."""
    return max(warp.dequeued_at + sm.units.mbarrier.poll_cycles, mbarrier.ended_at + sm.units.mbarrier.wake_cycles)


@inline
def signal(sm: Record, warp: Record, targets: int, address: int, arrivals: int, expected: int, now: int) -> None:
    """Sends arrivals to the blocks whose ranks are in a mask. They travel as a request for no lines."""
    request = sm.requests[sm.request_count]
    request.cycle, request.traffic = now, Traffic.READ.value
    request.sent = max(now, warp.dequeued_at) + sm.units.cluster.signal_cycles
    request.first_line = request.last_line = sm.line_count
    request.warp, request.targets, request.mbarrier = warp.slot, targets, address
    request.arrivals, request.expected, request.dropped, request.side = arrivals, expected, 0, EITHER_SIDE
    sm.request_count += 1


@inline
def check_cluster_barrier(chip: Record, sm: Record, warp: Record, now: int) -> None:
    """A block arrives once all of its warps have, or have exited."""
    member = sm.units.members[warp.block]
    if member.at_cluster_barrier == sm.blocks[warp.block].live_warps > 0:
        member.at_cluster_barrier = 0
        member.cluster_arrivals += 1
        signal(sm, warp, (1 << chip.cluster_size) - 1, CLUSTER_BARRIER, 1, 0, now)


@inline
def leave_cluster_barrier(chip: Record, sm: Record, warp: Record, now: int) -> None:
    """A warp has exited. With its last, the block drops out, unless it has already arrived for the open phase."""
    member = sm.units.members[warp.block]
    if sm.units.warps[warp.slot].cluster_arrivals > member.cluster_arrivals:
        member.at_cluster_barrier -= 1
    check_cluster_barrier(chip, sm, warp, now)
    has_ended = sm.blocks[warp.block].live_warps == 0
    if has_ended and chip.cluster_size > 1 and member.cluster_waits == member.cluster_arrivals:
        signal(sm, warp, (1 << chip.cluster_size) - 1, CLUSTER_BARRIER, 1, 0, now)
        sm.requests[sm.request_count - 1].dropped = 1


@routine
def deliver(sms: np.ndarray, sm: Record, request: Record, done: int, port_cycles: float, tables: Tables) -> None:
    """Hands a signal or a load to each of its blocks. Multicast data takes `port_cycles` of the others' ports too."""
    slot, done = sm.warps[request.warp].block, max(done, request.sent)
    while request.targets:
        target = sms[sm.number - sm.rank + trailing_zeros(request.targets)]
        late = 0.0
        if port_cycles and target.number != sm.number:
            target.read_port_free_at = max(target.read_port_free_at, request.cycle) + port_cycles
            late = max(0.0, target.read_port_free_at - sm.read_port_free_at)
        if request.side != EITHER_SIDE:
            target = sms[(target.number & ~1) | request.side]
        if request.arrivals and request.dropped:
            find(target.units.members[slot], request.mbarrier).arrivals -= request.dropped
        arrive(target, slot, request.mbarrier, request.arrivals, request.expected, done + int(late), tables)
        request.targets &= request.targets - 1
