"""Instructions that work lane by lane."""

import numpy as np

from warpsim.execute.state import has_lane
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.scalar import BITS, convert, low_bits, multiply, multiply_add
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.opcodes import Flag, Op

PACKED, WRAP = Flag.PACKED.value, Flag.WRAP.value


@routine
def run_arithmetic(i: Record, lanes: int, registers: np.ndarray, operands: np.ndarray) -> None:
    dst, src = operands[i.dst : i.src], operands[i.src : i.end]
    for index in range(len(dst)):
        for lane in range(WARP_SIZE):
            if not has_lane(lanes, lane):
                continue
            if i.op == Op.MOV:
                registers[dst[index], lane] = registers[src[index], lane]
            elif i.op == Op.CVT:
                registers[dst[index], lane] = _convert(i, registers, src, lane)
            else:
                registers[dst[index], lane] = _product(
                    i, registers[src[0], lane], registers[src[1], lane], registers[src[-1], lane]
                )


@inline
def _product(i: Record, a: int, b: int, c: int) -> int:
    kind, result = i64(i.type), 0
    for shift in range(0, 32 if i.flags & PACKED else 1, BITS[kind]):
        x, y, z = low_bits(a >> shift, BITS[kind]), low_bits(b >> shift, BITS[kind]), low_bits(c >> shift, BITS[kind])
        result |= (multiply(x, y, kind) if i.op == Op.MUL else multiply_add(x, y, z, kind)) << shift
    return result


@inline
def _convert(i: Record, registers: np.ndarray, src: np.ndarray, lane: int) -> int:
    source, target, result = i64(i.source_type), i64(i.type), 0
    for place in range(len(src)):
        element = registers[src[place], lane] >> (i.index * BITS[source])
        result |= convert(element, source, target, i.flags & WRAP != 0) << (place * BITS[target])
    return result
