"""The whole-matrix path's sums. Each adds the k from `start` to `stop` of some tiles' products to their accumulators.

Operands come in strips, [strip, k, WIDTH rows of A or columns of B], and accumulators in tiles, [tile, row, column].
Each row of `tiles` is (tile, strip of A, strip of B). The fused sums have files of their own.
"""

import numpy as np

from warpsim.isa.sums import accumulate
from warpsim.jit import entry, inline
from warpsim.jit.vectors import WIDTH, fma, load, store

FMA_DEPTH = 64  # rows of a strip that stay in the host's L1


@entry
def fma_tiles(tiles: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, start: int, stop: int) -> None:
    """One IEEE fused multiply-add for each k, in order."""
    for tile in range(len(tiles)):
        place, down, across = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        for first in range(start, stop, FMA_DEPTH):
            last = min(first + FMA_DEPTH, stop)
            if c.itemsize == 4:
                _two_rows_at_a_time(a[down][first:last], b[across][first:last], c[place])
            else:
                _row_by_row(a[down][first:last], b[across][first:last], c[place])


@inline
def _row_by_row(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    for row in range(WIDTH):
        total = load(c[row])
        for k in range(len(a)):
            total = fma(load(b[k]), a[k, row], total)
        store(c[row], total)


@inline
def _two_rows_at_a_time(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """One row of float32 has too few independent additions to fill their latency."""
    for row in range(0, WIDTH, 2):
        upper, lower = load(c[row]), load(c[row + 1])
        for k in range(len(a)):
            upper = fma(load(b[k]), a[k, row], upper)
            lower = fma(load(b[k]), a[k, row + 1], lower)
        store(c[row], upper)
        store(c[row + 1], lower)


@entry
def any_products(rules: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: np.ndarray) -> None:
    """c += a @ b by any rule, on stacks of ordinary float64 matrices, whatever their values."""
    for index in range(len(c)):
        accumulate(rules[0], a[index], b[index], c[index], work[0])
