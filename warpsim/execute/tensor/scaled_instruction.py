"""One block-scaled instruction on stacks of matrices, with no registers or tensor memory in between."""

import numpy as np

from warpsim.execute.tensor.products import PRODUCT, add_products, set_b
from warpsim.isa.atoms import Atom, Scaling
from warpsim.isa.bits import F32_NAN
from warpsim.isa.summation import Summation
from warpsim.isa.sums import SUMMATION
from warpsim.isa.tcgen05 import LANES
from warpsim.jit import entry

CHUNK_ELEMENTS = 1 << 20


def execute_scaled(atom: Atom, rule: Summation, e: np.ndarray | None = None, **operands: np.ndarray) -> np.ndarray:
    """D, for a, b, c, scale_a and scale_b in the atom's types, with the same leading axes, one at least."""
    assert atom.scaling
    m, n, k = atom.shape
    d = np.empty(operands["c"].shape, np.float32)
    stack = d.reshape(-1, m, n)
    step = max(1, CHUNK_ELEMENTS // (m * n + k * (m + n)))
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(stack), step):
            index = np.unravel_index(np.arange(start, min(start + step, len(stack))), d.shape[:-2])
            x = {name: operand[index].astype(np.float64, order="C") for name, operand in operands.items()}
            selected = atom.sparsity.columns(e[index]) if atom.sparsity and e is not None else None
            add_scaled(rule, atom.scaling, x["a"], x["b"], x["scale_a"], x["scale_b"], x["c"], selected)
            stack[start : start + step] = x["c"]
    d.view(np.uint32)[np.isnan(d)] = F32_NAN
    return d


def add_scaled(
    rule: Summation,
    scaling: Scaling,
    a: np.ndarray,
    b: np.ndarray,
    a_scales: np.ndarray,
    b_scales: np.ndarray,
    c: np.ndarray,
    selected: np.ndarray | None = None,
) -> None:
    """Adds one instruction's products to `c`. All are stacks of float64 matrices. A sparse A has its k `selected`."""
    _, m, depth = a.shape
    _, k, n = b.shape
    product = np.zeros(1, PRODUCT)
    figures = {"m": min(m, LANES), "n": n, "k": k, "depth": depth, "scales": scaling.per_row}
    for name, value in (figures | {"a_type": rule.a, "b_type": rule.b, "scale_type": scaling.format.type}).items():
        product[name] = value
    selected = np.broadcast_to(np.arange(k) if selected is None else selected, a.shape).astype(np.uint8, order="C")
    _multiply_each(np.array([rule], SUMMATION), product, a, selected, b, abs(a_scales), abs(b_scales), c)


@entry
def _multiply_each(
    rules: np.ndarray,
    products: np.ndarray,
    a: np.ndarray,
    selected: np.ndarray,
    b: np.ndarray,
    a_scales: np.ndarray,
    b_scales: np.ndarray,
    c: np.ndarray,
) -> None:
    """The rows of a pair's instruction are taken a block at a time."""
    product = products[0]
    for index in range(len(c)):
        for first in range(0, c.shape[1], product.m):
            for column in range(product.n):
                for k in range(product.k):
                    set_b(product, k, column, b[index, k, column])
                for scale in range(product.scales):
                    product.b_scales[scale, column] = b_scales[index, scale, column]
            for row in range(product.m):
                for k in range(product.depth):
                    product.a[row, k] = a[index, first + row, k]
                    product.selected[row, k] = selected[index, first + row, k]
                for scale in range(product.scales):
                    product.a_scales[scale, row] = a_scales[index, first + row, scale]
                for column in range(product.n):
                    product.sums[row, column] = c[index, first + row, column]
            add_products(rules[0], product)
            for row in range(product.m):
                for column in range(product.n):
                    c[index, first + row, column] = product.sums[row, column]
