"""Narrow weights, as the tensor core gets them."""

from itertools import product

import numpy as np

from warpsim.execute.matrix.formulas import evaluate
from warpsim.execute.matrix.sums import slices
from warpsim.program.recipe import Broadcasts, Recipe

ELEMENTS_AT_ONCE = 1 << 20


def dequantized(recipe: Recipe, a: np.ndarray, broadcasts: Broadcasts) -> np.ndarray:
    """The kernel's A, of shape (batch, m, k). Ordinary operands stay as they are."""
    if not recipe.dequantization:
        return a
    formula, group_size = recipe.dequantization
    batches, m, k = a.shape
    wide, groups = np.empty(a.shape, recipe.a.dtype), np.arange(k) // group_size
    for part in product(range(batches), slices(m, max(1, ELEMENTS_AT_ONCE // k))):
        wide[part] = a[part].astype(np.float32)
        if formula:
            vectors = {name: broadcasts[name][*part, 0][:, groups] for name in formula.inputs if name != "weight"}
            recipe.a.to_bits(wide)[part] = evaluate(formula, {"weight": wide[part], **vectors})
    return wide
