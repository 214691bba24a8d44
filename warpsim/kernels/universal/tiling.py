"""Which tile of D, and which slice of k, each block takes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpsim.hardware.occupancy import Grid
from warpsim.kernels.gemm import Gemm, raster_width
from warpsim.kernels.universal.config import Config
from warpsim.layout.gemm import GemmShape, ceil_div, round_up
from warpsim.program.builder import Builder, Operand, Value
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op
from warpsim.program.recipe import PADDING, k_tiles


class BlockWork(NamedTuple):
    """One block's share, in uniform registers."""

    row: Value
    column: Value
    batch: Operand
    slice: Operand
    first_k: Operand
    depth: Value
    """The length of its slice of k."""
    most_depth: int
    """The greatest depth of any block."""
    stride: int = 0
    """Where slices interleave: from one of its k-tiles to the next. `depth` then reaches to the end of k."""


@dataclass(frozen=True)
class Tiling:
    gemm: Gemm
    config: Config

    @property
    def tiles(self) -> GemmShape:
        """Tiles along m and n, and slices of k. There may be fewer slices than were asked for."""
        if self.interleaves:
            tiles = self.gemm.shape.tiles(self.config.threadblock)
            return tiles._replace(k=min(tiles.k, self.config.split_k))
        return self.gemm.shape.tiles(self.config.threadblock._replace(k=self.slice_depth))

    @property
    def interleaves(self) -> bool:
        return self.gemm.scenario.kernel.k_order == "interleaved"

    @property
    def slice_depth(self) -> int:
        """Slices start on a cache line where that helps a K-major operand, and else on 16 bytes."""
        gemm, size = self.gemm, self.gemm.a.format.bytes
        on_lines = gemm.shape.k * size % 128 == 0 and (gemm.a.k_major or gemm.b.k_major)
        return round_up(ceil_div(gemm.shape.k, self.config.split_k), (128 if on_lines else 16) // size)

    @property
    def width(self) -> int:
        """As in GemmIdentityThreadblockSwizzle, neighbouring blocks cover a strip this many tiles wide."""
        return raster_width(self.config.raster, self.tiles.n)

    @property
    def grid(self) -> Grid:
        return self.tiles.m * self.width, ceil_div(self.tiles.n, self.width), self.tiles.k * self.gemm.batch

    @property
    def slices(self) -> list[np.ndarray]:
        """The k of each. Where they interleave, the partial tile is the last."""
        k, depth, count = self.gemm.shape.k, self.slice_depth, self.tiles.k
        if self.interleaves:
            tiles = k_tiles(k, self.config.threadblock.k)
            return [tiles[first::count].ravel() for first in range(count)]
        return [self.k_order(range(first, min(first + depth, k))) for first in range(0, k, depth)]

    def k_order(self, part: range) -> np.ndarray:
        """The k of one slice as its instructions take them. The partial tile comes first, padded with zeros."""
        k = np.arange(part.start, part.stop)
        partial = len(k) % self.config.threadblock.k
        return np.concatenate([k[:partial], np.full(-partial % self.config.threadblock.k, PADDING), k[partial:]])

    def emit(self, builder: Builder) -> BlockWork:
        """Finds the block's share. A block past the edge of its strip exits."""
        x, y, z = builder.block
        tile = self.config.threadblock
        k = self.gemm.shape.k
        row = (x // self.width * tile.m).named("row")
        column = (builder.dot(x % self.width, (y, self.width)) * tile.n).named("column")
        with builder.unless(column < self.gemm.shape.n):
            builder.emit(Instruction(Op.EXIT))
        if self.interleaves:
            batch, part = (z, 0) if self.tiles.k == 1 else (0, z)
            first_k = builder.dot(0, (part, tile.k)).named("first_k")
            return BlockWork(row, column, batch, part, first_k, (k - first_k).named("depth"), k, self.tiles.k * tile.k)
        if self.tiles.k == 1:
            return BlockWork(row, column, z, 0, 0, builder.variable("depth", k), k)
        first_k = (z * self.slice_depth).named("first_k")
        return BlockWork(
            row,
            column,
            0,
            z,
            first_k,
            builder.compute(Op.UMIN, k - first_k, self.slice_depth).named("depth"),
            self.slice_depth,
        )
