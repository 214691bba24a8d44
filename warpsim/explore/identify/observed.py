"""The operands and the output that a user brings, as stacks of matrices, and the part of them that is checked."""

import math
import os
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.files import as_path
from warpsim.isa.formats import Format
from warpsim.scenario.arrays import as_array, leading_axes, native_dtype, read_array
from warpsim.scenario.schema import Epilogue

CLOSE = 0.2
"""The relative error within which an output is a product's, however coarsely it was rounded."""
GLANCE = 16  # rows and columns


@dataclass(frozen=True)
class Observed:
    """`a` is (batch, m, k), `b` is (batch, k, n), and `c` and `d` are (batch, m, n)."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    epilogue: Epilogue

    @property
    def problem(self) -> dict[str, int]:
        batch, m, n = self.d.shape
        return {"m": m, "n": n, "k": self.a.shape[2]} | ({"batch": batch} if batch > 1 else {})

    @property
    def macs(self) -> int:
        return self.d.size * self.a.shape[2]

    def within(self, macs: float) -> "Observed":
        """Evenly spaced matrices, rows and columns, from the first to the last, of at most so many multiply-adds."""
        counts = list(self.d.shape)
        while math.prod(counts) * self.a.shape[2] > macs and max(counts) > 1:
            axis = 0 if counts[0] > 2 else int(np.argmax(counts))
            counts[axis] = (counts[axis] + 1) // 2
        if tuple(counts) == self.d.shape:
            return self
        spaced = (np.linspace(0, side - 1, count).astype(int) for side, count in zip(self.d.shape, counts, strict=True))
        batches, rows, columns = np.ix_(*spaced)
        a = self.a[batches[:, 0], rows[:, :, 0]]
        b = self.b.mT[batches[:, 0], columns[:, 0]].mT
        return replace(self, a=a, b=b, c=self.c[batches, rows, columns], d=self.d[batches, rows, columns])

    @np.errstate(all="ignore")
    def is_a_product(self) -> bool:
        """Whether D is near alpha * A @ B + beta * C at all. Infinities and NaNs have no say."""
        part = self.within(GLANCE**2 * self.a.shape[2])
        a, b, c, d = (matrix.astype(np.float64) for matrix in (part.a, part.b, part.c, part.d))
        exact = self.epilogue.alpha * a @ b + self.epilogue.beta * c
        finite = np.isfinite(exact - d)
        return bool(np.linalg.norm((exact - d)[finite]) <= CLOSE * np.linalg.norm(exact[finite]))


def read_observed(
    given: dict[str, Any], alpha: float, beta: float | None, declared: Format | None, notes: list[str]
) -> Observed:
    """`given` has a, b, c and d. Where D is the product only of a transposed operand, that one is transposed."""
    a, b, d = (_read(given[name], name, declared) for name in "abd")
    if beta and given["c"] is None:
        raise WarpsimError(f"beta is {beta}, and there is no c for it to scale: give c")
    c = np.zeros((1, 1), d.dtype) if given["c"] is None or beta == 0 else _read(given["c"], "c", None)
    beta = float(given["c"] is not None) if beta is None else beta
    readings = {}
    for flip_a, flip_b in product((False, True), repeat=2):
        left, right = (x.mT if flip and x.ndim > 1 else x for x, flip in ((a, flip_a), (b, flip_b)))
        if d.shape == _product_shape(left, right):
            transposed = " and ".join(name for name, flip in (("A", flip_a), ("B", flip_b)) if flip)
            readings[transposed] = _stacked(left, right, c, d, alpha, beta)
    if not readings:
        raise WarpsimError(
            f"a has shape {a.shape}, b has {b.shape} and d has {d.shape}, so d is not their product: a is (m, k), "
            "b is (k, n) and d is (m, n). For a corner of d, give only its rows of a and its columns of b"
        )
    flipped = next((names for names, observed in readings.items() if observed.is_a_product()), None)
    if flipped is None:
        notes.append("D is far from the product, which no rounding explains. Check the operands, alpha, beta and C.")
        flipped = next(iter(readings))
    if flipped:
        notes.append(f"D is the product with {flipped} transposed: pass the same to `run`.")
    if max(a.ndim, b.ndim) > 3 or (a.ndim != b.ndim) or a.ndim == 1:
        observed = readings[flipped]
        a_shape, b_shape = (x.shape[len(x) == 1 :] for x in (observed.a, observed.b))
        notes.append(f"The scenario takes A with the shape {a_shape}, and B with {b_shape}.")
    return readings[flipped]


def _read(value: Any, name: str, declared: Format | None) -> np.ndarray:
    is_path = isinstance(value, str | os.PathLike)
    array = read_array(as_path(value), name, declared) if is_path else as_array(value, name)
    if not array.size or (name in "ab" and not array.ndim):
        raise WarpsimError(f"{name} should be a matrix, with no side of 0, not of shape {array.shape}")
    return array.astype(native_dtype(array), copy=False)


def _product_shape(a: np.ndarray, b: np.ndarray) -> tuple[int, ...] | None:
    """As in NumPy, leading axes broadcast, and a vector is a row on the left and a column on the right."""
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        return None
    return *leading_axes(a=a, b=b), *a.shape[-2:-1], *b.shape[1:][-1:]


def _stacked(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, alpha: float, beta: float) -> Observed:
    """With one B, all of A's leading axes are rows, as in a linear layer."""
    is_bias = c.ndim == 1 and b.ndim > 1 and c.shape == d.shape[-1:]
    try:
        c = np.broadcast_to(c if beta else c[0, 0], d.shape)
    except ValueError:
        raise WarpsimError(f"c has shape {c.shape}: it should have d's, {d.shape}, or as a bias one row's") from None
    a = np.atleast_2d(a)
    b = b[:, None] if b.ndim == 1 else b
    if b.ndim == 2:
        a = a.reshape(-1, a.shape[-1])
    leading = leading_axes(a=a, b=b)
    a, b = (np.broadcast_to(x, (*leading, *x.shape[-2:])).reshape(-1, *x.shape[-2:]) for x in (a, b))
    shape = len(a), a.shape[1], b.shape[2]
    return Observed(a, b, c.reshape(shape), d.reshape(shape), Epilogue(alpha=alpha, beta=beta, bias=is_bias))
