"""The common forms of arithmetic, for all 32 lanes at once. floats.py and integers.py have the others."""

import numpy as np

from warpsim.isa.bits import (
    F32_FIELD,
    F32_INFINITY,
    F32_LEAST_NORMAL,
    F32_MAGNITUDE,
    F32_NAN,
    F32_SIGN,
    LOW_WORD,
    TOP_BIT,
)
from warpsim.isa.formats import Type
from warpsim.isa.scalar import BITS, SIGNED, is_float, low_bits
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.vectors import Vector, astype, fma, lanes_less, load, minimum, splat, store, view, where_less
from warpsim.program.flags import (
    APPROXIMATE,
    EQUAL,
    FINITE,
    FLUSH,
    GREATER,
    INTEGRAL,
    KEEP_NAN,
    LESS,
    OUT_OF_BOUNDS,
    PACKED,
    RELU,
    SATURATE,
    UNORDERED,
    WRAP,
    XOR_SIGN,
)
from warpsim.program.modes import NEGATED
from warpsim.program.opcodes import Op

UNCOMMON = APPROXIMATE | SATURATE | RELU | FINITE | KEEP_NAN | INTEGRAL | XOR_SIGN | OUT_OF_BOUNDS
HALF_NAN, HALF_INFINITY, HALF_LEAST_NORMAL = 0x7FFF, 0x7C00, 0x0400
HALF_SHIFT, HALF_REBIAS = 13, 112
"""What an f32 has more than an f16: bits of fraction, and bias."""


