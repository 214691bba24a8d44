"""What lies where in shared memory."""

from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.broadcasts import staged_bytes
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.epilogue_layout import EpilogueLayout
from warpsim.kernels.warp_specialized.operand_tiles import WIDEST_SWIZZLE, OperandTile, operand_tile
from warpsim.kernels.warp_specialized.pipeline import OrderedBarrier, Pipeline
from warpsim.kernels.warp_specialized.side_tiles import WORD, SideTile, side_tiles
from warpsim.layout.gemm import round_up
from warpsim.program.scalars import MBARRIER_BYTES, WARPGROUP
from warpsim.scenario.weights import WEIGHT_VECTORS

ALIGNMENT = CORE_ROWS * WIDEST_SWIZZLE
GROUP_BYTES = 1024
"""For a grouped kernel's tensor maps, and its scheduler's answers."""


class SharedStorage:
    """A persistent kernel has the mbarriers from `start` on, then the epilogue's ring and vectors, and then the stages.

    In a nonpersistent one, the epilogue's part lies over the stages, and the mbarriers come last.
    """

    def __init__(self, gemm: Gemm, config: Config, atom: Atom, epilogue: EpilogueLayout, start: int = 0) -> None:
        self.gemm, self.config, self.atom, self.epilogue = gemm, config, atom, epilogue
        if config.persistent:
            self._place_barriers(start)
            ring = round_up(self.load_order + MBARRIER_BYTES, epilogue.alignment)
            self.bytes = self._place_stages(round_up(self._place_epilogue(ring), ALIGNMENT))
        else:
            alignment = ALIGNMENT if gemm.weights else epilogue.alignment
            self._place_barriers(round_up(max(self._place_epilogue(0), self._place_stages(0)), alignment))
            self.bytes = round_up(self.source.end, alignment)
        self.operands.stage_bytes = sum(tile.loaded_bytes for tile in self.tiles)
        self.operands.stage_bytes += sum(tile.words * WORD for tile in self.side_tiles)

    def _place_barriers(self, start: int) -> None:
        config, epilogue = self.config, self.epilogue
        self.operands = Pipeline("stage", start, config.stages, 0, config.releases)
        self.source = Pipeline(
            "C", self.operands.end, epilogue.source_stages, epilogue.piece_bytes, WARPGROUP * config.warpgroups
        )
        self.turns = OrderedBarrier(self.source.end, WARPGROUP)
        self.load_order = self.turns.end
        """The mbarrier that holds C back until the first tile's A and B have been asked for."""

    def _place_epilogue(self, start: int) -> int:
        """Returns where it ends. An empty C++ struct takes a byte."""
        self.ring = start
        self.vectors = start + self.epilogue.stages * self.epilogue.piece_bytes
        return self.vectors + max(1, sum(staged_bytes(self.gemm, self.config).values()))

    def _place_stages(self, start: int) -> int:
        """Returns where they end."""
        gemm = self.gemm
        config = self.config
        down, across = self.config.cluster
        a = operand_tile(gemm, gemm.a, config, across, start)
        self.tiles = [a, operand_tile(gemm, gemm.b, config, down // config.blocks, a.end)]
        self.side_tiles = side_tiles(gemm, config, self.atom, self.tiles[-1].end)
        end = self.staged[-1].end + (GROUP_BYTES if gemm.groups else 0)
        if gemm.weights:  # its struct has an array of zeros even where that is empty
            return round_up(end + (len(self.side_tiles) < len(WEIGHT_VECTORS)), ALIGNMENT)
        return end

    @property
    def staged(self) -> list[OperandTile | SideTile]:
        """All that a stage has."""
        return [*self.tiles, *self.side_tiles]
