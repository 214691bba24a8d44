"""tcgen05.ld, st and cp. The data moves at once, and the hazard checks make sure that nobody can tell."""

import numpy as np

from warpsim.execute.gen5.hazards import Use, use_cells
from warpsim.execute.gen5.state import BAND, Gen5
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.units.hazards import check_async_read
from warpsim.execute.units.rules import Rule, break_rule
from warpsim.execute.units.state import Cluster
from warpsim.execute.units.wgmma import granule_of
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.bits import LOW_WORD
from warpsim.isa.tcgen05 import LANES
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import read_unsigned
from warpsim.program.flags import PACKED
from warpsim.program.opcodes import Op, Queue
from warpsim.program.scalars import COPIED_MATRIX, TMEM_ADDRESS, WARPGROUP
from warpsim.program.tcgen05_operands import split_cell
from warpsim.program.tensor_map import GRANULE
from warpsim.program.tensor_memory import CELL_BYTES, COPIED_ROWS, LANE_SHIFT, REGISTER_OFFSETS, THREAD_OFFSETS

LOW_HALF = 0xFFFF


@routine
def access_cells(
    i: Record,
    address: int,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    names: np.ndarray,
    cluster: Cluster,
    gen5: Gen5,
) -> None:
    """`names` are the registers that are loaded or stored."""
    top, left = split_cell(address)
    packed = i64((i.flags & PACKED) != 0)
    cells = gen5.memories[block.rank].cells
    if not _may_access(i, top, left, len(names), block, warp, cluster, gen5):
        return
    for number in range(len(names)):
        register = registers[names[number]]
        for thread in range(WARP_SIZE):
            down, across = split_cell(THREAD_OFFSETS[i.mode, thread] + REGISTER_OFFSETS[i.mode, number])
            row = cells[top + down]
            column = left + (across << packed) + thread // BAND * i.index
            if i.op == Op.TMEM_LOAD:
                word = i64(row[column])
                register[thread] = ((word & LOW_HALF) | (i64(row[column + 1]) << 16) if packed else word) & LOW_WORD
            elif packed:
                row[column], row[column + 1] = register[thread] & LOW_HALF, (register[thread] >> 16) & LOW_HALF
            else:
                row[column] = register[thread]


@inline
def _may_access(
    i: Record, top: int, left: int, registers: int, block: Record, warp: Record, cluster: Cluster, gen5: Gen5
) -> bool:
    """A load may take unwritten cells along with others, as when all lanes of an MMA with 64 rows are read."""
    last_lane, last_column = split_cell(THREAD_OFFSETS[i.mode, WARP_SIZE - 1] + REGISTER_OFFSETS[i.mode, registers - 1])
    columns = (last_column + 1) << i64((i.flags & PACKED) != 0)
    quarter = warp.number % WARPGROUP
    for lane in top, top + last_lane:
        if lane // WARP_SIZE != quarter:
            break_rule(block, warp, Rule.OTHER_QUARTER.value, 0, (lane << LANE_SHIFT) | left)
            return False
    use = Use.LOAD.value if i.op == Op.TMEM_LOAD else Use.STORE.value
    written = 0
    for lane in range(top // BAND * BAND, top + last_lane + 1, BAND):
        for half in range(2 if i.index else 1):
            found = use_cells(gen5, cluster, block, warp, block.rank, lane, left + half * i.index, columns, use)
            if found < 0:
                return False
            written += found
    if i.op == Op.TMEM_LOAD and not written:
        raise_fault(block, warp, Fault.CELL_UNWRITTEN, 0, (top << LANE_SHIFT) | left, True)
    return True


@routine
def copy_to_cells(
    i: Record, given: np.ndarray, rank: int, block: Record, warp: Record, cluster: Cluster, gen5: Gen5
) -> None:
    """In one block, from its own shared memory."""
    top, left = split_cell(given[TMEM_ADDRESS])
    shared = cluster.shared.bytes[rank]
    cells = gen5.memories[rank].cells
    for lane in range(top, top + LANES, BAND):
        if use_cells(gen5, cluster, block, warp, rank, lane, left, i.width // CELL_BYTES, i64(Use.PRODUCE.value)) < 0:
            return
    for lane in range(LANES):
        for first in range(0, i.width, GRANULE):
            address = granule_of(given[COPIED_MATRIX], False, COPIED_ROWS[i.mode, lane], first, 8)
            if not check_async_read(cluster, block, warp, rank, Queue.WGMMA.value, address, i64(GRANULE)):
                return
            for byte in range(0, GRANULE, CELL_BYTES):
                cells[lane, left + (first + byte) // CELL_BYTES] = read_unsigned(shared, address + byte, np.uint32)
