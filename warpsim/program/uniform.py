"""The uniform datapath: integers that are the same in every lane, such as loop counts and tile addresses.

The executor and the engine both run it. That is how the engine follows a kernel's path and finds its addresses
without computing a single value.
"""

import numpy as np

from warpsim.jit import Record, i64, inline
from warpsim.program.instructions import BLOCK_X, BLOCK_Y, BLOCK_Z, WARP
from warpsim.program.opcodes import Op

NO_LIMIT = 1 << 29


@inline
def start_uniforms(uniforms: np.ndarray, initial: np.ndarray, grid: np.ndarray, block: int, warp: int) -> None:
    for index in range(len(initial)):
        uniforms[index] = initial[index]
    uniforms[BLOCK_X] = block % grid[0]
    uniforms[BLOCK_Y] = block // grid[0] % grid[1]
    uniforms[BLOCK_Z] = block // (grid[0] * grid[1])
    uniforms[WARP] = warp


@inline
def run_uniform(instruction: Record, uniforms: np.ndarray) -> None:
    op = instruction.op
    a = uniforms[instruction.a]
    b = uniforms[instruction.b]
    c = uniforms[instruction.c]
    if op == Op.UMAD:
        result = a * b + c
    elif op == Op.URING:
        result = a + b if a + b < c else 0
    elif op == Op.ULESS:
        result = i64(a < b)
    elif op == Op.USELECT:
        result = b if a else c
    elif op == Op.UMIN:
        result = min(a, b)
    elif op == Op.UDIV:
        result = a // b
    else:
        result = a % b
    uniforms[instruction.result] = result


@inline
def corner(address: Record, uniforms: np.ndarray) -> tuple[int, int, int]:
    """The byte at which an access's lane pattern starts, and the rows and columns from there that are in bounds."""
    origin = uniforms[address.array] + uniforms[address.base] + address.offset
    return (
        origin + address.row * address.pitch + address.column * address.unit,
        min(uniforms[address.row_limit] - address.row, NO_LIMIT),
        min(uniforms[address.column_limit] - address.column, NO_LIMIT),
    )
