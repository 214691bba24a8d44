"""A's and B's stages in shared memory: how TMA fills them, and how wgmma finds its way in them."""

import math

from warpsim.isa.atoms import CORE_ROWS
from warpsim.isa.formats import F32
from warpsim.kernels.gemm import Multiplicand
from warpsim.kernels.warp_specialized.config import Config
from warpsim.program.tensor_map import GRANULE, MAX_BOX, TensorMap, matrix_descriptor

WIDEST_SWIZZLE = 128


class OperandTile:
    """A stage is cut across its contiguous side into bands of one swizzle's width, which lie one after another.

    The `sharers` blocks of a cluster that need the same tile each load an equal share of its rows, for them all.
    """

    def __init__(self, matrix: Multiplicand, config: Config, sharers: int, start: int, sparse: bool = False) -> None:
        self.matrix, self.sharers, self.start = matrix, sharers, start
        self.rounds = matrix.format == F32 and config.tf32_rounding == "nearest"
        tile, self.element_bytes = config.threadblock, matrix.format.bytes
        self.compression = 2 if sparse else 1
        self.depth = tile.k // self.compression
        contiguous, self.rows = matrix.pitch_linear(matrix.side(tile), self.depth)
        reach = self.depth if matrix.k_major else matrix.side(config.instruction)
        self.width = math.gcd(WIDEST_SWIZZLE, reach * self.element_bytes)
        """Of a band, in bytes."""
        self.swizzle = self.width if self.width > GRANULE else 0
        self.bands = contiguous * self.element_bytes // self.width
        self.stage_bytes = self.bands * self.rows * self.width
        self.end = start + config.stages * self.stage_bytes
        self.share = self.rows // sharers
        self.box_rows = max(rows for rows in range(CORE_ROWS, MAX_BOX + 1, CORE_ROWS) if self.share % rows == 0)

    def offset(self, contiguous: int, row: int) -> int:
        """An element's byte in a stage, before the swizzle."""
        band, within = divmod(contiguous * self.element_bytes, self.width)
        return (band * self.rows + row) * self.width + within

    def boxes(self) -> list[tuple[int, int]]:
        """The (contiguous, row) at which each box of the first block's share starts."""
        across = self.width // self.element_bytes
        return [(band * across, row) for band in range(self.bands) for row in range(0, self.share, self.box_rows)]

    def tensor_map(self, batch: int) -> TensorMap:
        matrix = self.matrix
        sizes = (*matrix.pitch_linear(matrix.extent, matrix.k), batch)
        strides = matrix.contiguous * self.element_bytes, matrix.bytes
        box = self.width // self.element_bytes, self.box_rows, 1
        return TensorMap(matrix.format, 0, sizes, strides, box, self.swizzle, self.rounds)

    def descriptor(self, x: int, k: int) -> int:
        """For the instruction whose corner is (x, k) in stage 0, with x along m or n."""
        leading, stride = self.rows * self.width, CORE_ROWS * self.width
        if self.matrix.k_major:
            leading = GRANULE  # unused
        elif not self.swizzle:
            leading, stride = stride, leading
        return matrix_descriptor(
            self.start + self.offset(*self.matrix.pitch_linear(x, k // self.compression)), leading, stride, self.swizzle
        )
