"""Races in shared memory, found with vector clocks whatever order the warps happen to run in.

An access belongs to an agent and to one of its epochs. A warp's epoch ends at each barrier and fence, and a queue's at
each commit. Two accesses are ordered if the later one's warp knows that the earlier one's epoch is over.
"""

import numpy as np

from warpsim.execute.lanes import have_met
from warpsim.execute.masks import has_lane
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import AGENTS, CLOCK, FIRST_MBARRIER_AGENT, MAX_WARPS, Access, SharedMemory
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.vectors import WIDTH, load, maximum, store
from warpsim.program.opcodes import Queue

QUEUES = len(Queue)
MEETING_MASK = 0xFFFF


@inline
def queue_agent(warp: Record, queue: int) -> int:
    return MAX_WARPS * (1 + queue) + warp.number


@inline
def reader_row(block: Record, agent: int) -> int:
    """The warps come first, and then their queues if the program has wgmma or TMA."""
    return agent // MAX_WARPS * block.warp_count + agent % MAX_WARPS


@inline
def reader_agent(block: Record, row: int) -> int:
    return row if row < block.warp_count else row // block.warp_count * MAX_WARPS + row % block.warp_count


@inline
def epoch_of(warp: Record, agent: int) -> int:
    """The epoch that is now open for the warp itself, or for one of its queues."""
    return warp.clock[agent] if agent < MAX_WARPS else warp.committed[agent // MAX_WARPS - 1] + 1


@routine
def start_epochs(block: Record) -> None:
    """Everything that earlier blocks did is over."""
    latest = block.first_epoch
    for number in range(block.warp_count):
        warp = block.warps[number]
        for agent in range(number, FIRST_MBARRIER_AGENT, MAX_WARPS):
            latest = max(latest, epoch_of(warp, agent))
    block.first_epoch = latest + 1
    for number in range(block.warp_count):
        warp = block.warps[number]
        for agent in range(AGENTS):
            warp.clock[agent] = latest
        for queue in range(QUEUES):
            warp.committed[queue] = latest
        warp.clock[number] += 1


@routine
def learn(clock: np.ndarray, other: np.ndarray) -> None:
    """One clock comes to know whatever the other does."""
    for start in range(0, CLOCK, WIDTH):
        first = min(start, CLOCK - WIDTH)
        store(clock[first:], maximum(load(clock[first:]), load(other[first:])))


@inline
def await_groups(warp: Record, queue: int, pending: int) -> None:
    agent = queue_agent(warp, queue)
    warp.clock[agent] = max(warp.clock[agent], warp.committed[queue] - pending)


@inline
def conflict(read: int, write: int) -> bool:
    """Whether a read and a write with these kinds of `Access` must be ordered."""
    if read == Access.PLAIN:
        return write != Access.TESTED
    return write == Access.PLAIN or read == write == Access.VOLATILE


@inline
def note_write(write: Record, agent: int, epoch: int, access: int, lane: int) -> None:
    write.agent = agent
    write.epoch = epoch
    write.how = access * WARP_SIZE + lane


@inline
def access_of(write: Record) -> int:
    return write.how // WARP_SIZE


@inline
def _lane_of(write: Record) -> int:
    return write.how % WARP_SIZE


@routine
def check_reads(block: Record, warp: Record, shared: SharedMemory, lanes: int, width: int, access: int) -> None:
    epoch = warp.clock[warp.number]
    reads = shared.reads[warp.number]
    is_flag = access >= Access.ATOMIC
    cells = width >> block.cell_shift
    first_epoch = block.first_epoch
    block.last_reads[warp.number] = epoch
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            first = block.shared_addresses[lane] >> block.cell_shift
            for cell in range(np.uint64(first), np.uint64(first + cells)):
                write = shared.writes[cell]
                if not is_flag:
                    reads[cell] = epoch
                if write.epoch < first_epoch:
                    raise_fault(block, warp, Fault.UNINITIALISED, lane, block.shared_addresses[lane], True)
                elif write.epoch > warp.clock[write.agent]:
                    if conflict(access, access_of(write)):
                        _blame(block, warp, Fault.READ_RACES_WRITE, lane, i64(write.agent), i64(write.epoch))
                elif write.epoch == epoch and write.agent == warp.number:
                    other = _lane_of(write)
                    age = (warp.meetings - i64(write.meeting)) & MEETING_MASK
                    met = have_met(warp, lane, other, warp.meetings - age)
                    if not met and conflict(access, access_of(write)):
                        _blame(block, warp, Fault.LANE_RACES_LANE, lane, other, 0)


@routine
def check_writes(
    block: Record, warp: Record, shared: SharedMemory, lanes: int, changing: int, width: int, agent: int, access: int
) -> None:
    """Threads may write the same value to one place, so only `changing` lanes can race with a write.

    Any lane may then read that value, as if they had met since.
    """
    epoch, cells = epoch_of(warp, agent), width >> block.cell_shift
    if access != Access.TESTED:
        _check_against_readers(block, warp, shared, lanes, cells)
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            first = block.shared_addresses[lane] >> block.cell_shift
            changes = has_lane(changing, lane)
            for cell in range(np.uint64(first), np.uint64(first + cells)):
                write = shared.writes[cell]
                unordered = write.epoch > warp.clock[write.agent] and write.agent != agent
                if unordered and changes and (access == Access.PLAIN or access_of(write) == Access.PLAIN):
                    _blame(block, warp, Fault.WRITE_RACES_WRITE, lane, i64(write.agent), i64(write.epoch))
                is_own = write.epoch == epoch and write.agent == agent
                if is_own and access >= Access.ATOMIC and access_of(write) == Access.PLAIN:
                    continue  # other warps' atomics may still race with the plain write
                repeats = is_own and not changes
                write.meeting = (warp.met_all - 1 if repeats else warp.meetings) & MEETING_MASK
                note_write(write, agent, epoch, access, lane)


@inline
def _check_against_readers(block: Record, warp: Record, shared: SharedMemory, lanes: int, cells: int) -> None:
    """Only those that have read anything since the warp last heard of them."""
    for row in range(len(shared.reads)):
        known = max(warp.clock[reader_agent(block, row)], block.first_epoch - 1)
        if block.last_reads[row] > known:
            _check_against_reads(block, warp, shared.reads[row], lanes, cells, reader_agent(block, row), known)


@inline
def _check_against_reads(
    block: Record, warp: Record, reads: np.ndarray, lanes: int, cells: int, reader: int, known: int
) -> None:
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            first = block.shared_addresses[lane] >> block.cell_shift
            for cell in range(np.uint64(first), np.uint64(first + cells)):
                if reads[cell] > known:
                    _blame(block, warp, Fault.WRITE_RACES_READ, lane, reader, 0)


@routine
def _blame(block: Record, warp: Record, kind: Fault, lane: int, agent: int, epoch: int) -> None:
    """A race with a copy is a missing barrier if either warp has waited for that group, and else a missing wait."""
    if block.fault.kind == Fault.NONE:
        copier = agent % MAX_WARPS
        awaited = max(block.warps[copier].clock[agent], warp.clock[agent - copier + warp.number])
        unawaited = MAX_WARPS <= agent < FIRST_MBARRIER_AGENT and epoch > awaited
        raise_fault(
            block, warp, Fault.COPY_NOT_AWAITED if unawaited else kind, lane, block.shared_addresses[lane], True
        )
        block.fault.other_agent = agent
