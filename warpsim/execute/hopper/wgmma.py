"""wgmma. Each warp of the warpgroup computes its own 16 rows, at once; a wait is for all four."""

import numpy as np

from warpsim.execute.hazards import queue_agent
from warpsim.execute.hopper.hazards import check_async_read
from warpsim.execute.hopper.state import Cluster
from warpsim.execute.tensor_core import A, B, C, D, gather, scatter
from warpsim.isa.intrinsics import as_matrix, read_unsigned
from warpsim.isa.scalar import BITS, decode
from warpsim.isa.summation import accumulate
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.boxes import swizzled
from warpsim.program.opcodes import Flag, Queue
from warpsim.program.scalars import DESCRIPTOR_A, DESCRIPTOR_B, SCALE_D, WARPGROUP
from warpsim.program.tensor_map import GRANULE, SWIZZLES

TRANSPOSE, TRANSPOSE_B, NEGATE = Flag.TRANSPOSE.value, Flag.TRANSPOSE_B.value, Flag.NEGATE_PRODUCT.value
CORE_ROWS = 8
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
    a, b, c = as_matrix(block.a, atom.m, atom.k), as_matrix(block.b, atom.k, atom.n), as_matrix(block.c, atom.m, atom.n)
    fragments, first_c = atom.fragments, i.end - (i.src - i.dst)
    if first_c > i.src:
        gather(registers, operands[i.src :], fragments[A], block.a)
    else:
        first_row = warp.number % WARPGROUP * atom.m
        _read(
            cluster, block, warp, given[DESCRIPTOR_A], i.flags & TRANSPOSE != 0, fragments[A].type, first_row, a, False
        )
    _read(cluster, block, warp, given[DESCRIPTOR_B], i.flags & TRANSPOSE_B != 0, fragments[B].type, 0, b, True)
    if i.flags & NEGATE:
        for index in range(atom.m * atom.k):
            block.a[index] = -block.a[index]
    if given[SCALE_D]:
        gather(registers, operands[first_c:], fragments[C], block.c)
    else:
        for index in range(atom.m * atom.n):
            block.c[index] = 0
    accumulate(atom.rule, a, b, c, block.workspace)
    scatter(registers, operands[i.dst :], fragments[D], block.c)


@routine
def _read(
    cluster: Cluster,
    block: Record,
    warp: Record,
    descriptor: int,
    mn_major: bool,
    kind: int,
    first: int,
    matrix: np.ndarray,
    k_first: bool,
) -> None:
    """Fills `matrix`, which is (k, x) or (x, k), from x = `first` on. x runs along m or n."""
    size, shared = BITS[kind] // 8, cluster.shared.bytes[block.rank]
    extent, depth = (matrix.shape[1], matrix.shape[0]) if k_first else (matrix.shape[0], matrix.shape[1])
    run = GRANULE // size
    for x in range(0, extent, run if mn_major else 1):
        for k in range(0, depth, 1 if mn_major else run):
            address = _granule(descriptor, mn_major, first + x, k, size)
            if not check_async_read(cluster, block, warp, Queue.WGMMA.value, address):
                return
            for step in range(run):
                word = read_unsigned(shared, address + step * size // 4 * 4, np.uint32)
                along, down = (x + step, k) if mn_major else (x, k + step)
                matrix[(down, along) if k_first else (along, down)] = decode(word >> step * size % 4 * 8, kind)


@inline
def _granule(descriptor: int, mn_major: bool, x: int, k: int, size: int) -> int:
    """The shared address of element (x, k), by the PTX manual's four canonical layouts."""
    start, swizzle = _field(descriptor, 0), SWIZZLES[descriptor >> 62 & 3]
    leading, stride, width = _field(descriptor, 16), _field(descriptor, 32), max(swizzle, GRANULE)
    along, down = (x * size, k) if mn_major else (k * size, x)
    if mn_major and not swizzle:
        leading, stride = stride, leading
    offset = along // width * leading + along % width + down // CORE_ROWS * stride + down % CORE_ROWS * width
    base = (descriptor >> 49 & 7) << 7
    return swizzled(start + offset - base, swizzle) + base


@inline
def _field(descriptor: int, bit: int) -> int:
    return (descriptor >> bit & FIELD_MASK) * GRANULE


@inline
def warpgroup_done(block: Record, warp: Record, pending: int) -> bool:
    """Whether all four warps have committed the groups that this one waits for. If so it knows that they are over."""
    queue, first = Queue.WGMMA.value, i64(warp.number) // WARPGROUP * WARPGROUP
    epoch, last = warp.committed[queue] - pending, min(first + WARPGROUP, block.warp_count)
    for number in range(first, last):
        if block.warps[number].committed[queue] < epoch:
            return False
    for number in range(first, last):
        agent = queue_agent(block.warps[number], queue)
        warp.clock[agent] = max(warp.clock[agent], epoch)
    return True
