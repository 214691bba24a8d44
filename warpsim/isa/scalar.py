"""One number at a time, to the bit: decoding, rounding, and the arithmetic of an SM's ordinary pipes.

Bit patterns are int64, zero-extended. Values are float64, which holds every format here but the 64-bit integers.
"""

import numpy as np

from warpsim.isa.bits import F32_NAN, F64_BIAS, F64_EXPONENT, F64_FIELD, F64_INVALID, F64_QUIET_BIT
from warpsim.isa.formats import FORMATS, TF32_UNUSED_BITS, Type
from warpsim.jit import i64, inline, routine
from warpsim.jit.intrinsics import f32_bits, f32_from_bits, f64_bits, f64_from_bits, fma

BITS = np.array([f.bits for f in FORMATS.values()])
SLOT_BITS = np.array([f.slot_bits for f in FORMATS.values()])
FRACTION_BITS = np.array([f.fraction_bits for f in FORMATS.values()])
BIAS = np.array([((1 << f.exponent_bits) >> 1) - 1 for f in FORMATS.values()])
SIGNED = np.array([f.dtype_name.startswith("int") for f in FORMATS.values()])

_LARGEST = {"e4m3": 448, "e5m2": 57344, "e3m2": 28, "e2m3": 7.5, "e2m1": 6}
CEILING = np.array([_LARGEST.get(name, 2.0 * 2.0 ** min(bias, 1022)) for name, bias in zip(FORMATS, BIAS, strict=True)])
"""At which a magnitude is held when it is encoded: the largest value, or the one that stands for infinity."""
E4M3_NAN, UE8M0_NAN = 0x7F, 0xFF


@inline
def is_float(kind: int) -> bool:
    return kind <= Type.UE8M0


@inline
def low_bits(bits: int, count: int) -> int:
    return bits if count == 64 else bits & ((1 << count) - 1)


@inline
def sign_extended(bits: int, count: int) -> int:
    """The low `count` bits, as a signed number."""
    return (bits << (64 - count)) >> (64 - count)


@inline
def power_of_two(exponent: int) -> float:
    return f64_from_bits((exponent + F64_BIAS) << F64_FIELD)


@inline
def exponent_of(value: float) -> int:
    return ((f64_bits(value) & F64_EXPONENT) >> F64_FIELD) - F64_BIAS


@inline
def integer_value(bits: int, kind: int) -> int:
    return sign_extended(bits, BITS[kind]) if SIGNED[kind] else low_bits(bits, BITS[kind])


@inline
def f32_value(bits: int) -> float:
    return np.float64(f32_from_bits(bits))


@inline
def f32_encoded(value: float) -> int:
    return F32_NAN if np.isnan(value) else low_bits(i64(f32_bits(np.float32(value))), 32)


@routine
def decode(bits: int, kind: int) -> float:
    """The value in the low bits of `bits`."""
    if kind == Type.F32:
        return f32_value(bits)
    if kind == Type.TF32:
        return f32_value((bits >> TF32_UNUSED_BITS) << TF32_UNUSED_BITS)
    if kind == Type.F64:
        return f64_from_bits(bits)
    if not is_float(kind):
        return np.float64(integer_value(bits, kind))
    if kind == Type.UE8M0:
        return np.nan if (bits & UE8M0_NAN) == UE8M0_NAN else power_of_two((bits & UE8M0_NAN) - BIAS[kind])
    magnitude = _decode_magnitude(low_bits(bits, BITS[kind] - 1), kind)
    return -magnitude if (bits >> (BITS[kind] - 1)) & 1 and kind != Type.UE4M3 else magnitude


@inline
def _decode_magnitude(bits: int, kind: int) -> float:
    places, bias = FRACTION_BITS[kind], BIAS[kind]
    field, fraction = bits >> places, low_bits(bits, places)
    if field == 2 * bias + 1 and kind != Type.E4M3 and kind <= Type.E5M2:
        return np.nan if fraction else np.inf
    if bits == E4M3_NAN and BITS[kind] == 8:
        return np.nan
    return (fraction + (min(field, 1) << places)) * power_of_two(max(field, 1) - bias - places)


