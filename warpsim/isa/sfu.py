"""The special-function unit, to the bit. Each function takes and returns the bits of an f32, zero-extended.

The design is Oberman and Siu's (ARITH-17, 2005). The argument is reduced to a *place*, whose high bits pick a row of
three coefficients and whose low 17 bits are an offset x. The result is C0 + C1 x + C2 x^2 plus a bias, in fixed point,
and it is truncated. All but tanh take subnormals as zero, and none returns a new one.
"""

import numpy as np

from warpsim.isa.bits import (
    F32_BIAS,
    F32_FIELD,
    F32_INFINITY,
    F32_LEAST_NORMAL,
    F32_MAGNITUDE,
    F32_NAN,
    F64_BIAS,
    F64_FIELD,
)
from warpsim.isa.sfu_tables import BIASES, COEFFICIENTS
from warpsim.jit import f64, i64, inline
from warpsim.jit.intrinsics import f64_bits

SIGN, FRACTION, ONE = F32_MAGNITUDE + 1, F32_LEAST_NORMAL - 1, F32_BIAS << F32_FIELD
OFFSET_BITS = 17
SUM_PLACES, C0_SHIFT = 40, 14
"""The sum's binary places, and how many of them C0 lacks."""
LG2_DROPPED_BITS = 4
TANH_FIRST_EXPONENT = -8
TANH_ROWS = np.array([1, 1, 1, 2, 2, 4, 4, 4, 8, 16, 8])
"""For each exponent from the first. Below them tanh(x) is x, and above them it is 1."""
TANH_FIRST_ROWS = np.cumsum(TANH_ROWS) - TANH_ROWS

RCP, RSQRT, SQRT, EX2, LG2, SIN, TANH = (
    np.array(rows, np.int64) * (1 << C0_SHIFT, 1, 2) + (BIASES[name], 0, 0) for name, rows in COEFFICIENTS.items()
)
"""The coefficients, in the sum's units."""
_LOW, _HIGH = np.ogrid[:128, :128]
CROSS_PRODUCTS = np.array(sum(((_LOW >> bit) & 1) * (_HIGH >> (6 - bit)) for bit in range(7)), np.uint8)
"""What the squarer keeps of bits 2 to 8 of x times bits 10 to 16."""


@inline
def _interpolate(table: np.ndarray, place: int) -> int:
    row, x = place >> OFFSET_BITS, place & ((1 << OFFSET_BITS) - 1)
    return table[row, 0] + table[row, 1] * x + table[row, 2] * _square(x)


@inline
def _square(x: int) -> int:
    """About x * x >> 19, for the squarer has no partial products in its low 19 columns."""
    return (((x >> 9) * (x >> 9)) >> 1) + CROSS_PRODUCTS[(x >> 2) & 127, x >> 10]


@inline
def _truncated(total: int, exponent: int) -> int:
    """A sum times 2^exponent, as an f32."""
    rebias = exponent - SUM_PLACES + F32_BIAS - F64_BIAS
    bits = (f64_bits(f64(total)) >> (F64_FIELD - F32_FIELD)) + (rebias << F32_FIELD)
    return 0 if bits < F32_LEAST_NORMAL else min(bits, F32_INFINITY)


@inline
def _exponent(bits: int) -> int:
    return ((bits & F32_MAGNITUDE) >> F32_FIELD) - F32_BIAS


@inline
def _fixed_point(bits: int, places: int) -> int:
    """The magnitude times 2^places, truncated. A huge one keeps at least its low 32 bits."""
    significand = (bits & FRACTION) | F32_LEAST_NORMAL
    shift = _exponent(bits) + places - F32_FIELD
    return significand << min(shift, 32) if shift > 0 else significand >> min(-shift, 32)


@inline
def _root_place(bits: int) -> int:
    """There are 64 rows for even exponents, and then 64 for odd ones."""
    return ((_exponent(bits) & 1) << F32_FIELD) | (bits & FRACTION)


@inline
def rcp(bits: int) -> int:
    size, sign = bits & F32_MAGNITUDE, bits & SIGN
    if size > F32_INFINITY:
        return F32_NAN
    if size < F32_LEAST_NORMAL:
        return sign | F32_INFINITY
    return sign | _truncated(_interpolate(RCP, (bits & FRACTION) << 1), -_exponent(bits))


@inline
def rsqrt(bits: int) -> int:
    if (bits & F32_MAGNITUDE) < F32_LEAST_NORMAL:
        return (bits & SIGN) | F32_INFINITY
    if bits >= F32_INFINITY:
        return 0 if bits == F32_INFINITY else F32_NAN
    place = _root_place(bits)
    return _truncated(_interpolate(RSQRT, place) if place else 1 << SUM_PLACES, -(_exponent(bits) >> 1))


@inline
def sqrt(bits: int) -> int:
    if (bits & F32_MAGNITUDE) < F32_LEAST_NORMAL:
        return bits & SIGN
    if bits >= F32_INFINITY:
        return bits if bits == F32_INFINITY else F32_NAN
    return _truncated(_interpolate(SQRT, _root_place(bits)), _exponent(bits) >> 1)


@inline
def ex2(bits: int) -> int:
    """A negative argument is negated by inverting its bits, unless it is whole."""
    if (bits & F32_MAGNITUDE) > F32_INFINITY:
        return F32_NAN
    power = min(_fixed_point(bits, F32_FIELD), 256 << F32_FIELD)
    if bits & SIGN:
        power = ~power if power & FRACTION else -power
    return _truncated(_interpolate(EX2, power & FRACTION), power >> F32_FIELD)


@inline
def lg2(bits: int) -> int:
    if (bits & F32_MAGNITUDE) < F32_LEAST_NORMAL:
        return SIGN | F32_INFINITY
    if bits >= F32_INFINITY:
        return bits if bits == F32_INFINITY else F32_NAN
    if bits == ONE:
        return 0
    total = (_exponent(bits) << SUM_PLACES) + _interpolate(LG2, bits & FRACTION)
    sign, size = (SIGN, ~total) if total < 0 else (0, total)
    return sign | _truncated(size >> LG2_DROPPED_BITS, LG2_DROPPED_BITS)


@inline
def sin(turns: int, cosine: bool) -> int:
    """Of an angle in whole turns. The table has one quadrant, which the odd quadrants read backwards."""
    if (turns & F32_MAGNITUDE) >= F32_INFINITY:
        return F32_NAN
    angle = _fixed_point(turns, F32_FIELD + 2)
    quadrant = (angle >> F32_FIELD) + i64(cosine)
    sign = (0 if cosine else turns & SIGN) ^ (SIGN if quadrant & 2 else 0)
    return sign | _truncated(_interpolate(SIN, (~angle if quadrant & 1 else angle) & FRACTION), 0)


@inline
def tanh(bits: int) -> int:
    binade = _exponent(bits) - TANH_FIRST_EXPONENT
    if binade < 0:
        return bits
    if binade >= len(TANH_ROWS):
        return F32_NAN if (bits & F32_MAGNITUDE) > F32_INFINITY else (bits & SIGN) | ONE
    within = ((bits & FRACTION) * TANH_ROWS[binade]) >> (F32_FIELD - OFFSET_BITS)
    return (bits & SIGN) | _truncated(_interpolate(TANH, (TANH_FIRST_ROWS[binade] << OFFSET_BITS) + within), 0)
