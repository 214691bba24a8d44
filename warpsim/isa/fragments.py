"""The layouts of register fragments. Each maps (thread, value) to a column-major index in an operand's tile.

A's tile is (m, k) and B's is (n, k), so one function serves both.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from warpsim.layout.cute import Layout


class Step(NamedTuple):
    """A digit of a thread's or a value's number: how many it counts, and how far each count moves in the tile."""

    extent: int
    down: int = 0
    across: int = 0

    def transpose(self) -> "Step":
        return Step(self.extent, self.across, self.down)


def fragment(rows: int, threads: Sequence[Step], values: Sequence[Step]) -> Layout:
    """The digits are listed lowest first."""

    def mode(steps: Sequence[Step]) -> Layout:
        return Layout(tuple(s.extent for s in steps), tuple(s.down + rows * s.across for s in steps))

    return Layout.of(mode(threads), mode(values))


@functools.cache
def whole_tile(rows: int, columns: int, threads: int = 1) -> Layout:
    """Every thread sees all of the tile: a scalar instruction's operand, or one that wgmma reads from shared memory."""
    return fragment(rows, [Step(threads)], [Step(rows, down=1), Step(columns, across=1)])


def _quads(run: int) -> list[Step]:
    """Lane 4g + t holds `run` neighbours in row g, from column t * run. Together they are one core matrix."""
    return [Step(4, across=run), Step(8, down=1)]


@functools.cache
def core_matrices(rows: int, columns: int, run: int, warps: int = 1) -> Layout:
    """Every fragment of mma.sync since Turing, and of wgmma: a core matrix, repeated downward and then across."""
    band = rows // warps
    values = [Step(run, across=1), Step(band // 8, down=8), Step(columns // (4 * run), across=4 * run)]
    threads = [*_quads(run), Step(warps, down=band)] if warps > 1 else _quads(run)
    return fragment(rows, threads, values)


def metadata(chunks: int, bits: int, warps: int = 1) -> Layout:
    """Eight nibbles in each thread: four of each of two rows, or with operands of 8 bits or fewer, eight of one."""
    holders = chunks // 4  # of each four threads
    if bits >= 16:
        threads = [Step(holders, across=4)]
        values = [Step(4, across=1), Step(2, down=8)]
    else:
        threads = [Step(2, down=8), Step(holders // 2, across=8)]
        values = [Step(8, across=1)]
    return fragment(16 * warps, [*threads, Step(4 // holders), Step(8, down=1), Step(warps, down=16)], values)


def scales(rows: int, count: int) -> Layout:
    """Of four neighbouring threads, two hold the scales of rows g and g + 8 of A, or one those of column g of B."""
    threads = [Step(rows // 8, down=8), Step(32 // rows), Step(8, down=1)]
    return fragment(rows, threads, [Step(count, across=1)])


def wmma_operand(rows: int, depth: int, run: int, down_first: bool, values: int = 0) -> Layout:
    """WMMA's A or B since Turing: the fragments of the mma.sync instructions that it becomes, one after another.

    The operand in the role of their A goes `down_first`. A fragment with too few `values` repeats its contents.
    """
    band = min(rows, 16) if down_first else 8
    steps = [Step(run, across=1), Step(band // 8, down=8), Step(depth // (4 * run), across=4 * run)]
    return fragment(
        rows, _quads(run), [*steps, Step(rows // band, down=band), Step(values * 32 // (rows * depth) or 1)]
    )


def wmma_accumulator(rows: int, columns: int) -> Layout:
    """m8n32k16 is computed as the transpose of m32n8k16."""
    if rows >= columns:
        return core_matrices(rows, columns, 2)
    return fragment(rows, [step.transpose() for step in _quads(2)], [Step(2, down=1), Step(columns // 8, across=8)])


def quad_pair_operand(rows: int, depth: int, k_major: bool, pairs: Sequence[Step] = ()) -> Layout:
    """A or B of Volta's m8n8k4, for one quad pair. With `pairs`, which place a warp's four, it is Volta's WMMA."""
    if k_major:
        return fragment(rows, [Step(4, down=1), *pairs, Step(2, down=4)], [Step(depth, across=1)])
    return fragment(rows, [Step(4, across=1), *pairs, Step(2, down=4)], [Step(4, down=1), Step(depth // 4, across=4)])


def quad_pair_accumulator(rows: int, bits: int, pairs: Sequence[Step] = ()) -> Layout:
    """With f16, a thread has a row of the 8x8 tile. With f32, it has two pairs in each of two rows."""
    if bits == 16:
        return fragment(rows, [Step(4, down=1), *pairs, Step(2, down=4)], [Step(8, across=1)])
    threads = [Step(2, down=1), Step(2, across=2), *pairs, Step(2, down=4)]
    return fragment(rows, threads, [Step(2, across=1), Step(2, down=2), Step(2, across=4)])
