"""Swizzles, and the shared-memory layouts of operand tiles that are made with them."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

from warpsim.layout.cute import Layout

LINE_BITS = 1024  # all 32 banks
VECTOR_BITS = 128  # the widest access by one lane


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
    inner: Layout

    @property
    def cosize(self) -> int:
        return self.outer.cosize

    def __call__(self, *coordinate: Any) -> Any:
        return self.outer(self.swizzle(self.inner(*coordinate)))

    def __str__(self) -> str:
        return f"{self.outer} o {self.swizzle} o {self.inner}"


def pitch_linear(contiguous: int, strided: int, padding: int = 0) -> Layout:
    """A tile as in global memory, with `padding` elements after each row."""
    return Layout((contiguous, strided), (1, contiguous + padding))


def tensor_op_multiplicand(
    element_bits: int, crosswise: int, contiguous: int, strided: int, unit_bits: int = VECTOR_BITS
) -> SwizzledLayout:
    """CUTLASS's TensorOpMultiplicand layouts, Crosswise and Congruous.

    The tile is cut into bands `crosswise` elements wide. A band's rows are packed into 128-byte lines, the units in
    a line are permuted by the line's number, and the bands' lines take turns in memory.
    """
    line, unit, bands = LINE_BITS // element_bits, unit_bits // element_bits, contiguous // crosswise
    lines = math.ceil(crosswise * strided / line)
    period = max(crosswise // unit, 4)
    return SwizzledLayout(
        outer=Layout((line, lines, bands), (1, bands * line, line)),
        swizzle=Swizzle(_log2(math.gcd(period, lines)), _log2(unit), _log2(line // unit)),
        inner=Layout(((crosswise, bands), strided), ((1, lines * line), crosswise)),
    )


def _log2(power: int) -> int:
    return power.bit_length() - 1
