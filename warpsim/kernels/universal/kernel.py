"""The whole kernel: its resources, its program and its recipe."""

from functools import cached_property

from warpsim.errors import LaunchError
from warpsim.hardware.occupancy import Launch, fit
from warpsim.hardware.tensor_cores import summation
from warpsim.isa.formats import F16, F32, TF32
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.linear_combination import scalar_bits
from warpsim.kernels.universal.checks import check
from warpsim.kernels.universal.cores.choice import choose_core
from warpsim.kernels.universal.defaults import configure
from warpsim.kernels.universal.epilogue import Epilogue
from warpsim.kernels.universal.multistage import Multistage
from warpsim.kernels.universal.operand_tiles import SharedTile
from warpsim.kernels.universal.pipelined import Pipelined
from warpsim.kernels.universal.registers import register_demand
from warpsim.kernels.universal.tiling import BlockWork, Tiling
from warpsim.kernels.universal.warp_mma import WarpPipeline
from warpsim.layout.gemm import Operand
from warpsim.program.builder import Builder, barrier, index_arithmetic
from warpsim.program.instructions import Address, Instruction, Program, Register
from warpsim.program.opcodes import Op
from warpsim.program.recipe import LinearCombination, Pass, Recipe, Tf32Rounding
from warpsim.scenario.schema import Scenario

EPILOGUE_SETUP_INSTRUCTIONS = 130  # as nvcc 13.0 compiles it
FIRST_CVT_TO_TF32 = 90  # the compute capability from which CUTLASS rounds to tf32 with an instruction


class UniversalKernel:
    def __init__(self, gemm: Gemm) -> None:
        self.gemm, self.core = gemm, choose_core(gemm)
        core, self.atom = self.core, self.core.atom
        self.config = config = configure(core)
        check(core, config)
        self.family = core.family(config)
        self.tiling = Tiling(gemm, config)
        self.mma = core.mma(config.warp)
        self.epilogue = Epilogue(
            gemm, config, core.fragment_iterator(config.warp), core.output_vector(config.alignment)
        )
        a = SharedTile(gemm.a, config, core.layout(gemm.a, config), core.thread_map(gemm.a, config), start=0)
        b = SharedTile(gemm.b, config, core.layout(gemm.b, config), core.thread_map(gemm.b, config), start=a.end)
        self.tiles = [a, b]
        self.demand = register_demand(core, config, self.tiles)
        self.first_slice = self._linear_combination(gemm.scenario.epilogue.beta)
        self.later_slices = self._linear_combination(1)
        self.launch = self._launch()

    @property
    def scenario(self) -> Scenario:
        given = self.gemm.scenario
        kernel = self.config.as_scenario(given.kernel)
        if self._converts_to_tf32:
            kernel = kernel.model_copy(update={"tf32_rounding": given.kernel.tf32_rounding or "nearest"})
        return given.model_copy(update={"kernel": kernel})

    @property
    def notes(self) -> tuple[str, ...]:
        spilled = self.demand.spilled
        note = f"the kernel would spill about {spilled} registers a thread, which is not timed: use a smaller warp tile"
        return (note,) if spilled and not self.gemm.scenario.kernel.registers else ()

    @property
    def _converts_to_tf32(self) -> bool:
        return self.atom.a == TF32 and self.gemm.a.format == F32

    @property
    def tf32_rounding(self) -> Tf32Rounding:
        if not self._converts_to_tf32 or self.gemm.scenario.kernel.tf32_rounding == "truncate":
            return "truncate"
        return "nearest_even" if self.gemm.gpu.compute_capability >= FIRST_CVT_TO_TF32 else "half_ulp"

    @cached_property
    def recipe(self) -> Recipe:
        gemm, mma = self.gemm, self.mma
        passes = [
            Pass(self.tiling.k_order(n), self.later_slices if n else self.first_slice)
            for n in range(self.tiling.tiles.k)
        ]
        a, b, rule = mma.format(Operand.A), mma.format(Operand.B), summation(gemm.gpu, self.atom)
        return Recipe(a, b, gemm.c, rule, passes, tf32_rounding=self.tf32_rounding)

    @cached_property
    def program(self) -> Program:
        gemm, builder = self.gemm, Builder(self.config.threads)
        output_bytes = gemm.shape.mn * gemm.c.bytes
        for name, size in ("a", gemm.a.bytes), ("b", gemm.b.bytes), ("c", output_bytes), ("d", output_bytes):
            builder.buffer(name, gemm.batch * size)
        work = self.tiling.emit(builder)
        warp = WarpPipeline(builder, self.config, self.mma, self.tiles, self.tf32_rounding)
        if self.config.stages == 2:
            Pipelined(builder, self.config, warp, work, self.core.loop_plan(self.config)).emit()
        else:
            Multistage(builder, self.config, warp, work, gemm.gpu).emit()
        self._emit_epilogue(builder, work, warp.accumulators)
        return builder.finish(self.launch.shared_bytes)

    def _launch(self) -> Launch:
        shared_bytes = max(self.tiles[-1].end, self.epilogue.shared_bytes)
        registers = self.gemm.scenario.kernel.registers or self.demand.registers
        try:
            return fit(self.gemm.gpu, self.config.threads, registers, shared_bytes, self.tiling.grid)
        except LaunchError as error:
            raise LaunchError(self.gemm.scenario.blame("kernel", str(error))) from None

    def _linear_combination(self, beta: float) -> LinearCombination:
        """Which product nvcc 13.0 fuses, and whether CUTLASS clamps, both depend on whether it works on vectors."""
        gemm, compute = self.gemm, self.gemm.accumulator
        single = self.core.output_vector(self.config.alignment) == 1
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
