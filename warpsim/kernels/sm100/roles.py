"""The program. Warp 0 loads A and B, warp 1 multiplies, warp 2 loads C, warp 3 asks for tiles, and 4 to 7 store D."""

from warpsim.isa.tcgen05 import COLUMNS
from warpsim.kernels.sm100.config import Sm100Config
from warpsim.kernels.sm100.epilogue import TensorMemoryLayout, TensorMemoryReader, emit_direct_epilogue
from warpsim.kernels.sm100.mainloop import Multiplier, PairProducer, pairing
from warpsim.kernels.sm100.tile_scheduler import LaunchControlScheduler
from warpsim.kernels.warp_specialized.mainloop import Producer
from warpsim.kernels.warp_specialized.pipeline import elected
from warpsim.kernels.warp_specialized.roles import CONSUMER_SETUP, OPERAND_WARP, PARAMETER_LINES, SOURCE_WARP, Roles
from warpsim.program.builder import index_arithmetic
from warpsim.program.instructions import Instruction, Phase
from warpsim.program.opcodes import Op
from warpsim.program.program import Program
from warpsim.program.scalars import WARPGROUP

MMA_WARP, SCHEDULING_WARP = 1, 3


class Sm100Roles(Roles):
    """CUTLASS's warps are in another order. Fast timing takes its pace from warp 0, which must loop in every block."""

    config: Sm100Config
    scheduler: LaunchControlScheduler

    @property
    def layout(self) -> TensorMemoryLayout:
        assert isinstance(self.storage.epilogue, TensorMemoryLayout)
        return self.storage.epilogue

    @property
    def _loads_source(self) -> bool:
        return self.epilogue.op.reads_source and not self.layout.is_direct

    @property
    def _looping_warps(self) -> int:
        """Of a cluster: the scheduling one, each pair's multiplier, and each block's loaders and epilogue."""
        blocks = self.config.cluster[0] * self.config.cluster[1]
        return 1 + blocks // self.config.blocks + blocks * (1 + self._loads_source + WARPGROUP)

    def program(self) -> Program:
        builder = self.builder
        memory = self.layout.memory
        scheduler = self.scheduler
        finished = elected(Op.MBARRIER_INIT, memory.finished, memory.pipeline.releases)
        self.start([*memory.pipeline.initialise(), finished, *scheduler.responses.initialise(self._looping_warps)])
        with builder.unless(builder.warp > WARPGROUP - 1):
            with builder.unless(builder.warp - OPERAND_WARP), scheduler.loading():
                self.load_operands(PairProducer if self.config.blocks > 1 else Producer)
            builder.phase = Phase.MAIN_LOOP
            with builder.unless(builder.warp - SCHEDULING_WARP), builder.unless(scheduler.rank):
                scheduler.ask(builder, self.period)
            builder.phase = Phase.EPILOGUE
            if self._loads_source:
                with builder.unless(builder.warp - SOURCE_WARP):
                    self.load_source()
            builder.phase = Phase.PROLOGUE
            with builder.unless(builder.warp - MMA_WARP):
                self._multiply()
            builder.emit(Instruction(Op.EXIT))
        self._store()
        return self.scheduler.describe(builder.finish(PARAMETER_LINES))

    def _multiply(self) -> None:
        """The block takes all of tensor memory, which therefore starts at column 0. Only a pair's leader multiplies."""
        builder = self.builder
        config = self.config
        memory = self.layout.memory
        place = self.scheduler.place
        flags = pairing(config)
        builder.emit(elected(Op.TMEM_ALLOCATE, COLUMNS, flags=flags, dst=tuple(builder.registers(1))))
        with builder.unless(place[0] % config.blocks):
            multiplier = Multiplier(builder, config, self.atom, self.storage, memory, place)
            builder.phase = Phase.MAIN_LOOP
            with self.scheduler.tiles(builder, self.period):
                multiplier.emit(self.k_tiles)
        builder.emit(elected(Op.TMEM_RELINQUISH, flags=flags))
        builder.emit(elected(Op.MBARRIER_WAIT, memory.finished, 0, note="finished"))
        builder.emit(elected(Op.TMEM_FREE, COLUMNS, 0, flags=flags))

    def _store(self) -> None:
        """One tile's epilogue runs while the next one is being multiplied."""
        builder = self.builder
        config = self.config
        x, y = self.scheduler.place
        builder.phase = Phase.PROLOGUE
        builder.extend(index_arithmetic(CONSUMER_SETUP, "epilogue setup", 2))
        reader = TensorMemoryReader(builder, self.layout, builder.dot(x - x % config.blocks, (y, config.cluster[0])))
        bystander = builder.warp - WARPGROUP
        fresh = builder.variable("ring_fresh", 1)
        builder.phase = Phase.EPILOGUE
        with self.scheduler.tiles(builder, self.period) as corner:
            if self.layout.is_direct:
                emit_direct_epilogue(builder, self.layout, self.epilogue.op, reader.accumulators, corner, reader.fetch)
            else:
                self.epilogue.emit(reader.accumulators, corner, self.handles[-1], bystander, fresh, reader.fetch)
                builder.emit(fresh.assign(Op.UMAD, 0, 0, 0))
        reader.finish()
        with builder.unless(fresh):
            self.epilogue.finish()
