"""D's error against a higher-precision product: how large it is, how it is spread, and where it lies."""

from dataclasses import dataclass

import numpy as np

from warpsim.analysis.reference import EXTENDED_MACS, Operands, reference_tiles
from warpsim.isa.formats import F64, Format
from warpsim.layout.gemm import ceil_div

REFERENCE_MACS = 1 << 34
MAP_SIDE = 256
ULP_EDGES = np.array([0, *2.0 ** np.arange(-1, 24), np.inf])
RELATIVE_EDGES = np.array([0, *10.0 ** np.arange(-18, 1, 0.5), np.inf])

Index = tuple[int, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Errors:
    """An ULP is the spacing of D's type at the reference's value. Elements that are not finite are left out."""

    reference: str
    """The type of the product that D is compared with."""
    shape: Index
    row_step: int
    """A large product is checked on only one row in this many."""
    count: int
    not_finite: int
    max_ulps: float
    worst: Index
    """The index into D of the element with `max_ulps`."""
    relative: float
    """The norm of the error, over the norm of the reference."""
    toward_zero: float
    """The fraction of the inexact elements that are too small in magnitude."""
    ulp_counts: np.ndarray
    """Bin i holds errors above ULP_EDGES[i], up to and with the next edge. Bin 0 has the exact ones too."""
    relative_counts: np.ndarray
    """The same for RELATIVE_EDGES, of the inexact elements alone."""
    map: np.ndarray
    """The relative error of each patch of D, over all of a batch."""

    @property
    def correctly_rounded(self) -> float:
        """The fraction within half an ULP."""
        return float(self.ulp_counts[0] / max(self.count, 1))


def ulp(values: np.ndarray | float, element: Format) -> np.ndarray:
    """The distance from each value to the next of the format's, away from zero."""
    if not element.is_float:
        return np.ones_like(values)
    least = 2 - (1 << (element.exponent_bits - 1))
    exponents = np.where(values == 0, least, np.maximum(np.frexp(values)[1] - 1, least))
    return np.ldexp(np.ones_like(values), exponents - element.fraction_bits)


@np.errstate(all="ignore")
def measure_errors(operands: Operands, d: np.ndarray, output: Format) -> Errors:
    precise, budget = (np.longdouble, EXTENDED_MACS) if output == F64 else (np.float64, REFERENCE_MACS)
    batched: np.ndarray = d.reshape(operands.c.shape)
    step = min(ceil_div(d.size * operands.a.shape[2], budget), batched.shape[1])
    tally = _Tally(ceil_div(batched.shape[1], step), batched.shape[2])
    for (batch, rows, columns), exact in reference_tiles(operands, precise, step):
        error = batched[batch, rows, columns].astype(precise) - exact
        tally.add((batch, rows.start // step, columns.start), error, exact, abs(error) / ulp(exact, output))
    batch, row, column = tally.worst
    count = int(tally.ulp_counts.sum())
    error_norm, norm = tally.squares.sum(axis=(1, 2))
    return Errors(
        reference=precise.__name__,
        shape=d.shape,
        row_step=step,
        count=count,
        not_finite=batched[:, ::step].size - count,
        max_ulps=tally.max_ulps,
        worst=(batch, row * step, column)[-d.ndim :],
        relative=float(np.sqrt(error_norm / norm)) if error_norm else 0.0,
        toward_zero=tally.too_small / max(tally.inexact, 1),
        ulp_counts=tally.ulp_counts,
        relative_counts=tally.relative_counts,
        map=np.sqrt(np.where(tally.squares[0], tally.squares[0] / tally.squares[1], 0)),
    )


class _Tally:
    """Sums over the pieces of the rows that are checked."""

    def __init__(self, rows: int, columns: int) -> None:
        self.patch = ceil_div(rows, MAP_SIDE), ceil_div(columns, MAP_SIDE)
        self.squares = np.zeros((2, ceil_div(rows, self.patch[0]), ceil_div(columns, self.patch[1])))
        """Of the error and of the reference, for each patch."""
        self.ulp_counts = np.zeros(len(ULP_EDGES) - 1, int)
        self.relative_counts = np.zeros(len(RELATIVE_EDGES) - 1, int)
        self.max_ulps = 0.0
        self.worst = 0, 0, 0
        self.inexact = 0
        self.too_small = 0

    def add(self, corner: tuple[int, int, int], error: np.ndarray, exact: np.ndarray, ulps: np.ndarray) -> None:
        finite = np.isfinite(error)
        error, exact, ulps = (np.where(finite, part, 0).astype(np.float64) for part in (error, exact, ulps))
        self.ulp_counts += _histogram(ulps[finite], ULP_EDGES)
        self.relative_counts += _histogram(abs(error / exact)[error != 0], RELATIVE_EDGES)
        self.inexact += int(np.count_nonzero(error))
        self.too_small += int(np.count_nonzero(error * np.sign(exact) < 0))
        rows, columns = (np.arange(side) + first for side, first in zip(error.shape, corner[1:], strict=True))
        if ulps.max() > self.max_ulps:
            row, column = np.unravel_index(ulps.argmax(), ulps.shape)
            self.max_ulps = float(ulps.max())
            self.worst = corner[0], int(rows[row]), int(columns[column])
        patches = (rows[:, None] // self.patch[0] * self.squares.shape[2] + columns // self.patch[1]).ravel()
        for squares, part in zip(self.squares, (error, exact), strict=True):
            sums = np.bincount(patches - patches[0], part.ravel() ** 2)
            squares.reshape(-1)[patches[0] : patches[0] + len(sums)] += sums


def _histogram(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(edges[1:], values), minlength=len(edges) - 1)
