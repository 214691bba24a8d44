"""The operands of the optional units' instructions, which are single numbers, and their limits."""

from warpsim.program.tensor_map import MAX_RANK

# The places of the operands in `Instruction.scalars`.
MBARRIER, ARRIVALS, EXPECTED_BYTES, DROPPED = range(4)
PARITY = 1
SHARED, GLOBAL, MULTICAST, COORDINATES = range(1, 5)
COPIED_BYTES = COORDINATES
DESCRIPTOR_A, DESCRIPTOR_B, SCALE_D = range(3)
INSTRUCTION_DESCRIPTOR, MMA_D, MMA_A, MMA_B, ACCUMULATES, A_SCALES, B_SCALES, METADATA = range(8)
TMEM_ADDRESS, COPIED_MATRIX = range(2)
TMEM_COLUMNS, FREED_ADDRESS = range(2)
COMMIT_MASK = 1
OFFSETS = COORDINATES + MAX_RANK
MAX_SCALARS = OFFSETS + 1

IM2COL, FOUR_ROWS = 1, 2
"""A tensor copy's modes, beside tiled. The coordinates of gather4 and scatter4 are a column and then each row."""
OFFSET_BITS = 16
"""Of each of im2col's offsets, which share a scalar."""
PENDING_SHIFT = 1
"""An mbarrier's state has the parity of its phase, and from this bit on its pending arrivals."""

RANK_SHIFT = 24
"""A shared address plus (rank + 1) << RANK_SHIFT is that address in the cluster's block of that rank, as from mapa."""
WARPGROUP = 4
"""Warps."""
MAX_CLUSTER = 8
MBARRIER_BYTES = 8
RESPONSE_BYTES = 16
"""Of cluster launch control: x, y and z of the cancelled cluster's first block, and whether there is one."""
MAX_MBARRIERS = 128
"""In one block."""
