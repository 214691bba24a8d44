"""The common forms of arithmetic, for all 32 lanes at once. floats.py and integers.py have the others."""

import numpy as np

from warpsim.execute.floats import EQUAL, FLUSH, GREATER, INTEGRAL, KEEP_NAN, LESS, TOP_BIT, UNORDERED, WRAP
from warpsim.execute.integers import LOW_WORD
from warpsim.execute.vectors import Vector, astype, fma, load, maximum, minimum, store, view, where_less
from warpsim.isa.formats import Type
from warpsim.isa.scalar import BITS, SIGNED, is_float, low_bits
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.opcodes import Flag, Op

PACKED = Flag.PACKED.value
UNCOMMON = (Flag.SATURATE | Flag.RELU | Flag.FINITE).value | KEEP_NAN | INTEGRAL
SIGN, MAGNITUDE, INFINITY, LEAST_NORMAL = -1 << 31, 0x7FFFFFFF, 0x7F800000, 0x00800000
"""Of an f32. The GPU's NaN is the largest magnitude."""
HALF_NAN, HALF_INFINITY, HALF_SHIFT, HALF_REBIAS = 0x7FFF, 0x7C00, 13, 112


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
        common = _is_common(i.type) and (op == Op.COMPARE or (i.mode == 0 and op != Op.FUNCTION))
    if common and (op != Op.FMA or i.type == Type.F32):
        _floats(i, a, b, c, out)
        return True
    return False


@inline
def _is_common(kind: int) -> bool:
    return kind == Type.F32 or kind == Type.F16 or kind == Type.BF16


