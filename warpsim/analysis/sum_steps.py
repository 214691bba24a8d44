"""One element of D, worked out a rounding at a time, with what each one dropped."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from warpsim.analysis.numerics import Index, ulp
from warpsim.analysis.reference import Operands, activated
from warpsim.errors import WarpsimError
from warpsim.execute.matrix.epilogue import finish
from warpsim.execute.matrix.formulas import evaluate
from warpsim.execute.matrix.operands import fill_strips
from warpsim.execute.matrix.routines import any_products
from warpsim.execute.matrix.scaled import scaled_step
from warpsim.execute.matrix.split_sums import add_part
from warpsim.execute.matrix.weights import dequantized
from warpsim.isa.formats import Format
from warpsim.isa.summation import Summation
from warpsim.isa.sums import SUMMATION, WORKSPACE
from warpsim.jit.vectors import WIDTH
from warpsim.kernels.buffers import kernels_broadcasts, kernels_view
from warpsim.kernels.gemm import GemmKernel
from warpsim.program.recipe import BLOCK_SCALES, PADDING, Broadcasts, Recipe

MAX_DEPTH = 1 << 18
SUM, PROMOTION, REDUCTION, EPILOGUE = "sum", "promotion", "reduction", "epilogue"


class Step(NamedTuple):
    kind: str
    """A "sum" into the accumulator, its "promotion" or split-K's "reduction" to a total, or the "epilogue"."""
    slice: int
    """Of split-K."""
    instruction: int
    """Counted along the slice. Some GPUs round more than once in an instruction."""
    first_k: int
    last_k: int
    value: float
    """What it leaves: in the accumulator, in the total, or in D."""
    dropped: float
    """The exact result of this step alone, less `value`."""
    ulps: float
    """`dropped`, in units of `value`'s last place."""


@dataclass(frozen=True, repr=False, eq=False)
class SumSteps:
    index: Index
    value: float
    exact: float
    """With no rounding until the end, or until an activation other than ReLU, which is worked out in float64."""
    steps: list[Step]
    _rule: Summation
    _output: Format
    _terms: np.ndarray
    """The row of A, the column of B, C, alpha, beta and the bias, with the scales applied."""


@np.errstate(all="ignore")
def sum_steps(kernel: GemmKernel, operands: Operands, index: Index) -> SumSteps:
    if kernel.gemm.shape.k > MAX_DEPTH:
        raise WarpsimError(f"a sum of {kernel.gemm.shape.k} products is past the limit of {MAX_DEPTH} for its steps")
    batch, row, column = (0, *index)[-3:]
    given = _vectors(kernel.recipe, operands, batch, row, column)
    a, b, c = kernels_view(kernel.gemm, *given)
    place = (column, row) if kernel.gemm.transposed else (row, column)
    everywhere = kernels_broadcasts(kernel.gemm, operands.broadcasts)
    broadcasts = {name: array[batch, *place][None, None, None] for name, array in everywhere.items()}
    a = dequantized(kernel.recipe, a, broadcasts)
    numbers = {name: _exact(float(broadcasts[name].item())) for name in kernel.gemm.broadcasts}
    bias = numbers.pop("bias", Fraction())
    recipe = kernel.recipe
    d = np.zeros((1, 1, 1), kernel.recipe.output.dtype)
    steps = list[Step]()
    parts = _shared_parts(recipe, *place)
    for number, one_pass in enumerate(recipe.passes):
        first = len(steps)
        steps += (
            _reduced_steps(kernel, parts, a, b) if parts else _slice_steps(kernel, number, one_pass.k, a, b, broadcasts)
        )
        last = steps[-1]
        source = _exact(d.item()) if number else _scaled(operands.beta, c.item())
        finish(recipe, number, c, broadcasts, d, (slice(None),) * 3, np.full(d.shape, last.value))
        scaled = math.prod(numbers.values(), start=_exact(last.value))
        exact = _scaled(operands.alpha, scaled) + source
        step = last._replace(first_k=steps[first].first_k)
        exact = _activated(exact + bias, one_pass.epilogue.activation.name.lower())
        steps.append(_rounded(step._replace(kind=EPILOGUE), float(d.item()), exact, recipe.output))
    left, addend = (part.astype(np.float64).ravel() for part in given[::2])
    left *= operands.broadcast("scale_a", batch, slice(row, row + 1), slice(None)).astype(np.float64).ravel()
    right = operands.scaled_b(given[1], batch, slice(column, column + 1), np.float64).ravel()
    exact = _scaled(operands.alpha, _dot(left, right)) + _scaled(operands.beta, addend[0]) + bias
    exact = _activated(exact, operands.activation)
    terms = np.concatenate([left, right, addend * bool(operands.beta), [operands.alpha, operands.beta, float(bias)]])
    return SumSteps(index, steps[-1].value, _nearest(exact), steps, recipe.summation, recipe.output, terms)


def _vectors(recipe: Recipe, operands: Operands, batch: int, row: int, column: int) -> tuple[np.ndarray, ...]:
    """A's row, B's column and C. What a sparse A doesn't select is cleared."""
    own = next(b for number, rows, b in operands.products() if number == batch and rows.start <= row < rows.stop)
    a, b = operands.a[batch, [row]], own[:, [column]]
    if recipe.sparsity:
        b[~recipe.sparsity.selected(a).T] = 0
    return a, b, operands.c[batch, row, column].reshape(1, 1)


