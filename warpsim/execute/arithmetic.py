"""Instructions that work lane by lane. The common ones have a loop of their own, which the host vectorises."""

import numpy as np

from warpsim.execute.floats import EQUAL, GREATER, LESS, TOP_BIT, conversion, float_operation
from warpsim.execute.integers import integer_operation
from warpsim.execute.state import has_lane, write_lanes
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import Type
from warpsim.isa.intrinsics import f32_bits, f32_from_bits, fma
from warpsim.isa.scalar import BITS, SIGNED, is_float, low_bits
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.opcodes import Flag, Op

PACKED, WRAP = Flag.PACKED.value, Flag.WRAP.value
MODIFIERS = (Flag.PACKED | Flag.FLUSH | Flag.SATURATE | Flag.RELU).value
F32_ONE, F32_SIGN, F32_NAN, LOW_WORD = 0x3F800000, 1 << 31, 0x7FFFFFFF, 0xFFFFFFFF


@inline
def run_arithmetic(i: Record, lanes: int, registers: np.ndarray, operands: np.ndarray, out: np.ndarray) -> None:
    """`out` is scratch space. An instruction with fewer sources than it could have repeats its last."""
    if i.op == Op.MOV or i.op == Op.INDEX:
        for index in range(i.src - i.dst):
            write_lanes(registers[operands[i.dst + index]], lanes, registers[operands[i.src + index]])
        return
    last = i.end - 1
    a, b = registers[operands[i.src]], registers[operands[min(i.src + 1, last)]]
    c, d = registers[operands[min(i.src + 2, last)]], registers[operands[last]]
    plain = not i.flags & MODIFIERS
    if i.op == Op.SELECT:
        for lane in range(WARP_SIZE):
            out[lane] = b[lane] ^ (a[lane] ^ b[lane]) & -(c[lane] & 1)
    elif plain and i.type == Type.F32 and i.mode == 0 and _is_multiply_add(i.op):
        _multiply_add_f32(i.op, a, b, c, out)
    elif plain and not is_float(i.type) and _has_integer_loop(i):
        _integer_loop(i, a, b, c, out)
    elif i.op == Op.CVT:
        _convert(i, lanes, registers, operands[i.src : i.end], out)
    else:
        _each_lane(i, lanes, a, b, c, d, out)
    write_lanes(registers[operands[i.dst]], lanes, out)


@inline
def _is_multiply_add(op: int) -> bool:
    return op == Op.FMA or op == Op.MUL or op == Op.ADD or op == Op.SUB


@inline
def _has_integer_loop(i: Record) -> bool:
    if i.op == Op.CVT:
        return i.flags & WRAP != 0 and not is_float(i.source_type) and i.end == i.src + 1 and i.index == 0
    return _is_multiply_add(i.op) or Op.COMPARE <= i.op <= Op.SHR


@routine
def _multiply_add_f32(op: int, a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> None:
    """A sum is a * 1 + b, and a product a * b - 0."""
    factor_mask, factor_bits = (0, F32_ONE) if op == Op.ADD or op == Op.SUB else (-1, 0)
    addend_mask, addend_sign = 0 if op == Op.MUL else -1, F32_SIGN if op == Op.MUL or op == Op.SUB else 0
    for lane in range(WARP_SIZE):
        factor, term = b[lane] & factor_mask | factor_bits, c[lane] & addend_mask ^ addend_sign
        value = fma(f32_from_bits(a[lane]), f32_from_bits(factor), f32_from_bits(term))
        out[lane] = F32_NAN if np.isnan(value) else f32_bits(value) & LOW_WORD


@inline
def _extended(bits: int, mask: int, sign: int) -> int:
    return (bits & mask ^ sign) - sign


@routine
def _integer_loop(i: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> None:
    """The first two sources have the source type, which is narrower in a wide product."""
    op, table, width, signed = i.op, i64(i.mode), BITS[i.source_type], SIGNED[i.source_type]
    kept, mask, sign = low_bits(-1, BITS[i.type]), low_bits(-1, width), i64(signed) << width - 1
    if op == Op.ADD or op == Op.SUB:
        flip = -i64(op == Op.SUB)
        for lane in range(WARP_SIZE):
            out[lane] = a[lane] + (b[lane] ^ flip) - flip & kept
    elif op == Op.FMA or op == Op.MUL:
        adds = -i64(op == Op.FMA)
        for lane in range(WARP_SIZE):
            out[lane] = _extended(a[lane], mask, sign) * _extended(b[lane], mask, sign) + (c[lane] & adds) & kept
    elif op == Op.COMPARE:
        bias = TOP_BIT ^ (1 << width - 1 if signed else 0)
        for lane in range(WARP_SIZE):
            x, y = a[lane] & mask ^ bias, b[lane] & mask ^ bias
            out[lane] = table & (LESS * (x < y) | EQUAL * (x == y) | GREATER * (x > y)) != 0
    elif op == Op.LOGIC:
        for lane in range(WARP_SIZE):
            low, high = _logic_of_two(table, b[lane], c[lane]), _logic_of_two(table >> 4, b[lane], c[lane])
            out[lane] = (low ^ (low ^ high) & a[lane]) & kept
    elif op == Op.SHL:
        for lane in range(WARP_SIZE):
            out[lane] = a[lane] << (b[lane] & 63) & kept & -i64(b[lane] & LOW_WORD < 64)
    elif op == Op.SHR:
        for lane in range(WARP_SIZE):
            x, places = _extended(a[lane], mask, sign), b[lane] & LOW_WORD
            fill = x >> 63 & -i64(signed)
            out[lane] = (i64(np.uint64(x ^ fill) >> np.uint64(places & 63)) & -i64(places < 64) ^ fill) & kept
    else:
        for lane in range(WARP_SIZE):
            out[lane] = _extended(a[lane], mask, sign) & kept


@inline
def _logic_of_two(table: int, b: int, c: int) -> int:
    neither, only_c, only_b, both = -(table & 1), -(table >> 1 & 1), -(table >> 2 & 1), -(table >> 3 & 1)
    low, high = neither ^ (neither ^ only_c) & c, only_b ^ (only_b ^ both) & c
    return low ^ (low ^ high) & b


@routine
def _each_lane(i: Record, lanes: int, a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, out: np.ndarray) -> None:
    op, kind, mode, flags, function = i64(i.op), i64(i.type), i64(i.mode), i64(i.flags), i64(i.index)
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            out[lane] = 0
            for half in range(2 if flags & PACKED else 1):
                x, y, z = a[lane] >> 16 * half, b[lane] >> 16 * half, c[lane] >> 16 * half
                if is_float(kind):
                    result = float_operation(op, kind, mode, flags, function, x, y, z)
                else:
                    result = integer_operation(op, kind, flags, x, y, z, d[lane])
                out[lane] |= low_bits(result, BITS[kind]) << 16 * half


@routine
def _convert(i: Record, lanes: int, registers: np.ndarray, src: np.ndarray, out: np.ndarray) -> None:
    source, target = i64(i.source_type), i64(i.type)
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            out[lane] = 0
            for place in range(len(src)):
                element = registers[src[place], lane] >> (i.index * BITS[source])
                out[lane] |= conversion(element, source, target, i64(i.mode), i64(i.flags)) << (place * BITS[target])
