"""The sums that a `Summation` describes, in compiled code."""

import numpy as np

from warpsim.isa.formats import Type
from warpsim.isa.scalar import BIAS, FRACTION_BITS, exponent_of, fma_f64, power_of_two, round_to
from warpsim.isa.summation import Method, Summation
from warpsim.jit import Record, i64, inline, record, routine
from warpsim.jit.intrinsics import fma

NO_EXPONENT = -4096  # of a zero, which has no say in the alignment
EVERY_K, LOW_PAIRS, HIGH_PAIRS = 0b1111, 0b0011, 0b1100  # masks of k % 4
COLUMNS = 256
"""The widest product that `accumulate` takes."""

SUMMATION = record(**dict.fromkeys(Summation._fields, np.int64))
WORKSPACE = record(
    exponent=(np.int64, COLUMNS),
    scale=(np.float64, COLUMNS),
    total=(np.float64, COLUMNS),
    partial=(np.float64, COLUMNS),
)


@inline
def nominal_exponent(value: float, kind: int) -> int:
    """The exponent by which a term is aligned. A subnormal counts as the smallest normal number."""
    return NO_EXPONENT if value == 0 else min(max(exponent_of(value), 1 - BIAS[kind]), BIAS[kind] + 1)


@routine
def accumulate(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: Record) -> None:
    """c += a @ b, on float64 matrices that hold values of the rule's types. k is a whole number of sums."""
    for first in range(0, len(b), rule.products):
        right = b[first : first + rule.products]
        for row in range(len(a)):
            left = a[row, first : first + rule.products]
            if rule.method == Method.FUSED:
                _fused_sum(rule, left, right, c[row], work, i64(EVERY_K))
            elif rule.method == Method.TWO_FUSED_THEN_ADD:
                _two_fused_then_add(rule, left, right, c[row], work)
            elif rule.method == Method.FMA_CHAIN:
                _fma_chain(rule, left, right, c[row])
            elif rule.method == Method.FMA_THEN_ADD:
                _fma_then_add(rule, left, right, c[row])
            else:
                _integer_sum(rule, left, right, c[row])


@inline
def _takes(ks: int, k: int) -> bool:
    return ((ks >> (k % 4)) & 1) != 0


@inline
def _to_accumulator(rule: Record, value: float) -> float:
    return round_to(value, FRACTION_BITS[rule.accumulator], BIAS[rule.accumulator], True)


@inline
def _two_fused_then_add(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: Record) -> None:
    partial = work.partial[: len(c)]
    for j in range(len(c)):
        partial[j] = 0
    for ks in LOW_PAIRS, HIGH_PAIRS:
        _fused_sum(rule, a, b, partial, work, ks)
    for j in range(len(c)):
        c[j] = _to_accumulator(rule, partial[j] + c[j])


@inline
def _fma_then_add(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    for j in range(len(c)):
        p0, p1 = np.float32(a[0] * b[0, j]), np.float32(a[1] * b[1, j])  # f32 holds them exactly
        p2, p3 = np.float32(a[2] * b[2, j]), np.float32(a[3] * b[3, j])
        if rule.accumulator == Type.F32:
            c[j] = np.float32(c[j]) + (np.float32(0) + p0 + p1 + p2 + p3)
        else:
            c[j] = _to_accumulator(rule, np.float64(np.float32(c[j]) + (p0 + p1) + (p2 + p3)))


@routine
def _fused_sum(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: Record, ks: int) -> None:
    """Every step is exact in float64, and infinities and NaNs come through it as they do through the hardware."""
    _align(rule, a, b, c, work, ks)
    scale, total = work.scale, work.total
    for j in range(len(c)):
        total[j] = np.trunc(c[j] * scale[j])
    for k in range(len(a)):
        if _takes(ks, k):
            for j in range(len(c)):
                total[j] += np.trunc(a[k] * b[k, j] * scale[j])
    bias = BIAS[rule.accumulator]
    for j in range(len(c)):
        c[j] = round_to(total[j] / scale[j], rule.result_bits, bias, rule.nearest != 0) + 0.0  # never -0


@inline
def _align(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: Record, ks: int) -> None:
    """Sets the scale that brings each sum's last kept bit to 1."""
    exponent, b_type = work.exponent, rule.b
    for j in range(len(c)):
        exponent[j] = max(nominal_exponent(c[j], rule.addend), rule.min_exponent)
    for k in range(len(a)):
        a_exponent = nominal_exponent(a[k], rule.a) if _takes(ks, k) else NO_EXPONENT
        for j in range(len(c)):
            exponent[j] = max(exponent[j], a_exponent + nominal_exponent(b[k, j], b_type))
    for j in range(len(c)):
        work.scale[j] = power_of_two(rule.fraction_bits - exponent[j])


@inline
def _fma_chain(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    for k in range(len(a)):
        for j in range(len(c)):
            if rule.accumulator == Type.F64:
                c[j] = fma_f64(a[k], b[k, j], c[j])
            elif rule.accumulator == Type.F32:
                c[j] = fma(np.float32(a[k]), np.float32(b[k, j]), np.float32(c[j]))
            else:
                c[j] = _to_accumulator(rule, a[k] * b[k, j] + c[j])


@inline
def _integer_sum(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    for k in range(len(a)):
        for j in range(len(c)):
            c[j] += abs(a[k] - b[k, j]) if rule.method == Method.XOR_COUNT else a[k] * b[k, j]
    lowest = -(2.0**31) if rule.accumulator == Type.S32 else 0.0
    for j in range(len(c)):
        if rule.method == Method.SATURATING:
            c[j] = min(max(c[j], lowest), lowest + 2.0**32 - 1)
        else:
            c[j] -= np.floor((c[j] - lowest) / 2.0**32) * 2.0**32
