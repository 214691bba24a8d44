"""How matrix instructions add up their products, to the bit. docs/arithmetic.md states the rules."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from warpsim.isa.formats import Type
from warpsim.isa.intrinsics import fma
from warpsim.isa.scalar import BIAS, exponent_of, fma_f64, power_of_two, round_to
from warpsim.jit import Record, inline, record, routine

NO_EXPONENT = -4096  # of a zero, which has no say in the alignment
COLUMNS = 256
"""The widest product that `accumulate` takes."""


class Method(IntEnum):
    FUSED = 0
    """Align to the largest exponent, truncate, add exactly, round once."""
    FMA_CHAIN = 1
    """One IEEE fused multiply-add for each k."""
    WRAPPING = 2
    SATURATING = 3


class Summation(NamedTuple):
    """One instruction's arithmetic on one GPU."""

    method: Method
    a: Type
    b: Type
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


SUMMATION = record(**dict.fromkeys(Summation._fields, np.int64))
WORKSPACE = record(exponent=(np.int64, COLUMNS), scale=(np.float64, COLUMNS), total=(np.float64, COLUMNS))


@inline
def nominal_exponent(value: float, kind: int) -> int:
    """The exponent by which a term is aligned. A subnormal counts as the smallest normal number."""
    return NO_EXPONENT if value == 0 else min(max(exponent_of(value), 1 - BIAS[kind]), BIAS[kind] + 1)


@routine
def accumulate(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: Record) -> None:
    """c += a @ b, on float64 matrices that hold values of the rule's types. k is a whole number of sums."""
    for first in range(0, len(b), rule.products):
        last = first + rule.products
        for row in range(len(a)):
            if rule.method == Method.FUSED:
                _fused_sum(rule, a[row, first:last], b[first:last], c[row], work)
            elif rule.method == Method.FMA_CHAIN:
                _fma_chain(rule, a[row, first:last], b[first:last], c[row])
            else:
                _integer_sum(rule, a[row, first:last], b[first:last], c[row])


@inline
def _fused_sum(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: Record) -> None:
    """Every step is exact in float64, and infinities and NaNs come through it as they do through the hardware."""
    _align(rule, a, b, c, work)
    scale, total = work.scale, work.total
    for j in range(len(c)):
        total[j] = np.trunc(c[j] * scale[j])
    for k in range(len(a)):
        for j in range(len(c)):
            total[j] += np.trunc(a[k] * b[k, j] * scale[j])
    bias = BIAS[rule.accumulator]
    for j in range(len(c)):
        c[j] = round_to(total[j] / scale[j], rule.result_bits, bias, rule.nearest != 0) + 0.0  # never -0


@inline
def _align(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: Record) -> None:
    """Sets the scale that brings each sum's last kept bit to 1."""
    exponent, b_type = work.exponent, rule.b
    for j in range(len(c)):
        exponent[j] = max(nominal_exponent(c[j], rule.accumulator), rule.min_exponent)
    for k in range(len(a)):
        a_exponent = nominal_exponent(a[k], rule.a)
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
            else:
                c[j] = fma(np.float32(a[k]), np.float32(b[k, j]), np.float32(c[j]))


@inline
def _integer_sum(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    for k in range(len(a)):
        for j in range(len(c)):
            c[j] += a[k] * b[k, j]
    lowest = -(2.0**31) if rule.accumulator == Type.S32 else 0.0
    for j in range(len(c)):
        if rule.method == Method.SATURATING:
            c[j] = min(max(c[j], lowest), lowest + 2.0**32 - 1)
        else:
            c[j] -= np.floor((c[j] - lowest) / 2.0**32) * 2.0**32
