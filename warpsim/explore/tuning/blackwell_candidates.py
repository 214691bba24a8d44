"""The tiles that the tuner proposes for the sm100 and sm120 kernels. Those that a kernel refuses drop out."""

from collections.abc import Iterator
from itertools import product

from warpsim.explore.legality import KernelKeys
from warpsim.kernels.sm120.config import SIDES
from warpsim.scenario.schema import SCHEDULES

ROWS, COLUMNS = (64, 128), (16, 32, 64, 128, 192, 256)


def sm100_shapes(depth: int) -> Iterator[KernelKeys]:
    """Each tile for one block and for a pair of blocks, with and without the operands swapped."""
    for swap_ab, blocks, m, n, k in product((None, True), (2, 1), ROWS, COLUMNS, (depth, 2 * depth)):
        yield {"op": "tcgen05", "threadblock": (m, n, k), "cta_group": blocks, "swap_ab": swap_ab}


def sm120_shapes(depth: int) -> Iterator[KernelKeys]:
    for schedule, m, n, k in product(SCHEDULES, SIDES, SIDES, (depth, 2 * depth)):
        yield {"op": "mma", "threadblock": (m, n, k), "schedule": schedule}


BLACKWELL_SHAPES = {"tcgen05": sm100_shapes, "sm120": sm120_shapes}
"""The function that proposes the shapes of each kernel family."""
