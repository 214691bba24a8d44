"""What lies where in tensor memory, and the mbarriers that guard it."""

from warpsim.isa.tcgen05 import COLUMNS, LANES
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.sm100.config import Sm100Config
from warpsim.kernels.warp_specialized.pipeline import Pipeline
from warpsim.kernels.warp_specialized.side_tiles import CHUNK_SCALES
from warpsim.layout.gemm import ceil_div
from warpsim.program.scalars import MBARRIER_BYTES, WARPGROUP
from warpsim.program.tensor_map import GRANULE
from warpsim.program.tensor_memory import CELL_BYTES

MOST_BUFFERS, SCALED_BUFFERS = 4, 2
CHUNK_COLUMNS = GRANULE // CELL_BYTES
"""The columns that a chunk of scales takes."""
MOST_OVERLAP = 64
"""The most columns that two buffers may have in common. They must fit in one piece of the epilogue."""


class TensorMemory:
    """The tiles' buffers, and then one k-tile's scales of A and of B.

    If two buffers leave no room for the scales, they overlap. The epilogue then reads the common columns first, and the
    two count as one stage, which it releases after that.
    """

    def __init__(self, gemm: Gemm, config: Sm100Config) -> None:
        tile, width = config.threadblock, config.columns
        chunks = tile.k // (CHUNK_SCALES * gemm.scale_depth) if gemm.scale_format else 0
        a, b = (chunks * CHUNK_COLUMNS * ceil_div(side, LANES) for side in tile[:2])
        self.scales = COLUMNS - a - b, COLUMNS - b
        self.buffers = SCALED_BUFFERS if chunks else min(MOST_BUFFERS, COLUMNS // width)
        self.overlap = max(0, self.buffers * width - self.scales[0])
        message = f"its scales take {a + b} columns of tensor memory, too many beside two tiles: use a smaller k"
        gemm.require(self.overlap <= (MOST_OVERLAP if width > MOST_OVERLAP else 0), "kernel.threadblock", message)
        self.pitch = width - self.overlap
        self.pipeline = Pipeline("sums", 0, 1 if self.overlap else self.buffers, 0, WARPGROUP * config.blocks)
        self.finished = self.pipeline.end
        """The mbarrier at which the epilogue's warps, of both blocks in a pair, say that they have read their last."""
        self.barriers_end = self.finished + MBARRIER_BYTES
