"""wgmma. Each warp of the warpgroup computes its own 16 rows, at once; a wait is for all four."""

import numpy as np

from warpsim.execute.masks import LANE_NUMBERS
from warpsim.execute.state import A, B, C, D
from warpsim.execute.tensor.fragments import gather_sums, scatter
from warpsim.execute.tensor.quick_mma import multiply_quickly, unpack
from warpsim.execute.tensor.sparse_mma import multiply_sparse
from warpsim.execute.units.hazards import check_operand
from warpsim.execute.units.state import Cluster
from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE
from warpsim.isa.scalar import BITS, decode
from warpsim.isa.sums import accumulate
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import as_matrix, read_unsigned, trailing_zeros, write_unsigned
from warpsim.jit.vectors import Vector, astype, load, store
from warpsim.layout.units import LINE_BYTES
from warpsim.program.boxes import swizzled
from warpsim.program.flags import NEGATE_PRODUCT, TRANSPOSE, TRANSPOSE_B
from warpsim.program.scalars import DESCRIPTOR_A, DESCRIPTOR_B, SCALE_D, WARPGROUP
from warpsim.program.tensor_map import (
    BASE_FIELD,
    GRANULE,
    LEADING_FIELD,
    START_FIELD,
    STRIDE_FIELD,
    SWIZZLE_FIELD,
    SWIZZLES,
    WIDE_ATOMS_FIELD,
)

FIELD_MASK = (1 << 14) - 1


@inline
def run_wgmma(
    i: Record,
    atom: Record,
    given: np.ndarray,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    operands: np.ndarray,
    cluster: Cluster,
) -> None:
    """The sources are A if it is in registers, the metadata if there is any, and C."""
    fragments, first_c = atom.fragments, i.end - (i.src - i.dst)
    a, b = block.tiles.bits[A], block.tiles.bits[B]
    sparse = atom.sparsity.kept > 0
    if first_c - sparse > i.src:
        unpack(registers, operands[i.src :], fragments[A], a)
    else:
        first_row = warp.number % WARPGROUP * atom.m
        tile = as_matrix(a, atom.depth, atom.m)
        _read(cluster, block, warp, given[DESCRIPTOR_A], (i.flags & TRANSPOSE) != 0, fragments[A].type, first_row, tile)
    tile = as_matrix(b, atom.k, atom.n)
    _read(cluster, block, warp, given[DESCRIPTOR_B], (i.flags & TRANSPOSE_B) != 0, fragments[B].type, i64(0), tile)
    if i.flags & NEGATE_PRODUCT:
        for index in range(atom.m * atom.depth):
            a[index] ^= 1 << (BITS[fragments[A].type] - 1)
    c = operands[first_c : i.end if given[SCALE_D] else first_c]
    d = operands[i.dst : i.src]
    if sparse:
        multiply_sparse(atom, i64(i.index), registers[operands[first_c - 1]], block, warp, registers, c, d)
    elif not (atom.quick and multiply_quickly(atom, block.tiles, registers, c, d)):
        _multiply(atom, block, registers, c, d)


@inline
def _multiply(atom: Record, block: Record, registers: np.ndarray, c: np.ndarray, d: np.ndarray) -> None:
    """For any operands."""
    m, n, k, fragments = atom.m, atom.n, atom.k, atom.fragments
    for index in range(m * k):
        block.a[index] = decode(i64(block.tiles.bits[A, index % k * m + index // k]), fragments[A].type)
    for index in range(k * n):
        block.b[index] = decode(i64(block.tiles.bits[B, index]), fragments[B].type)
    gather_sums(registers, c, fragments[C], block.c)
    accumulate(atom.rule, as_matrix(block.a, m, k), as_matrix(block.b, k, n), as_matrix(block.c, m, n), block.workspace)
    scatter(registers, d, fragments[D], block.c)


@routine
def _read(
    cluster: Cluster,
    block: Record,
    warp: Record,
    descriptor: int,
    mn_major: bool,
    kind: int,
    first: int,
    tile: np.ndarray,
) -> None:
    """Fills `tile`, which is (k, x), with the elements' bits from x = `first` on. x runs along m or n."""
    size = BITS[kind] // 8
    shared = cluster.shared.bytes[block.rank]
    depth, extent = tile.shape
    granules = block.tiles.granules
    places = block.tiles.granule_places
    count = extent * depth * size // GRANULE
    x_step, k_step = (GRANULE // size, 1) if mn_major else (1, GRANULE // size)
    along_k = depth // k_step  # a power of two
    for start in range(0, count, WARP_SIZE):
        numbers = astype(load(LANE_NUMBERS), np.int32) + start
        x = (numbers >> trailing_zeros(along_k)) * x_step
        k = (numbers & (along_k - 1)) * k_step
        store(granules[start:], granule_of(descriptor, mn_major, x + first, k, 8 * size))
        store(places[start:], k * extent + x)
    if check_operand(cluster, block, warp, granules[:count]):
        step = 1 if mn_major else extent
        if size == 2:
            _copy_granules(shared, granules[:count], np.uint16, 2, tile, places, step)
        elif size == 1:
            _copy_granules(shared, granules[:count], np.uint8, 1, tile, places, step)
        else:
            _copy_granules(shared, granules[:count], np.uint32, 4, tile, places, step)


@inline
def _copy_granules(
    shared: np.ndarray, granules: np.ndarray, element: type, size: int, tile: np.ndarray, places: np.ndarray, step: int
) -> None:
    for number in range(len(granules)):
        address, place = granules[number], places[number]
        for index in range(GRANULE // size):
            write_unsigned(tile, place + index * step, np.int32(read_unsigned(shared, address + index * size, element)))


@inline
def granule_of(descriptor: int, mn_major: bool, x: Vector, k: Vector, bits: int) -> Vector:
    """The shared address of element (x, k), or of a vector of them, by the PTX manual's canonical layouts."""
    start = _field(descriptor, START_FIELD)
    wide = (descriptor >> WIDE_ATOMS_FIELD) & 1
    swizzle = LINE_BYTES if wide else SWIZZLES[(descriptor >> SWIZZLE_FIELD) & 3]
    rows = CORE_ROWS >> wide
    leading = _field(descriptor, LEADING_FIELD)
    stride = _field(descriptor, STRIDE_FIELD)
    width = max(swizzle, GRANULE)
    along, down = ((x * bits) >> 3, k) if mn_major else ((k * bits) >> 3, x)
    if mn_major and not swizzle:
        leading, stride = stride, leading
    offset = (
        (along >> trailing_zeros(width)) * leading
        + (along & (width - 1))
        + (down >> trailing_zeros(rows)) * stride
        + (down & (rows - 1)) * width
    )
    base = ((descriptor >> BASE_FIELD) & 7) * LINE_BYTES
    return swizzled(offset + start - base, swizzle, GRANULE << wide) + base


@inline
def _field(descriptor: int, bit: int) -> int:
    return ((descriptor >> bit) & FIELD_MASK) * GRANULE
