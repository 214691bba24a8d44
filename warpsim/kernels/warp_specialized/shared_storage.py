"""What lies where in shared memory: the mbarriers, the epilogue's ring and vectors, and then the stages."""

from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.broadcasts import staged_bytes
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.epilogue_layout import EpilogueLayout
from warpsim.kernels.warp_specialized.operand_tiles import WIDEST_SWIZZLE, OperandTile, operand_tile
from warpsim.kernels.warp_specialized.pipeline import Pipeline, Turns
from warpsim.kernels.warp_specialized.side_tiles import WORD, SideTile, side_tiles
from warpsim.layout.gemm import round_up
from warpsim.program.scalars import MBARRIER_BYTES, WARPGROUP
from warpsim.scenario.weights import WEIGHT_VECTORS

ALIGNMENT = CORE_ROWS * WIDEST_SWIZZLE
GROUP_BYTES = 1024
"""For a grouped kernel's tensor maps, and its scheduler's answers."""


class SharedStorage:
    """The mbarriers begin at `start`, after any others."""

    def __init__(self, gemm: Gemm, config: Config, atom: Atom, epilogue: EpilogueLayout, start: int = 0) -> None:
        (down, across), self.epilogue = config.cluster, epilogue
        self.operands = Pipeline("stage", start, config.stages, 0, config.releases)
        self.source = Pipeline(
            "C", self.operands.end, epilogue.stages, epilogue.piece_bytes, WARPGROUP * config.warpgroups
        )
        self.turns = Turns(self.source.end, WARPGROUP)
        self.load_order = self.turns.end
        """The mbarrier that holds C back until the first tile's A and B have been asked for."""
        self.ring = round_up(self.load_order + MBARRIER_BYTES, epilogue.alignment)
        self.vectors = self.ring + epilogue.stages * epilogue.piece_bytes
        end = self.vectors + max(1, sum(staged_bytes(gemm, config).values()))  # an empty C++ struct takes a byte
        a = operand_tile(gemm, gemm.a, config, across, round_up(end, ALIGNMENT))
        self.tiles = [a, operand_tile(gemm, gemm.b, config, down // config.blocks, a.end)]
        self.side_tiles = side_tiles(gemm, config, atom, self.tiles[-1].end)
        self.bytes = (self.side_tiles or self.tiles)[-1].end + GROUP_BYTES * bool(gemm.groups)
        if gemm.weights:  # its struct has an array of zeros even where that is empty
            self.bytes = round_up(self.bytes + (len(self.side_tiles) < len(WEIGHT_VECTORS)), ALIGNMENT)
        self.operands.stage_bytes = sum(tile.loaded_bytes for tile in self.tiles)
        self.operands.stage_bytes += sum(tile.words * WORD for tile in self.side_tiles)

    @property
    def staged(self) -> list[OperandTile | SideTile]:
        """All that a stage has."""
        return [*self.tiles, *self.side_tiles]