@routine
def _integers(i: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> bool:
    """The first two sources have the source type, which is narrower in a wide product."""
    op, table, width, signed = i.op, i64(i.mode), BITS[i.source_type], SIGNED[i.source_type]
    kept, mask, sign = low_bits(-1, BITS[i.type]), low_bits(-1, width), i64(signed) << width - 1
    if op == Op.ADD or op == Op.SUB:
        flip = -i64(op == Op.SUB)
        store(out, load(a) + (load(b) ^ flip) - flip & kept)
    elif op == Op.FMA or op == Op.MUL:
        store(out, _extended(a, mask, sign) * _extended(b, mask, sign) + (load(c) & -i64(op == Op.FMA)) & kept)
    elif op == Op.LOGIC:
        low, high = _logic_of_two(table, load(b), load(c)), _logic_of_two(table >> 4, load(b), load(c))
        store(out, (low ^ (low ^ high) & load(a)) & kept)
    elif op == Op.SELECT:
        store(out, where_less(load(c) << 63, 0, load(a), load(b)))
    elif op == Op.COMPARE:
        store(out, _relation(load(a) & mask ^ (TOP_BIT ^ sign), load(b) & mask ^ (TOP_BIT ^ sign), table))
    elif op == Op.MIN or op == Op.MAX:
        bias = (TOP_BIT ^ sign) ^ -i64(op == Op.MAX)
        store(out, minimum(load(a) & mask ^ bias, load(b) & mask ^ bias) ^ bias)
    elif op == Op.SHL:
        store(out, where_less(load(b) & LOW_WORD, 64, load(a) << (load(b) & 63) & kept, 0))
    elif op == Op.SHR:  # halving first clears the top bit of an unsigned number
        places, half = load(b) & LOW_WORD, _extended(a, mask, sign) >> 1 & (-1 if signed else ~TOP_BIT)
        store(out, where_less(places, 1, load(a), half >> (minimum(places, 64) - 1 & 63)) & kept)
    elif op == Op.CVT:
        store(out, _extended(a, mask, sign) & kept)
    else:
        return False
    return True


@inline
def _extended(register: np.ndarray, mask: int, sign: int) -> Vector:
    return (load(register) & mask ^ sign) - sign


@inline
def _logic_of_two(table: int, b: Vector, c: Vector) -> Vector:
    neither, only_c, only_b, both = -(table & 1), -(table >> 1 & 1), -(table >> 2 & 1), -(table >> 3 & 1)
    low, high = c & (neither ^ only_c) ^ neither, c & (only_b ^ both) ^ only_b
    return low ^ (low ^ high) & b


@inline
def _relation(x: Vector, y: Vector, wanted: int) -> Vector:
    return where_less(x, y, wanted & LESS != 0, where_less(y, x, wanted & GREATER != 0, wanted & EQUAL != 0))


@inline
def integer_element(register: np.ndarray, kind: int, slot: int) -> Vector:
    """One of the integers that are packed in a register, as int32."""
    mask, sign = low_bits(-1, BITS[kind]), i64(SIGNED[kind]) << BITS[kind] - 1
    return (astype(load(register), np.int32) >> slot * BITS[kind] & mask ^ sign) - sign


@routine
def _floats(i: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> None:
    """In f32, which is wide enough that a half's sum, product or quotient is not harmed by rounding twice."""
    op, kind, source = i.op, i64(i.type), i64(i.source_type if i.op == Op.CVT else i.type)
    packed, least = astype(load(a), np.int32) & 0, LEAST_NORMAL if i.flags & FLUSH else 0
    for half in range(i.end - i.src if op == Op.CVT else 2 if i.flags & PACKED else 1):
        slot = i64(i.index) if op == Op.CVT else half
        bits = float_element(b if half and op == Op.CVT else a, source, slot)
        if op != Op.CVT:
            x, y = _flushed(bits, least), _flushed(float_element(b, source, slot), least)
            bits = _float_operation(op, i64(i.mode), x, y, _flushed(astype(load(c), np.int32), least))
        packed = packed | (bits if op == Op.COMPARE else narrowed(_flushed(bits, least), kind)) << 16 * half
    store(out, astype(packed, np.int64) & LOW_WORD)


@inline
def _flushed(bits: Vector, least: int) -> Vector:
    return where_less(bits & MAGNITUDE, least, bits & SIGN, bits)


@inline
def _float_operation(op: int, relations: int, a: Vector, b: Vector, c: Vector) -> Vector:
    x, y = view(a, np.float32), view(b, np.float32)
    if op == Op.FMA:
        return view(fma(x, y, view(c, np.float32)), np.int32)
    if op == Op.MUL or op == Op.DIV:
        return view(x * y, np.int32) if op == Op.MUL else view(x / y, np.int32)
    if op == Op.ADD or op == Op.SUB:
        return view(x + view(b ^ (SIGN if op == Op.SUB else 0), np.float32), np.int32)
    if op == Op.COMPARE:  # as integers in the same order, in which the zeros are equal
        ordered = _relation((a & MAGNITUDE ^ a >> 31) - (a >> 31), (b & MAGNITUDE ^ b >> 31) - (b >> 31), relations)
        return where_less(maximum(a & MAGNITUDE, b & MAGNITUDE), INFINITY + 1, ordered, relations & UNORDERED != 0)
    flip = -i64(op == Op.MAX)  # and here, in which -0 comes first
    better = where_less(a ^ a >> 31 & MAGNITUDE ^ flip, b ^ b >> 31 & MAGNITUDE ^ flip, a, b)
    return where_less(a & MAGNITUDE, INFINITY + 1, where_less(b & MAGNITUDE, INFINITY + 1, better, a), b)


@inline
def float_element(register: np.ndarray, kind: int, slot: int) -> Vector:
    """An f32, or one of a register's two f16 or bf16, as the bits of an f32."""
    bits = astype(load(register), np.int32)
    return bits if kind == Type.F32 else as_f32(bits >> 16 * slot, kind)


@inline
def as_f32(half: Vector, kind: int) -> Vector:
    """From the bits of an f16 or a bf16, in the low end of each lane."""
    bits = half << 16
    if kind == Type.BF16:
        return bits
    size = bits >> 16 & HALF_NAN
    normal = (size << HALF_SHIFT) + (HALF_REBIAS << 23)
    subnormal = view(astype(size, np.float32) * 2.0**-24, np.int32)
    return (
        where_less(size, 1 << 10, subnormal, where_less(size, HALF_INFINITY, normal, normal | INFINITY)) | bits & SIGN
    )


@inline
def narrowed(bits: Vector, kind: int) -> Vector:
    """The bits of an f32 as those of the nearest f32, f16 or bf16."""
    size = bits & MAGNITUDE
    if kind == Type.F32:
        return where_less(size, INFINITY + 1, bits, MAGNITUDE)
    if kind == Type.BF16:
        rounded = size + 0x7FFF + (size >> 16 & 1) >> 16
    else:  # adding a half leaves a subnormal's units in the last place
        normal = size - (HALF_REBIAS << 23) + 0xFFF + (size >> HALF_SHIFT & 1) >> HALF_SHIFT
        subnormal = view(view(size, np.float32) + 0.5, np.int32) & 0xFFFF
        rounded = where_less(size, HALF_REBIAS + 1 << 23, subnormal, minimum(normal, HALF_INFINITY))
    return where_less(size, INFINITY + 1, rounded | bits >> 16 & 0x8000, HALF_NAN)
