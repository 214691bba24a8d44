"""The usual matrix instructions, with a warp's 32 lanes as one vector. The sums are those of fused_f32.py.

It applies where lane 4g + t holds accumulators (g, 2t) of 8 x 8 squares, and the operands are of ordinary size.
"""

import numpy as np

from warpsim.execute.alu.whole_warp import HALF_NAN, as_f32, narrowed
from warpsim.execute.masks import LANE_NUMBERS
from warpsim.execute.state import A, B, C
from warpsim.execute.tensor.fused_f32 import (
    LOWEST_EXPONENT,
    SAFE_EXPONENT,
    ZERO_EXPONENT,
    addend_exponent,
    rounded_sum,
    scale_for,
    suits,
    widened_reach,
)
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.bits import F32_BIAS, F32_FIELD, F32_MAGNITUDE, F32_SIGN, LOW_WORD, S32_MAX, S32_MIN
from warpsim.isa.formats import BF16, F16, S8, TF32, TF32_UNUSED_BITS, U8, Type
from warpsim.isa.scalar import BIAS, BITS, FRACTION_BITS, is_float
from warpsim.isa.summation import Method, Summation
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.vectors import (
    Vector,
    add_saturating,
    astype,
    broadcast,
    largest,
    load,
    maximum,
    minimum,
    permutation,
    splat,
    spread,
    store,
    store_runs,
    view,
    where_less,
)