def _activated(exact: Fraction | float, activation: str) -> Fraction | float:
    if activation in ("identity", "relu"):
        return max(exact, _exact(0.0)) if activation == "relu" else exact
    return _exact(activated(np.array(_nearest(exact)), activation).item())


def _shared_parts(recipe: Recipe, row: int, column: int) -> list[np.ndarray]:
    """The k of each block that shares the element, if several do."""
    if recipe.split:
        for rows, columns, parts in recipe.split.regions:
            if row in range(row + 1)[rows] and column in range(column + 1)[columns]:
                return parts
    return []


def _reduced_steps(kernel: GemmKernel, parts: list[np.ndarray], a: np.ndarray, b: np.ndarray) -> Iterator[Step]:
    split, accumulator = kernel.recipe.split, kernel.gemm.accumulator
    assert split
    total = np.zeros(1, accumulator.dtype)
    for number, k in enumerate(parts):
        steps = list(_slice_steps(kernel, number, k, a, b, {}))
        exact = _exact(total.item()) + _exact(steps[-1].value)
        stored = np.array([steps[-1].value])
        total = add_part(split, total, stored.astype(split.workspace.dtype).astype(total.dtype), number, len(parts))
        yield from steps
        yield _rounded(steps[-1]._replace(kind=REDUCTION, first_k=steps[0].first_k), total.item(), exact, accumulator)


def _slice_steps(
    kernel: GemmKernel, number: int, k: np.ndarray, a: np.ndarray, b: np.ndarray, broadcasts: Broadcasts
) -> Iterator[Step]:
    recipe, accumulator = kernel.recipe, kernel.gemm.accumulator
    rule, period, lead = recipe.summation, recipe.promotion_depth, recipe.promotion_lead
    left = _values(recipe, a.mT, recipe.a, k)
    right = _values(recipe, b, recipe.b, k)
    rules = np.array([rule], SUMMATION)
    work = np.empty(1, WORKSPACE)
    running = np.zeros((1, 1, 1))
    total = 0.0
    depth = (kernel.scenario.kernel.instruction or (rule.products,))[-1]
    last_k = -1
    blocks = [abs(broadcasts[name].astype(np.float64)).reshape(-1, 1) for name in BLOCK_SCALES if recipe.scaling]
    factors = (blocks[0] * blocks[1]).ravel()[k // kernel.gemm.scale_depth] if blocks else np.ones(len(k))
    for start in range(0, len(k), rule.products):
        part = slice(start, start + rule.products)
        exact = _exact(running.item()) + _dot(left[part] * factors[part], right[part])
        if recipe.scaling:
            running[0] = scaled_step(recipe, start, (left[:, None], right[:, None]), blocks, running[0])
        else:
            any_products(rules, left[part].reshape(1, 1, -1), right[part].reshape(1, -1, 1), running, work)
        taken = k[part][k[part] != PADDING]
        last_k = int(taken.max(initial=last_k))
        step = Step(SUM, number, start // depth, int(taken.min(initial=last_k)), last_k, 0, 0, 0)
        yield _rounded(step, running.item(), exact, accumulator)
        if period and ((part.stop + lead) % period == 0 or part.stop == len(k)):
            scales = {name: broadcasts[name][..., start // period] for name in BLOCK_SCALES if recipe.promotion}
            before, sums = (np.full(1, value, accumulator.dtype) for value in (total, running.item()))
            total, exact = _promoted(recipe, before, sums, scales)
            running[...] = 0
            run = k[max(0, (start + lead) // period * period - lead) : part.stop]
            first_k = int(run[run != PADDING].min(initial=last_k))
            yield _rounded(step._replace(kind=PROMOTION, first_k=first_k), total, exact, accumulator)


def _promoted(
    recipe: Recipe, total: np.ndarray, part: np.ndarray, scales: Broadcasts
) -> tuple[float, Fraction | float]:
    """The new total, as it is rounded and exactly."""
    exact = _exact(total.item()) + math.prod(_exact(factor.item()) for factor in (part, *scales.values()))
    if recipe.promotion:
        return evaluate(recipe.promotion, {"total": total, "sum": part, **scales}).view(total.dtype).item(), exact
    return (total + part).item(), exact


def _values(recipe: Recipe, vector: np.ndarray, element: Format, k: np.ndarray) -> np.ndarray:
    """As the instructions read them."""
    strips = np.empty((1, 1, len(k), WIDTH))
    fill_strips(strips, vector, element, k, recipe.tf32_rounding)
    return strips[0, 0, :, 0].copy()


def _rounded(step: Step, value: float, exact: Fraction | float, element: Format) -> Step:
    dropped = _nearest(exact - _exact(value))
    return step._replace(value=value, dropped=dropped, ulps=float(dropped / ulp(value, element)))


def _exact(value: Fraction | float) -> Fraction | float:
    """Infinities and NaNs stay floats, and make a float of whatever they meet."""
    return value if isinstance(value, Fraction) or not np.isfinite(value) else Fraction(value)


def _scaled(factor: float, value: Fraction | float) -> Fraction | float:
    return Fraction(factor) * _exact(value) if factor else Fraction()


def _dot(left: np.ndarray, right: np.ndarray) -> Fraction | float:
    if not (np.isfinite(left).all() and np.isfinite(right).all()):
        return float(left @ right)
    return sum((Fraction(x) * Fraction(y) for x, y in zip(left.tolist(), right.tolist(), strict=True)), Fraction())


def _nearest(value: Fraction | float) -> float:
    try:
        return float(value)
    except OverflowError:
        return np.inf if value > 0 else -np.inf
