"""The operands of Hopper's instructions, which are single numbers, as a table for compiled code."""

import numpy as np

from warpsim.jit import record
from warpsim.program.instructions import Program
from warpsim.program.tensor_map import MAX_RANK

# The places of the operands in `Instruction.scalars`.
MBARRIER, ARRIVALS, EXPECTED_BYTES = range(3)
PARITY = 1
SHARED, GLOBAL, MULTICAST, COORDINATES = range(1, 5)
COPIED_BYTES = COORDINATES
DESCRIPTOR_A, DESCRIPTOR_B, SCALE_D = range(3)
MAX_SCALARS = COORDINATES + MAX_RANK

RANK_SHIFT = 24
"""A shared address plus (rank + 1) << RANK_SHIFT is that address in the cluster's block of that rank, as from mapa."""
WARPGROUP = 4
"""Warps."""
MAX_CLUSTER = 8
MAX_MBARRIERS = 128
"""In one block."""

SCALAR = record(offset=np.int64, uniform=np.int32, lanes=np.int32)
TENSOR_MAP = record(
    handle=np.int64,
    address=np.int64,
    swizzle=np.int64,
    rounds_to_tf32=np.bool_,
    box_bytes=np.int64,
    sizes=(np.int64, MAX_RANK),
    strides=(np.int64, MAX_RANK),  # the first is the size of an element
    box=(np.int64, MAX_RANK),
)


def encode_scalars(program: Program) -> np.ndarray:
    """[pc, place]. An operand that is left out is 0."""
    users = [(pc, i.scalars) for pc, i in enumerate(program.instructions) if i.scalars]
    table = np.zeros((len(program.instructions) if users else 0, MAX_SCALARS), SCALAR)
    table["lanes"] = -1
    for pc, scalars in users:
        table[pc, : len(scalars)] = [tuple(scalar) for scalar in scalars]
    return table


def encode_tensor_maps(program: Program) -> np.ndarray:
    """Every map gets the full rank."""
    table = np.zeros(len(program.tensor_maps), TENSOR_MAP)
    for row, (handle, m) in enumerate(program.tensor_maps.items()):
        ones = (1,) * (MAX_RANK - len(m.sizes))
        shape = m.sizes + ones, (m.element.bytes, *m.strides, *ones), m.box + ones
        table[row] = (handle, m.address, m.swizzle, m.rounds_to_tf32, m.box_bytes, *shape)
    return table
