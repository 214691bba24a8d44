"""The whole-matrix path's general routines: widening, and the sums for any operands."""

import functools

import numpy as np

from warpsim.isa.formats import TF32, Format
from warpsim.isa.intrinsics import fma
from warpsim.isa.scalar import TF32_UNUSED_BITS
from warpsim.isa.summation import COLUMNS, accumulate
from warpsim.jit import entry

FMA_DEPTH = 16  # rows of B that stay in the host's L1


def widen(bits: np.ndarray, element: Format) -> np.ndarray:
    """The values of some bit patterns, as float32 or else float64."""
    if element.bits <= 16:
        return np.take(_all_values(element), bits)
    return (bits >> TF32_UNUSED_BITS << TF32_UNUSED_BITS if element == TF32 else bits).view(element.dtype)


@functools.cache
def _all_values(element: Format) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 8 * element.bytes, dtype=f"u{element.bytes}").view(element.dtype).astype(np.float32)


@entry
def accumulate_any(rules: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: np.ndarray) -> None:
    accumulate(rules[0], a, b, c, work[0])


@entry
def accumulate_fma(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """c += a @ b by one fused multiply-add for each k, in order, where b and c are COLUMNS wide."""
    for first in range(0, len(b), FMA_DEPTH):
        for row in range(len(a)):
            for k in range(first, min(first + FMA_DEPTH, len(b))):
                factor = a[row, k]
                for j in range(COLUMNS):
                    c[row, j] = fma(factor, b[k, j], c[row, j])
