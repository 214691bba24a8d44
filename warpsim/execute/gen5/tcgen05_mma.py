"""tcgen05.mma. Each block of a pair has its own rows of A and D, and half of B's columns, which both of them read."""

from typing import NamedTuple

import numpy as np

from warpsim.execute.gen5.hazards import Use, use_cells
from warpsim.execute.gen5.state import BAND, Gen5
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.tensor.products import add_products, select, set_b
from warpsim.execute.units.hazards import check_async_read
from warpsim.execute.units.rules import Rule, break_rule
from warpsim.execute.units.state import Cluster
from warpsim.execute.units.wgmma import granule_of
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import Type
from warpsim.isa.kinds import DEPTH_BITS
from warpsim.isa.scalar import BITS, decode, encode, f32_encoded, f32_value, power_of_two
from warpsim.isa.sparsity import NIBBLES_PER_REGISTER, TF32_NIBBLES
from warpsim.isa.tcgen05 import LANES, MAX_N
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import read_unsigned
from warpsim.program.flags import A_IN_TENSOR_MEMORY, PAIRED, SPARSE
from warpsim.program.opcodes import Queue
from warpsim.program.scalars import (
    A_SCALES,
    ACCUMULATES,
    B_SCALES,
    INSTRUCTION_DESCRIPTOR,
    METADATA,
    MMA_A,
    MMA_B,
    MMA_D,
)
from warpsim.program.tcgen05_operands import field, mma_shape, split_cell
from warpsim.program.tensor_map import GRANULE
from warpsim.program.tensor_memory import CELL_BYTES, ELEMENT_BITS, F32_NUMBER, NO_TYPE, OPERAND_TYPES, Field

HALF = LANES // 2
DEPTH_CELLS = DEPTH_BITS // 32


class Part(NamedTuple):
    """Rows and columns of D that lie together in one block's tensor memory."""

    rank: int
    first_lane: int
    band_pitch: int
    """From the lane of one row to that of the row 16 further on. With 64 rows, half of each quarter may be unused."""


@inline
def _lane(part: Part, row: int) -> int:
    return part.first_lane + row // BAND * part.band_pitch + row % BAND


