"""The program: a common start, and then what each warp does by its role."""

from typing import Protocol

from warpsim.isa.atoms import Atom
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.broadcasts import Broadcasts
from warpsim.kernels.warp_specialized.config import Config, accumulator_registers
from warpsim.kernels.warp_specialized.consumers import BlockScaledConsumer, NarrowConsumer, SparseConsumer
from warpsim.kernels.warp_specialized.epilogue import Epilogue
from warpsim.kernels.warp_specialized.mainloop import Consumer, Producer
from warpsim.kernels.warp_specialized.pipeline import PipelineState, elected
from warpsim.kernels.warp_specialized.shared_storage import SharedStorage
from warpsim.kernels.warp_specialized.tile_scheduler import TileScheduler
from warpsim.program.builder import Builder, Operand, barrier, index_arithmetic, slow_reads
from warpsim.program.instructions import Instruction, Phase, Register
from warpsim.program.opcodes import Op
from warpsim.program.program import Program
from warpsim.program.recipe import LinearCombination
from warpsim.program.scalars import WARPGROUP

OPERAND_WARP, SOURCE_WARP = 0, 2
HEAVY_ACCUMULATORS = 208
BUDGETS = {False: (40, 232), True: (24, 240)}
"""The registers of a producer's thread and of a consumer's, by whether the accumulators are that many."""
PARAMETER_LINES = 12  # the 64-byte lines of parameters that the kernel reads at its start (fitted)
SCHEDULER_LINES, SOURCE_LINES = 4, 2  # of those, what only the tile scheduler reads, and only an epilogue with C
# Integer instructions in nvcc 13.0's code, beyond the uniform ones here.
SLOW_READS = 8
BEFORE_BARRIERS = 37
PRODUCER_SETUP = 25
CONSUMER_SETUP = 40


class AnyConsumer(Protocol):
    cursor: PipelineState
    accumulators: list[Register]

    def emit(self, k_tiles: Operand, most_k_tiles: int) -> None:
        """Issues one output tile's instructions."""

    def finish(self) -> None:
        """Waits for them."""


