"""The whole kernel: its resources, its program and its recipe."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from warpsim.hardware.occupancy import Launch
from warpsim.hardware.tensor_cores import datapath_key, summation
from warpsim.isa.formats import F16, F32, TF32
from warpsim.kernels.bias import Bias
from warpsim.kernels.buffers import declare_buffers
from warpsim.kernels.checks import check_epilogue_type
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.linear_combination import pass_of, scalars_of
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
from warpsim.program.builder import Builder, Value, acquire, index_arithmetic, release, slow_reads
from warpsim.program.instructions import Address, Register
from warpsim.program.program import Program
from warpsim.program.recipe import Activation, LinearCombination, Recipe, SplitSums
from warpsim.scenario.schema import Scenario

PARAMETER_LINES = 4  # the 64-byte lines of parameters that the kernel reads at its start (fitted)
STARTING_READS = 8  # that a new block waits for, one after another (H100 profiles)
EPILOGUE_SETUP_INSTRUCTIONS = 130  # as nvcc 13.0 compiles it


class UniversalKernel:
    scheduling_registers = 0
    """What a block needs beyond the usual, to keep track of its work."""
    source_and_output = "c", "d"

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
        self.demand = register_demand(core, config, self.tiles, self.scheduling_registers)
        self.output_op = linear_combination(gemm, gemm.scenario.epilogue.beta, self.epilogue.widest_vector)
        self.launch = self._launch()

    @cached_property
    def scenario(self) -> Scenario:
        given = self.gemm.scenario
        return given.model_copy(update={"kernel": self.config.as_scenario(given.kernel)})

    @property
    def notes(self) -> tuple[str, ...]:
        spilled = self.demand.spilled
        note = f"Each thread would spill about {spilled} registers, which is not timed: use a smaller warp tile."
        spills = (note,) if spilled and not self.gemm.scenario.kernel.registers else ()
        return spills + self.core.notes(self.config)

    @cached_property
    def recipe(self) -> Recipe:
        return self.recipe_of(self.tiling.slices)

    def slices_of(self, split_k: int) -> list[np.ndarray]:
        """The k of each slice, as its instructions take them."""
        return Tiling(self.gemm, replace(self.config, split_k=split_k)).slices

    def recipe_of(self, slices: list[np.ndarray], split: SplitSums | None = None) -> Recipe:
        gemm, mma = self.gemm, self.mma
        passes = [pass_of(gemm, k, self._slice_op(n == 0, n == len(slices) - 1)) for n, k in enumerate(slices)]
        a = mma.format(Operand.A)
        b = mma.format(Operand.B)
        rule = summation(gemm.gpu, self.atom)
        depth = self.config.threadblock.k if gemm.promotes else 0
        return Recipe(
            *(a, b, gemm.c, rule, passes),
            promotion_depth=depth,
            promotion_lead=depth and depth - self.config.step_depth,  # it follows each k-tile's first instruction
            tf32_rounding=gemm.tf32_rounding if a == TF32 else "truncate",
            split=split,
        )

    def _slice_op(self, first: bool, last: bool) -> LinearCombination:
        """Slices after the first add to D, and only the last applies the activation."""
        op = self.output_op if first else linear_combination(self.gemm, 1, self.epilogue.widest_vector)
        return op if last else op._replace(activation=Activation.IDENTITY)

    @cached_property
    def program(self) -> Program:
        builder = Builder(self.config.threads)
        self.emit_pointers(builder)
        work = self.tiling.emit(builder)
        builder.extend(slow_reads(STARTING_READS, "block index and parameters"))
        self.emit_epilogue(builder, work, self.emit_main_loop(builder, work))
        return builder.finish(PARAMETER_LINES)

    def emit_pointers(self, builder: Builder) -> None:
        declare_buffers(self.gemm, builder)

    def emit_main_loop(self, builder: Builder, work: BlockWork) -> list[Register]:
        """Returns the accumulators."""
        converts = (self.gemm.a.format, self.atom.a) == (F32, TF32)
        rounding = self.gemm.tf32_rounding if converts else "truncate"
        widens = self.gemm.is_fp8 and datapath_key(self.gemm.gpu, self.atom) == "f16"
        warp = WarpPipeline(builder, self.config, self.mma, self.tiles, rounding, widens)
        if self.config.stages == 2:
            Pipelined(builder, self.config, warp, work, self.core.loop_plan(self.config)).emit()
        else:
            Multistage(builder, self.config, warp, work, self.gemm.gpu).emit()
        builder.extend(warp.last_promotion())
        return warp.accumulators

    def emit_output(
        self, builder: Builder, work: BlockWork, accumulators: list[Register], only: Value | None = None
    ) -> None:
        """The epilogue of a block that has all of k. `only` picks one of its iterations."""
        self.epilogue.emit(builder, accumulators, self.output_op, *self._output_corners(builder, work), only)

    def _launch(self) -> Launch:
        shared_bytes = max(self.tiles[-1].end, self.epilogue.shared_bytes)
        registers = self.gemm.scenario.kernel.registers or self.demand.registers
        return self.gemm.fit(self.config.threads, registers, shared_bytes, self.tiling.grid)

    def emit_epilogue(self, builder: Builder, work: BlockWork, accumulators: list[Register]) -> None:
        """With split-K, a tile's slices take turns on a lock, and each adds to what the one before it stored."""
        if self.tiling.tiles.k == 1:
            self.emit_output(builder, work, accumulators)
            return
        c, d = self._output_corners(builder, work)
        lock = builder.dot(work.column, (work.row, self.gemm.shape.n)).named("lock")
        turn = builder.dot(0, (work.slice, 1)).named("turn")
        acquire(builder, lock, turn)
        last = self.tiling.tiles.k - 1
        activates = self.output_op.activation != Activation.IDENTITY
        with builder.unless(turn):
            self.epilogue.emit(builder, accumulators, self._slice_op(first=True, last=False), c, d)
        with builder.unless(turn % last < 1 if activates else turn < 1):
            self.epilogue.emit(builder, accumulators, self._slice_op(first=False, last=False), d, d)
        if activates:
            with builder.unless(turn < last):
                self.epilogue.emit(builder, accumulators, self._slice_op(first=False, last=True), d, d)
        release(builder, lock)

    def _output_corners(self, builder: Builder, work: BlockWork) -> tuple[Address | Bias, Address]:
        builder.extend(index_arithmetic(EPILOGUE_SETUP_INSTRUCTIONS, "output offsets", chain_every=1))
        m, n, _ = self.gemm.shape
        size = self.gemm.c.bytes
        start = builder.dot(0, (work.batch, m * n * size), (work.row, n * size), (work.column, size)).named("output")
        rows = (m - work.row).named("rows_left")
        columns = (n - work.column).named("columns_left")
        corner = Address(
            start.register, pitch=n * size, unit=size, row_limit=rows.register, column_limit=columns.register
        )
        c, d = (corner._replace(array=builder.pointers[name].register) for name in self.source_and_output)
        return Bias(builder, self.gemm, work.row, work.column) if self.gemm.has_bias else c, d


def linear_combination(gemm: Gemm, beta: float, vector: int) -> LinearCombination:
    """Which product nvcc 13.0 fuses, and whether CUTLASS clamps, both depend on whether it works on vectors."""
    compute = gemm.accumulator
    check_epilogue_type(gemm, compute)
    return LinearCombination(
        accumulator=compute.type,
        compute=compute.type,
        output=gemm.c.type,
        **scalars_of(gemm, beta, compute)._asdict(),
        fuses_alpha=vector > 1 or compute == F16,
        wraps=vector == 1,
        activation=gemm.activation,
    )
