"""Takes a tcgen05 instruction's operands apart, in compiled code. `tensor_memory` has their formats."""

from warpsim.jit import inline
from warpsim.program.tensor_memory import LANE_SHIFT, Field


@inline
def split_cell(address: int) -> tuple[int, int]:
    """(lane, column). The top two bits are ignored: CUTLASS keeps the number of a scale's byte there."""
    return (address >> LANE_SHIFT) & ((1 << 14) - 1), address & ((1 << LANE_SHIFT) - 1)


@inline
def field(descriptor: int, first: Field, bits: int) -> int:
    return (descriptor >> first.value) & ((1 << bits) - 1)


@inline
def mma_shape(descriptor: int) -> tuple[int, int]:
    """(m, n), for both blocks of a pair together."""
    return 16 * field(descriptor, Field.M, 5), 8 * field(descriptor, Field.N, 6)
