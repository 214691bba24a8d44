"""The accumulators of one region of D, for instructions that take block scales."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import product

import numpy as np

from warpsim.execute.matrix.sums import slices
from warpsim.execute.tensor.scaled_instruction import add_scaled
from warpsim.isa.tcgen05 import LANES, MAX_N
from warpsim.layout.gemm import ceil_div
from warpsim.program.recipe import Recipe

STRETCH = 2048  # of k, in one task


class ScaledAccumulators:
    """`a` has shape (batch, k, m), and `b` (batch, k, n). Their `scales` are (batch, m, n, block)."""

    def __init__(
        self, recipe: Recipe, a: np.ndarray, b: np.ndarray, pool: Executor, scales: Sequence[np.ndarray]
    ) -> None:
        self.recipe, self.a, self.b, self.pool = recipe, a, b, pool
        self.scales = scales[0][:, :, 0].mT, scales[1][:, 0].mT
        self.sums = np.zeros((len(a), a.shape[2], b.shape[2]), np.float32)

    def add(self, k: np.ndarray) -> Iterator[float]:
        """Adds the products of these k, which rise from 0, and yields the fraction done as it goes."""
        batches, m, n = self.sums.shape
        stretches = slices(len(k), STRETCH)
        tiles = list(product(range(batches), slices(m, LANES), slices(n, MAX_N)))
        for number, stretch in enumerate(stretches):
            for done, _ in enumerate(self.pool.map(partial(self._add_to_tile, stretch), tiles), start=1):
                yield (number + done / len(tiles)) / len(stretches)

    def matrices(self, batches: slice, rows: slice) -> np.ndarray:
        return self.sums[batches, rows]

    def _add_to_tile(self, stretch: slice, tile: tuple[int, slice, slice]) -> None:
        batch, rows, columns = tile
        a_scales, b_scales = self.scales
        operands = self.a[batch, :, rows], self.b[batch, :, columns]
        scales = a_scales[batch, :, rows], b_scales[batch, :, columns]
        for first in range(stretch.start, stretch.stop, self.recipe.summation.products):
            self.sums[tile] = scaled_step(self.recipe, first, operands, scales, self.sums[tile])


@np.errstate(invalid="ignore", over="ignore")
def scaled_step(
    recipe: Recipe, first: int, operands: Sequence[np.ndarray], scales: Sequence[np.ndarray], sums: np.ndarray
) -> np.ndarray:
    """The sums after the instruction that starts at a k. The operands and their scales have k as their first axis."""
    assert recipe.scaling
    depth, count = recipe.summation.products, recipe.scaling.per_row
    a, b = (_stretch(operand, first, depth) for operand in operands)
    a_scales, b_scales = (_stretch(array, ceil_div(first * count, depth), count) for array in scales)
    c = sums[None].astype(np.float64, order="C")
    add_scaled(recipe.summation, recipe.scaling, a.mT.copy(), b, a_scales.mT.copy(), b_scales, c)
    return c[0].astype(np.float32)


def _stretch(array: np.ndarray, first: int, count: int) -> np.ndarray:
    """As a stack of one matrix, with zeros past the end."""
    part = array[first : first + count]
    padded = np.zeros((1, count, array.shape[1]))
    padded[0, : len(part)] = part
    return padded
