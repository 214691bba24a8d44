"""How far D is from the same product worked out in higher precision."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from warpsim.isa.formats import F64, Format
from warpsim.layout.gemm import ceil_div

CHUNK_ELEMENTS = 1 << 22
LONGEST_SIDE = 2048  # of one piece of the reference
EXTENDED_MACS = 1 << 27  # longdouble has no BLAS, so a large f64 product is checked on a sample of its rows


class OutputError(NamedTuple):
    reference: str
    """The type of the product that D is compared with."""
    rows: int
    """How many of each matrix's rows were compared, evenly spaced."""
    max_absolute: float
    relative: float
    """The norm of the difference, over the norm of the reference."""
    not_finite: int
    """Elements that are infinite or NaN in either. They are left out of the other figures."""
    out_of_range: int
    """Elements whose exact value is beyond what D's type holds."""


class Operands(NamedTuple):
    """alpha * a @ b + beta * c, each with a leading batch axis."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    alpha: float
    beta: float
    relu: bool = False


def reference_tiles(
    operands: Operands, precise: type, step: int = 1
) -> Iterator[tuple[tuple[int, slice, slice], np.ndarray]]:
    """The reference piece by piece, with each piece's index into D. It takes every `step`-th row."""
    a, b, c, alpha, beta, relu = operands
    (batches, m, k), n = a.shape, b.shape[2]
    side = min(max(1, CHUNK_ELEMENTS // k), LONGEST_SIDE)
    for batch, column in np.ndindex(batches, ceil_div(n, side)):
        columns = slice(column * side, (column + 1) * side)
        right: np.ndarray = b[batch, :, columns].astype(precise)
        for row in range(0, m, side * step):
            rows = slice(row, row + side * step, step)
            tile = alpha * (a[batch, rows].astype(precise) @ right)
            tile = tile + beta * c[batch, rows, columns].astype(precise) if beta else tile
            yield (batch, rows, columns), np.maximum(tile, 0) if relu else tile


@np.errstate(all="ignore")
def measure_error(operands: Operands, d: np.ndarray, operand_format: Format) -> OutputError:
    precise = np.longdouble if operand_format == F64 else np.float64
    step = ceil_div(d.size * operands.a.shape[2], EXTENDED_MACS) if operand_format == F64 else 1
    worst, error_norm, norm, not_finite, out_of_range = 0.0, 0.0, 0.0, 0, 0
    lowest, highest = value_range(d.dtype)
    for index, exact in reference_tiles(operands, precise, step):
        out_of_range += int(np.count_nonzero(np.isfinite(exact) & ((exact < lowest) | (exact > highest))))
        difference = d[index].astype(precise) - exact
        finite = np.isfinite(difference)
        difference, exact = difference[finite], exact[finite]
        not_finite += finite.size - len(difference)
        worst = max(worst, float(abs(difference).max(initial=0)))
        error_norm, norm = error_norm + difference @ difference, norm + exact @ exact
    relative = float(np.sqrt(error_norm / norm)) if norm else 0.0 if not error_norm else np.inf
    return OutputError(precise.__name__, len(range(0, d.shape[1], step)), worst, relative, not_finite, out_of_range)


def value_range(dtype: np.dtype) -> tuple[float, float]:
    """The lowest and the highest finite value."""
    import ml_dtypes

    info = (ml_dtypes.iinfo if dtype.kind in "iu" else ml_dtypes.finfo)(dtype)
    return float(info.min), float(info.max)
