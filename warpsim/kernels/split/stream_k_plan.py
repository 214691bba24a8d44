"""How CUTLASS's ThreadblockSwizzleStreamK deals out the work. The bits of D depend on every decision here.

An *iteration* is one k-tile of one tile of D. Those of the first `shared_tiles` tiles are laid end to end and dealt
evenly to the streaming blocks. Each other tile goes whole to a data-parallel block.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from warpsim.layout.gemm import GemmShape, ceil_div, round_up
from warpsim.program.builder import Value

LEAST_ITERATIONS = 2  # of a streaming block
COST_PER_WAVE = COST_PER_PEER = 2  # in iterations
SKEW_COST = np.float32(0.02)  # for each peer and iteration, when blocks straddle tiles
COHORT = GemmShape(8, 4, 1)
LEAST_COHORT_USE = np.float32(0.85)  # the share of the cohorts' places that hold a data-parallel tile
PADDED_WAVES = 4

Number = TypeVar("Number", int, Value)


class Streaming(NamedTuple):
    tiles: int
    blocks: int


class Share(NamedTuple):
    each: int
    """The iterations of a block."""
    longer: int
    """How many of a region's first blocks take one more."""


@dataclass(frozen=True)
class StreamKPlan:
    tiles: GemmShape
    """Tiles along m and n, and the iterations of each."""
    sms: int
    blocks_per_sm: int
    split_k: int
    """More than 1 cuts every tile into that many parts, in place of the estimate."""
    fragments: int
    """The epilogue's iterations. A reducing block takes one."""

    @property
    def shared_tiles(self) -> int:
        return self._streaming.tiles

    @property
    def streaming_blocks(self) -> int:
        return min(self._streaming.blocks, self.shared_tiles * self.tiles.k)

    @cached_property
    def _streaming(self) -> Streaming:
        """The partial wave is shared, or else that and the last full one, or else nothing."""
        if self.split_k > 1:
            return Streaming(self.tiles.mn, self.tiles.mn * self.split_k)
        waves, rest = divmod(self.tiles.mn, self.sms)
        slots = self.blocks_per_sm
        if not rest or self.sms == 1:
            return Streaming(0, 0)
        fewest, found = min(self.sms, rest + 1), None
        if waves < slots:
            found = self._best(rest, fewest, free_slots=slots - waves)
        else:
            if slots > 1 and waves % slots == slots - 1:
                found = self._best(rest, fewest, free_slots=1)
            found = found or self._best(rest + self.sms, self.sms, free_slots=slots - (waves - 1) % slots)
        return found or Streaming(0, 0)

    def _best(self, tiles: int, fewest_blocks: int, free_slots: int) -> Streaming | None:
        """The number of blocks that saves most, and of equals the largest. None if all cost more than they save."""
        most = min(self.sms * free_slots, tiles * self.tiles.k // LEAST_ITERATIONS)
        saving, blocks = max(((self._saving(tiles, n), n) for n in range(fewest_blocks, most + 1)), default=(-1, 0))
        return Streaming(tiles, blocks) if saving >= 0 else None

    def _saving(self, tiles: int, blocks: int) -> int:
        """The iterations by which streaming would shorten the busiest SM's work. CUTLASS estimates it in f32."""
        waves, straddles = ceil_div(blocks, self.sms), blocks % tiles != 0
        streamed = waves * ceil_div(tiles * self.tiles.k, blocks)
        peers = ceil_div(blocks, tiles) + straddles
        skew = SKEW_COST * peers * streamed * straddles
        overhead = int(COST_PER_WAVE * waves + skew + COST_PER_PEER * peers)
        return self.tiles.k * ceil_div(tiles, self.sms) - streamed - overhead

    @property
    def regions(self) -> int:
        """Iterations are dealt out within each tile if the blocks divide among the tiles, and else all at once."""
        blocks, tiles = self.streaming_blocks, self.shared_tiles
        return tiles if blocks > tiles and blocks % tiles == 0 else 1

    @property
    def region_blocks(self) -> int:
        return self.streaming_blocks // self.regions

    @property
    def region_iterations(self) -> int:
        return self.shared_tiles * self.tiles.k // self.regions

    @property
    def share(self) -> Share:
        return Share(*divmod(self.region_iterations, self.region_blocks))

    def cuts(self) -> Iterator[list[int]]:
        """For each shared tile, the iterations at which its parts begin, and its end."""
        each, longer = self.share
        length = self.tiles.k
        within = np.arange(self.region_blocks)
        starts = np.add.outer(np.arange(self.regions) * self.region_iterations, within * each + within.clip(max=longer))
        edges = np.union1d(starts, np.arange(self.shared_tiles + 1) * length)
        corners = np.flatnonzero(edges % length == 0)
        return ((edges[first : last + 1] - edges[first]).tolist() for first, last in pairwise(corners))

    @property
    def first_parallel_block(self) -> int:
        """The streaming blocks are padded to whole waves."""
        return round_up(self._streaming.blocks, self.sms)

    @property
    def reducing_blocks(self) -> int:
        """With many parts to a tile and slots to spare, blocks of their own add the parts up."""
        spare_slots = self.first_parallel_block < self.sms * self.blocks_per_sm
        many_parts = self.streaming_blocks > 2 * self.shared_tiles
        return self.shared_tiles * self.fragments if spare_slots and many_parts else 0

    @cached_property
    def in_cohorts(self) -> bool:
        """Whether tiles are numbered in cohorts, which share their operands in L2, and not along the shorter side."""
        cohorts, whole = self.tiles.tiles(COHORT), self.tiles.mn - self.shared_tiles
        rows, last = divmod(max(0, self.shared_tiles - 1) // COHORT.mn, cohorts.n)
        columns = cohorts.n if rows else last + 1
        inside = not self.shared_tiles or ((rows + 1) * COHORT.m < self.tiles.m and columns * COHORT.n < self.tiles.n)
        use = np.float32(whole) / np.float32(cohorts.mn * COHORT.mn)
        return bool(inside and whole >= 2 * self.sms * self.blocks_per_sm and use > LEAST_COHORT_USE)

    @property
    def extra_tiles(self) -> int:
        """What each of the first data-parallel wave takes beyond one tile, so that the waves fill all slots evenly."""
        if self.in_cohorts or not self.streaming_blocks:
            return 0
        whole = self.tiles.mn - self.shared_tiles
        excess = ceil_div(self.first_parallel_block + whole, self.sms) % self.blocks_per_sm
        return excess if excess < whole // self.sms else 0

    @property
    def parallel_blocks(self) -> int:
        if self.in_cohorts:
            return self.tiles.tiles(COHORT).mn * COHORT.mn
        return self.tiles.mn - self.shared_tiles - self.extra_tiles * self.sms

    @property
    def first_reducing_block(self) -> int:
        return self.first_parallel_block + self.parallel_blocks

    @property
    def blocks(self) -> int:
        """CUTLASS pads some grids to four waves, to steer where the hardware places their first two."""
        padded = self.blocks_per_sm > 1 and self.first_parallel_block + self.reducing_blocks > 2 * self.sms
        working = self.first_reducing_block + self.reducing_blocks
        return max(working, PADDED_WAVES * self.sms) if padded else working

    def place(self, tile: Number) -> tuple[Number, Number]:
        """A tile's row and column, for a number or for a register that holds one."""
        if self.in_cohorts:
            cohort = tile // COHORT.mn
            within = tile % COHORT.mn
            across = self.tiles.tiles(COHORT).n
            return cohort // across * COHORT.m + within // COHORT.n, cohort % across * COHORT.n + within % COHORT.n
        if self.tiles.m < self.tiles.n:
            return tile % self.tiles.m, tile // self.tiles.m
        return tile // self.tiles.n, tile % self.tiles.n
