"""cvt, for one lane."""

import numpy as np

from warpsim.execute.alu.rounding import operand, rounded, two_sum
from warpsim.isa.bits import F32_BIAS, F32_NAN, LOW_WORD, TOP_BIT
from warpsim.isa.formats import TF32_UNUSED_BITS, Type
from warpsim.isa.scalar import (
    BITS,
    SIGNED,
    UE8M0_NAN,
    converted_nan,
    encode,
    exponent_of,
    integer_value,
    is_float,
    low_bits,
    power_of_two,
)
from warpsim.jit import f64, i64, inline, routine
from warpsim.program.flags import FINITE, FLUSH, INTEGRAL, RELU, SATURATE, WRAP
from warpsim.program.modes import Rounding


@routine
def conversion(bits: int, source: int, target: int, mode: int, flags: int) -> int:
    """FLUSH applies only to f32."""
    if source == target and not flags & (FLUSH | SATURATE | RELU | INTEGRAL):
        return low_bits(bits, BITS[target])
    if is_float(source):
        value = operand(bits, source, flags if source == Type.F32 else 0)
        lost = 0.0
    else:
        whole = integer_value(bits, source)
        if not is_float(target):
            return low_bits(whole if flags & WRAP else _clamped(whole, source, target), BITS[target])
        high = f64(whole >> 32 if SIGNED[source] else (whole >> 32) & LOW_WORD)
        value, lost = two_sum(high * 2.0**32, f64(whole & LOW_WORD))
    if target == Type.UE8M0:
        return _to_scale(abs(value), mode, flags)
    if np.isnan(value):
        return _from_nan(bits, source, target, mode, flags)
    if flags & INTEGRAL:
        value = _whole(value, mode)
    if is_float(target):
        return rounded(value, lost, target, mode, flags if target == Type.F32 else flags & ~FLUSH)
    return _long(value, SIGNED[target]) if BITS[target] == 64 else encode(value, target)


@inline
def _from_nan(bits: int, source: int, target: int, mode: int, flags: int) -> int:
    if not is_float(target):
        return 1 << (BITS[target] - 1) if source == Type.F64 or BITS[target] == 64 else 0
    if flags & SATURATE:
        return 0
    if target == Type.TF32:  # cvt.rna is integer arithmetic, which takes a NaN for an infinity
        kept = (bits & LOW_WORD if mode == Rounding.NEAREST_AWAY else F32_NAN) >> TF32_UNUSED_BITS
        return (kept - i64((flags & FINITE) != 0 and mode == Rounding.NEAREST_AWAY)) << TF32_UNUSED_BITS
    if flags & FLUSH and source != Type.F64:  # flushing is f32 arithmetic
        return converted_nan(i64(F32_NAN), Type.F32.value, target)
    return converted_nan(bits, source, target)


@inline
def _to_scale(size: float, mode: int, flags: int) -> int:
    """Up, or toward zero. What is too large becomes NaN, unless it is clamped."""
    bits = max(exponent_of(size) + F32_BIAS, 0)
    bits += mode == Rounding.UP and size > power_of_two(bits - F32_BIAS)
    return min(bits, UE8M0_NAN - i64((flags & FINITE) != 0 and not np.isnan(size)))


@inline
def _whole(value: float, mode: int) -> float:
    if mode == Rounding.DOWN or mode == Rounding.UP:
        return np.floor(value) if mode == Rounding.DOWN else np.ceil(value)
    return np.trunc(value) if mode == Rounding.ZERO else np.rint(value)


@inline
def _clamped(whole: int, source: int, target: int) -> int:
    largest = ~(-1 << min(BITS[target] - i64(SIGNED[target]), 63))
    if whole < 0 and not SIGNED[source]:  # a u64 past the largest s64
        return largest
    return min(max(whole, ~largest if SIGNED[target] else 0), largest)


@inline
def _long(value: float, signed: bool) -> int:
    if value < 2.0**63:
        return i64(max(value, -(2.0**63) if signed else 0.0))
    return ~TOP_BIT if signed else -1 if value >= 2.0**64 else i64(value - 2.0**64)
