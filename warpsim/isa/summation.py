"""How matrix instructions add up their products, to the bit. docs/arithmetic.md states the rules."""

from enum import IntEnum
from typing import NamedTuple

from warpsim.isa.formats import Type


class Method(IntEnum):
    FUSED = 0
    """Align to the largest exponent, truncate, add exactly, round once."""
    FMA_CHAIN = 1
    """One IEEE fused multiply-add for each k."""
    WRAPPING = 2
    SATURATING = 3
    XOR_COUNT = 4
    """Count the k at which the bits of a and b differ."""
    TWO_FUSED_THEN_ADD = 5
    """fp8 on an f16 datapath: from zero, a fused sum of the k with k % 4 < 2, one of the rest, and an IEEE add of c."""
    FMA_THEN_ADD = 6
    """m8n8k4 on the f32 pipe: into f32, c + (four FMAs from zero); into f16, (c + first pair) + second pair."""


class Summation(NamedTuple):
    """One instruction's arithmetic on one GPU."""

    method: Method
    a: Type
    b: Type
    addend: Type
    accumulator: Type
    products: int
    """How many products go into each sum, before it is rounded or clamped."""
    fraction_bits: int = 0
    """Bits kept below the largest exponent."""
    min_exponent: int = 0
    result_bits: int = 0
    """Fraction bits of the rounded sum."""
    nearest: bool = False
    """Whether it is rounded to nearest even, or else toward zero."""
    half_zeros: bool = False
    """Whether half of each sum's products are the zeros of a sparse A."""
    group: int = 1
    """How many neighbouring products are added exactly, to make one term. Its exponent is then that of its scales."""

    def with_zeros(self) -> "Summation":
        """For a sparse A that is written out in full. Where B is finite, its zeros change no sum."""
        return self._replace(products=2 * self.products, half_zeros=True)