F16_FIELD, F16_BIAS = int(FRACTION_BITS[Type.F16]), int(BIAS[Type.F16])
to_columns = permutation(LANE_NUMBERS % 8 * 4 + LANE_NUMBERS // 8)
"""From lane 4g + t to lane 8t + g. Elements that are neighbours in a tile are then in neighbouring lanes."""
from_columns = permutation(LANE_NUMBERS % 4 * 8 + LANE_NUMBERS // 4)
by_row, by_column = spread(LANE_NUMBERS % 8), spread(LANE_NUMBERS // 8 * 2)
values_by_column = broadcast(LANE_NUMBERS // 8 * 2)


def is_quick(atom: Atom, rule: Summation) -> bool:
    if atom.threads < WARP_SIZE or atom.c != atom.d or not {atom.a, atom.b} <= {F16, BF16, TF32, S8, U8}:
        return False
    if atom.sparsity and rule.products % atom.sparsity.kept:
        return False
    places = atom.coordinates("c")[:WARP_SIZE]
    in_squares = (places - places[0] == np.stack([LANE_NUMBERS // 4, LANE_NUMBERS % 4 * 2], axis=-1)[:, None]).all()
    return bool(in_squares) and (suits(rule) if atom.a.is_float else rule.products == atom.depth)


@routine
def unpack(registers: np.ndarray, names: np.ndarray, fragment: Record, tile: np.ndarray) -> None:
    """Puts the bits of each element of A or B in the low end of its place in a tile, which is (k, m) or (k, n)."""
    bits, value = BITS[fragment.type], fragment.count
    for name in range(fragment.registers - 1, -1, -1):
        register = to_columns(astype(load(registers[names[name]]), np.int32))
        for shift in range(32 - bits, -1, -bits):
            value -= 1
            store_runs(tile, fragment.tile_places[value * WARP_SIZE :], register >> shift)


@routine
def multiply_quickly(atom: Record, tiles: Record, registers: np.ndarray, c: np.ndarray, d: np.ndarray) -> bool:
    """From `tiles.bits`, and C's registers if there are any. Returns False, and changes none, for extreme operands."""
    for operand in range(2):
        if not _decode(tiles, operand, i64(atom.fragments[operand].type), atom.k * (atom.n if operand else atom.m)):
            return False
    fragment = atom.fragments[C]
    _load_sums(registers, c, fragment, tiles.sums)
    if not is_float(fragment.type):
        _add_integers(atom, tiles)
    elif _are_ordinary(tiles.sums, fragment.count):
        _add_floats(atom, tiles)
    else:
        return False
    _store_sums(registers, d, fragment, tiles.sums)
    return True


@inline
def _load_sums(registers: np.ndarray, names: np.ndarray, fragment: Record, sums: np.ndarray) -> None:
    """As s32 or f32. With no registers they are zeros."""
    packing = i64(BITS[fragment.type] < 32)
    for value in range(fragment.count):
        bits = splat(0, np.int32)
        if len(names):
            bits = astype(load(registers[names[value >> packing]]), np.int32) >> (16 * (value & packing))
        store(sums[value], to_columns(bits))
    if packing:
        for value in range(fragment.count):
            store(sums[value], as_f32(load(sums[value]), fragment.type))


@inline
def _store_sums(registers: np.ndarray, names: np.ndarray, fragment: Record, sums: np.ndarray) -> None:
    if BITS[fragment.type] < 32:
        for name in range(fragment.registers):
            low = narrowed(load(sums[2 * name]), fragment.type)
            high = narrowed(load(sums[2 * name + 1]), fragment.type)
            store(sums[name], low | (high << 16))
    for name in range(fragment.registers):
        store(registers[names[name]], astype(from_columns(load(sums[name])), np.int64) & LOW_WORD)


@inline
def _are_ordinary(sums: np.ndarray, count: int) -> bool:
    reach = splat(0, np.int32)
    for value in range(count):
        size = load(sums[value]) & F32_MAGNITUDE
        reach = widened_reach(reach, size, (size >> F32_FIELD) - F32_BIAS)
    return largest(reach) <= -LOWEST_EXPONENT


@inline
def _decode(tiles: Record, operand: int, kind: int, count: int) -> bool:
    """Fills in an operand's values and exponents. Returns whether all are of ordinary size."""
    given = tiles.bits[operand]
    values = tiles.values[operand]
    exponents = tiles.exponents[operand]
    reach = splat(0, np.int32)
    for first in range(0, count, WARP_SIZE):
        bits = load(given[first:])
        if not is_float(kind):
            store(values[first:], astype((bits << 24) >> 24 if kind == Type.S8 else bits & 0xFF, np.float32))
            continue
        size, exponent, value = _parts_of_f16(bits) if kind == Type.F16 else _parts_of_wider(bits, kind)
        reach = widened_reach(reach, size, exponent)
        store(values[first:], value)
        store(exponents[first:], astype(where_less(size, 1, ZERO_EXPONENT, exponent), np.int8))
    return largest(reach) <= (F16_BIAS if kind == Type.F16 else SAFE_EXPONENT)


@inline
def _parts_of_f16(bits: Vector) -> tuple[Vector, Vector, Vector]:
    """The bits without the sign, the exponent, and the value if it is finite."""
    size = bits & HALF_NAN
    field = maximum(size >> F16_FIELD, 1)
    unit = ((field + (F32_BIAS - F16_BIAS - F16_FIELD)) << F32_FIELD) | ((bits << 16) & F32_SIGN)
    return size, field - F16_BIAS, astype(size - ((field - 1) << F16_FIELD), np.float32) * view(unit, np.float32)


@inline
def _parts_of_wider(bits: Vector, kind: int) -> tuple[Vector, Vector, Vector]:
    """The same of a bf16 or a tf32."""
    bits = bits & (-1 << TF32_UNUSED_BITS) if kind == Type.TF32 else bits << 16
    return bits & F32_MAGNITUDE, ((bits & F32_MAGNITUDE) >> F32_FIELD) - F32_BIAS, view(bits, np.float32)


@routine
def _add_floats(atom: Record, tiles: Record) -> None:
    """Each step is a loop of its own over the accumulators, which lets the host overlap one with the next.

    A sparse A has been written out with its zeros, so each sum spans twice its products.
    """
    rule, count = atom.rule, atom.fragments[C].count
    span = rule.products * atom.k // atom.depth
    for first in range(0, atom.k, span):
        _align(atom, tiles, first, first + span)
        _add_products(atom, tiles, first, first + span)
        for value in range(count):
            addend = view(load(tiles.sums[value]), np.float32)
            total = rounded_sum(rule, load(tiles.products[value]), addend, load(tiles.scales[value]))
            store(tiles.sums[value], view(total, np.int32))


@inline
def _align(atom: Record, tiles: Record, first: int, last: int) -> None:
    rule = atom.rule
    m = atom.m
    n = atom.n
    a = tiles.exponents[A]
    b = tiles.exponents[B]
    floor = max(rule.min_exponent, LOWEST_EXPONENT)
    fraction_bits = rule.fraction_bits
    subnormal = max(1 - BIAS[rule.accumulator], floor)
    for value in range(atom.fragments[C].count):
        row, column = atom.corners[value, 0], atom.corners[value, 1]
        exponent = addend_exponent(view(load(tiles.sums[value]), np.float32), subnormal, floor)
        for k in range(first, last):
            exponent = maximum(exponent, add_saturating(by_row(a, k * m + row), by_column(b, k * n + column)))
        store(tiles.scales[value], scale_for(exponent, fraction_bits))


@inline
def _add_products(atom: Record, tiles: Record, first: int, last: int) -> None:
    m, n, a, b = atom.m, atom.n, tiles.values[A], tiles.values[B]
    for value in range(atom.fragments[C].count):
        row = atom.corners[value, 0]
        column = atom.corners[value, 1]
        scale = load(tiles.scales[value])
        total = splat(0, np.int32)
        for k in range(first, last):
            total = total + astype(by_row(a, k * m + row) * values_by_column(b, k * n + column) * scale, np.int32)
        store(tiles.products[value], total)


@inline
def _add_integers(atom: Record, tiles: Record) -> None:
    """One instruction's products add exactly in f32."""
    m, n, a, b = atom.m, atom.n, tiles.values[A], tiles.values[B]
    for value in range(atom.fragments[C].count):
        row = atom.corners[value, 0]
        column = atom.corners[value, 1]
        addend = load(tiles.sums[value])
        products = splat(0, np.float32)
        for k in range(atom.k):
            products = products + by_row(a, k * m + row) * values_by_column(b, k * n + column)
        total = astype(addend, np.int64) + astype(astype(products, np.int32), np.int64)
        if atom.rule.method == Method.SATURATING:
            total = minimum(maximum(total, S32_MIN), S32_MAX)
        store(tiles.sums[value], astype(total, np.int32))
