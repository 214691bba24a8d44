"""A few elements of D that tell orders of summation apart, and what an order makes of them."""

from typing import NamedTuple

import numpy as np

from warpsim.execute.matrix.epilogue import finish
from warpsim.execute.matrix.routines import any_products
from warpsim.execute.matrix.split_sums import add_part
from warpsim.explore.identify.observed import Observed
from warpsim.explore.identify.orders import Order
from warpsim.isa.formats import TF32, Format, to_tf32
from warpsim.isa.sums import SUMMATION, WORKSPACE
from warpsim.layout.gemm import round_up
from warpsim.program.recipe import PADDING, Recipe

SHORTLIST = 8  # times as many elements as are wanted


@np.errstate(all="ignore")
def telling_elements(observed: Observed, count: int) -> np.ndarray:
    """Flat indices into D, the most telling first.

    Where the products cancel, D is small beside its partial sums, so even a narrow type shows how those were rounded.
    Of such elements, the best are those that are known to show it, by not being the exact sum's nearest.
    """
    rows, columns = (np.linalg.norm(x.astype(np.float32), axis=2) for x in (observed.a, observed.b.mT))
    remainder = abs(observed.d.astype(np.float32)) / (rows[:, :, None] * columns[:, None])
    shortlist = np.argsort(remainder, axis=None, kind="stable")[: SHORTLIST * count]
    probes, epilogue = Probes(observed, shortlist), observed.epilogue
    exact = epilogue.alpha * np.vecdot(probes.a.astype(float), probes.b.astype(float))
    exact += epilogue.beta * probes.c.astype(float)
    is_silent = (exact.astype(probes.d.dtype) == probes.d) | ~np.isfinite(exact)
    return shortlist[np.argsort(is_silent, kind="stable")[:count]]


class Miss(NamedTuple):
    """How far an order's elements are from the observed ones."""

    differing: int
    distance: float


class Probes:
    """Each element has its row of `a` and its column of `b`."""

    def __init__(self, observed: Observed, elements: np.ndarray) -> None:
        batch, row, column = np.unravel_index(elements, observed.d.shape)
        self.a, self.b = observed.a[batch, row], observed.b.mT[batch, column]
        self.c = observed.c[batch, row, column]
        self.d = observed.d[batch, row, column]
        self._factors: dict[tuple, list[np.ndarray]] = {}

    @np.errstate(all="ignore")
    def misses(self, orders: list[Order]) -> list[Miss]:
        """How far each order is from the observed elements. The orders must have the same slices."""
        sums, misses = self._sums(orders[0]), []
        for order in orders:
            output = order.recipe.output
            ours, theirs = self._output(order.recipe, sums), self.d.astype(output.dtype)
            gaps = abs(ours.astype(float) - theirs.astype(float))
            differing = np.count_nonzero(output.to_bits(ours) != output.to_bits(theirs))
            misses.append(Miss(int(differing), float(gaps[np.isfinite(gaps)].sum())))
        return misses

    def _sums(self, order: Order) -> np.ndarray:
        """[slice, element], in the accumulators' type."""
        recipe, lead = order.recipe, order.recipe.promotion_lead
        length = lead + max(map(len, order.slices))
        period = recipe.promotion_depth or length
        k = np.full((len(order.slices), round_up(length, period)), PADDING)
        for row, part in zip(k, order.slices, strict=True):
            row[lead : lead + len(part)] = part
        a, b = (np.take(factors, k, axis=1) for factors in self._factors_of(order))
        runs = np.zeros((a.size // period, 1, 1))
        rules = np.array([recipe.summation], SUMMATION)
        any_products(rules, a.reshape(-1, 1, period), b.reshape(-1, period, 1), runs, np.empty(1, WORKSPACE))
        dtype = recipe.summation.accumulator.format.dtype
        return np.add.accumulate(runs.astype(dtype).reshape(*a.shape[:2], -1), axis=2, dtype=dtype)[:, :, -1].T

    def _factors_of(self, order: Order) -> list[np.ndarray]:
        """A's and B's values as the instruction takes them, with a zero at the end, where PADDING points."""
        recipe = order.recipe

        def rounded(values: np.ndarray, element: Format) -> np.ndarray:
            values = values.astype(element.dtype)
            if element == TF32:
                values = to_tf32(element.to_bits(values), recipe.tf32_rounding).view(element.dtype)
            return np.pad(values.astype(float), ((0, 0), (0, 1)))

        if (key := (recipe.a, recipe.b, recipe.tf32_rounding)) not in self._factors:
            self._factors[key] = [rounded(self.a, recipe.a), rounded(self.b, recipe.b)]
        return self._factors[key]

    def _output(self, recipe: Recipe, sums: np.ndarray) -> np.ndarray:
        if split := recipe.split:
            total = np.zeros_like(sums[0])
            for number, part in enumerate(sums.astype(split.workspace.dtype).astype(sums.dtype)):
                total = add_part(split, total, part, number, len(sums))
            sums = total[None]
        c = self.c.astype(recipe.output.dtype)[None, None]
        d, everywhere = np.empty_like(c), (slice(None),) * 3
        for number, accumulators in enumerate(sums):  # a serial split's later slices all have one epilogue
            finish(recipe, min(number, 1), c, {}, d, everywhere, accumulators)
        return d[0, 0]