class Roles:
    after_barriers = 67
    """Integer instructions, for the barriers that order the roles and for the tile scheduler's parameters."""

    def __init__(
        self,
        gemm: Gemm,
        config: Config,
        atom: Atom,
        storage: SharedStorage,
        scheduler: TileScheduler,
        output_op: LinearCombination,
    ) -> None:
        self.gemm, self.config, self.atom, self.storage, self.scheduler = gemm, config, atom, storage, scheduler
        self.builder = builder = Builder(config.threads)
        scheduler.declare(builder)
        operands = {str(tile.matrix.name.value): tile.tensor_map(scheduler.operand_batch) for tile in storage.tiles}
        names = scheduler.outputs[-1:] if config.void_c else scheduler.outputs
        outputs = dict.fromkeys(names, storage.epilogue.tensor_map())
        self.handles = [scheduler.tensor_map(builder, name, tensor) for name, tensor in (operands | outputs).items()]
        for tile in storage.side_tiles:
            builder.pointer(tile.name, tile.bytes)
        self.side_handles = [builder.tensor_map(tile.name, tile.tensor_map()) for tile in storage.side_tiles]
        broadcasts = Broadcasts(builder, storage.epilogue, storage.vectors)
        self.epilogue = Epilogue(builder, storage.epilogue, output_op, storage.ring, storage.source, broadcasts)
        self.k_tiles = scheduler.k_tiles
        self.period = 2 if config.pingpong else 1
        self.parameter_lines = PARAMETER_LINES - (SOURCE_LINES if config.void_c else 0)

    def program(self) -> Program:
        """The roles are in nvcc's order, which decides whose code is the coldest."""
        builder, config = self.builder, self.config
        self.start(self.storage.turns.initialise() * config.pingpong)
        accumulators = accumulator_registers(self.gemm, config.threadblock, config.warpgroups)
        producer, consumer = BUDGETS[accumulators >= HEAVY_ACCUMULATORS]
        with builder.unless(builder.warp < WARPGROUP):
            builder.emit(Instruction(Op.SETMAXNREG, count=consumer))
            builder.extend(index_arithmetic(CONSUMER_SETUP, "consumer setup", chain_every=2))
            (self._ping_pong if config.pingpong else self._cooperate)()
            builder.emit(Instruction(Op.EXIT), *index_arithmetic(self.scheduler.unused_code, "never run"))
        builder.phase = Phase.PROLOGUE
        builder.emit(Instruction(Op.SETMAXNREG, count=producer))
        if self.epilogue.op.reads_source:
            with builder.unless(builder.warp - SOURCE_WARP):
                self.load_source()
        builder.phase = Phase.PROLOGUE
        with builder.unless(builder.warp - OPERAND_WARP):
            self.load_operands(Producer)
        return self.scheduler.describe(builder.finish(self.parameter_lines))

    def start(self, initialise: list[Instruction]) -> None:
        """`initialise` sets up the mbarriers that only this kind of kernel has."""
        builder = self.builder
        storage = self.storage
        alone = self.config.cluster == (1, 1)
        builder.extend(index_arithmetic(BEFORE_BARRIERS, "roles and parameters", chain_every=2))
        builder.extend(slow_reads(SLOW_READS, "thread and block indices"))
        with builder.unless(builder.warp):
            builder.emit(*storage.operands.initialise(), *storage.source.initialise())
            if self.config.persistent:
                builder.emit(elected(Op.MBARRIER_INIT, storage.load_order, 1))
            builder.extend(initialise)
        builder.extend(index_arithmetic(self.after_barriers, "pipeline setup", chain_every=2))
        builder.emit(barrier() if alone else Instruction(Op.CLUSTER_ARRIVE))
        self.scheduler.start(builder)
        builder.extend([] if alone else [Instruction(Op.CLUSTER_WAIT)])
        self.scheduler.dismiss_idle(builder)

    def load_operands(self, kind: type[Producer]) -> None:
        builder, storage = self.builder, self.storage
        builder.extend(index_arithmetic(PRODUCER_SETUP, "producer setup", chain_every=2))
        producer = kind(builder, self.config, storage, self.scheduler.place)
        builder.phase = Phase.MAIN_LOOP
        with self.scheduler.tiles(builder, self.period) as corner:
            self.scheduler.prepare_maps(builder, count=2)
            producer.emit(self.scheduler.operands_of(corner), self.handles[:2] + self.side_handles, self.k_tiles)
            self.let_source_follow()
        builder.phase = Phase.EPILOGUE
        builder.extend(storage.operands.drain(producer.cursor))

    def let_source_follow(self) -> None:
        with self.builder.unless(self.scheduler.wave):
            self.builder.emit(elected(Op.MBARRIER_ARRIVE, self.storage.load_order, 1, note="C may follow"))

    def load_source(self) -> None:
        builder = self.builder
        builder.emit(elected(Op.MBARRIER_WAIT, self.storage.load_order, 0, note="A and B first"))
        builder.phase = Phase.EPILOGUE
        with self.scheduler.tiles(builder, self.period) as corner, self.scheduler.finishing(builder):
            self.scheduler.prepare_maps(builder, count=1)
            self.epilogue.emit_source_loads(corner, self.handles[2])
        builder.extend(self.storage.source.drain(self.epilogue.cursor))

    def consumer(self, number: Operand) -> AnyConsumer:
        gemm = self.gemm
        kinds = (SparseConsumer, gemm.sparsity), (BlockScaledConsumer, gemm.block_rows), (NarrowConsumer, gemm.weights)
        kind = next((kind for kind, applies in kinds if applies), Consumer)
        return kind(self.builder, gemm, self.config, self.atom, self.storage, self.scheduler.place, number)

    def _cooperate(self) -> None:
        """Both consumers work on each tile, so the tensor cores idle during its epilogue."""
        builder = self.builder
        number, bystander = builder.warp // WARPGROUP - 1, builder.warp - WARPGROUP
        consumer, fresh = self.consumer(number), builder.variable("ring_fresh", 1)
        builder.phase = Phase.MAIN_LOOP
        with self.scheduler.tiles(builder, self.period) as corner:
            self.scheduler.prepare_maps(builder, count=1)
            consumer.emit(corner.k_tiles, self.k_tiles)
            consumer.finish()
            builder.phase = Phase.EPILOGUE
            with self.scheduler.finishing(builder, consumer.accumulators):
                self.epilogue.emit(consumer.accumulators, corner, self.handles[-1], bystander, fresh)
                builder.emit(fresh.assign(Op.UMAD, 0, 0, 0))
        with builder.unless(fresh):
            self.epilogue.finish()

    def _ping_pong(self) -> None:
        """The consumers take alternate tiles, so each steps over the other's stages and pieces."""
        builder = self.builder
        storage = self.storage
        epilogue = self.epilogue
        turns = self.storage.turns
        number, bystander = builder.warp // WARPGROUP - 1, builder.warp % WARPGROUP
        pieces = len(storage.epilogue.pieces)
        consumer = self.consumer(0)
        turns.join(builder, number)
        builder.emit(*consumer.cursor.advance(number * self.k_tiles), *epilogue.cursor.advance(number * pieces))
        builder.phase = Phase.MAIN_LOOP
        with self.scheduler.tiles(builder, self.period, first_wave=number, step=2) as corner:
            self.scheduler.prepare_maps(builder, count=1)
            builder.emit(turns.take("main loop"))
            consumer.emit(self.k_tiles, self.k_tiles)
            builder.emit(turns.hand_over("main loop"))
            consumer.finish()
            builder.phase = Phase.EPILOGUE
            builder.emit(*consumer.cursor.advance(self.k_tiles), turns.take("epilogue"))
            epilogue.emit(consumer.accumulators, corner, self.handles[-1], bystander, fresh=1)
            epilogue.finish()
            builder.emit(turns.hand_over("epilogue"), turns.parity.advance(1), *epilogue.cursor.advance(pieces))
