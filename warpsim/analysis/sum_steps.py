"""One element of D, worked out a rounding at a time, with what each one dropped."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from warpsim.analysis.numerics import Index, ulp
from warpsim.analysis.reference import Operands
from warpsim.errors import WarpsimError
from warpsim.execute.matrix_epilogue import finish
from warpsim.execute.matrix_operands import fill_strips
from warpsim.execute.matrix_routines import any_products
from warpsim.execute.vectors import WIDTH
from warpsim.isa.formats import Format
from warpsim.isa.summation import SUMMATION, WORKSPACE, Summation
from warpsim.kernels.gemm import GemmKernel
from warpsim.program.recipe import PADDING, Recipe

MAX_DEPTH = 1 << 18
SUM, PROMOTION, EPILOGUE = "sum", "promotion", "epilogue"


class Step(NamedTuple):
    kind: str
    """A "sum" of products into the accumulator, its "promotion" into a separate total, or the "epilogue"."""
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
    """alpha * a @ b + beta * c, with no rounding until the end."""
    steps: list[Step]
    _rule: Summation
    _output: Format
    _terms: np.ndarray
    """The row of A, the column of B, C, alpha and beta."""


@np.errstate(all="ignore")
def sum_steps(kernel: GemmKernel, operands: Operands, index: Index) -> SumSteps:
    if kernel.gemm.shape.k > MAX_DEPTH:
        raise WarpsimError(f"a sum of {kernel.gemm.shape.k} products is past the limit of {MAX_DEPTH} for its steps")
    batch, row, column = (0, *index)[-3:]
    given = operands.a[batch, [row]], operands.b[batch][:, [column]], operands.c[batch, row, column].reshape(1, 1)
    a, b, c = kernel.gemm.kernels_view(*given)
    recipe, d, steps = kernel.recipe, np.zeros((1, 1, 1), kernel.recipe.output.dtype), list[Step]()
    for number in range(len(recipe.passes)):
        steps += _pass_steps(kernel, number, a, b)
        last, source = steps[-1], _exact(d.item()) if number else _scaled(operands.beta, c.item())
        finish(recipe, number, c, d, (slice(None),) * 3, np.full(d.shape, last.value))
        exact = _scaled(operands.alpha, last.value) + source
        first_k = next(step.first_k for step in steps if step.slice == number)
        steps.append(_rounded(last._replace(kind=EPILOGUE, first_k=first_k), float(d.item()), exact, recipe.output))
    left, right, addend = (part.astype(np.float64).ravel() for part in given)
    exact = _scaled(operands.alpha, _dot(left, right)) + _scaled(operands.beta, addend[0])
    terms = np.concatenate([left, right, addend * bool(operands.beta), [operands.alpha, operands.beta]])
    return SumSteps(index, steps[-1].value, _nearest(exact), steps, recipe.summation, recipe.output, terms)


def _pass_steps(kernel: GemmKernel, number: int, a: np.ndarray, b: np.ndarray) -> Iterator[Step]:
    recipe, accumulator = kernel.recipe, kernel.gemm.accumulator
    rule, k, period = recipe.summation, recipe.passes[number].k, recipe.promotion_depth
    left, right = _values(recipe, a.mT, recipe.a, k), _values(recipe, b, recipe.b, k)
    rules, work, running, total = np.array([rule], SUMMATION), np.empty(1, WORKSPACE), np.zeros((1, 1, 1)), 0.0
    depth, last_k = (kernel.scenario.kernel.instruction or (rule.products,))[-1], -1
    for start in range(0, len(k), rule.products):
        part = slice(start, start + rule.products)
        exact = _exact(running.item()) + _dot(left[part], right[part])
        any_products(rules, left[part].reshape(1, 1, -1), right[part].reshape(1, -1, 1), running, work)
        taken = k[part][k[part] != PADDING]
        last_k = int(taken.max(initial=last_k))
        step = Step(SUM, number, start // depth, int(taken.min(initial=last_k)), last_k, 0, 0, 0)
        yield _rounded(step, running.item(), exact, accumulator)
        if period and (part.stop % period == 0 or part.stop == len(k)):
            exact = _exact(total) + _exact(running.item())
            total = float(accumulator.dtype.type(total) + accumulator.dtype.type(running.item()))
            running[...] = 0
            first_k = int(k[start // period * period])
            yield _rounded(step._replace(kind=PROMOTION, first_k=first_k), total, exact, accumulator)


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
