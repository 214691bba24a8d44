"""One matrix instruction on stacks of matrices, with no registers in between."""

import numpy as np

from warpsim.execute.matrix.routines import any_products
from warpsim.isa.atoms import Atom
from warpsim.isa.formats import F64, TF32, Format, to_tf32
from warpsim.isa.summation import Summation
from warpsim.isa.sums import SUMMATION, WORKSPACE

CHUNK_ELEMENTS = 1 << 20


def execute(
    atom: Atom, rule: Summation, a: np.ndarray, b: np.ndarray, c: np.ndarray, e: np.ndarray | None = None
) -> np.ndarray:
    """D, for operands in the atom's types that have the same leading axes, one at least. `e` is A's metadata."""
    d = np.empty(c.shape, atom.d.dtype)
    stack = d.reshape(-1, *c.shape[-2:])
    rules = np.array([rule], SUMMATION)
    work = np.empty(1, WORKSPACE)
    m, n, k = atom.shape
    copies_of_b = atom.shape.m if atom.sparsity else 1
    step = max(1, CHUNK_ELEMENTS // (m * n + k * (m + n * copies_of_b)))
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(stack), step):
            index = np.unravel_index(np.arange(start, min(start + step, len(stack))), c.shape[:-2])
            left = _widened(a[index], atom.a)
            right = _widened(b[index], atom.b)
            sums = _widened(c[index], atom.c)
            if atom.sparsity and e is not None:  # each row is a product of its own, with the rows of B that it selects
                selected = right[np.arange(len(right))[:, None, None], atom.sparsity.columns(e[index])]
                left = left.reshape(-1, 1, atom.depth)
                right = selected.reshape(-1, atom.depth, n)
            any_products(rules, left, right, sums.reshape(len(left), -1, n), work)
            stack[start : start + step] = _narrowed(sums, atom.d)
    return d


def _widened(values: np.ndarray, element: Format) -> np.ndarray:
    if element == TF32:
        values = to_tf32(element.to_bits(values), "truncate").view(element.dtype)
    return values.astype(np.float64, order="C")


def _narrowed(values: np.ndarray, element: Format) -> np.ndarray:
    result = values.astype(element.dtype)
    if element.is_float and element != F64:
        element.to_bits(result)[np.isnan(values)] = (1 << (element.bits - 1)) - 1  # the GPU's one NaN
    return result
