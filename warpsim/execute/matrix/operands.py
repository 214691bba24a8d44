"""Operands as the whole-matrix routines read them: floats, in strips, with k in the order of the instructions."""

import functools

import numpy as np

from warpsim.isa.formats import TF32, Format, Tf32Rounding, to_tf32
from warpsim.jit import entry, inline
from warpsim.jit.intrinsics import read_unsigned
from warpsim.jit.vectors import WIDTH
from warpsim.layout.gemm import round_up
from warpsim.program.recipe import PADDING

ROWS_TOGETHER = 8
"""Of a strip. What they read then stays in the host's L1, whichever way the operand lies."""
_ORIGIN = np.zeros(1, np.uint8)


def fill_strips(
    strips: np.ndarray, operand: np.ndarray, element: Format, k: np.ndarray, tf32_rounding: Tf32Rounding
) -> None:
    """Fills [batch, strip, k, WIDTH] from an operand of shape (batch, k, m or n). Past its edges lie zeros."""
    bits = element.to_bits(operand)
    batches, _, side = operand.shape
    if element.bits <= 16:
        start = bits.ctypes.data - _ORIGIN.ctypes.data
        table = _all_values(element, strips.dtype)
        _look_up(_ORIGIN, start, bits.strides, side, np.array(k, np.int64), table, strips)
        return
    padded = np.zeros((batches, len(k), round_up(side, WIDTH)), bits.dtype)
    padded[:, :, :side] = bits[:, k]
    padded[:, k == PADDING] = 0
    bits = padded.reshape(batches, len(k), -1, WIDTH).swapaxes(1, 2)
    strips[...] = (to_tf32(bits, tf32_rounding) if element == TF32 else bits).view(element.dtype)


@entry
def _look_up(
    origin: np.ndarray,
    start: int,
    strides: tuple[int, ...],
    side: int,
    k: np.ndarray,
    table: np.ndarray,
    strips: np.ndarray,
) -> None:
    """The operand is given by its place and its strides, so that one compiled form serves any layout."""
    for batch in range(len(strips)):
        for strip in range(strips.shape[1]):
            corner = start + batch * strides[0] + strip * WIDTH * strides[2]
            width = min(WIDTH, side - strip * WIDTH)
            for first in range(0, len(k), ROWS_TOGETHER):
                rows = slice(first, first + ROWS_TOGETHER)
                _look_up_rows(origin, corner, strides, width, k[rows], table, strips[batch, strip][rows])


@inline
def _look_up_rows(
    origin: np.ndarray,
    corner: int,
    strides: tuple[int, ...],
    width: int,
    k: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    for x in range(WIDTH):
        for row in range(len(k)):
            place, bits = corner + k[row] * strides[1] + x * strides[2], 0
            if x < width and k[row] != PADDING:
                is_byte = len(table) == 1 << 8
                bits = read_unsigned(origin, place, np.uint8) if is_byte else read_unsigned(origin, place, np.uint16)
            out[np.uint64(row), np.uint64(x)] = table[np.uint64(bits)]


@functools.cache
def _all_values(element: Format, dtype: np.dtype) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.arange(1 << (8 * element.bytes), dtype=f"u{element.bytes}").view(element.dtype).astype(dtype)
