"""The pieces into which the TMA epilogue cuts a tile, and where each value lies in a piece's buffer."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.operand_tiles import WIDEST_SWIZZLE, swizzled
from warpsim.program.tensor_map import GRANULE, TensorMap

PIECE_COLUMNS = 32
"""The usual width of each consumer's part of a piece."""
MOST_SOURCES = 4
"""The pieces of C that may be in flight."""


class Piece(NamedTuple):
    row: int
    column: int
    first_value: int
    """Where the piece starts among each thread's accumulators."""


class EpilogueLayout:
    """Threads count from the first one that works on the tile.

    A piece that is wider in memory than its swizzle is cut into bands of that width, each a box of TMA's.
    """

    folds = 1
    """The stretches of columns that a piece has, evenly spread over the tile."""
    by_lane = False
    """Whether a thread's values make up a row, or are pairs as after an mma.sync."""

    def __init__(self, gemm: Gemm, config: Config, atom: Atom) -> None:
        self.gemm, self.config, self.atom = gemm, config, atom
        self.cut()
        self.pitch = math.gcd(WIDEST_SWIZZLE, (self.columns if gemm.row_major else self.rows) * gemm.c.bytes)
        self.fold_bytes = self.rows * self.columns * gemm.c.bytes
        self.fold_columns = config.threadblock.n // self.folds
        self.piece_bytes = self.folds * self.fold_bytes
        self.alignment = CORE_ROWS * self.pitch
        self.box = self.pitch // gemm.c.bytes, self.rows if gemm.row_major else self.columns
        """The elements of one TMA box, along the contiguous side and then across it."""
        self.outputs = min(len(self.pieces), 2)
        self.in_flight = self.outputs - 1
        """The stores that may still be reading when the next piece starts."""
        self.stages = self.count_stages()

    def cut(self) -> None:
        config, tile = self.config, self.config.threadblock
        self.values = self.piece_width() // 2
        """How many values of a piece each thread holds."""
        self.rows, self.columns = config.rows, 2 * self.values * config.abreast
        self.pieces = [
            Piece(slab * self.rows, column, (slab * tile.n + column) // (2 * config.abreast))
            for column, slab in product(range(0, tile.n, self.columns), range(config.slabs))
        ]

    def piece_width(self) -> int:
        """The columns that each consumer has of a piece."""
        widest = 2 * PIECE_COLUMNS if self.config.warpgroups == 1 and self.gemm.c.bytes == 1 else PIECE_COLUMNS
        n = self.atom.shape.n
        return n if self.config.threadblock.n == n < PIECE_COLUMNS else math.gcd(widest, n)

    def count_stages(self) -> int:
        if self.config.void_c:
            return self.outputs
        sources = min(len(self.pieces), MOST_SOURCES)
        return sources + self.outputs if self.gemm.c.bytes == 1 else max(sources, self.outputs + 1)

    @property
    def source_stages(self) -> int:
        """A void C has no buffers, but keeps their mbarriers."""
        return min(len(self.pieces), MOST_SOURCES) if self.config.void_c else self.stages

    @property
    def run(self) -> int:
        """The values of a thread that one plain access moves."""
        return 1 if not self.gemm.row_major else GRANULE // self.gemm.c.bytes if self.by_lane else 2

    @property
    def places(self) -> np.ndarray:
        """[thread, accumulator] -> (row, column) in the tile."""
        pieces = sorted(self.pieces, key=lambda piece: piece.first_value)
        return np.hstack([self.coordinates + np.array(piece[:2]) for piece in pieces])

    @cached_property
    def coordinates(self) -> np.ndarray:
        """[thread, value] -> (row, column) in a piece."""
        return self.config.places(self.atom)[:, : self.values]

    @cached_property
    def offsets(self) -> np.ndarray:
        """[thread, value] -> its byte in the piece's buffer."""
        fold, columns = np.divmod(self.coordinates[..., 1], self.fold_columns)
        along, across = self.in_memory_order(self.coordinates[..., 0], columns)
        band, within = np.divmod(along * self.gemm.c.bytes, self.pitch)
        return swizzled(fold * self.fold_bytes + (band * self.box[1] + across) * self.pitch + within, self.pitch)

    def in_memory_order(self, row: Any, column: Any) -> tuple[Any, Any]:
        return (column, row) if self.gemm.row_major else (row, column)

    def boxes(self) -> Iterator[tuple[int, int, int]]:
        """Where each starts in a piece's buffer, and in the piece along memory and across it."""
        length = self.in_memory_order(self.rows, self.columns)[0]
        box_bytes = self.box[1] * self.pitch
        for number, (fold, first) in enumerate(product(range(self.folds), range(0, length, self.box[0]))):
            along, across = self.in_memory_order(0, fold * self.fold_columns)
            yield number * box_bytes, along + first, across

    def tensor_map(self) -> TensorMap:
        along, across = self.in_memory_order(*self.gemm.shape[:2])
        element = self.gemm.c
        strides = along * element.bytes, along * across * element.bytes
        swizzle = self.pitch if self.pitch > GRANULE else 0
        return TensorMap(element, 0, (along, across, self.gemm.batch), strides, (*self.box, 1), swizzle)