@inline
def round_to(value: float, fraction_bits: int, bias: int, nearest: bool) -> float:
    """`value` in a format with subnormals, to nearest even or toward zero. Past its range lies infinity."""
    last_place = max(exponent_of(value), 1 - bias) - fraction_bits
    scaled = value * power_of_two(-last_place)
    rounded = (np.rint(scaled) if nearest else np.trunc(scaled)) * power_of_two(last_place)
    return rounded * np.inf if abs(rounded) >= power_of_two(bias + 1) else rounded


@routine
def encode(value: float, kind: int) -> int:
    """The nearest value, ties to even. Integers and floats of a byte or less clamp. NaN becomes the GPU's own."""
    if kind == Type.F64:
        return f64_bits(value)
    if kind == Type.F32:
        return f32_encoded(value)
    if not is_float(kind):
        return _encode_integer(value, kind)
    sign_bit = BITS[kind] - 1
    if np.isnan(value):
        return (1 << sign_bit) - 1
    magnitude = _encode_magnitude(abs(value), kind) << (TF32_UNUSED_BITS if kind == Type.TF32 else 0)
    return magnitude | (i64(f64_bits(value) < 0) << sign_bit)


@inline
def _encode_magnitude(value: float, kind: int) -> int:
    places, bias = FRACTION_BITS[kind], BIAS[kind]
    value = min(value, CEILING[kind])
    exponent = max(exponent_of(value), 1 - bias)
    # The significand's leading one adds to the exponent field, and so does a carry out of its rounding.
    return ((exponent + bias - 1) << places) + i64(np.rint(value * power_of_two(places - exponent)))


@inline
def _encode_integer(value: float, kind: int) -> int:
    top = power_of_two(BITS[kind] - i64(SIGNED[kind]))
    clamped = 0.0 if np.isnan(value) else min(max(np.rint(value), -top if SIGNED[kind] else 0.0), top - 1)
    return low_bits(i64(clamped), BITS[kind])


@inline
def fma_f64(a: float, b: float, c: float) -> float:
    """An IEEE fused multiply-add that passes NaNs on as the GPU does: b's before c's before a's."""
    result = fma(a, b, c)
    if not np.isnan(result):
        return result
    culprit = b if np.isnan(b) else c if np.isnan(c) else a
    return f64_from_bits(f64_bits(culprit) | F64_QUIET_BIT if np.isnan(culprit) else F64_INVALID)


@routine
def multiply_add(a: int, b: int, c: int, kind: int) -> int:
    """a * b + c on bit patterns, rounded once. Integers wrap."""
    if not is_float(kind):
        return low_bits(a * b + c, BITS[kind])
    if kind == Type.F32:
        return encode(np.float64(fma(f32_from_bits(a), f32_from_bits(b), f32_from_bits(c))), kind)
    return encode(fma_f64(decode(a, kind), decode(b, kind), decode(c, kind)), kind)


@inline
def multiply(a: int, b: int, kind: int) -> int:
    negative_zero = 1 << (BITS[kind] - 1) if is_float(kind) else 0  # adding it changes nothing, not even a -0
    return multiply_add(a, b, negative_zero, kind)


@inline
def convert(bits: int, source: int, target: int, wrap: bool) -> int:
    """One format to another. An integer that doesn't fit clamps, unless it is to `wrap`."""
    if source == target:
        return low_bits(bits, BITS[target])
    if wrap and not is_float(source) and not is_float(target):
        return low_bits(integer_value(bits, source), BITS[target])
    value = decode(bits, source)
    return converted_nan(bits, source, target) if np.isnan(value) and is_float(target) else encode(value, target)


@routine
def converted_nan(bits: int, source: int, target: int) -> int:
    """A NaN keeps its sign and payload to or from f64, and from bf16 to f32, which is only a shift."""
    if source == Type.BF16 and target == Type.F32:
        return low_bits(bits, 16) << 16
    if source != Type.F64 and target != Type.F64:
        return encode(np.nan, target)
    places, sign = FRACTION_BITS[target], (bits >> (BITS[source] - 1)) & 1
    payload = low_bits(bits, FRACTION_BITS[source]) << (F64_FIELD - FRACTION_BITS[source])  # as an f64 has it
    quiet_nan = encode(np.inf, target) | (1 << (places - 1))
    return (sign << (BITS[target] - 1)) | quiet_nan | (payload >> (F64_FIELD - places))
