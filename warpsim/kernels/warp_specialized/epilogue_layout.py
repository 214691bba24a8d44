"""The pieces into which the TMA epilogue cuts a tile, and where each value lies in a piece's buffer."""

import math
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.operand_tiles import WIDEST_SWIZZLE
from warpsim.layout.swizzle import Swizzle
from warpsim.program.tensor_map import GRANULE, TensorMap

PIECE_COLUMNS = 32
"""Of each consumer."""


class Piece(NamedTuple):
    row: int
    column: int
    first_value: int
    """Of each thread's accumulators."""


class EpilogueLayout:
    """Threads count from the first one that works on the tile.

    A piece that is wider in memory than its swizzle is cut into bands of that width, each a box of TMA's.
    """

    def __init__(self, gemm: Gemm, config: Config, atom: Atom) -> None:
        self.gemm, self.config, self.atom, tile = gemm, config, atom, config.threadblock
        widest = 2 * PIECE_COLUMNS if config.pingpong and gemm.c.bytes == 1 else PIECE_COLUMNS
        self.values = (tile.n if tile.n == atom.shape.n < PIECE_COLUMNS else math.gcd(widest, atom.shape.n)) // 2
        """Of a piece, in each thread."""
        self.rows, self.columns = config.rows, 2 * self.values * config.abreast
        self.pieces = [
            Piece(slab * self.rows, column, (slab * tile.n + column) // (2 * config.abreast))
            for column, slab in product(range(0, tile.n, self.columns), range(config.slabs))
        ]
        self.pitch = math.gcd(WIDEST_SWIZZLE, (self.columns if gemm.row_major else self.rows) * gemm.c.bytes)
        self.piece_bytes = self.rows * self.columns * gemm.c.bytes
        self.alignment = CORE_ROWS * self.pitch
        self.box = self.pitch // gemm.c.bytes, self.rows if gemm.row_major else self.columns
        """Along memory, and across it."""
        count = len(self.pieces)
        self.in_flight = min(count, 2) - 1
        """The stores that may still be reading when the next piece starts."""
        sources, outputs = min(count, 4), self.in_flight + 1
        self.stages = sources + outputs if gemm.c.bytes == 1 else max(sources, outputs + 1)

    @cached_property
    def coordinates(self) -> np.ndarray:
        """[thread, value] -> (row, column) in a piece."""
        return self.config.places(self.atom)[:, : self.values]

    @cached_property
    def offsets(self) -> np.ndarray:
        """[thread, value] -> its byte in the piece's buffer."""
        along, across = self.in_memory_order(*self.coordinates.transpose(2, 0, 1))
        band, within = np.divmod(along * self.gemm.c.bytes, self.pitch)
        return Swizzle((self.pitch // GRANULE).bit_length() - 1, 4, 3)(
            (band * self.box[1] + across) * self.pitch + within
        )

    def in_memory_order(self, row: Any, column: Any) -> tuple[Any, Any]:
        return (column, row) if self.gemm.row_major else (row, column)

    def boxes(self) -> list[tuple[int, int]]:
        """Where each starts in a piece's buffer, and along memory."""
        along, box_bytes = self.in_memory_order(self.rows, self.columns)[0], self.box[1] * self.pitch
        return [(band * box_bytes, first) for band, first in enumerate(range(0, along, self.box[0]))]

    def tensor_map(self) -> TensorMap:
        (along, across), element = self.in_memory_order(*self.gemm.shape[:2]), self.gemm.c
        strides, swizzle = (along * element.bytes, along * across * element.bytes), self.pitch * (self.pitch > GRANULE)
        return TensorMap(element, 0, (along, across, self.gemm.batch), strides, (*self.box, 1), swizzle)
