"""The whole-matrix path where several blocks share a tile of D, and add their partial sums before one epilogue."""

from dataclasses import replace

import numpy as np

from warpsim.execute.matrix.epilogue import finish
from warpsim.execute.matrix.multiply import multiply
from warpsim.execute.matrix.weights import dequantized
from warpsim.isa.formats import F32, Format
from warpsim.program.recipe import Broadcasts, LinearCombination, Pass, Recipe, SharedRegion, SplitSums
from warpsim.progress import progress, quiet

ROWS_AT_ONCE = 1024


def multiply_with_splits(
    recipe: Recipe, a: np.ndarray, b: np.ndarray, c: np.ndarray, broadcasts: Broadcasts | None = None
) -> np.ndarray:
    """As `multiply`, for any recipe. What lies in no shared region follows the recipe's one pass."""
    a = dequantized(recipe, a, broadcasts := broadcasts or {})
    if (split := recipe.split) is None:
        return multiply(recipe, a, b, c, broadcasts)
    shared = sum(c[:, region.rows, region.columns].size for region in split.regions)
    d = multiply(recipe, a, b, c, broadcasts) if shared < c.size else np.empty(c.shape, recipe.output.dtype)
    bands = [band for region in split.regions for band in _bands(region, c.shape[1])]
    with progress("Adding partial sums") as report:
        for number, band in enumerate(bands, start=1):
            with quiet():
                total = _total(recipe, split, band, a[:, band.rows], b[:, :, band.columns])
            finish(recipe, 0, c, broadcasts, d, (slice(0, 1), band.rows, band.columns), total)
            report(number / len(bands))
    return d


def _bands(region: SharedRegion, m: int) -> list[SharedRegion]:
    first, end, _ = region.rows.indices(m)
    starts = range(first, end, ROWS_AT_ONCE)
    return [region._replace(rows=slice(start, min(start + ROWS_AT_ONCE, end))) for start in starts]


def _total(recipe: Recipe, split: SplitSums, region: SharedRegion, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The parts in order, each rounded to the workspace's type, added in the accumulators' type."""
    accumulator = recipe.passes[0].epilogue.accumulator.format
    unread = np.broadcast_to(np.zeros((), split.workspace.dtype), (1, a.shape[1], b.shape[2]))
    total = np.zeros(unread.shape, accumulator.dtype)
    for number, k in enumerate(region.parts):
        stored = replace(recipe, output=split.workspace, passes=[Pass(k, _copy(accumulator, split.workspace))])
        part = multiply(stored, a, b, unread).astype(accumulator.dtype)
        total = add_part(split, total, part, number, len(region.parts))
    return total


@np.errstate(all="ignore")
def add_part(split: SplitSums, total: np.ndarray, part: np.ndarray, number: int, count: int) -> np.ndarray:
    """The total, after part `number` of `count`."""
    if split.atomic and total.dtype == F32.dtype and 0 < number < count - 1:
        return _flushed(_flushed(total) + _flushed(part))
    return total + part if number or split.from_zero else part


def _copy(accumulator: Format, output: Format) -> LinearCombination:
    one = int(accumulator.to_bits(np.ones((), accumulator.dtype)))
    kind = accumulator.type
    return LinearCombination(kind, kind, output.type, one, 0, reads_source=False, fuses_alpha=True, wraps=False)


def _flushed(values: np.ndarray) -> np.ndarray:
    return np.where(abs(values) < np.finfo(values.dtype).smallest_normal, values * 0, values)
