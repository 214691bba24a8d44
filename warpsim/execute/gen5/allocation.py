"""The columns of tensor memory that a block holds. Here it has all of an SM's; the engine shares them out."""

from warpsim.execute.gen5.hazards import Use, forget, use_cells
from warpsim.execute.gen5.state import BAND, Gen5
from warpsim.execute.units.rules import Rule, break_rule
from warpsim.execute.units.state import Cluster
from warpsim.isa.tcgen05 import COLUMNS, LANES
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import count_ones
from warpsim.program.tcgen05_operands import split_cell
from warpsim.program.tensor_memory import LEAST_COLUMNS

MUST_WAIT = -1


@routine
def allocate(gen5: Gen5, block: Record, warp: Record, count: int, paired: bool) -> int:
    """Returns the address. A warp waits for room, and in a pair for the other block's allocation."""
    memory = gen5.memories[block.rank]
    if memory.relinquished:
        break_rule(block, warp, Rule.RELINQUISHED.value, 0, count)
    if not (memory.awaits_peer or (_is_a_size(block, warp, count) and _take(memory, count))):
        return MUST_WAIT
    memory.allocated_at = warp.pc
    memory.awaits_peer = paired and gen5.memories[block.rank ^ 1].allocations < memory.allocations
    return MUST_WAIT if memory.awaits_peer else memory.latest


@inline
def _is_a_size(block: Record, warp: Record, count: int) -> bool:
    if count & (count - 1) or not LEAST_COLUMNS <= count <= COLUMNS:
        break_rule(block, warp, Rule.COLUMN_COUNT.value, 0, count)
        return False
    return True


@inline
def _mask(first: int, count: int) -> int:
    return ((1 << (count // LEAST_COLUMNS)) - 1) << (first // LEAST_COLUMNS)


@inline
def _take(memory: Record, count: int) -> bool:
    for first in range(0, COLUMNS, count):
        if not memory.allocated & _mask(first, count):
            memory.allocated |= _mask(first, count)
            memory.latest, memory.allocations = first, memory.allocations + 1
            forget(memory, first, count)
            return True
    return False


@routine
def free(gen5: Gen5, cluster: Cluster, block: Record, warp: Record, address: int, count: int) -> None:
    """It counts as a write of every cell."""
    first = split_cell(address)[1]
    if _is_a_size(block, warp, count):
        for lane in range(0, LANES, BAND):
            if use_cells(gen5, cluster, block, warp, block.rank, lane, first, count, i64(Use.FREE.value)) < 0:
                return
        gen5.memories[block.rank].allocated &= ~_mask(first, count)


@routine
def check_freed(gen5: Gen5, block: Record) -> None:
    """Of a block whose warps have all exited."""
    memory, warp = gen5.memories[block.rank], block.warps[0]
    columns = LEAST_COLUMNS * count_ones(memory.allocated)
    memory.allocated, memory.relinquished = 0, False
    if columns:
        warp.pc = memory.allocated_at
        break_rule(block, warp, Rule.NEVER_FREED.value, 0, columns)
