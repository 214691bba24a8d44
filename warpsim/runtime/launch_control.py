"""In what order the clusters of a kernel with cluster launch control take one another's tiles.

A block's address trace is written before it is timed, so the order can't come from the engine's clock. It comes from a
rehearsal in which no request succeeds, which tells how much work each tile is, and how far into it the request is made.
"""

import heapq
import math

import numpy as np

from warpsim.execute.address_space import Contents
from warpsim.program.invocation import Invocation
from warpsim.runtime.kernel import Call
from warpsim.runtime.tally import tallying


def rehearse(call: Call, invocation: Invocation, memory: Contents) -> np.ndarray:
    """[cluster] -> the one that is cancelled next by whoever does its tile."""
    rehearsal, tally = tallying(call, invocation, memory)
    launches, clusters = rehearsal.launches, rehearsal.clusters
    if clusters <= launches.wave or call.kernel.program.waits_for_blocks:  # their work depends on one another's
        return launches.successors
    launches.successors[:] = clusters
    rehearsal.run()
    work = _by_cluster(tally.longest, call.launch.grid, call.kernel.program.cluster).max(axis=1)
    return _first_come_first_served(work.tolist(), launches.asked.tolist(), launches.wave)


def _by_cluster(blocks: np.ndarray, grid: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    """[cluster, rank]."""
    sides = [part for side, size in zip(grid[::-1], shape[::-1], strict=True) for part in (side // size, size)]
    return blocks.reshape(sides).transpose(0, 2, 4, 1, 3, 5).reshape(-1, math.prod(shape))


def _first_come_first_served(work: list[int], asked: list[int], wave: int) -> np.ndarray:
    """A cluster starts the tile that it is given when its last one ends."""
    successors = np.full(len(work), len(work))
    requests = sorted((asked[tile], tile, work[tile]) for tile in range(wave))
    for tile in range(wave, len(work)):
        _, last, ends = requests[0]
        successors[last] = tile
        heapq.heapreplace(requests, (ends + asked[tile], tile, ends + work[tile]))
    return successors
