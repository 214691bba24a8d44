"""KernelTmaWarpSpecialized: a block for each tile, with one consumer and no tile scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from warpsim.hardware.occupancy import MAX_REGISTERS, Grid
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.config import Config, accumulator_registers
from warpsim.kernels.warp_specialized.mainloop import Producer
from warpsim.kernels.warp_specialized.roles import CONSUMER_SETUP, OPERAND_WARP, SCHEDULER_LINES, Roles
from warpsim.kernels.warp_specialized.tile_scheduler import Tile, TileScheduler
from warpsim.program.builder import Builder, Operand, index_arithmetic
from warpsim.program.instructions import Instruction, Phase
from warpsim.program.opcodes import Op
from warpsim.program.program import Program
from warpsim.program.scalars import WARPGROUP

OTHER_REGISTERS = 26  # from ptxas 13.0, for a void C


def estimated_registers(gemm: Gemm, config: Config, fragments: int) -> int:
    """Of each thread, the producer's too. `fragments` are the registers of an A that isn't read from shared memory."""
    sums = gemm.accumulator_sets * accumulator_registers(gemm, config.threadblock, config.warpgroups)
    return min(MAX_REGISTERS, sums + fragments + OTHER_REGISTERS)


class TileGrid(TileScheduler):
    """A block's index is its tile's: x along m, y along n and z through the batch."""

    @property
    def grid(self) -> Grid:
        return self.extent[0] * self.cluster[0], self.extent[1] * self.cluster[1], self.gemm.batch

    def owner(self, row: int, column: int, batch: int = 0) -> tuple[Grid, int]:
        return (row // self.tile.m, column // self.tile.n, batch), 0

    def start(self, builder: Builder) -> None:
        self.place = self.place_in_cluster(builder)
        x, y, z = builder.block
        self.corner = Tile((x * self.tile.m).named("row"), (y * self.tile.n).named("column"), z, 0, self.k_tiles)

    def describe(self, program: Program) -> Program:
        return replace(program, cluster=(*self.cluster, 1))

    @contextmanager
    def tiles(self, builder: Builder, period: int, first_wave: Operand = 0, step: int = 1) -> Iterator[Tile]:
        yield self.corner


class NonPersistentRoles(Roles):
    """The epilogue's ring lies over the stages, so the warp that loads A and B loads C once they are all released."""

    after_barriers = 0

    def program(self) -> Program:
        builder = self.builder
        self.start([])
        with builder.unless(builder.warp < WARPGROUP):
            self._consume()
            builder.emit(Instruction(Op.EXIT))
        builder.phase = Phase.PROLOGUE
        with builder.unless(builder.warp - OPERAND_WARP):
            self.load_operands(Producer)
            if self.epilogue.op.reads_source:
                self.epilogue.emit_source_loads(self.scheduler.corner, self.handles[2])
                builder.extend(self.storage.source.drain(self.epilogue.cursor))
        return self.scheduler.describe(builder.finish(self.parameter_lines - SCHEDULER_LINES))

    def let_source_follow(self) -> None:
        """No other warp waits to load it."""

    def _consume(self) -> None:
        """With no loop over tiles to hoist them from, the epilogue's addresses are worked out after the last wgmma."""
        builder, consumer = self.builder, self.consumer(0)
        builder.phase = Phase.MAIN_LOOP
        consumer.emit(self.k_tiles, self.k_tiles)
        consumer.finish()
        builder.phase = Phase.EPILOGUE
        builder.extend(index_arithmetic(CONSUMER_SETUP, "consumer setup", chain_every=2))
        bystander = builder.warp - WARPGROUP
        self.epilogue.emit(consumer.accumulators, self.scheduler.corner, self.handles[-1], bystander, fresh=1)
        self.epilogue.finish()
