"""The whole kernel: its resources, its program and its recipe."""

from functools import cached_property

from warpsim.errors import LaunchError
from warpsim.hardware.occupancy import MAX_REGISTERS, MAX_THREADS, Launch, fit
from warpsim.hardware.tensor_cores import summation
from warpsim.isa.formats import F16
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.linear_combination import scalar_bits
from warpsim.kernels.universal.config import choose_atom, configure, output_vector
from warpsim.kernels.universal.epilogue import Epilogue
from warpsim.kernels.universal.fragment_iterators import FragmentIteratorTensorOp
from warpsim.kernels.universal.multistage import Multistage
from warpsim.kernels.universal.operand_tiles import SharedTile, WarpRakedThreadMap, tensor_op_layout
from warpsim.kernels.universal.tiling import BlockWork, Tiling
from warpsim.kernels.universal.warp_mma import TensorOpMma, WarpPipeline
from warpsim.program.builder import Builder, barrier, index_arithmetic
from warpsim.program.instructions import Address, Instruction, Program, Register
from warpsim.program.opcodes import Op
from warpsim.program.recipe import LinearCombination, Pass, Recipe
from warpsim.scenario.schema import Scenario

# What nvcc 13.0 needs beside fragments and accumulators, from the recorded kernels' counts.
BASE_REGISTERS = 22
REGISTERS_PER_VECTOR = 2
EPILOGUE_SETUP_INSTRUCTIONS = 130


class UniversalKernel:
    family = "mma_multistage"

    def __init__(self, gemm: Gemm) -> None:
        self.gemm, self.atom = gemm, choose_atom(gemm)
        gemm.check_output_type()
        self.config = config = configure(gemm, self.atom)
        self.tiling = Tiling(gemm, config)
        self.mma = TensorOpMma(self.atom, config.warp)
        self.epilogue = Epilogue(
            gemm, config, FragmentIteratorTensorOp(config.warp, config.instruction, gemm.accumulator)
        )
        a = SharedTile(gemm.a, config, tensor_op_layout(gemm.a, config), start=0)
        self.tiles = [a, SharedTile(gemm.b, config, tensor_op_layout(gemm.b, config), start=a.end)]
        self.first_slice = self._linear_combination(gemm.scenario.epilogue.beta)
        self.later_slices = self._linear_combination(1)
        self.launch = self._launch()

    @property
    def scenario(self) -> Scenario:
        given = self.gemm.scenario
        return given.model_copy(update={"kernel": self.config.as_scenario(given.kernel)})

    @cached_property
    def recipe(self) -> Recipe:
        gemm = self.gemm
        passes = [
            Pass(self.tiling.k_order(n), self.later_slices if n else self.first_slice)
            for n in range(self.tiling.tiles.k)
        ]
        return Recipe(gemm.a.format, gemm.b.format, gemm.c, summation(gemm.gpu, self.atom), passes)

    @cached_property
    def program(self) -> Program:
        gemm, builder = self.gemm, Builder(self.config.threads)
        output_bytes = gemm.shape.mn * gemm.c.bytes
        for name, size in ("a", gemm.a.bytes), ("b", gemm.b.bytes), ("c", output_bytes), ("d", output_bytes):
            builder.buffer(name, gemm.batch * size)
        work = self.tiling.emit(builder)
        warp = WarpPipeline(builder, self.config, self.mma, self.tiles)
        Multistage(builder, self.config, warp, work, gemm.gpu).emit()
        self._emit_epilogue(builder, work, warp.accumulators)
        return builder.finish(self.launch.shared_bytes)

    def _launch(self) -> Launch:
        shared_bytes = max(self.tiles[-1].end, self.epilogue.shared_bytes)
        registers = self.gemm.scenario.kernel.registers or self._estimate_registers()
        try:
            return fit(self.gemm.gpu, self.config.threads, registers, shared_bytes, self.tiling.grid)
        except LaunchError as error:
            raise LaunchError(self.gemm.scenario.blame("kernel", str(error))) from None

    def _estimate_registers(self) -> int:
        """ptxas fits pointers into whatever is left, but accumulators and fragments that don't fit would spill."""
        values = (self.mma.registers("c") + 2 * (self.mma.registers("a") + self.mma.registers("b"))) * max(
            1, self.atom.a.bits // 32
        )
        if values + BASE_REGISTERS > MAX_REGISTERS or self.config.threads > MAX_THREADS:
            return values + BASE_REGISTERS
        vectors = sum(len(WarpRakedThreadMap(tile.matrix, self.config).vectors) for tile in self.tiles)
        return min(values + BASE_REGISTERS + REGISTERS_PER_VECTOR * vectors, MAX_REGISTERS)

    def _linear_combination(self, beta: float) -> LinearCombination:
        """Which product nvcc 13.0 fuses, and whether CUTLASS clamps, both depend on whether it works on vectors."""
        gemm, compute = self.gemm, self.gemm.accumulator
        single = output_vector(gemm, self.config.alignment) == 1
        beta_bits = scalar_bits(gemm, "beta", beta, compute)
        return LinearCombination(
            accumulator=compute.type,
            compute=compute.type,
            output=gemm.c.type,
            alpha=scalar_bits(gemm, "alpha", gemm.scenario.epilogue.alpha, compute),
            beta=beta_bits,
            reads_source=beta_bits not in (0, scalar_bits(gemm, "beta", -0.0, compute)),
            fuses_alpha=not single or compute == F16,
            wraps=single,
        )

    def _emit_epilogue(self, builder: Builder, work: BlockWork, accumulators: list[Register]) -> None:
        """With split-K, a tile's slices take turns on a lock, and each adds to what the one before it stored."""
        builder.extend(index_arithmetic(EPILOGUE_SETUP_INSTRUCTIONS, "output offsets", chain_every=4))
        c, d = self._output_corners(builder, work)
        if self.tiling.tiles.k == 1:
            self.epilogue.emit(builder, accumulators, self.first_slice, c, d)
            return
        lock = builder.dot(work.column, (work.row, self.gemm.shape.n)).named("lock")
        turn, next_turn = builder.uniform(work.slice), builder.dot(1, (work.slice, 1))
        builder.emit(Instruction(Op.ACQUIRE, uniform_src=(lock.register, turn)), barrier())
        with builder.unless(work.slice):
            self.epilogue.emit(builder, accumulators, self.first_slice, c, d)
        with builder.unless(next_turn < 2):
            self.epilogue.emit(builder, accumulators, self.later_slices, d, d)
        builder.emit(barrier())
        with builder.unless(builder.warp):
            builder.emit(Instruction(Op.RELEASE, uniform_src=(lock.register, next_turn.register)))

    def _output_corners(self, builder: Builder, work: BlockWork) -> tuple[Address, Address]:
        (m, n, _), size = self.gemm.shape, self.gemm.c.bytes
        start = builder.dot(0, (work.batch, m * n * size), (work.row, n * size), (work.column, size)).named("output")
        rows, columns = (m - work.row).named("rows_left"), (n - work.column).named("columns_left")
        corner = Address(
            start.register, pitch=n * size, unit=size, row_limit=rows.register, column_limit=columns.register
        )
        c, d = (corner._replace(offset=buffer.address) for buffer in builder.buffers[2:])
        return c, d
