"""Races in shared memory, found with vector clocks whatever order the warps happen to run in.

An access belongs to an agent and to one of its epochs. A warp's epoch ends at each barrier, and a queue's at each
commit. Two accesses are ordered if the later one's warp knows that the earlier one's epoch is over.
"""

from warpsim.execute.state import AGENTS, FIRST_MBARRIER_AGENT, MAX_WARPS, Fault, SharedMemory, raise_fault
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, inline, routine
from warpsim.program.opcodes import Queue

QUEUES = len(Queue)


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


@inline
def learn(warp: Record, other: Record) -> None:
    """`warp` comes to know whatever `other` does."""
    for agent in range(AGENTS):
        warp.clock[agent] = max(warp.clock[agent], other.clock[agent])


@inline
def await_groups(warp: Record, queue: int, pending: int) -> None:
    agent = queue_agent(warp, queue)
    warp.clock[agent] = max(warp.clock[agent], warp.committed[queue] - pending)


@routine
def check_reads(block: Record, warp: Record, shared: SharedMemory, lanes: int, width: int) -> None:
    epoch = warp.clock[warp.number]
    for lane in range(WARP_SIZE):
        if (lanes >> lane) & 1:
            address = block.shared_addresses[lane]
            for cell in range(address >> block.cell_shift, (address + width) >> block.cell_shift):
                write = shared.writes[cell]
                shared.reads[warp.number, cell] = epoch
                if write.epoch < block.first_epoch:
                    raise_fault(block, warp, Fault.UNINITIALISED, lane, address, True)
                elif write.epoch > warp.clock[write.agent]:
                    _blame(block, warp, Fault.READ_RACES_WRITE, lane, write.agent, write.epoch)


@routine
def check_writes(block: Record, warp: Record, shared: SharedMemory, lanes: int, width: int, agent: int) -> None:
    epoch = epoch_of(warp, agent)
    for lane in range(WARP_SIZE):
        if (lanes >> lane) & 1:
            address = block.shared_addresses[lane]
            for cell in range(address >> block.cell_shift, (address + width) >> block.cell_shift):
                write = shared.writes[cell]
                if write.epoch > warp.clock[write.agent] and write.agent != agent:
                    _blame(block, warp, Fault.WRITE_RACES_WRITE, lane, write.agent, write.epoch)
                for row in range(len(shared.reads)):
                    read = shared.reads[row, cell]
                    if read >= block.first_epoch and read > warp.clock[reader_agent(block, row)]:
                        _blame(block, warp, Fault.WRITE_RACES_READ, lane, reader_agent(block, row), 0)
                write.epoch, write.agent = epoch, agent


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
