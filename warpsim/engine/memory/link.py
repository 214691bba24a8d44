"""The link between L2's partitions. Writes go first on it, so they delay reads that were asked for before them.

A read's time is worked out as it is served, from all the traffic so far. If it has to wait for the link, its answer is
held back until its turn has come, and is then later by the writes that have passed it.
"""

from warpsim.engine.memory.state import HELD_READS, queue
from warpsim.engine.state import NEVER
from warpsim.jit import Record, i64, inline


@inline
def send_write(link: Record, sectors: int, now: int) -> float:
    """When it has crossed."""
    queue(link.booked, sectors, now)
    queue(link.held, sectors, now)
    return queue(link.writes, sectors, now)


@inline
def send_read(link: Record, sectors: int, due: float) -> float:
    """When it has crossed, if no write passes it. Reads keep the order of their requests."""
    link.unheld_sectors += sectors
    return queue(link.booked, sectors, due)


@inline
def hold_back(link: Record, sm: Record, request: Record, done: int, least_latency: float) -> bool:
    """Returns whether the answer is behind others on the link, and so has to wait for its turn."""
    turn = link.booked.free_at
    if not request.cycle < turn <= done - least_latency or link.last - link.first == HELD_READS:
        return False
    read = link.reads[link.last % HELD_READS]
    read.sm, read.warp, read.scoreboard, read.done = sm.number, request.warp, request.scoreboard, done
    read.turn, read.sectors = turn, link.unheld_sectors
    link.last += 1
    return True


@inline
def next_turn(link: Record) -> float:
    return max(link.reads[link.first % HELD_READS].turn, link.held.free_at) if link.first < link.last else NEVER


@inline
def let_through(link: Record) -> Record:
    """The first that is held, with the time at which it is done."""
    read = link.reads[link.first % HELD_READS]
    link.held.free_at = max(link.held.free_at + read.sectors * link.held.cycles_each, read.turn)
    read.done += i64(link.held.free_at - read.turn)
    link.first += 1
    return read
