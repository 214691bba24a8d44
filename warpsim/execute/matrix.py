"""The whole-matrix path: the bits that a kernel's recipe gives, without running its program.

D is cut into tiles, which are computed on all cores. Each takes the quickest routine that is exact for its operands.
"""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np

from warpsim.execute.fused_f32 import SCRATCH, accumulate_f32, find_exponents, suits
from warpsim.execute.matrix_epilogue import OUTPUT_OP, combine
from warpsim.execute.matrix_routines import accumulate_any, accumulate_fma, widen
from warpsim.isa.formats import Format
from warpsim.isa.summation import COLUMNS, SUMMATION, WORKSPACE, Method, Summation
from warpsim.program.recipe import PADDING, Pass, Recipe
from warpsim.progress import progress

ROWS = 64
PANEL_ELEMENTS = 1 << 24  # of A or of B, unpacked at one time


class Panel(NamedTuple):
    """Some rows of A or some columns of B, as floats, with k in the order of the instructions."""

    values: np.ndarray
    exponents: np.ndarray | None
    """Present if the values suit the fast fused sum."""


def multiply(recipe: Recipe, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """D for operands of shape (batch, m, k), (batch, k, n) and (batch, m, n)."""
    d = np.empty(c.shape, recipe.output.dtype)
    (batches, m, k), n = a.shape, c.shape[2]
    side = max(1, PANEL_ELEMENTS // (k * COLUMNS)) * COLUMNS
    regions = list(product(range(batches), _slices(m, side), _slices(n, side), range(len(recipe.passes))))
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count())
    try:
        with progress("Multiplying") as report:
            for number, (batch, rows, columns, index) in enumerate(regions):
                source, target = (d if index else c)[batch, rows, columns], d[batch, rows, columns]
                tiles = _Region(recipe, recipe.passes[index], source, target).start(
                    pool, a[batch, rows], b[batch, :, columns]
                )
                for done, tile in enumerate(tiles, start=1):
                    tile.result()
                    report((number + done / len(tiles)) / len(regions))
    finally:
        pool.shutdown(cancel_futures=True)
    return d


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


class _Region:
    """One pass over a rectangle of D."""

    def __init__(self, recipe: Recipe, one_pass: Pass, source: np.ndarray, target: np.ndarray) -> None:
        self.recipe, self.k, self.source, self.target = recipe, one_pass.k, source, target
        self.rule = recipe.summation
        self.rules = np.array([recipe.summation], SUMMATION)
        self.output_op = np.array([tuple(np.array(one_pass.epilogue, np.uint64).view(np.int64))], OUTPUT_OP)

    def start(self, pool: ThreadPoolExecutor, a: np.ndarray, b: np.ndarray) -> list[Future]:
        rows, columns = _slices(len(a), ROWS), _slices(b.shape[1], COLUMNS)
        a_panels = pool.map(lambda part: self._panel(a[part], self.recipe.a, axis=1), rows)
        b_panels = list(pool.map(lambda part: self._panel(b[:, part], self.recipe.b, axis=0), columns))
        pairs = product(zip(columns, b_panels, strict=True), zip(rows, a_panels, strict=True))
        return [pool.submit(self._tile, left, right, (down, across)) for (across, right), (down, left) in pairs]

    def _panel(self, operand: np.ndarray, element: Format, axis: int) -> Panel:
        """`axis` is that of k. A panel of B is padded to the full width."""
        bits = np.take(element.to_bits(operand), self.k, axis)
        bits.swapaxes(0, axis)[self.k == PADDING] = 0
        if axis == 0:
            bits = np.pad(bits, ((0, 0), (0, COLUMNS - bits.shape[1])))
        values = widen(np.ascontiguousarray(bits), element)
        if not suits(self.rule):
            return Panel(values, None)
        exponents = np.empty(values.shape, np.int16)
        return Panel(
            values, exponents if find_exponents(values.ravel(), int(element.type), exponents.ravel()) else None
        )

    def _tile(self, a: Panel, b: Panel, place: tuple[slice, slice]) -> None:
        target = self.target[place]
        accumulators = np.ascontiguousarray(self._accumulate(a, b)[:, : target.shape[1]], np.float64)
        bits = self.recipe.output.to_bits(self.source[place]).astype(np.uint64, order="C")
        combine(self.output_op, accumulators.ravel(), bits.view(np.int64).ravel())
        self.recipe.output.to_bits(target)[...] = bits

    def _accumulate(self, a: Panel, b: Panel) -> np.ndarray:
        c = np.zeros((len(a.values), COLUMNS), a.values.dtype)
        if a.exponents is not None and b.exponents is not None:
            accumulate_f32(self.rules, a.values, a.exponents, b.values, b.exponents, c, np.empty(1, SCRATCH))
            return c
        if self.rule.method == Method.FMA_CHAIN:
            accumulate_fma(a.values, b.values, c)
            if not np.isnan(c).any():  # the host passes NaNs on in its own way
                return c
        with np.errstate(invalid="ignore"):
            left, right, c = a.values.astype(np.float64), b.values.astype(np.float64), np.zeros(c.shape)
        if _cannot_overflow(self.rule, left, right):
            return left @ right
        accumulate_any(self.rules, left, right, c, np.empty(1, WORKSPACE))
        return c


def _cannot_overflow(rule: Summation, a: np.ndarray, b: np.ndarray) -> bool:
    """Whether these are integers whose every partial sum fits, so that any order of adding gives the same."""
    return rule.method in (Method.WRAPPING, Method.SATURATING) and len(b) * abs(a).max() * abs(b).max() < 2**31
