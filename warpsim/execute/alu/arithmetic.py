"""Instructions that work lane by lane. The common forms go a whole warp at a time, and the rest one lane at a time."""

import numpy as np

from warpsim.execute.alu.approximate import approximate
from warpsim.execute.alu.bit_fields import move_fields
from warpsim.execute.alu.conversions import conversion
from warpsim.execute.alu.floats import float_operation
from warpsim.execute.alu.integers import integer_operation
from warpsim.execute.alu.whole_warp import compute_whole_warp
from warpsim.execute.masks import has_lane, write_lanes
from warpsim.isa.atoms import ALL_LANES, WARP_SIZE
from warpsim.isa.scalar import BITS, SLOT_BITS, is_float, low_bits
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.flags import APPROXIMATE, PACKED
from warpsim.program.opcodes import Op


@inline
def run_arithmetic(i: Record, lanes: int, registers: np.ndarray, operands: np.ndarray, scratch: np.ndarray) -> None:
    """An instruction with fewer sources than it could have repeats its last."""
    if i.op == Op.MOV or i.op == Op.INDEX:
        for index in range(i.src - i.dst):
            write_lanes(registers[operands[i.dst + index]], lanes, registers[operands[i.src + index]])
        return
    last, destination = i.end - 1, registers[operands[i.dst]]
    a = registers[operands[i.src]]
    b = registers[operands[min(i.src + 1, last)]]
    c = registers[operands[min(i.src + 2, last)]]
    out = destination if lanes == ALL_LANES else scratch
    if not compute_whole_warp(i, a, b, c, out):
        if i.op == Op.CVT:
            _convert(i, lanes, registers, operands[i.src : i.end], out)
        elif i.flags & APPROXIMATE:
            approximate(i64(i.index), i64(i.type), i64(i.flags), a, out)
        elif not move_fields(i, a, b, c, registers[operands[last]], out):
            _each_lane(i, lanes, a, b, c, registers[operands[last]], out)
    if lanes != ALL_LANES:
        write_lanes(destination, lanes, scratch)


@routine
def _each_lane(
    i: Record, lanes: int, a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, out: np.ndarray
) -> None:
    op = i64(i.op)
    kind = i64(i.type)
    mode = i64(i.mode)
    flags = i64(i.flags)
    function = i64(i.index)
    bits = BITS[kind]
    width = max(2 * bits, 32) if flags & PACKED else bits
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            packed = 0
            for start in range(0, width, bits):
                x, y, z = a[lane] >> start, b[lane] >> start, c[lane] >> start
                if is_float(kind):
                    result = float_operation(op, kind, mode, flags, function, x, y, z)
                else:
                    result = integer_operation(op, kind, flags, x, y, z, d[lane])
                packed |= low_bits(result, bits) << start
            out[lane] = packed


@routine
def _convert(i: Record, lanes: int, registers: np.ndarray, src: np.ndarray, out: np.ndarray) -> None:
    source, target = i64(i.source_type), i64(i.type)
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            packed = 0
            for place in range(len(src)):
                element = registers[src[place], lane] >> (i.index * BITS[source])
                packed |= conversion(element, source, target, i64(i.mode), i64(i.flags)) << (place * SLOT_BITS[target])
            out[lane] = packed
