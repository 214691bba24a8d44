"""The accumulators of one region of D. Each tile of it takes the quickest routine that is exact for its operands."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from warpsim.execute.matrix.formulas import evaluate
from warpsim.execute.matrix.operands import fill_strips
from warpsim.execute.matrix.routines import any_products, fma_tiles
from warpsim.execute.tensor.fused_f32 import SCRATCH, find_exponents, fused_tiles, suits
from warpsim.execute.tensor.fused_f64 import FACTORS, wide_fused_tiles
from warpsim.isa.formats import F16, F32, Format, Type
from warpsim.isa.summation import Method
from warpsim.isa.sums import SUMMATION, WORKSPACE
from warpsim.jit import threads
from warpsim.jit.alignment import aligned
from warpsim.jit.vectors import WIDTH
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.program.recipe import BLOCK_SCALES, PADDING, Recipe

PANEL_ELEMENTS = 1 << 22  # of A and B together, unpacked at one time
THREAD_ELEMENTS = 1 << 19  # enough for a thread, unless the sums are many: fresh memory is slow to get
MAX_DEPTH = 1 << 14
UNPACK_ELEMENTS = 1 << 17  # in one task
TASK_MACS = 1 << 25
LARGEST_F64 = 2.0**480  # no sum of such products overflows, so none is NaN, whose bits the host gets wrong


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


class _Panel:
    """A stretch of k of A or B, as [batch, strip, k, WIDTH]."""

    def __init__(self, recipe: Recipe, operand: np.ndarray, element: Format, kind: Type, dtype: type) -> None:
        self.recipe, self.operand, self.element, self.kind, self.dtype = recipe, operand, element, kind, dtype
        self.ordinary = np.ones((len(operand), ceil_div(operand.shape[2], WIDTH)), bool)
        """Whether each strip has so far held only values that suit the quick routine."""

    def unpacking(self, k: np.ndarray) -> list[Callable[[], None]]:
        """The tasks that fill the panel."""
        self.values: np.ndarray = aligned((*self.ordinary.shape, len(k), WIDTH), self.dtype, np.empty)
        self.k = k
        self.exponents = np.empty(self.values.shape, np.int8)
        batches, strips = self.ordinary.shape
        together = max(1, UNPACK_ELEMENTS // (len(k) * WIDTH))
        parts = product(slices(batches, max(1, together // strips)), slices(strips, together))
        return [partial(self._unpack, k, *part) for part in parts]

    def _unpack(self, k: np.ndarray, batches: slice, strips: slice) -> None:
        values = self.values[batches, strips]
        ordinary = self.ordinary[batches, strips]
        operand = self.operand[batches, :, strips.start * WIDTH : strips.stop * WIDTH]
        fill_strips(values, operand, self.element, k, self.recipe.tf32_rounding)
        if suits(self.recipe.summation):
            exponents = self.exponents[batches, strips].reshape(ordinary.size, -1)
            find_exponents(values.reshape(exponents.shape), int(self.kind), exponents, ordinary.reshape(-1))
        elif self.kind == Type.F64:
            ordinary &= (abs(values) < LARGEST_F64).all(axis=(2, 3))

    def selected(self, strip: int, start: int, stop: int) -> np.ndarray:
        """[row of the strip, k] -> whether a sparse A keeps that element."""
        assert self.recipe.sparsity
        batch, strip = divmod(strip, self.ordinary.shape[1])
        k = self.k[start:stop]
        rows = self.operand[batch, k[k != PADDING], strip * WIDTH : (strip + 1) * WIDTH].T
        kept = np.zeros((WIDTH, len(k)), bool)
        kept[: len(rows), k != PADDING] = self.recipe.sparsity.selected(rows)
        return kept


class Accumulators:
    """`a` has shape (batch, k, m), and `b` (batch, k, n). Their block `scales` are (batch, m, n, block)."""

    def __init__(
        self, recipe: Recipe, a: np.ndarray, b: np.ndarray, pool: Executor, scales: Sequence[np.ndarray] = ()
    ) -> None:
        self.recipe, self.rule, self.pool = recipe, recipe.summation, pool
        self.periods = [recipe.promotion_depth] if recipe.promotion_depth else []
        """Of each level of totals, which takes in the one before it."""
        self.order = np.zeros(1, np.int64)
        """In which an instruction takes its k."""
        if self.rule.method == Method.TWO_FUSED_THEN_ADD:
            self._as_fused_halves()
        self.rules = np.array([self.rule], SUMMATION)
        dtype = np.float32 if self.rule.accumulator in (Type.F32, Type.F16) else np.float64
        self.a = _Panel(self.recipe, a, recipe.a, self.rule.a, dtype)
        self.b = _Panel(self.recipe, b, recipe.b, self.rule.b, dtype)
        self.grid = (*self.a.ordinary.shape, self.b.ordinary.shape[1])
        batch, down, across = np.indices(self.grid).reshape(3, -1)
        self.tiles = np.stack([np.arange(len(batch)), batch * self.grid[1] + down, batch * self.grid[2] + across], 1)
        self.sums: np.ndarray = aligned((len(self.tiles), WIDTH, WIDTH), dtype)
        kind = F16 if self.rule.accumulator == Type.F16 else F32
        self.levels = [self.sums, *(np.zeros(self.sums.shape, kind.dtype) for _ in self.periods)]
        self.scales = [_in_strips(array.take(0, axis=2 - side)) for side, array in enumerate(scales)]

    def _as_fused_halves(self) -> None:
        """fp8 on an f16 datapath is an ordinary fused sum, with k reordered and a promotion after each instruction."""
        products = self.rule.products
        self.order = np.argsort(np.arange(products) % 4 >= 2, kind="stable")
        self.rule = self.rule._replace(method=Method.FUSED, products=products // 2)
        self.recipe = replace(self.recipe, summation=self.rule)
        self.periods.insert(0, products)

    def add(self, k: np.ndarray) -> Iterator[float]:
        """Adds the products of these k, and yields the fraction done as it goes."""
        k = k.reshape(-1, len(self.order))[:, self.order].ravel()
        elements = min(PANEL_ELEMENTS, max(THREAD_ELEMENTS * threads.count(), self.sums.size // 2))
        depth = min(MAX_DEPTH, elements // ((self.a.ordinary.size + self.b.ordinary.size) * WIDTH))
        depth = round_up(max(1, depth), self.rule.products)
        for stretch in slices(len(k), depth):
            list(self.pool.map(lambda task: task(), self.a.unpacking(k[stretch]) + self.b.unpacking(k[stretch])))
            tasks = slices(len(self.tiles), max(1, TASK_MACS // (len(k[stretch]) * WIDTH**2)))
            for done, _ in enumerate(self.pool.map(partial(self._add_to_tiles, stretch), tasks), start=1):
                yield (stretch.start + len(k[stretch]) * done / len(tasks)) / len(k)
        for level, period in enumerate(self.periods):
            if (len(k) + self.recipe.promotion_lead) % period:
                self._promote(level, slice(None), len(k) // period)

    def matrices(self, batches: slice, rows: slice) -> np.ndarray:
        """Some of the sums, as (batch, m, n). The rows start with a strip."""
        strips = slice(rows.start // WIDTH, ceil_div(rows.stop, WIDTH))
        tiles = self.levels[-1].reshape(*self.grid, WIDTH, WIDTH)[batches, strips]
        padded = tiles.swapaxes(2, 3).reshape(len(tiles), -1, self.grid[2] * WIDTH)
        return padded[:, : rows.stop - rows.start, : self.b.operand.shape[2]]

    def _add_to_tiles(self, stretch: slice, part: slice) -> None:
        tiles = self.tiles[part]
        depth = stretch.stop - stretch.start
        first = stretch.start + self.recipe.promotion_lead
        quick, start = self._quick(part, depth), 0
        quick_tiles, other_tiles = tiles[quick], tiles[~quick]
        while start < depth:
            stop = min([depth, *(start + period - (first + start) % period for period in self.periods)])
            if len(quick_tiles):
                self._add_quickly(quick_tiles, start, stop)
            if len(other_tiles):
                self._add_generally(other_tiles, start, stop)
            for level, period in enumerate(self.periods):
                if (first + stop) % period == 0:
                    self._promote(level, part, (first + stop) // period - 1)
            start = stop
        if self.rule.method == Method.WRAPPING:
            word = np.uint32 if self.rule.accumulator == Type.U32 else np.int32
            self.sums[part] = self.sums[part].astype(np.int64).astype(word)

    def _quick(self, part: slice, depth: int) -> np.ndarray:
        """Which of some tiles the quickest routine gets right."""
        _, down, across = self.tiles[part].T
        if self.rule.method == Method.SATURATING:  # only if no partial sum can clamp
            largest_product = 1 << (self.recipe.a.bits + self.recipe.b.bits)
            return abs(self.sums[part]).max(axis=(1, 2)) + depth * largest_product < 2**31
        chained = self.rule.method in (Method.FMA_CHAIN, Method.WRAPPING) and self.rule.accumulator != Type.F16
        return self.a.ordinary.flat[down] & self.b.ordinary.flat[across] & (chained or suits(self.rule))

    def _add_quickly(self, tiles: np.ndarray, start: int, stop: int) -> None:
        a, b = _strips(self.a.values), _strips(self.b.values)
        if self.rule.method == Method.FUSED:
            exponents = _strips(self.a.exponents), _strips(self.b.exponents)
            fused_tiles(self.rules, tiles, a, b, self.sums, *exponents, start, stop, aligned((1,), SCRATCH, np.empty))
        else:
            fma_tiles(tiles, a, b, self.sums, start, stop)

    def _add_generally(self, tiles: np.ndarray, start: int, stop: int) -> None:
        a, b = _strips(self.a.values), _strips(self.b.values)
        if self.recipe.sparsity:
            finite = np.array([np.isfinite(b[across, start:stop]).all() for across in tiles[:, 2]])
            self._add_selected(tiles[~finite], start, stop)
            tiles = tiles[finite]
        if self.rule.method == Method.FUSED:
            wide_fused_tiles(self.rules, tiles, a, b, self.sums, start, stop, np.empty(2, FACTORS))
            return
        a, b = a[:, start:stop], b[:, start:stop]
        with np.errstate(invalid="ignore"):
            for place, down, across in tiles:
                left, right, c = (x[None].astype(np.float64, "C") for x in (a[down].T, b[across], self.sums[place]))
                any_products(self.rules, left, right, c, np.empty(1, WORKSPACE))
                self.sums[place] = c[0]

    @np.errstate(invalid="ignore")
    def _add_selected(self, tiles: np.ndarray, start: int, stop: int) -> None:
        """Row by row, since an infinity or a NaN in B counts only where a sparse A selects it."""
        a = _strips(self.a.values)[:, start:stop]
        b = _strips(self.b.values)[:, start:stop]
        for place, down, across in tiles:
            right = np.where(self.a.selected(down, start, stop)[..., None], b[across], 0).astype(np.float64)
            left, c = (x[:, None].astype(np.float64, "C") for x in (a[down].T, self.sums[place]))
            any_products(self.rules, left, right, c, np.empty(1, WORKSPACE))
            self.sums[place] = c[:, 0]

    def _promote(self, level: int, part: slice, block: int) -> None:
        sums, totals = self.levels[level : level + 2]
        if self.recipe.promotion:
            _, down, across = self.tiles[part].T
            scales = self.scales[0][down, :, None, block], self.scales[1][across, None, :, block]
            inputs = {"total": totals[part], "sum": sums[part]} | dict(zip(BLOCK_SCALES, scales, strict=True))
            totals[part] = evaluate(self.recipe.promotion, inputs).view(totals.dtype)
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                totals[part] += sums[part].astype(totals.dtype, copy=False)
        sums[part] = 0


def _in_strips(scales: np.ndarray) -> np.ndarray:
    """From [batch, m or n, block] to [strip, WIDTH, block]."""
    return np.pad(scales, [(0, 0), (0, -scales.shape[1] % WIDTH), (0, 0)]).reshape(-1, WIDTH, scales.shape[2])


def _strips(panel: np.ndarray) -> np.ndarray:
    return panel.reshape(-1, *panel.shape[2:])