@routine
def run_tcgen05_mma(
    i: Record, given: np.ndarray, disabled: np.ndarray, block: Record, warp: Record, cluster: Cluster, gen5: Gen5
) -> None:
    """`disabled` has a mask of lanes for each quarter.

    A dense pair with 64 rows a block is *folded*: the right half of D's columns lies in the upper lanes.
    """
    product = gen5.products[0]
    descriptor = given[INSTRUCTION_DESCRIPTOR]
    blocks = 2 if i.flags & PAIRED else 1
    rule = gen5.rules[i.mode, F32_NUMBER if i.count else field(descriptor, Field.D_TYPE, 2)]
    if not (_describe(i, descriptor, blocks, product) and rule.products):
        break_rule(block, warp, Rule.MMA_DESCRIPTOR.value, 0, descriptor)
        return
    folded = blocks == 2 and product.m == HALF and not i.flags & SPARSE
    first_lane = split_cell(given[MMA_D])[0]
    spread = product.m == HALF and not folded
    leader = block.rank & -blocks
    columns = product.n // blocks
    if first_lane and not (spread and first_lane == BAND):
        break_rule(block, warp, Rule.FIRST_LANE.value, 0, given[MMA_D])
        return
    product.n = columns if folded else product.n
    for side in range(blocks):
        for half in range(2 if folded else 1):
            part = Part(leader + side, first_lane + half * HALF, WARP_SIZE if spread else BAND)
            for source in range(1 if folded else blocks):
                _read_shared(
                    i, given, True, leader + source + half, source * columns, columns, block, warp, cluster, gen5
                )
            if _read_operands(i, given, part, block, warp, cluster, gen5):
                _accumulate(i, given, rule, part, disabled[side * LANES // WARP_SIZE :], block, warp, cluster, gen5)


@inline
def _describe(i: Record, descriptor: int, blocks: int, product: Record) -> bool:
    """One block's share. Returns whether the kind has that shape and those types."""
    m, n = mma_shape(descriptor)
    sparse = (i.flags & SPARSE) != 0
    product.m = m // blocks
    product.n = n
    product.depth = DEPTH_BITS // ELEMENT_BITS[i.mode]
    product.k, product.scales = product.depth << i64(sparse), i.count
    product.a_type = OPERAND_TYPES[i.mode, field(descriptor, Field.A_TYPE, 3)]
    product.b_type = OPERAND_TYPES[i.mode, field(descriptor, Field.B_TYPE, 3)]
    product.scale_type = Type.UE4M3.value if i.count and not field(descriptor, Field.HAS_UE8M0, 1) else Type.UE8M0.value
    has_rows = m == LANES * blocks or (m == HALF * blocks and not (i.count and (sparse or blocks == 1)))
    has_types = min(product.a_type, product.b_type) != NO_TYPE and (product.scale_type == Type.UE8M0 or i.count == 4)
    last_byte = max(field(descriptor, Field.A_SCALE_BYTE, 2), field(descriptor, Field.B_SCALE_BYTE, 2)) + i.count
    return has_rows and has_types and 0 < n <= MAX_N and n % (8 * blocks) == 0 and last_byte <= CELL_BYTES


@routine
def _read_shared(
    i: Record,
    given: np.ndarray,
    is_b: bool,
    rank: int,
    first: int,
    extent: int,
    block: Record,
    warp: Record,
    cluster: Cluster,
    gen5: Gen5,
) -> None:
    """A's rows, or B's columns from `first` on. Elements narrower than their kind's leave a granule's end empty."""
    product = gen5.products[0]
    shared = cluster.shared.bytes[rank]
    descriptor = given[INSTRUCTION_DESCRIPTOR]
    kind, depth = (product.b_type, product.k) if is_b else (product.a_type, product.depth)
    mn_major = field(descriptor, Field.TRANSPOSE_B if is_b else Field.TRANSPOSE_A, 1) != 0
    sign = -1.0 if is_b and field(descriptor, Field.NEGATE_A, 1) != field(descriptor, Field.NEGATE_B, 1) else 1.0
    bits, run = ELEMENT_BITS[i.mode], 8 * GRANULE // ELEMENT_BITS[i.mode]
    for x in range(0, extent, run if mn_major else 1):
        for k in range(0, depth, 1 if mn_major else run):
            address = granule_of(given[MMA_B if is_b else MMA_A], mn_major, x, k, bits)
            if not check_async_read(cluster, block, warp, rank, Queue.WGMMA.value, address, run * BITS[kind] // 8):
                return
            for step in range(min(run, extent - x) if mn_major else run):
                byte = min((step * BITS[kind]) >> 3, GRANULE - 4)
                value = decode(read_unsigned(shared, address + byte, np.uint32) >> (step * BITS[kind] - 8 * byte), kind)
                across, along = (x + step, k) if mn_major else (x, k + step)
                if is_b:
                    set_b(product, along, first + across, sign * value)
                else:
                    product.a[across, along] = value


@routine
def _use_rows(
    part: Part, first: int, count: int, use: int, block: Record, warp: Record, cluster: Cluster, gen5: Gen5
) -> bool:
    """Some columns, in the lanes of all the part's rows. Returns whether they exist."""
    for row in range(0, gen5.products[0].m, BAND):
        if use_cells(gen5, cluster, block, warp, part.rank, _lane(part, row), first, count, use) < 0:
            return False
    return True


@inline
def _read_operands(
    i: Record, given: np.ndarray, part: Part, block: Record, warp: Record, cluster: Cluster, gen5: Gen5
) -> bool:
    """A, with its metadata, and both operands' scales. Returns whether there was no fault."""
    product = gen5.products[0]
    cells = gen5.memories[part.rank].cells
    reading = i64(Use.MULTIPLY.value)
    first = split_cell(given[MMA_A])[1]
    if not i.flags & A_IN_TENSOR_MEMORY:
        _read_shared(i, given, False, part.rank, i64(0), product.m, block, warp, cluster, gen5)
    elif _use_rows(part, first, i64(DEPTH_CELLS), reading, block, warp, cluster, gen5):
        _read_a(product, ELEMENT_BITS[i.mode], part, cells, first)
    if i.flags & SPARSE:
        _read_metadata(i, given, part, block, warp, cluster, gen5)
    if i.count:
        _read_scales(given, part, block, warp, cluster, gen5)
    return bool(block.fault.kind == Fault.NONE)


@inline
def _read_a(product: Record, bits: int, part: Part, cells: np.ndarray, first: int) -> None:
    """In a byte of its own, an fp4 lies in bits 5 to 2."""
    padding = 2 if bits == 2 * BITS[product.a_type] else 0
    for row in range(product.m):
        for k in range(product.depth):
            word = i64(cells[_lane(part, row), first + k * bits // 32])
            product.a[row, k] = decode(word >> (k * bits % 32 + padding), product.a_type)


@inline
def _read_metadata(
    i: Record, given: np.ndarray, part: Part, block: Record, warp: Record, cluster: Cluster, gen5: Gen5
) -> None:
    """A row has two cells of its own. For 16 bits or more, rows r and r + 8 share the cells of their two lanes."""
    product = gen5.products[0]
    cells = gen5.memories[part.rank].cells
    bits = ELEMENT_BITS[i.mode]
    size = 2 if bits == 32 else 8 if bits == 4 else 4
    shares = bits >= 16
    first = split_cell(given[METADATA])[1] + (field(given[INSTRUCTION_DESCRIPTOR], Field.SELECTOR, 2) if shares else 0)
    if not _use_rows(part, first, 1 if shares else 2, i64(Use.MULTIPLY.value), block, warp, cluster, gen5):
        return
    for row in range(product.m):
        for chunk in range(product.k // size):
            lane = _lane(part, row)
            column, slot = divmod(chunk, NIBBLES_PER_REGISTER)
            if shares:
                lane, slot = (lane & ~8) | (chunk // 4 * 8), chunk % 4 + (row & 8) // 2
            nibble = (cells[lane, first + column] >> (4 * slot)) & 0xF
            defined = nibble in TF32_NIBBLES if bits == 32 else (nibble & 3) != nibble >> 2
            if select(product, row, chunk, size, nibble) and not defined:
                raise_fault(block, warp, Fault.BAD_METADATA, 0, nibble, True)


@inline
def _read_scales(given: np.ndarray, part: Part, block: Record, warp: Record, cluster: Cluster, gen5: Gen5) -> None:
    """Those of row or column x are bytes of a cell in lane x % 32 of a quarter, and in column x // 32.

    A quarter reads its own rows' scales, and all of B's. Here those come from the first quarter's copy.
    """
    product = gen5.products[0]
    cells = gen5.memories[part.rank].cells
    reading = i64(Use.MULTIPLY.value)
    descriptor = given[INSTRUCTION_DESCRIPTOR]
    a_first = split_cell(given[A_SCALES])[1]
    b_first = split_cell(given[B_SCALES])[1]
    for row in range(product.m):
        lane, column = _lane(part, row), a_first + row // WARP_SIZE
        if row % BAND == 0 and use_cells(gen5, cluster, block, warp, part.rank, lane, column, i64(1), reading) < 0:
            return
        _unpack_scales(
            product, cells[lane, column] >> (8 * field(descriptor, Field.A_SCALE_BYTE, 2)), product.a_scales, row
        )
    if _use_rows(part, b_first, (product.n + WARP_SIZE - 1) // WARP_SIZE, reading, block, warp, cluster, gen5):
        for x in range(product.n):
            cell = cells[part.first_lane + x % WARP_SIZE, b_first + x // WARP_SIZE]
            _unpack_scales(product, cell >> (8 * field(descriptor, Field.B_SCALE_BYTE, 2)), product.b_scales, x)


@inline
def _unpack_scales(product: Record, word: int, scales: np.ndarray, x: int) -> None:
    for number in range(product.scales):
        scales[number, x] = decode(word >> (8 * number), product.scale_type)


@inline
def _accumulate(
    i: Record,
    given: np.ndarray,
    rule: Record,
    part: Part,
    disabled: np.ndarray,
    block: Record,
    warp: Record,
    cluster: Cluster,
    gen5: Gen5,
) -> None:
    product = gen5.products[0]
    cells = gen5.memories[part.rank].cells
    first = split_cell(given[MMA_D])[1]
    adds = (given[ACCUMULATES] & 1) != 0
    saturates = field(given[INSTRUCTION_DESCRIPTOR], Field.SATURATE, 1) != 0
    if adds:
        _use_rows(part, first, product.n, i64(Use.MULTIPLY.value), block, warp, cluster, gen5)
    if not _use_rows(part, first, product.n, i64(Use.PRODUCE.value), block, warp, cluster, gen5):
        return
    for row in range(product.m):
        _read_sums(
            cells[_lane(part, row)][first:], rule.accumulator, adds, i64(i.index), product.sums[row][: product.n]
        )
    add_products(rule, product)
    for row in range(product.m):
        lane = _lane(part, row)
        if not (disabled[lane // WARP_SIZE] >> (lane % WARP_SIZE)) & 1:
            _write_sums(product.sums[row][: product.n], rule.accumulator, saturates, cells[lane][first:])


@routine
def _read_sums(cells: np.ndarray, kind: int, adds: bool, halvings: int, sums: np.ndarray) -> None:
    factor = power_of_two(-halvings)
    if kind == Type.F32 and adds:
        for column in range(len(sums)):
            sums[column] = f32_value(i64(cells[column])) * factor
    else:
        for column in range(len(sums)):
            sums[column] = decode(i64(cells[column]), kind) * factor if adds else 0.0


@routine
def _write_sums(sums: np.ndarray, kind: int, saturates: bool, cells: np.ndarray) -> None:
    if kind == Type.F32:
        for column in range(len(sums)):
            cells[column] = f32_encoded(sums[column])
    else:
        for column in range(len(sums)):
            cells[column] = i64(sums[column]) if kind == Type.S32 and not saturates else encode(sums[column], kind)
