"""Bit fields and byte permutations that are the same in all lanes, as when halves are packed and unpacked."""

import numpy as np

from warpsim.execute.masks import is_uniform
from warpsim.isa.bits import LOW_WORD
from warpsim.isa.scalar import BITS, SIGNED, low_bits
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.vectors import Vector, load, store
from warpsim.program.opcodes import Op


@routine
def move_fields(i: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, out: np.ndarray) -> bool:
    """Returns whether this is such a BFE, BFI or PRMT, with a field that lies inside its word."""
    if not (i.op == Op.BFE or i.op == Op.BFI or i.op == Op.PRMT) or not is_uniform(c):
        return False
    if i.op == Op.PRMT:
        store(out, permuted((load(a) & LOW_WORD) | (load(b) << 32), c[0]))
        return True
    bits = BITS[i.type]
    start, length = (b[0], c[0]) if i.op == Op.BFE else (c[0], d[0])
    if not (0 <= start < bits and 0 < length <= bits - start and is_uniform(b if i.op == Op.BFE else d)):
        return False
    mask, kept = low_bits(-1, length), low_bits(-1, bits)
    if i.op == Op.BFE:
        sign = i64(SIGNED[i.type]) << (length - 1)
        store(out, ((((load(a) >> start) & mask) ^ sign) - sign) & kept)
    else:
        store(out, ((load(b) & ~(mask << start)) | ((load(a) & mask) << start)) & kept)
    return True


@inline
def permuted(eight_bytes: Vector, selectors: int) -> Vector:
    """For one lane or for all. A selector's top bit asks for the byte's sign in every bit."""
    result = eight_bytes & 0
    for place in range(4):
        selector = selectors >> (4 * place)
        byte = (eight_bytes >> (8 * (selector & 7))) & 0xFF
        result = result | (((byte >> 7) * 0xFF if selector & 8 else byte) << (8 * place))
    return result
