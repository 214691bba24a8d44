"""PTX's approximate instructions: the special-function unit, and the scaling that keeps it in range."""

import numpy as np

from warpsim.execute.masks import is_uniform
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.bits import (
    F32_FIELD,
    F32_LEAST_NORMAL,
    F32_MAGNITUDE,
    F64_BIAS,
    F64_EXPONENT,
    F64_FIELD,
    F64_INVALID,
    F64_QUIET_BIT,
    LOW_WORD,
    TOP_BIT,
)
from warpsim.isa.formats import Type
from warpsim.isa.scalar import (
    BIAS,
    FRACTION_BITS,
    decode,
    encode,
    exponent_of,
    f32_encoded,
    f32_value,
    power_of_two,
    round_to,
)
from warpsim.isa.sfu import ex2, lg2, rcp, rsqrt, sin, sqrt, tanh
from warpsim.jit import inline, routine
from warpsim.jit.intrinsics import f64_bits, f64_from_bits, fma
from warpsim.program.flags import FLUSH, PACKED
from warpsim.program.modes import Function

TURNS_PER_RADIAN = float(np.float32(0.5 / np.pi))
EXTRA_F64_BITS = F64_FIELD - F32_FIELD
HIGH_WORD_NAN = F32_MAGNITUDE << 32


@routine
def approximate(function: int, kind: int, flags: int, a: np.ndarray, out: np.ndarray) -> None:
    """For a whole warp. Softmax has two short cuts: a loop for ex2 alone, and one result for equal arguments."""
    if kind == Type.F32 and function == Function.EX2:
        for lane in range(WARP_SIZE):
            out[lane] = _of_f32(Function.EX2.value, flags, a[lane] & LOW_WORD)
    elif kind == Type.F32:
        uniform = is_uniform(a)
        for lane in range(WARP_SIZE):
            out[lane] = out[0] if lane and uniform else _of_f32(function, flags, a[lane] & LOW_WORD)
    elif kind == Type.F64:
        for lane in range(WARP_SIZE):
            out[lane] = _of_high_word(function, a[lane]) if flags & FLUSH else _refined_rsqrt(a[lane])
    else:
        for lane in range(WARP_SIZE):
            high = _of_half(function, kind, a[lane] >> 16) if flags & PACKED else 0
            out[lane] = (high << 16) | _of_half(function, kind, a[lane])


@inline
def _of_f32(function: int, flags: int, bits: int) -> int:
    return _unit(function, bits) if flags & FLUSH or _in_range(function, bits) else _scaled(function, bits)


@inline
def _unit(function: int, bits: int) -> int:
    if function == Function.EX2:
        return ex2(bits)
    if function == Function.RCP:
        return rcp(bits)
    if function == Function.RSQRT:
        return rsqrt(bits)
    if function == Function.SQRT:
        return sqrt(bits)
    if function == Function.LG2:
        return lg2(bits)
    if function == Function.TANH:
        return tanh(bits)
    turns = f64_from_bits(f64_bits(f32_value(bits) * TURNS_PER_RADIAN) & (-1 << EXTRA_F64_BITS))  # toward zero
    return sin(f32_encoded(turns), function == Function.COS)


@inline
def _in_range(function: int, bits: int) -> bool:
    """Whether no subnormal matters. RCP without FLUSH doesn't come here: it is lowered as a division."""
    if function == Function.EX2:
        return not f32_value(bits) < -126
    is_root = function == Function.SQRT or function == Function.RSQRT
    return (bits & F32_MAGNITUDE) >= F32_LEAST_NORMAL or not (is_root or function == Function.LG2)


@routine
def _scaled(function: int, bits: int) -> int:
    x = f32_value(bits)
    if function == Function.EX2:
        root = _unit_value(function, x / 2)
        return f32_encoded(root * root)
    result = _unit_value(function, x * 2.0**24)
    if function == Function.LG2:
        return f32_encoded(result - 24)
    return f32_encoded(result * (2.0**12 if function == Function.RSQRT else 2.0**-12))


@routine
def _unit_value(function: int, x: float) -> float:
    return f32_value(_unit(function, f32_encoded(x)))


@routine
def _of_half(function: int, kind: int, bits: int) -> int:
    """The f32 result, truncated."""
    result = _unit_value(function, decode(bits, kind))
    return encode(round_to(result, FRACTION_BITS[kind], BIAS[kind], False), kind)


@routine
def _of_high_word(function: int, bits: int) -> int:
    """rcp or rsqrt, from an f64's high word to another's. The unit takes its fraction, and the exponent's parity."""
    x = f64_from_bits(bits & ~LOW_WORD)
    exponent = exponent_of(x)
    if exponent == -F64_BIAS:
        return (bits & TOP_BIT) | F64_EXPONENT
    even = 0 if exponent > F64_BIAS else exponent & ~1
    reduced = _unit_value(function, f64_from_bits(f64_bits(x) - (even << F64_FIELD)))
    if np.isnan(reduced):
        return HIGH_WORD_NAN
    result = f64_bits(reduced * power_of_two(-even if function == Function.RCP else -even >> 1))
    return result & (~LOW_WORD if result & F64_EXPONENT else TOP_BIT)


@routine
def _refined_rsqrt(bits: int) -> int:
    """One third-order step from the unit's estimate."""
    x = f64_from_bits(bits)
    if np.isnan(x) or x < 0:
        return bits | F64_QUIET_BIT if np.isnan(x) else F64_INVALID
    if x == 0 or x == np.inf:
        return f64_bits(1 / x)
    scale = 1.0 if bits & F64_EXPONENT else 2.0**27
    x *= scale * scale
    estimate = f64_from_bits(_of_high_word(Function.RSQRT.value, f64_bits(x)))
    error = fma(-x, estimate * estimate, 1.0)
    return f64_bits(fma(fma(error, 0.375, 0.5), estimate * error, estimate) * scale)
