"""The fused sum in vectors of float64, for any operands and any parameters. It has a third of fused_f32's speed.

Every step is exact, and infinities and NaNs come through it as they do through the hardware. An exponent is held as
its power of two, so a product's is the product of its factors', and a zero's is 0.
"""

import numpy as np

from warpsim.hardware.model import MAX_PRODUCTS
from warpsim.isa.bits import F64_EXPONENT, F64_FIELD
from warpsim.isa.scalar import BIAS, power_of_two
from warpsim.jit import Record, entry, inline, record
from warpsim.jit.vectors import WIDTH, Vector, astype, load, magnitude, store, truncate, view, where_less

TINY = 2.0**-500  # below any operand
ROUNDER = 1.5 * 2.0**F64_FIELD  # its last place is 1

FACTORS = record(numbers=(np.float64, (MAX_PRODUCTS, WIDTH)), powers=(np.float64, (MAX_PRODUCTS, WIDTH)))


@entry
def wide_fused_tiles(
    rules: np.ndarray,
    tiles: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    start: int,
    stop: int,
    factors: np.ndarray,
) -> None:
    rule, left, right = rules[0], factors[0], factors[1]
    for tile in range(len(tiles)):
        place, down, across = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        for first in range(start, stop, rule.products):
            _widen(a[down][first : first + rule.products], rule.a, left)
            _widen(b[across][first : first + rule.products], rule.b, right)
            for row in range(WIDTH):
                addend = astype(load(c[place, row]), np.float64)
                store(c[place, row], astype(rounded_sum(rule, _sum(rule, left, right, row, addend)), np.float32))


@inline
def larger(one: Vector, other: Vector) -> Vector:
    return where_less(one, other, other, one)


@inline
def _binade(values: Vector, kind: int) -> Vector:
    """The power of two at or below each value, held within the type's normal range."""
    powers = view(view(values, np.int64) & F64_EXPONENT, np.float64)
    top = power_of_two(BIAS[kind] + 1)
    return larger(where_less(powers, top, powers, top), power_of_two(1 - BIAS[kind]))


@inline
def alignment(values: Vector, kind: int) -> Vector:
    return where_less(magnitude(values), TINY, 0.0, _binade(values, kind))


@inline
def _widen(rows: np.ndarray, kind: int, factors: Record) -> None:
    for k in range(len(rows)):
        values = astype(load(rows[k]), np.float64)
        store(factors.numbers[k], values)
        store(factors.powers[k], alignment(values, kind))


@inline
def _sum(rule: Record, a: Record, b: Record, row: int, addend: Vector) -> Vector:
    largest = larger(alignment(addend, rule.addend), power_of_two(rule.min_exponent))
    for k in range(rule.products):
        largest = larger(largest, load(b.powers[k]) * a.powers[k, row])
    unit = largest * power_of_two(-rule.fraction_bits)
    scale = reciprocal(unit)
    total = truncate(addend * scale)
    for k in range(rule.products):
        total = total + truncate(load(b.numbers[k]) * a.numbers[k, row] * scale)
    return total * unit


@inline
def reciprocal(powers: Vector) -> Vector:
    return view((view(powers, np.int64) ^ F64_EXPONENT) - (1 << F64_FIELD), np.float64)


@inline
def rounded_sum(rule: Record, exact: Vector) -> Vector:
    unit = _binade(exact, rule.accumulator) * power_of_two(-rule.result_bits)
    units = exact * reciprocal(unit)
    rounded = (units + ROUNDER - ROUNDER if rule.nearest else truncate(units) + 0.0) * unit  # never -0
    return where_less(magnitude(rounded), power_of_two(BIAS[rule.accumulator] + 1), rounded, rounded * np.inf)
