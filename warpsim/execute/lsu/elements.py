"""One element in memory: read, written, or combined as an atomic does it."""

import numpy as np

from warpsim.execute.alu.floats import reduce_floats
from warpsim.execute.alu.integers import reduce_integers
from warpsim.isa.scalar import BITS, is_float, low_bits
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import read_unsigned, write_unsigned
from warpsim.program.modes import Reduction


@inline
def read_element(space: np.ndarray, address: int, size: int) -> int:
    if size == 4:
        return read_unsigned(space, address, np.uint32)
    if size == 8:
        return read_unsigned(space, address, np.uint64)
    return read_unsigned(space, address, np.uint16) if size == 2 else read_unsigned(space, address, np.uint8)


@inline
def write_element(space: np.ndarray, address: int, size: int, value: int) -> None:
    if size == 4:
        write_unsigned(space, address, np.uint32(value))
    elif size == 8:
        write_unsigned(space, address, np.uint64(value))
    elif size == 2:
        write_unsigned(space, address, np.uint16(value))
    else:
        write_unsigned(space, address, np.uint8(value))


@inline
def combine(mode: int, kind: int, in_l2: bool, size: int, old: int, b: int) -> int:
    """`size` bytes may hold two halves."""
    if not is_float(kind):
        return reduce_integers(mode, kind, old, b, b)
    result = 0
    for shift in range(0, 8 * size, BITS[kind]):
        result |= reduce_floats(mode, kind, in_l2, old >> shift, b >> shift) << shift
    return result


@routine
def apply_atomic(
    i: Record, space: np.ndarray, address: int, registers: np.ndarray, lane: int, dst: np.ndarray, src: np.ndarray
) -> bool:
    """One lane's. A compare-and-swap has its new values after the expected ones. Returns whether memory has changed."""
    swaps = i.mode == Reduction.CAS
    parts = len(src) // 2 if swaps else len(src)
    size, matches, changed = i.width // parts, True, False
    if swaps:
        for part in range(parts):
            matches &= read_element(space, address + part * size, size) == low_bits(
                registers[src[part], lane], 8 * size
            )
    for part in range(parts):
        old = read_element(space, address + part * size, size)
        b = registers[src[len(src) - parts + part], lane]
        new = b if matches else old
        if not swaps:
            new = combine(i64(i.mode), i64(i.type), i.has_global != 0, size, old, b)
        write_element(space, address + part * size, size, new)
        changed |= low_bits(new, 8 * size) != old
        if len(dst):
            registers[dst[part], lane] = old
    return changed