@inline
def compute_whole_warp(i: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> bool:
    """Returns whether this is one of the common forms. `out` may be a source."""
    op, sources = i.op, i.end - i.src
    if i.flags & UNCOMMON or (i.flags & FLUSH and (op == Op.CVT or i.type != Type.F32)):
        return False
    if op == Op.SELECT or not is_float(i.type):
        if op == Op.CVT and not (i.flags & WRAP and sources == 1 and i.index == 0 and not is_float(i.source_type)):
            return False
        return not i.flags & PACKED and _integers(i, a, b, c, out)
    if op == Op.CVT:
        common = _is_common(i.type) and _is_common(i.source_type) and i.type != i.source_type and i.mode == 0
    else:
        common = _is_common(i.type) and (op == Op.COMPARE or op == Op.LOGIC or (i.mode == 0 and op != Op.FUNCTION))
    return common and (not i.flags & PACKED if i.type == Type.F32 else op != Op.FMA) and _floats(i, a, b, c, out)


@inline
def _is_common(kind: int) -> bool:
    return kind == Type.F32 or kind == Type.F16 or kind == Type.BF16


@routine
def _integers(i: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> bool:
    """The first two sources have the source type, which is narrower in a wide product."""
    op = i.op
    table = i64(i.mode)
    width = BITS[i.source_type]
    signed = SIGNED[i.source_type]
    kept = low_bits(-1, BITS[i.type])
    mask = low_bits(-1, width)
    sign = i64(signed) << (width - 1)
    if op == Op.ADD or op == Op.SUB:
        flip = -i64(op == Op.SUB)
        store(out, (load(a) + (load(b) ^ flip) - flip) & kept)
    elif op == Op.FMA or op == Op.MUL:
        store(out, (_extended(a, mask, sign) * _extended(b, mask, sign) + (load(c) & -i64(op == Op.FMA))) & kept)
    elif op == Op.LOGIC:
        low = _logic_of_two(table, load(b), load(c))
        high = _logic_of_two(table >> 4, load(b), load(c))
        store(out, (low ^ ((low ^ high) & load(a))) & kept)
    elif op == Op.SELECT:
        store(out, where_less(load(c) << 63, 0, load(a), load(b)))
    elif op == Op.COMPARE:
        store(out, _relation((load(a) & mask) ^ (TOP_BIT ^ sign), (load(b) & mask) ^ (TOP_BIT ^ sign), table))
    elif op == Op.MIN or op == Op.MAX:
        bias = (TOP_BIT ^ sign) ^ -i64(op == Op.MAX)
        store(out, minimum((load(a) & mask) ^ bias, (load(b) & mask) ^ bias) ^ bias)
    elif op == Op.SHL:
        store(out, where_less(load(b) & LOW_WORD, 64, (load(a) << (load(b) & 63)) & kept, 0))
    elif op == Op.SHR:  # halving first clears the top bit of an unsigned number
        places = load(b) & LOW_WORD
        half = (_extended(a, mask, sign) >> 1) & (-1 if signed else ~TOP_BIT)
        store(out, where_less(places, 1, load(a), half >> ((minimum(places, 64) - 1) & 63)) & kept)
    elif op == Op.CVT:
        store(out, _extended(a, mask, sign) & kept)
    else:
        return False
    return True


@inline
def _extended(register: np.ndarray, mask: int, sign: int) -> Vector:
    return ((load(register) & mask) ^ sign) - sign


@inline
def _logic_of_two(table: int, b: Vector, c: Vector) -> Vector:
    neither = -(table & 1)
    only_c = -((table >> 1) & 1)
    only_b = -((table >> 2) & 1)
    both = -((table >> 3) & 1)
    low, high = (c & (neither ^ only_c)) ^ neither, (c & (only_b ^ both)) ^ only_b
    return low ^ ((low ^ high) & b)


@inline
def _relation(x: Vector, y: Vector, wanted: int) -> Vector:
    return where_less(x, y, (wanted & LESS) != 0, where_less(y, x, (wanted & GREATER) != 0, (wanted & EQUAL) != 0))


@inline
def integer_element(register: np.ndarray, kind: int, slot: int) -> Vector:
    """One of the integers that are packed in a register, as int32."""
    mask, sign = low_bits(-1, BITS[kind]), i64(SIGNED[kind]) << (BITS[kind] - 1)
    return (((astype(load(register), np.int32) >> (slot * BITS[kind])) & mask) ^ sign) - sign


@routine
def _floats(i: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> bool:
    """In f32, which is wide enough that a half's sum, product or quotient is not harmed by rounding twice."""
    op = i.op
    kind = i64(i.type)
    source = i64(i.source_type if i.op == Op.CVT else i.type)
    if kind == Type.F32 and op != Op.CVT and op != Op.COMPARE and not i.flags & FLUSH:
        x = astype(load(a), np.int32)
        y = astype(load(b), np.int32)
        z = astype(load(c), np.int32)
        store(out, astype(narrowed(_float_operation(op, i64(i.mode), x, y, z), kind), np.int64) & LOW_WORD)
        return True
    packed = splat(0, np.int32)
    least = F32_LEAST_NORMAL if i.flags & FLUSH else 0
    halves = 2 if i.flags & PACKED else 1
    for half in range(i.end - i.src if op == Op.CVT else halves):
        slot = i64(i.index) if op == Op.CVT else half
        bits = float_element(b if half and op == Op.CVT else a, source, slot)
        if op != Op.CVT:
            x = _flushed(bits, least)
            y = _flushed(float_element(b, source, slot), least)
            bits = _float_operation(op, i64(i.mode), x, y, _flushed(astype(load(c), np.int32), least))
        if least and lanes_less((bits & F32_MAGNITUDE) ^ least, 1):  # the host may have rounded a subnormal up to it
            return False
        as_it_is = op == Op.COMPARE or (source == Type.BF16 and kind == Type.F32)
        packed = packed | ((bits if as_it_is else narrowed(_flushed(bits, least), kind)) << (16 * half))
    store(out, astype(packed, np.int64) & LOW_WORD)
    return True


@inline
def _flushed(bits: Vector, least: int) -> Vector:
    return where_less(bits & F32_MAGNITUDE, least, bits & F32_SIGN, bits)


@inline
def _float_operation(op: int, mode: int, a: Vector, b: Vector, c: Vector) -> Vector:
    x, y = view(a, np.float32), view(b, np.float32)
    if op == Op.FMA:
        return view(fma(x, y, view(c, np.float32)), np.int32)
    if op == Op.MUL or op == Op.DIV:
        return view(x * y, np.int32) if op == Op.MUL else view(x / y, np.int32)
    if op == Op.ADD or op == Op.SUB:
        return view(x + view(b ^ (F32_SIGN if op == Op.SUB else 0), np.float32), np.int32)
    if op == Op.LOGIC:
        return a ^ F32_SIGN if mode == NEGATED else a & F32_MAGNITUDE
    if op == Op.COMPARE:
        ordered = _relation(_as_integer(a), _as_integer(b), mode)
        unordered = (mode & UNORDERED) != 0
        return _unless_nan(a, _unless_nan(b, ordered, unordered), unordered)
    flip = -i64(op == Op.MAX)  # as integers in the same order, in which -0 comes first
    better = where_less(a ^ ((a >> 31) & F32_MAGNITUDE) ^ flip, b ^ ((b >> 31) & F32_MAGNITUDE) ^ flip, a, b)
    return _unless_nan(a, _unless_nan(b, better, a), b)


@inline
def _as_integer(bits: Vector) -> Vector:
    """In the order of the floats, with the two zeros equal."""
    return ((bits & F32_MAGNITUDE) ^ (bits >> 31)) - (bits >> 31)


@inline
def _unless_nan(bits: Vector, usual: Vector, for_nan: Vector) -> Vector:
    return where_less(bits & F32_MAGNITUDE, F32_INFINITY + 1, usual, for_nan)


@inline
def float_element(register: np.ndarray, kind: int, slot: int) -> Vector:
    """An f32, or one of a register's two f16 or bf16, as the bits of an f32."""
    bits = astype(load(register), np.int32)
    return bits if kind == Type.F32 else as_f32(bits >> (16 * slot), kind)


@inline
def as_f32(half: Vector, kind: int) -> Vector:
    """From the bits of an f16 or a bf16, in the low end of each lane."""
    bits = half << 16
    if kind == Type.BF16:
        return bits
    size = (bits >> 16) & HALF_NAN
    normal = (size << HALF_SHIFT) + (HALF_REBIAS << F32_FIELD)
    subnormal = view(astype(size, np.float32) * 2.0**-24, np.int32)
    large = where_less(size, HALF_INFINITY, normal, normal | F32_INFINITY)
    return where_less(size, HALF_LEAST_NORMAL, subnormal, large) | (bits & F32_SIGN)


@inline
def narrowed(bits: Vector, kind: int) -> Vector:
    """The bits of an f32 as those of the nearest f32, f16 or bf16."""
    size = bits & F32_MAGNITUDE
    if kind == Type.F32:
        return _unless_nan(bits, bits, F32_NAN)
    if kind == Type.BF16:
        rounded = (size + 0x7FFF + ((size >> 16) & 1)) >> 16
    else:  # adding a half leaves a subnormal's units in the last place
        normal = (size - (HALF_REBIAS << F32_FIELD) + 0xFFF + ((size >> HALF_SHIFT) & 1)) >> HALF_SHIFT
        subnormal = view(view(size, np.float32) + 0.5, np.int32) & 0xFFFF
        rounded = where_less(size, (HALF_REBIAS + 1) << F32_FIELD, subnormal, minimum(normal, HALF_INFINITY))
    return _unless_nan(bits, rounded | ((bits >> 16) & 0x8000), HALF_NAN)
