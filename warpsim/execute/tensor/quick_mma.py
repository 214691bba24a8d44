"""The usual matrix instructions, with a warp's 32 lanes as one vector. The sums are those of fused_f32.py.

It applies where lane 4g + t holds accumulators (g, 2t) of 8 x 8 squares, and the operands are of ordinary size.
"""

import numpy as np

from warpsim.execute.alu.whole_warp import as_f32, narrowed
from warpsim.execute.state import A, B, C
from warpsim.execute.tensor.fused_f32 import (
    LOWEST_EXPONENT,
    SAFE_EXPONENT,
    addend_exponent,
    rounded_sum,
    scale_for,
    suits,
)
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.bits import F32_BIAS, F32_FIELD, F32_MAGNITUDE, LOW_WORD, S32_MAX, S32_MIN
from warpsim.isa.formats import BF16, F16, S8, TF32, TF32_UNUSED_BITS, U8, Type
from warpsim.isa.scalar import BIAS, BITS, is_float
from warpsim.isa.summation import Method, Summation
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.vectors import Vector, astype, lanes_less, load, maximum, minimum, spread, store, view, where_less

NO_EXPONENT = -1000
_LANES = np.arange(WARP_SIZE)
by_row, by_column = spread(_LANES // 4), spread(_LANES % 4 * 2)


def is_quick(atom: Atom, rule: Summation) -> bool:
    if atom.threads < WARP_SIZE or atom.c != atom.d or not {atom.a, atom.b} <= {F16, BF16, TF32, S8, U8}:
        return False
    if atom.sparsity and rule.products % atom.sparsity.kept:
        return False
    places = atom.coordinates("c")[:WARP_SIZE]
    in_squares = (places - places[0] == np.stack([_LANES // 4, _LANES % 4 * 2], axis=-1)[:, None]).all()
    return bool(in_squares) and (suits(rule) if atom.a.is_float else rule.products == atom.depth)


@routine
def unpack(registers: np.ndarray, names: np.ndarray, fragment: Record, tile: np.ndarray) -> None:
    """Puts the bits of each element of A or B in the low end of its place in a tile, which is (k, m) or (k, n)."""
    bits, value = BITS[fragment.type], fragment.count
    for name in range(fragment.registers - 1, -1, -1):
        register = registers[names[name]]
        for shift in range(32 - bits, -1, -bits):
            value -= 1
            places = fragment.tile_places[value * WARP_SIZE :]
            for lane in range(WARP_SIZE):
                tile[places[lane]] = register[lane] >> shift


@routine
def multiply_quickly(atom: Record, tiles: Record, registers: np.ndarray, c: np.ndarray, d: np.ndarray) -> bool:
    """From `tiles.bits`, and C's registers if there are any. Returns False, and changes none, for extreme operands."""
    kind, count = atom.fragments[C].type, atom.fragments[C].count
    packing, extreme = i64(BITS[kind] < 32), 0
    for operand in range(2):
        extreme |= _decode(tiles, operand, atom.fragments[operand].type, atom.k * (atom.n if operand else atom.m))
    for value in range(count):
        bits = astype(load(registers[d[0]]), np.int32) & 0
        if len(c):
            bits = astype(load(registers[c[value >> packing]]), np.int32) >> 16 * (value & packing)
        bits = as_f32(bits, kind) if packing else bits
        extreme |= _beyond(bits, -LOWEST_EXPONENT) if is_float(kind) else 0
        store(tiles.sums[value], bits)
    if extreme:
        return False
    for value in range(count):
        row, column = divmod(i64(atom.fragments[C].places[value * WARP_SIZE]), atom.n)
        if is_float(kind):
            bits = _float_sum(atom, tiles, row, column, load(tiles.sums[value]))
            bits = narrowed(bits, kind) if packing else bits
        else:
            bits = _integer_sum(atom, tiles, row, column, load(tiles.sums[value]))
        result, register = astype(bits, np.int64) & LOW_WORD, registers[d[value >> packing]]
        store(register, load(register) | result << 16 if value & packing else result)
    return True


@inline
def _decode(tiles: Record, operand: int, kind: int, size: int) -> int:
    """Fills in an operand's values and exponents. Returns 0 unless one of them is out of range."""
    extreme = 0
    for first in range(0, size, WARP_SIZE):
        bits = load(tiles.bits[operand][first:])
        if is_float(kind):
            bits = bits & -1 << TF32_UNUSED_BITS if kind == Type.TF32 else as_f32(bits, kind)
            exponent = maximum(((bits & F32_MAGNITUDE) >> F32_FIELD) - F32_BIAS, 1 - BIAS[kind])
            store(
                tiles.exponents[operand][first:],
                astype(where_less(bits & F32_MAGNITUDE, 1, NO_EXPONENT, exponent), np.int16),
            )
            extreme |= _beyond(bits, i64(SAFE_EXPONENT))
        else:
            bits = view(astype(bits << 24 >> 24 if kind == Type.S8 else bits & 0xFF, np.float32), np.int32)
        store(tiles.values[operand][first:], view(bits, np.float32))
    return extreme


@inline
def _beyond(bits: Vector, binades: int) -> int:
    """The lanes whose f32 is neither zero nor within so many binades of 1."""
    size = bits & F32_MAGNITUDE
    too_small = lanes_less(size, F32_BIAS - binades << F32_FIELD) & ~lanes_less(size, 1)
    return too_small | lanes_less(size * -1, -(F32_BIAS + binades << F32_FIELD))


@inline
def _float_sum(atom: Record, tiles: Record, row: int, column: int, addend: Vector) -> Vector:
    """A sparse A has been written out with its zeros, so each sum spans twice its products."""
    rule, m, n, total = atom.rule, atom.m, atom.n, view(addend, np.float32)
    floor, span = max(rule.min_exponent, LOWEST_EXPONENT), rule.products * atom.k // atom.depth
    a, b, a_exponents, b_exponents = (
        tiles.values[A][row:],
        tiles.values[B][column:],
        tiles.exponents[A][row:],
        tiles.exponents[B][column:],
    )
    for first in range(0, atom.k, span):
        exponent = astype(addend_exponent(total, max(1 - BIAS[rule.accumulator], floor), floor), np.int16)
        for k in range(first, first + span):
            exponent = maximum(exponent, by_row(a_exponents, k * m) + by_column(b_exponents, k * n))
        scale, units = scale_for(exponent, rule.fraction_bits), addend & 0
        for k in range(first, first + span):
            units = units + astype(by_row(a, k * m) * by_column(b, k * n) * scale, np.int32)
        total = rounded_sum(rule, units, total, scale)
    return view(total, np.int32)


@inline
def _integer_sum(atom: Record, tiles: Record, row: int, column: int, addend: Vector) -> Vector:
    """One instruction's products add exactly in f32."""
    a, b, products = tiles.values[A][row:], tiles.values[B][column:], view(addend & 0, np.float32)
    for k in range(atom.k):
        products = products + by_row(a, k * atom.m) * by_column(b, k * atom.n)
    total = astype(addend, np.int64) + astype(astype(products, np.int32), np.int64)
    if atom.rule.method == Method.SATURATING:
        total = minimum(maximum(total, S32_MIN), S32_MAX)
    return astype(total, np.int32)
