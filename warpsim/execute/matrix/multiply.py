"""The whole-matrix path: the bits that a kernel's recipe gives, without running its program.

D is taken a region at a time, and k a stretch at a time, so memory is bounded and so is the wait after Ctrl-C.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from itertools import product

import numpy as np

from warpsim.execute.matrix.epilogue import Place, finish
from warpsim.execute.matrix.scaled import ScaledAccumulators
from warpsim.execute.matrix.sums import Accumulators, slices
from warpsim.jit import threads
from warpsim.jit.vectors import WIDTH
from warpsim.layout.gemm import round_up
from warpsim.program.recipe import BLOCK_SCALES, Broadcasts, Recipe
from warpsim.progress import progress

REGION_SIDE = 2048
REGION_ELEMENTS = REGION_SIDE**2
EPILOGUE_ELEMENTS = 1 << 16  # in one task


def multiply(
    recipe: Recipe, a: np.ndarray, b: np.ndarray, c: np.ndarray, broadcasts: Broadcasts | None = None
) -> np.ndarray:
    """D for operands of shape (batch, m, k), (batch, k, n) and (batch, m, n)."""
    d = np.empty(c.shape, recipe.output.dtype)
    broadcasts = broadcasts or {}
    steps = list(product(_regions(*c.shape), range(len(recipe.passes))))
    with threads.pool() as pool, progress("Multiplying") as report:
        for step, ((batches, rows, columns), number) in enumerate(steps):
            scales = [broadcasts[name][batches, rows, columns] for name in BLOCK_SCALES if name in broadcasts]
            kind: type[Accumulators | ScaledAccumulators] = ScaledAccumulators if recipe.scaling else Accumulators
            sums = kind(recipe, a[batches, rows].mT, b[batches, :, columns], pool, scales)
            for fraction in sums.add(recipe.passes[number].k):
                report((step + fraction) / len(steps))
            write = partial(finish, recipe, number, c, broadcasts, d)
            _finish_region(write, sums, (batches, rows, columns), pool)
    return d


def _regions(batches: int, m: int, n: int) -> Iterator[Place]:
    """Small matrices are taken many at a time."""
    together = max(1, REGION_ELEMENTS // (round_up(m, WIDTH) * round_up(n, WIDTH)))
    return product(slices(batches, together), slices(m, REGION_SIDE), slices(n, REGION_SIDE))


def _finish_region(
    write: Callable[[Place, np.ndarray], None], sums: Accumulators | ScaledAccumulators, region: Place, pool: Executor
) -> None:
    def finish_part(part: tuple[slice, slice]) -> None:
        write((_within(region[0], part[0]), _within(region[1], part[1]), region[2]), sums.matrices(*part))

    batches, m, n = (side.stop - side.start for side in region)
    groups = slices(batches, max(1, EPILOGUE_ELEMENTS // (m * n)))
    list(pool.map(finish_part, product(groups, slices(m, round_up(EPILOGUE_ELEMENTS // n, WIDTH)))))


def _within(outer: slice, inner: slice) -> slice:
    return slice(outer.start + inner.start, outer.start + inner.stop)
