"""How CUTLASS's PersistentTileSchedulerSm90StreamK deals out the work. The bits of D depend on every decision here.

A *tile* is here what one cluster computes, and an *iteration* is one of its k-tiles. The first `shared_tiles` tiles are
dealt to `groups` in turn, and so are the clusters. A group's iterations are laid end to end, and each of its clusters
takes a stretch of them, as its *unit*. The other tiles follow, each in one piece.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

LEAST_ITERATIONS = 8  # of a unit, and of its part of a tile
MOST_GROUPS = 8


@dataclass(frozen=True)
class PersistentPlan:
    tiles: int
    length: int
    """The iterations of a tile."""
    clusters: int
    """How many clusters fit on the GPU at once."""
    abreast: int
    """The tiles along the side on which their numbers advance first."""
    split_k: int
    """More than 1 cuts every tile into that many parts, in place of the estimate."""

    @cached_property
    def shared_tiles(self) -> int:
        """A last wave that is less than half full, and the wave before it."""
        waves, rest = divmod(self.tiles, self.clusters)
        if self.split_k > 1:
            return self.tiles
        worthwhile = 0 < 2 * rest < self.clusters and self.length > LEAST_ITERATIONS
        return (rest + min(waves, 1) * self.clusters) * worthwhile

    @cached_property
    def units(self) -> int:
        if self.split_k > 1:
            return self.tiles * min(self.split_k, self.length)
        return min(self.clusters, self.shared_tiles * self.length // LEAST_ITERATIONS)

    @property
    def is_split_k(self) -> bool:
        """Whether every tile is cut alike. Each is then a group."""
        return self.split_k > 1 or (self.units > self.shared_tiles and self.units % self.shared_tiles == 0)

    @cached_property
    def groups(self) -> int:
        """As many as divide the units, and if possible the tiles. Their clusters then work on the same k together."""
        tiles, units = self.shared_tiles, self.units
        if self.is_split_k:
            return tiles
        counts = range(min(self.abreast, MOST_GROUPS), 1, -1)
        valid = [n for n in counts if units % n == 0 and tiles // n * self.length // (units // n) >= LEAST_ITERATIONS]
        return next((n for n in valid if tiles % n == 0), valid[0] if valid else 1)

    def edge(self, group: Any, unit: Any) -> Any:
        """The iteration at which a group's unit begins, for numbers or for registers. Short parts are avoided."""
        length = self.length
        tiles, more = divmod(self.shared_tiles, self.groups)
        units = self.units // self.groups
        iterations = ((group < more) + tiles) * length
        longer = iterations % units
        edge = unit * (iterations // units + 1) - (unit - longer) * (unit > longer)
        if self.is_split_k:
            return edge
        within = edge % length
        last_kept = max(length - LEAST_ITERATIONS, LEAST_ITERATIONS - 1)
        return edge - within * (within < LEAST_ITERATIONS) + (length - within) * (within > last_kept)

    def parts(self) -> Iterator[tuple[int, list[range]]]:
        """Each tile that is cut, with the iterations of its parts."""
        for group in range(self.groups):
            cuts: dict[int, set[int]] = {}
            for unit in range(self.units // self.groups):
                tile, within = divmod(self.edge(group, unit), self.length)
                if within:
                    cuts.setdefault(tile * self.groups + group, {0, self.length}).add(within)
            yield from ((tile, [range(*ends) for ends in pairwise(sorted(edges))]) for tile, edges in cuts.items())
