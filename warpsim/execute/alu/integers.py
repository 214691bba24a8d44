"""The less common integer instructions, for one lane."""

import numpy as np

from warpsim.execute.alu.bit_fields import permuted
from warpsim.isa.bits import LOW_WORD, S32_MAX, S32_MIN, TOP_BIT
from warpsim.isa.formats import Type
from warpsim.isa.scalar import BITS, SIGNED, integer_value, low_bits, sign_extended
from warpsim.jit import i64, inline, routine
from warpsim.program.flags import SATURATE
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Op


@routine
def integer_operation(op: int, kind: int, flags: int, a: int, b: int, c: int, d: int) -> int:
    """The caller drops the bits above the type's."""
    x = integer_value(a, kind)
    y = integer_value(b, kind)
    bits = BITS[kind]
    signed = SIGNED[kind]
    counts = LOW_WORD if bits == 64 else 0xFF  # the bits that matter of a field's start and length
    if op == Op.BFE:
        return _extract(x, b & counts, c & counts, bits, signed)
    if op == Op.BFI:
        field = low_bits(-1, min(d & counts, 64)) << (c & counts) if (c & counts) < bits else 0
        return (y & ~field) | ((x << (c & 63)) & field)
    if op == Op.PRMT:
        return permuted(x | (y << 32), c)
    if op == Op.DIV or op == Op.REM:
        quotient = _divide(x, y, signed)
        return -1 if y == 0 else quotient if op == Op.DIV else x - quotient * y
    if op == Op.MUL_HIGH:
        return (x * y) >> bits if bits < 64 else _high_product(x, y, signed)
    if op == Op.MIN or op == Op.MAX:
        return x if _less(x, y, signed) == (op == Op.MIN) else y
    if op == Op.ADD or op == Op.SUB:
        total = x + y if op == Op.ADD else x - y
        return min(max(total, S32_MIN), S32_MAX) if flags & SATURATE else total
    if op == Op.SAD:
        return c + (y - x if _less(x, y, signed) else x - y)
    if op == Op.SAD4:
        for start in range(0, 32, 8):
            c += abs(((a >> start) & 0xFF) - ((b >> start) & 0xFF))
        return c
    if op == Op.FNS:
        return _nth_set_bit(x, y, integer_value(c, Type.S32.value))
    return _scan(op, ~x if op == Op.BFIND and signed and x < 0 else x, bits)


@inline
def _less(x: int, y: int, signed: bool) -> bool:
    return x < y if signed else (x ^ TOP_BIT) < (y ^ TOP_BIT)


@inline
def _extract(x: int, start: int, length: int, bits: int, signed: bool) -> int:
    length = min(length, max(bits - start, i64(signed)))
    if length == 0:
        return 0
    field = x >> min(start, 63)
    return sign_extended(field, length) if signed else low_bits(field, length)


@inline
def _divide(x: int, y: int, signed: bool) -> int:
    """Toward zero."""
    if y == 0:
        return -1
    quotient = i64(np.uint64(abs(x) if signed else x) // np.uint64(abs(y) if signed else y))
    return -quotient if signed and (x < 0) != (y < 0) else quotient


@inline
def _high_product(x: int, y: int, signed: bool) -> int:
    x0 = x & LOW_WORD
    x1 = (x >> 32) & LOW_WORD
    y0 = y & LOW_WORD
    y1 = (y >> 32) & LOW_WORD
    middle = x1 * y0 + (((x0 * y0) >> 32) & LOW_WORD)
    high = x1 * y1 + ((middle >> 32) & LOW_WORD) + (((x0 * y1 + (middle & LOW_WORD)) >> 32) & LOW_WORD)
    return high - (y & (x >> 63)) - (x & (y >> 63)) if signed else high


@inline
def _scan(op: int, x: int, bits: int) -> int:
    """POPC, BREV or BFIND."""
    result = LOW_WORD if op == Op.BFIND else 0
    for place in range(bits):
        if (x >> place) & 1:
            result = place if op == Op.BFIND else result + (1 if op == Op.POPC else 1 << (bits - 1 - place))
    return result


@inline
def _nth_set_bit(x: int, place: int, count: int) -> int:
    """A negative count goes downward, and 0 asks about `place` alone."""
    step = -1 if count < 0 else 1
    left = max(abs(count), 1)
    while 0 <= place < 32:
        left -= (x >> place) & 1
        if left == 0:
            return place
        place = place + step if count else -1
    return -1


@routine
def reduce_integers(mode: int, kind: int, old: int, b: int, c: int) -> int:
    """One step of an atomic or of a reduction across lanes."""
    x, y = integer_value(old, kind), integer_value(b, kind)
    if mode == Reduction.ADD:
        result = x + y
    elif mode == Reduction.MIN or mode == Reduction.MAX:
        result = x if _less(x, y, SIGNED[kind]) == (mode == Reduction.MIN) else y
    elif mode <= Reduction.XOR:
        result = x & y if mode == Reduction.AND else x | y if mode == Reduction.OR else x ^ y
    elif mode == Reduction.INC:
        result = 0 if x >= y else x + 1
    elif mode == Reduction.DEC:
        result = y if x == 0 or x > y else x - 1
    else:
        result = y if mode == Reduction.EXCH else c if x == y else x
    return low_bits(result, BITS[kind])
