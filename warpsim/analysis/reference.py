"""How far D is from the same product worked out in higher precision."""

import math
from collections.abc import Iterator, Mapping
from importlib import import_module
from itertools import product
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from warpsim.isa.formats import F64, Format
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.scenario.broadcasts import part_of
from warpsim.scenario.groups import Groups
from warpsim.scenario.scales import BLOCK
from warpsim.scenario.schema import Scenario
from warpsim.scenario.weights import WEIGHT_VECTORS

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
    """activation(alpha * (scale_a * a) @ (scale_b * b + zero_b) + bias + beta * c), each with a leading batch axis."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    alpha: float
    beta: float
    activation: str = "identity"
    broadcasts: Mapping[str, np.ndarray] = MappingProxyType({})
    """The bias and the scales that it has. One that the batch shares has a leading axis of 1."""
    block: int = BLOCK
    """How many consecutive k share a scale, where scales come in blocks."""
    groups: Groups | None = None
    """Of A's rows. B's leading axis then runs over them."""

    def with_layout_of(self, scenario: Scenario) -> "Operands":
        given, scales = scenario.quantization, scenario.scales
        block = given.group_size if given else scales.depth if scales and scales.in_blocks else BLOCK
        return self._replace(block=block, groups=scenario.row_groups)

    def products(self) -> list[tuple[int, slice, np.ndarray]]:
        """For each matrix or group: its batch, its rows of A and D, and its B."""
        if self.groups:
            return [(0, rows, b) for rows, b in zip(self.groups.slices, self.b, strict=True) if rows.start < rows.stop]
        return [(batch, slice(0, self.a.shape[1]), b) for batch, b in enumerate(self.b)]

    def broadcast(self, name: str, batch: int, rows: slice, columns: slice) -> np.ndarray:
        """A bias, scale or zero, over these rows and columns of its operand. An absent scale is 1, and the rest 0."""
        if name not in self.broadcasts:
            return np.array(name.startswith("scale"), np.float32)
        array = self.broadcasts[name]
        _, m, n = {"scale_a": self.a, "bias": self.c}.get(name, self.b).shape
        return part_of(array[batch % len(array)], (m, n), rows, columns, self.block)

    def scaled_b(self, b: np.ndarray, batch: int, columns: slice, precise: type) -> np.ndarray:
        """`b` is these columns of one B. It gets their scales and zeros."""
        scales, zeros = (self.broadcast(name, batch, slice(None), columns) for name in WEIGHT_VECTORS)
        return b.astype(precise) * scales.astype(precise) + zeros.astype(precise)


def activated(x: np.ndarray, activation: str) -> np.ndarray:
    """In the precision of `x`."""
    match activation:
        case "relu":
            return np.maximum(x, 0)
        case "gelu":
            return x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2
        case "gelu_tanh":
            return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        case "silu":
            return x / (1 + np.exp(-x))
    return x


def reference_tiles(
    operands: Operands, precise: type, step: int = 1
) -> Iterator[tuple[tuple[int, slice, slice], np.ndarray]]:
    """The reference piece by piece, with each piece's index into D. It takes every `step`-th row."""
    a, c, alpha, beta = operands.a, operands.c, operands.alpha, operands.beta
    k, n = operands.b.shape[1:]
    side = min(max(1, CHUNK_ELEMENTS // k), LONGEST_SIDE)
    for (batch, own, b), column in product(operands.products(), range(ceil_div(n, side))):
        columns = slice(column * side, (column + 1) * side)
        right = operands.scaled_b(b[:, columns], batch, columns, precise)
        for row in range(round_up(own.start, step), own.stop, side * step):
            rows = slice(row, min(row + side * step, own.stop), step)
            scales = operands.broadcast("scale_a", batch, rows, slice(None)).astype(np.float64)
            left = a[batch, rows].astype(precise) * scales
            tile = alpha * (left @ right) + operands.broadcast("bias", batch, rows, columns).astype(precise)
            tile = tile + beta * c[batch, rows, columns].astype(precise) if beta else tile
            yield (batch, rows, columns), activated(tile, operands.activation)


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
        error_norm = error_norm + difference @ difference
        norm = norm + exact @ exact
    relative = float(np.sqrt(error_norm / norm)) if norm else 0.0 if not error_norm else np.inf
    return OutputError(precise.__name__, len(range(0, d.shape[1], step)), worst, relative, not_finite, out_of_range)


def value_range(dtype: np.dtype) -> tuple[float, float]:
    """The lowest and the highest finite value."""
    library = np if hasattr(np, dtype.name) else import_module("ml_dtypes")  # which is slow to import
    info = (library.iinfo if dtype.kind in "iu" else library.finfo)(dtype)
    return float(info.min), float(info.max)
