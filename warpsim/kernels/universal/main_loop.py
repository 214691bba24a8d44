"""What the two-stage and the multistage main loops share."""

from abc import ABC, abstractmethod

from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.operand_tiles import GlobalTile, SharedTile
from warpsim.kernels.universal.tiling import BlockWork
from warpsim.layout.gemm import ceil_div
from warpsim.program.builder import Builder, Value
from warpsim.program.instructions import Instruction, Label, Phase, SteadyLoop
from warpsim.program.opcodes import Op


class MainLoop(ABC):
    """It keeps the tiles to fetch next, and the stages that those go to."""

    def __init__(self, builder: Builder, config: Config, tiles: list[SharedTile], work: BlockWork) -> None:
        self.builder, self.config, self.tiles, self.work = builder, config, tiles, work
        self.stride = work.stride or config.threadblock.k
        # CUTLASS takes the partial tile first, so that the loop only ever meets whole tiles.
        self.k_left = (builder.dot(0, (work.depth, 1)) if work.stride else (work.depth - 1) % self.stride + 1).named(
            "k_left"
        )
        self.sources = [GlobalTile(builder, t.matrix, work, self.k_left) for t in tiles]
        self.stages = [builder.variable(f"{tile.matrix.name}.write") for tile in tiles]

    def emit(self) -> None:
        builder, depth = self.builder, self.stride
        tiles_left = ((self.work.depth + (depth - 1)) // depth).named("tiles_left")
        self._prologue()
        builder.phase = Phase.MAIN_LOOP
        top = builder.place(Label())
        builder.extend(self._k_tile(tiles_left))
        stages, trips = self.config.stages, ceil_div(self.work.most_depth, depth)
        builder.emit(builder.repeat(tiles_left, top, SteadyLoop(period=stages, depth=stages, most_trips=trips)))
        builder.phase = Phase.EPILOGUE

    @abstractmethod
    def _prologue(self) -> None: ...

    @abstractmethod
    def _k_tile(self, tiles_left: Value) -> list[Instruction]: ...

    def next_tile(self, after_first: bool) -> list[Instruction]:
        k_left = self.k_left
        depth = self.stride
        after_partial = after_first and not self.work.stride
        return [
            *(source.advance(k_left if after_partial else depth) for source in self.sources),
            k_left.assign(Op.UMAD, k_left, -1, self.work.depth) if after_partial else k_left.advance(-depth),
            *(tile.next_stage(stage) for tile, stage in zip(self.tiles, self.stages, strict=True)),
        ]
