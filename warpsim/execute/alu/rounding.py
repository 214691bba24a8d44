"""Rounding a float result once, in any format and mode.

A result is worked out in float64, together with the sign of what that lost. Rounding those once more is exact.
"""

import numpy as np

from warpsim.isa.bits import F64_BIAS, F64_EXPONENT, F64_FIELD
from warpsim.isa.formats import TF32_UNUSED_BITS, Type
from warpsim.isa.scalar import BIAS, decode, encode, exponent_of, power_of_two
from warpsim.jit import f64, inline, routine
from warpsim.jit.intrinsics import f64_bits, f64_from_bits, fma
from warpsim.program.flags import FINITE, FLUSH, RELU, SATURATE
from warpsim.program.modes import Rounding

NEGLIGIBLE = 300
"""A term whose exponent is this far from a product's matters only for its sign."""


@inline
def operand(bits: int, kind: int, flags: int) -> float:
    value = decode(bits, kind)
    return value * 0.0 if flags & FLUSH and abs(value) < _least_normal(kind) else value


@inline
def _least_normal(kind: int) -> float:
    return power_of_two(1 - BIAS[kind])


@inline
def two_sum(x: float, y: float) -> tuple[float, float]:
    total = x + y
    part = total - x
    return total, (x - (total - part)) + (y - part)


@inline
def lost_by_fma(x: float, y: float, z: float, result: float) -> float:
    """x * y + z - result, by Boldo and Muller's method. Nothing may overflow or underflow."""
    product = x * y
    small, smallest = two_sum(z, fma(x, y, -product))
    large, rest = two_sum(product, small)
    return (large - result) + rest + smallest


@routine
def sign_lost_by_fma(x: float, y: float, z: float, result: float) -> float:
    """A number with the sign of x * y + z - result, over all of f64's range."""
    if not (np.isfinite(x) and np.isfinite(y) and np.isfinite(z)):
        return 0.0
    if x == 0 or y == 0 or np.isinf(result):
        return z - result
    first, second = _exponent(x), _exponent(y)
    both = first + second
    return lost_by_fma(_scaled(x, first), _scaled(y, second), _scaled(z, both), _scaled(result, both))


@inline
def _exponent(value: float) -> int:
    """Of a subnormal's leading bit too."""
    return exponent_of(value) if f64_bits(value) & F64_EXPONENT else exponent_of(value * 2.0**64) - 64


@inline
def _scaled(value: float, exponent: int) -> float:
    """value / 2^exponent, but no further from 1 than is NEGLIGIBLE."""
    if value == 0:
        return value
    normal = value if f64_bits(value) & F64_EXPONENT else value * 2.0**64
    field = F64_BIAS + min(max(_exponent(value) - exponent, -NEGLIGIBLE), NEGLIGIBLE)
    return f64_from_bits((f64_bits(normal) & ~F64_EXPONENT) | (field << F64_FIELD))


@routine
def rounded(value: float, lost: float, kind: int, mode: int, flags: int) -> int:
    """The bits of value + lost. FLUSH goes by the result as if there were no least exponent."""
    if flags & SATURATE:
        value, lost = (value, lost) if 0 < value < 1 or (value == 1 and lost < 0) else (f64(value >= 1), 0.0)
    if flags & RELU and value <= 0:
        value, lost = 0.0, 0.0
    if kind != Type.F64:
        value = _to_odd(value, lost, mode)
    if flags & FLUSH and abs(value) < _least_normal(kind):
        half = decode(_in_mode(2 * value, 0.0, kind, mode), kind) / 2
        return encode(half if abs(half) == _least_normal(kind) else value * 0.0, kind)
    bits = _in_mode(value, lost, kind, mode)
    return bits - _last_place(kind) if flags & FINITE and np.isinf(decode(bits, kind)) else bits


@inline
def _to_odd(value: float, lost: float, mode: int) -> float:
    """An odd last bit stands for whatever was lost, and keeps a tie from being seen."""
    inexact = lost < 0 or lost > 0
    if f64_bits(value) & 1 or not (inexact or mode == Rounding.NEAREST_AWAY) or not 0 < abs(value) < np.inf:
        return value
    return f64_from_bits(f64_bits(value) + (-1 if inexact and (lost < 0) != (value < 0) else 1))


@routine
def _in_mode(value: float, lost: float, kind: int, mode: int) -> int:
    """The nearest bits, or the neighbour that `mode` asks for."""
    bits = encode(value, kind)
    if not Rounding.ZERO <= mode <= Rounding.UP:
        return bits
    error = lost if kind == Type.F64 else value - decode(bits, kind)
    negative = f64_bits(value) < 0
    outward = mode == (Rounding.DOWN if negative else Rounding.UP)
    short = (error < 0) == negative
    if outward == short and (error < 0 or error > 0):
        return bits + _last_place(kind) if short else bits - _last_place(kind)
    return bits


@inline
def _last_place(kind: int) -> int:
    return 1 << TF32_UNUSED_BITS if kind == Type.TF32 else 1
