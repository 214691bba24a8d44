"""The fused sum at full vector speed, for operands of ordinary size.

A product of two f16, bf16, tf32 or fp8 values is exact in f32. Scaled so that the last kept bit is 1, its conversion
to int32 is the tensor core's truncation, and the terms add exactly as integers.
"""

import numpy as np

from warpsim.isa.bits import F32_BIAS, F32_FIELD, F32_SIGN, F64_FIELD
from warpsim.isa.formats import Type
from warpsim.isa.scalar import BIAS, power_of_two
from warpsim.isa.summation import Method, Summation
from warpsim.jit import Record, entry, inline, record
from warpsim.jit.intrinsics import f32_bits
from warpsim.jit.vectors import (
    WIDTH,
    Vector,
    add_saturating,
    astype,
    lanes_less,
    load,
    magnitude,
    maximum,
    minimum,
    store,
    truncate,
    view,
    where_less,
)

SAFE_EXPONENT = 42
"""Operands within this many binades of 1 keep every step inside f32's normal range, and exponents inside int8's."""
LOWEST_EXPONENT = -2 * SAFE_EXPONENT
ZERO_EXPONENT = -128  # with any safe exponent added, it is still below the lowest
HALF_OF_INT32 = 1 << 30

SCRATCH = record(scale=(np.float32, (WIDTH, WIDTH)), total=(np.int32, (WIDTH, WIDTH)))


def suits(rule: Summation) -> bool:
    """Whether a sum's products, each below 4, fit an int32, and its rounding is one of those below."""
    fits = rule.products >> rule.half_zeros << (rule.fraction_bits + 2) <= 1 << 31 and rule.fraction_bits > 1
    return rule.method == Method.FUSED and fits and (rule.nearest or rule.accumulator == Type.F32)


@entry
def find_exponents(strips: np.ndarray, kind: int, exponents: np.ndarray, safe: np.ndarray) -> None:
    """Writes the exponent by which each value is aligned, and clears `safe` for each strip with one out of range."""
    lowest = np.int32(1 - BIAS[kind])
    for strip in range(len(strips)):
        largest = np.int32(0)
        for index in range(strips.shape[1]):
            value = strips[strip, index]
            exponent = max(np.int32(((f32_bits(value) >> F32_FIELD) & 0xFF) - F32_BIAS), lowest)
            exponents[strip, index] = exponent if value != 0 else ZERO_EXPONENT
            largest = max(largest, abs(exponent) if value != 0 else np.int32(0))
        safe[strip] &= largest <= SAFE_EXPONENT


@entry
def fused_tiles(
    rules: np.ndarray,
    tiles: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    a_exponents: np.ndarray,
    b_exponents: np.ndarray,
    start: int,
    stop: int,
    scratch: np.ndarray,
) -> None:
    """Each step is a loop of its own over a tile's rows, which lets the host overlap one row with the next."""
    rule, work = rules[0], scratch[0]
    for tile in range(len(tiles)):
        place, down, across = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        for first in range(start, stop, rule.products):
            last = first + rule.products
            _align(rule, a_exponents[down][first:last], b_exponents[across][first:last], c[place], work)
            _add_products(a[down][first:last], b[across][first:last], work)
            _round(rule, c[place], work)


@inline
def _align(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: Record) -> None:
    """From the operands' exponents, sets the scale that brings each sum's last kept bit to 1."""
    floor, fraction_bits = max(rule.min_exponent, LOWEST_EXPONENT), rule.fraction_bits
    subnormal = max(1 - BIAS[rule.accumulator], floor)
    for row in range(WIDTH):
        exponent = addend_exponent(load(c[row]), subnormal, floor)
        for k in range(len(a)):
            exponent = maximum(exponent, add_saturating(load(b[k]), a[k, row]))
        store(work.scale[row], scale_for(exponent, fraction_bits))


@inline
def _add_products(a: np.ndarray, b: np.ndarray, work: Record) -> None:
    for row in range(WIDTH):
        scale = load(work.scale[row])
        total = view(scale, np.int32) & 0
        for k in range(len(a)):
            total = total + astype(load(b[k]) * a[k, row] * scale, np.int32)
        store(work.total[row], total)


@inline
def _round(rule: Record, c: np.ndarray, work: Record) -> None:
    for row in range(WIDTH):
        store(c[row], rounded_sum(rule, load(work.total[row]), load(c[row]), load(work.scale[row])))


@inline
def scale_for(exponent: Vector, fraction_bits: int) -> Vector:
    return _power_of_two(astype(exponent, np.int32) * -1 + fraction_bits)


@inline
def rounded_sum(rule: Record, products: Vector, addend: Vector, scale: Vector) -> Vector:
    """The addend joins in float64 if it could overflow the int32, or be infinite."""
    unit = view(view(scale, np.int32) * -1 + (2 * F32_BIAS << F32_FIELD), np.float32)  # 1 / scale
    bits, bias = rule.result_bits, BIAS[rule.accumulator]
    if not (rule.nearest or lanes_less(products + HALF_OF_INT32, 0)):
        return _truncated(products + astype(addend * scale, np.int32), bits) * unit
    units = astype(products, np.float64) + astype(truncate(addend * scale), np.float64)
    return _to_nearest(units, unit, bits, bias) if rule.nearest else _toward_zero(units, unit, bits)


@inline
def addend_exponent(addend: Vector, subnormal: int, floor: int) -> Vector:
    """A zero takes no part; any other addend counts at least as the accumulator's smallest normal number.

    An infinity passes for a zero, and stays infinite at any scale.
    """
    exponent = astype(view(addend, np.int32) >> F32_FIELD, np.int8) - F32_BIAS  # the sign falls off the top
    return where_less(exponent, 1 - F32_BIAS, floor, maximum(exponent, subnormal))


@inline
def _power_of_two(exponent: Vector) -> Vector:
    return view((exponent + F32_BIAS) << F32_FIELD, np.float32)


@inline
def _truncated(units: Vector, bits: int) -> Vector:
    """An int32 as an f32 with so many bits of fraction. Clearing the first bit that f32 lacks makes it round down."""
    size = maximum(units, units * -1)
    kept = view(astype(size & (size >> F32_FIELD + 1 ^ -1), np.float32), np.int32) & -1 << F32_FIELD - bits
    return view(kept | units & F32_SIGN, np.float32)


@inline
def _toward_zero(units: Vector, unit: Vector, bits: int) -> Vector:
    kept = view(units, np.int64) & (-1 << (F64_FIELD - bits))
    return astype(view(kept, np.float64), np.float32) * unit


@inline
def _to_nearest(units: Vector, unit: Vector, bits: int, bias: int) -> Vector:
    """Adding a number whose last place is the result's does the rounding, and subtracting it again leaves no -0."""
    exponent = (view(magnitude(astype(units, np.float32) * unit), np.int32) >> F32_FIELD) - F32_BIAS
    binade = astype(_power_of_two(minimum(maximum(exponent, 1 - bias), bias)), np.float64)
    large = binade * (1.5 * power_of_two(F64_FIELD - bits))
    rounded = astype(units * astype(unit, np.float64) + large - large, np.float32)
    return where_less(magnitude(rounded), power_of_two(bias + 1), rounded, rounded * np.inf)
