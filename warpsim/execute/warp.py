"""Instructions in which the lanes of a warp see one another, or learn who they are."""

import numpy as np

from warpsim.execute.integers import reduce_integers
from warpsim.execute.state import Code, has_lane, write_lanes
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.bits import LOW_WORD
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.modes import Shuffle
from warpsim.program.opcodes import Op


@routine
def run_across_lanes(i: Record, lanes: int, warp: Record, registers: np.ndarray, code: Code, out: np.ndarray) -> None:
    """`out` is scratch space."""
    dst, src, in_range = code.operands[i.dst : i.src], code.operands[i.src : i.end], 0
    if i.op == Op.FROM_PATTERN:
        for lane in range(WARP_SIZE):
            out[lane] = code.patterns[i.index, 0, warp.number * WARP_SIZE + lane] + i.count & LOW_WORD
    elif i.op == Op.FROM_UNIFORM:
        for lane in range(WARP_SIZE):
            out[lane] = warp.uniforms[i.a]
    else:
        warp.meetings += 1
        if i.op == Op.WARP_SYNC:
            return
        if i.op == Op.SHUFFLE:
            in_range = _shuffle(i.mode, registers[src[0]], registers[src[1]], registers[src[2]], out)
        elif i.op == Op.MOVMATRIX:
            _transpose(registers[src[0]], out)
        else:
            _poll(i, lanes, registers[src[0]], registers[src[1]], out)
    write_lanes(registers[dst[0]], lanes, out)
    if len(dst) > 1:
        for lane in range(WARP_SIZE):
            out[lane] = in_range >> lane & 1
        write_lanes(registers[dst[1]], lanes, out)


@inline
def _shuffle(mode: int, values: np.ndarray, choices: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> int:
    """Returns the lanes whose choice lay in their segment. The others get their own value."""
    in_range = 0
    for lane in range(WARP_SIZE):
        choice, segment = choices[lane] & 31, bounds[lane] >> 8 & 31
        bound = lane & segment | bounds[lane] & 31 & ~segment
        if mode == Shuffle.UP or mode == Shuffle.DOWN:
            source = lane - choice if mode == Shuffle.UP else lane + choice
        else:
            source = lane ^ choice if mode == Shuffle.BFLY else lane & segment | choice & ~segment
        inside = source >= bound if mode == Shuffle.UP else source <= bound
        out[lane] = values[source if inside else lane]
        in_range |= i64(inside) << lane
    return in_range


@inline
def _transpose(values: np.ndarray, out: np.ndarray) -> None:
    for lane in range(WARP_SIZE):
        g, t = lane >> 2, lane & 3
        low, high = values[8 * t + g // 2] >> g % 2 * 16, values[8 * t + 4 + g // 2] >> g % 2 * 16
        out[lane] = low & 0xFFFF | (high & 0xFFFF) << 16


@inline
def _poll(i: Record, lanes: int, values: np.ndarray, members: np.ndarray, out: np.ndarray) -> None:
    """BALLOT, MATCH or REDUX, over each lane's members that are here."""
    for lane in range(WARP_SIZE):
        if lane and members[lane] == members[lane - 1] and i.op != Op.MATCH:
            out[lane] = out[lane - 1]
            continue
        result, first = 0, True
        for other in range(WARP_SIZE):
            if not has_lane(lanes & members[lane], other):
                continue
            if i.op == Op.REDUX:
                result = values[other] if first else reduce_integers(i64(i.mode), i64(i.type), result, values[other], 0)
            else:
                result |= i64(values[other] == (values[lane] if i.op == Op.MATCH else 1)) << other
            first = False
        out[lane] = result
