"""mma.sp and wgmma.sp: the metadata picks rows of B for each row of A, and the sums are then the dense ones."""

import numpy as np

from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import A, B, C, D
from warpsim.execute.tensor.fragments import gather_sums, scatter
from warpsim.execute.tensor.quick_mma import multiply_quickly
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.scalar import decode
from warpsim.isa.sparsity import NIBBLES, NIBBLES_PER_REGISTER
from warpsim.isa.sums import accumulate
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import as_matrix


@routine
def multiply_sparse(
    atom: Record,
    selector: int,
    metadata: np.ndarray,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    c: np.ndarray,
    d: np.ndarray,
) -> None:
    """From `block.tiles.bits`, where A's are those of its kept half."""
    tiles = block.tiles
    for place in range(atom.depth * atom.m):
        tiles.kept[place] = tiles.bits[A, place]
    if _read_metadata(atom, selector, metadata, block, warp) and atom.quick:
        _expand(atom, tiles)
        if multiply_quickly(atom, tiles, registers, c, d):
            return
    gather_sums(registers, c, atom.fragments[C], block.c)
    _multiply_selected(atom, block)
    scatter(registers, d, atom.fragments[D], block.c)


@inline
def _read_metadata(atom: Record, selector: int, metadata: np.ndarray, block: Record, warp: Record) -> bool:
    """Finds the k of each kept element. Returns whether all that are not zero have a defined place."""
    sparsity, tiles, defined = atom.sparsity, block.tiles, True
    for lane in range(WARP_SIZE):
        if sparsity.selector_of[lane] != selector:
            continue
        for slot in range(NIBBLES_PER_REGISTER):
            nibble = (metadata[lane] >> (4 * slot)) & (NIBBLES - 1)
            row, chunk = sparsity.places[lane, slot]
            for element in range(sparsity.kept):
                place = (chunk * sparsity.kept + element) * atom.m + row
                tiles.columns[place] = 2 * chunk * sparsity.kept + sparsity.offsets[nibble, element]
                if not sparsity.defined[nibble] and decode(i64(tiles.kept[place]), atom.fragments[A].type) != 0:
                    raise_fault(block, warp, Fault.BAD_METADATA, lane, nibble, True)
                    defined = False
    return defined


@inline
def _expand(atom: Record, tiles: Record) -> None:
    """Writes A out with its zeros, which change no sum of finite products."""
    for place in range(atom.k * atom.m):
        tiles.bits[A, place] = 0
    for element in range(atom.depth):
        for row in range(atom.m):
            place = element * atom.m + row
            tiles.bits[A, tiles.columns[place] * atom.m + row] = tiles.kept[place]


@inline
def _multiply_selected(atom: Record, block: Record) -> None:
    """For any operands. An infinity or a NaN in a row of B that is not selected has no effect."""
    m, n, depth, tiles = atom.m, atom.n, atom.depth, block.tiles
    for place in range(atom.k * n):
        tiles.values[B, place] = decode(i64(tiles.bits[B, place]), atom.fragments[B].type)
    a, b = as_matrix(block.a, i64(1), depth), as_matrix(block.b, depth, n)
    for row in range(m):
        for element in range(depth):
            a[0, element] = decode(i64(tiles.kept[element * m + row]), atom.fragments[A].type)
            first = tiles.columns[element * m + row] * n
            for column in range(n):
                b[element, column] = tiles.values[B, first + column]
        accumulate(atom.rule, a, b, as_matrix(block.c[row * n :], i64(1), n), block.workspace)
