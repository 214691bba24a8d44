"""Swizzles, and the shared-memory layouts of operand tiles that are made with them."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

from warpsim.layout.cute import Layout
from warpsim.layout.units import LINE_BYTES, VECTOR_BYTES

LINE_BITS = 8 * LINE_BYTES
VECTOR_BITS = 8 * VECTOR_BYTES


class TileLayout(Protocol):
    """(contiguous, strided) -> offset, all in elements."""

    @property
    def cosize(self) -> int: ...

    def __call__(self, contiguous: Any, strided: Any, /) -> Any: ...


@dataclass(frozen=True)
class Swizzle:
    """CuTe's Swizzle<B, M, S>: the `bits` bits from `base` up are XORed with those `shift` places higher."""

    bits: int
    base: int
    shift: int

    def __call__(self, offset: Any) -> Any:
        return offset ^ ((offset >> self.shift) & (((1 << self.bits) - 1) << self.base))

    def __str__(self) -> str:
        return f"Sw<{self.bits},{self.base},{self.shift}>"


@dataclass(frozen=True)
class SwizzledLayout:
    """`outer` after `swizzle` after `inner`."""

    outer: Layout
    swizzle: Swizzle
    inner: TileLayout

    @property
    def cosize(self) -> int:
        return self.outer.cosize

    def __call__(self, *coordinate: Any) -> Any:
        return self.outer(self.swizzle(self.inner(*coordinate)))

    def __str__(self) -> str:
        return f"{self.outer} o {self.swizzle} o {self.inner}"


@dataclass(frozen=True)
class PitchLinear:
    """A tile as in global memory, with `padding` elements after each row."""

    contiguous: int
    strided: int
    padding: int = 0

    @property
    def cosize(self) -> int:
        return (self.contiguous + self.padding) * self.strided

    def __call__(self, contiguous: Any, strided: Any, /) -> Any:
        return contiguous + strided * (self.contiguous + self.padding)

    def __str__(self) -> str:
        return str(Layout((self.contiguous, self.strided), (1, self.contiguous + self.padding)))


@dataclass(frozen=True)
class Interleaved:
    """CUTLASS's ColumnMajorInterleaved: words of `interleave` values of k, side by side along m or n."""

    rows: TileLayout
    """Where the rows of words lie."""
    interleave: int
    k_major: bool
    """Whether k is the contiguous coordinate, so that storing the tile transposes it."""

    @property
    def cosize(self) -> int:
        return self.rows.cosize

    def __call__(self, contiguous: Any, strided: Any, /) -> Any:
        x, k = (strided, contiguous) if self.k_major else (contiguous, strided)
        return self.rows(x * self.interleave + k % self.interleave, k // self.interleave)

    def __str__(self) -> str:
        return f"Interleaved<{self.interleave}> in {self.rows}"


def tensor_op_multiplicand(
    element_bits: int, crosswise: int, contiguous: int, strided: int, unit_bits: int = VECTOR_BITS
) -> SwizzledLayout:
    """CUTLASS's TensorOpMultiplicand layouts, Crosswise and Congruous.

    The tile is cut into bands `crosswise` elements wide. A band's rows are packed into 128-byte lines, the units in
    a line are permuted by the line's number, and the bands' lines take turns in memory.
    """
    line = LINE_BITS // element_bits
    unit = unit_bits // element_bits
    bands = contiguous // crosswise
    lines = math.ceil(crosswise * strided / line)
    period = max(crosswise // unit, 4)
    return SwizzledLayout(
        outer=Layout((line, lines, bands), (1, bands * line, line)),
        swizzle=Swizzle(_log2(math.gcd(period, lines)), _log2(unit), _log2(line // unit)),
        inner=Layout(((crosswise, bands), strided), ((1, lines * line), crosswise)),
    )


def volta_congruous(contiguous: int, strided: int, for_b: bool) -> SwizzledLayout:
    """VoltaTensorOpMultiplicandCongruous and BCongruous, of halves: tiles of 8 x 4 vectors, transposed and permuted."""
    across, down = contiguous // 64, strided // 4
    vectors = Layout((4, 2), (64, 32)) if for_b else Layout((2, 4), (32, 64))
    return SwizzledLayout(
        outer=Layout((64, 4, across, down), (1, contiguous, 64, 4 * contiguous)),
        swizzle=Swizzle(2, 3, 3),
        inner=Layout.of(Layout.of(Layout(8, 1), vectors, Layout(across, 256)), Layout((4, down), (8, 256 * across))),
    )


def volta_crosswise(contiguous: int, strided: int) -> SwizzledLayout:
    """VoltaTensorOpMultiplicandCrosswise, of halves: a line for every four k, permuted by row and by k."""
    lines, bands = contiguous // 4, strided // 32
    runs = Layout(((4, lines), (4, 4, 2, bands)), ((1, 128), (16, 4, 64, 128 * lines)))
    by_row = SwizzledLayout(Layout(runs.cosize, 1), Swizzle(1, 3, 3), runs)
    return SwizzledLayout(Layout((128, lines, bands), (1, 4 * strided, 128)), Swizzle(2, 2, 6), by_row)


def _log2(power: int) -> int:
    return power.bit_length() - 1
