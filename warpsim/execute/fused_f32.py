"""The fused sum at full vector speed, for operands of ordinary size.

A product of two f16, bf16, tf32 or fp8 values is exact in f32. Scaled so that the last kept bit is 1, its conversion
to int32 is the tensor core's truncation, and the terms add exactly as integers.
"""

import numpy as np

from warpsim.isa.formats import Type
from warpsim.isa.intrinsics import f32_bits, f32_from_bits, f64_bits, f64_from_bits
from warpsim.isa.scalar import BIAS, round_to
from warpsim.isa.summation import COLUMNS, Method, Summation
from warpsim.jit import Record, entry, inline, record

SAFE_EXPONENT = 32
"""Operands within this many binades of 1 keep every step inside f32's normal range."""
LOWEST_EXPONENT = -100  # below any sum of such products
ZERO_EXPONENT = -1000
GROUP = 4  # products taken in one sweep along the columns

SCRATCH = record(exponent=(np.int16, COLUMNS), scale=(np.float32, COLUMNS), total=(np.int32, COLUMNS))


def suits(rule: Summation) -> bool:
    """Whether a sum's products, each below 4, fit an int32."""
    fits = rule.products << (rule.fraction_bits + 2) <= 1 << 31
    return rule.method == Method.FUSED and rule.products % GROUP == 0 and fits and rule.fraction_bits <= 26


@entry
def find_exponents(values: np.ndarray, kind: int, exponents: np.ndarray) -> bool:
    """Writes the exponent by which each value is aligned, and returns whether all are safe. Both arrays are flat."""
    lowest, largest = 1 - BIAS[kind], 0
    for index in range(len(values)):
        exponent = max(_exponent(values[index]), lowest)
        exponents[index] = exponent if values[index] != 0 else ZERO_EXPONENT
        largest = max(largest, abs(exponent) if values[index] != 0 else 0)
    return largest <= SAFE_EXPONENT


@entry
def accumulate_f32(
    rules: np.ndarray,
    a: np.ndarray,
    a_exponents: np.ndarray,
    b: np.ndarray,
    b_exponents: np.ndarray,
    c: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """c += a @ b in float32, where b and c are COLUMNS wide."""
    rule, work = rules[0], scratch[0]
    for first in range(0, len(b), rule.products):
        for row in range(len(a)):
            _start(rule, c[row], work)
            for k in range(first, first + rule.products, GROUP):
                _raise_exponents(a_exponents[row, k:], b_exponents[k:], work)
            _set_scales(rule, work)
            for k in range(first, first + rule.products, GROUP):
                _add_products(a[row, k:], b[k:], work)
            _round(rule, c[row], work)


@inline
def _exponent(value: float) -> int:
    return ((f32_bits(value) >> 23) & 0xFF) - 127


@inline
def _start(rule: Record, c: np.ndarray, work: Record) -> None:
    """A zero takes no part; any other addend counts at least as the accumulator's smallest normal number."""
    floor = np.int16(max(rule.min_exponent, LOWEST_EXPONENT))
    subnormal = np.int16(max(1 - BIAS[rule.accumulator], floor))
    for j in range(COLUMNS):
        work.exponent[j] = max(np.int16(_exponent(c[j])), subnormal if c[j] != 0 else floor)


@inline
def _raise_exponents(a: np.ndarray, b: np.ndarray, work: Record) -> None:
    a0, a1, a2, a3 = a[0], a[1], a[2], a[3]
    for j in range(COLUMNS):
        left = max(np.int16(a0 + b[0, j]), np.int16(a1 + b[1, j]))
        right = max(np.int16(a2 + b[2, j]), np.int16(a3 + b[3, j]))
        work.exponent[j] = max(work.exponent[j], left, right)


@inline
def _set_scales(rule: Record, work: Record) -> None:
    field = np.int32(rule.fraction_bits + 127)
    for j in range(COLUMNS):
        work.scale[j] = f32_from_bits(np.int32(field - work.exponent[j]) << 23)
        work.total[j] = 0


@inline
def _add_products(a: np.ndarray, b: np.ndarray, work: Record) -> None:
    a0, a1, a2, a3 = a[0], a[1], a[2], a[3]
    for j in range(COLUMNS):
        scale = work.scale[j]
        left = np.int32(a0 * b[0, j] * scale) + np.int32(a1 * b[1, j] * scale)
        right = np.int32(a2 * b[2, j] * scale) + np.int32(a3 * b[3, j] * scale)
        work.total[j] += left + right


@inline
def _round(rule: Record, c: np.ndarray, work: Record) -> None:
    """The addend joins in float64, since it could overflow the int32."""
    if rule.accumulator == Type.F32 and not rule.nearest:
        kept = -1 << (52 - rule.result_bits)
        for j in range(COLUMNS):
            scale = work.scale[j]
            total = np.float64(work.total[j]) + np.float64(np.int32(c[j] * scale))
            c[j] = np.float32(f64_from_bits(f64_bits(total) & kept)) * _reciprocal(scale)
    else:
        bits, bias, nearest = rule.result_bits, BIAS[rule.accumulator], rule.nearest != 0
        for j in range(COLUMNS):
            scale = work.scale[j]
            total = (np.float64(work.total[j]) + np.float64(np.trunc(c[j] * scale))) * np.float64(_reciprocal(scale))
            c[j] = c[j] if np.isinf(c[j]) else round_to(total, bits, bias, nearest) + 0.0


@inline
def _reciprocal(power: float) -> float:
    return f32_from_bits((254 << 23) - f32_bits(power))
