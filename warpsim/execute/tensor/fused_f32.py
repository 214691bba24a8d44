"""The fused sum at full vector speed, for operands of ordinary size.

A product of two f16, bf16, tf32 or fp8 values is exact in f32. Scaled so that the last kept bit is 1, its conversion
to int32 is the tensor core's truncation, and the terms add exactly as integers.
"""

import numpy as np

from warpsim.hardware.model import MAX_PRODUCTS
from warpsim.isa.bits import F32_BIAS, F32_FIELD, F32_INFINITY, F32_MAGNITUDE, F32_SIGN, F64_FIELD
from warpsim.isa.formats import Type
from warpsim.isa.scalar import BIAS, power_of_two
from warpsim.isa.summation import Method, Summation
from warpsim.jit import Record, entry, inline, record
from warpsim.jit.intrinsics import as_matrix, read_unsigned
from warpsim.jit.vectors import (
    WIDTH,
    Vector,
    add_bytes_saturating,
    astype,
    lanes_less,
    largest,
    load,
    magnitude,
    maximum,
    maximum_of_bytes,
    minimum,
    splat,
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

EACH_BYTE, WORD_ROWS = 0x01010101, 4

SCRATCH = record(
    scale=(np.float32, (WIDTH, WIDTH)),
    total=(np.int32, (WIDTH, WIDTH)),
    columns=(np.int32, (MAX_PRODUCTS, WIDTH)),  # each of B's exponents, in all four bytes
)


def suits(rule: Summation) -> bool:
    """Whether a sum's products, each below 4, fit an int32, and its rounding is one of those below."""
    fits = (rule.products >> rule.half_zeros) << (rule.fraction_bits + 2) <= 1 << 31 and rule.fraction_bits > 1
    return rule.method == Method.FUSED and fits and (rule.nearest or rule.accumulator == Type.F32)


@entry
def find_exponents(strips: np.ndarray, kind: int, exponents: np.ndarray, safe: np.ndarray) -> None:
    """Writes the exponent by which each value is aligned, and clears `safe` for each strip with one out of range."""
    for strip in range(len(strips)):
        values, found = strips[strip], exponents[strip]
        reach = splat(0, np.int32)
        for first in range(0, len(values), WIDTH):
            size = view(load(values[first:]), np.int32) & F32_MAGNITUDE
            exponent = maximum((size >> F32_FIELD) - F32_BIAS, 1 - BIAS[kind])
            store(found[first:], astype(where_less(size, 1, ZERO_EXPONENT, exponent), np.int8))
            reach = widened_reach(reach, size, exponent)
        safe[strip] &= largest(reach) <= SAFE_EXPONENT


@inline
def widened_reach(reach: Vector, size: Vector, exponent: Vector) -> Vector:
    """`reach` has the most binades by which a number that is not zero has been away from 1."""
    return maximum(reach, where_less(size, 1, 0, maximum(exponent, -exponent)))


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
        sums = as_matrix(c[place, 0], WIDTH, WIDTH)
        for first in range(start, stop, rule.products):
            depth = min(rule.products, a.shape[1] - first)
            _align(rule, a_exponents[down, first], as_matrix(b_exponents[across, first], depth, WIDTH), sums, work)
            left = as_matrix(a[down, first], depth, WIDTH)
            right = as_matrix(b[across, first], depth, WIDTH)
            if _add_products(left, right, work) and not rule.nearest:
                _truncate_rows(rule.result_bits, sums, work)
            else:
                _round_rows(rule, sums, work)


@inline
def _align(rule: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, work: Record) -> None:
    """From the operands' exponents, sets the scale that brings each sum's last kept bit to 1.

    Each lane is a column, and each of its bytes a row. Exponents are compared where an f32 has them.
    """
    floor = max(rule.min_exponent, LOWEST_EXPONENT)
    subnormal = (1 - BIAS[rule.accumulator] + F32_BIAS) << F32_FIELD
    one = (2 * F32_BIAS + rule.fraction_bits) << F32_FIELD
    for k in range(np.uint64(len(b))):
        store(work.columns[k], (astype(load(b[k]), np.int32) & 0xFF) * EACH_BYTE)
    for first in range(0, WIDTH, WORD_ROWS):
        exponents = splat((floor & 0xFF) * EACH_BYTE, np.int32)
        for k in range(len(b)):
            of_rows = read_unsigned(a, k * WIDTH + first, np.uint32)
            exponents = maximum_of_bytes(exponents, add_bytes_saturating(load(work.columns[np.uint64(k)]), of_rows))
        biased = (exponents ^ (0x80 * EACH_BYTE)) - EACH_BYTE
        for byte in range(WORD_ROWS):
            row, shift = np.uint64(first + byte), F32_FIELD - 8 * byte
            field = (biased << shift if shift > 0 else biased >> -shift) & F32_INFINITY
            addend = view(load(c[row]), np.int32) & F32_INFINITY
            if rule.accumulator != Type.F32:
                addend = where_less(addend, 1, 0, maximum(addend, subnormal))
            store(work.scale[row], view(-maximum(field, addend) + one, np.float32))


@inline
def _add_products(a: np.ndarray, b: np.ndarray, work: Record) -> bool:
    """Returns whether every total leaves room in an int32 for its addend."""
    overflows = splat(0, np.int32)
    for row in range(np.uint64(WIDTH)):
        scale = load(work.scale[row])
        total = splat(0, np.int32)
        for k in range(np.uint64(len(a))):
            total = total + astype(load(b[k]) * a[k, row] * scale, np.int32)
        store(work.total[row], total)
    for row in range(np.uint64(WIDTH)):
        overflows = overflows | (load(work.total[row]) + HALF_OF_INT32)
    return not lanes_less(overflows, 0)


@inline
def _truncate_rows(bits: int, c: np.ndarray, work: Record) -> None:
    for row in range(np.uint64(WIDTH)):
        store(c[row], _truncated_sum(load(work.total[row]), load(c[row]), load(work.scale[row]), bits))


@inline
def _round_rows(rule: Record, c: np.ndarray, work: Record) -> None:
    for row in range(np.uint64(WIDTH)):
        store(c[row], rounded_sum(rule, load(work.total[row]), load(c[row]), load(work.scale[row])))


@inline
def scale_for(exponent: Vector, fraction_bits: int) -> Vector:
    return _power_of_two(-astype(exponent, np.int32) + fraction_bits)


@inline
def rounded_sum(rule: Record, products: Vector, addend: Vector, scale: Vector) -> Vector:
    """The addend joins in float64 if it could overflow the int32, or be infinite."""
    unit = _reciprocal(scale)
    bits = rule.result_bits
    bias = BIAS[rule.accumulator]
    if not (rule.nearest or lanes_less(products + HALF_OF_INT32, 0)):
        return _truncated_sum(products, addend, scale, bits)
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
def _reciprocal(power: Vector) -> Vector:
    return view(-view(power, np.int32) + ((2 * F32_BIAS) << F32_FIELD), np.float32)


@inline
def _truncated_sum(products: Vector, addend: Vector, scale: Vector, bits: int) -> Vector:
    """With so many bits of fraction. Clearing the first bit that f32 lacks makes the conversion round down."""
    units = products + astype(addend * scale, np.int32)
    size = maximum(units, -units)
    kept = view(astype(size & ~(size >> (F32_FIELD + 1)), np.float32), np.int32) & (-1 << (F32_FIELD - bits))
    return view(kept | (units & F32_SIGN), np.float32) * _reciprocal(scale)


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
