"""Clusters: which blocks they hold, and how one block addresses another's shared memory."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from warpsim.jit import inline
from warpsim.program.scalars import RANK_SHIFT


@inline
def block_of(cluster: int, rank: int, grid: np.ndarray, shape: np.ndarray) -> int:
    """The block's number in the grid. Clusters and ranks both count with x fastest."""
    across, down = grid[0] // shape[0], grid[1] // shape[1]
    x = cluster % across * shape[0] + rank % shape[0]
    y = cluster // across % down * shape[1] + rank // shape[0] % shape[1]
    z = cluster // (across * down) * shape[2] + rank // (shape[0] * shape[1])
    return x + grid[0] * (y + grid[1] * z)


def blocks_of(clusters: list[int], rank: int, grid: Sequence[int], shape: Sequence[int]) -> list[int]:
    """`block_of`, from Python."""
    if math.prod(shape) == 1:
        return clusters
    return [cast(Any, block_of).py_func(cluster, rank, grid, shape) for cluster in clusters]


@inline
def split_address(address: int, own_rank: int) -> tuple[int, int]:
    """The rank of the block that a shared address points into, and the address there."""
    mapped = address >> RANK_SHIFT
    return mapped - 1 if mapped else own_rank, address & ((1 << RANK_SHIFT) - 1)
