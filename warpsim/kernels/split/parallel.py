"""Parallel split-K, as cutlass_profiler runs it: the usual kernel writes each slice's sums to a workspace, and a second
launch, ReduceSplitK, adds them up and applies the epilogue.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from warpsim.hardware.occupancy import Launch, fit
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import FORMATS, Format
from warpsim.kernels.bias import Bias
from warpsim.kernels.buffers import declare_slice_buffers
from warpsim.kernels.checks import check_output_type
from warpsim.kernels.elementwise import accumulate, convert
from warpsim.kernels.gemm import OUTPUT_TYPES, Gemm
from warpsim.kernels.linear_combination import emit_linear_combination, pass_of
from warpsim.kernels.universal.kernel import UniversalKernel, linear_combination
from warpsim.kernels.universal.tiling import BlockWork
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.defaults import configure
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel
from warpsim.kernels.warp_specialized.nonpersistent import TileGrid
from warpsim.kernels.warp_specialized.tile_scheduler import Tile, TileScheduler
from warpsim.layout.gemm import BatchedGemmCoord, ceil_div
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.builder import Builder, Value, index_arithmetic
from warpsim.program.instructions import Address, Instruction, Phase, Register
from warpsim.program.opcodes import Op
from warpsim.program.program import Program
from warpsim.program.recipe import Recipe, SharedRegion, SplitSums
from warpsim.scenario.schema import Epilogue, Scenario

ROWS_PER_BLOCK = 4  # a warp each
SLICES_IN_FLIGHT = 4

# ReduceSplitK as nvcc 13.0 compiles it.
REGISTERS = 40
SETUP_INSTRUCTIONS = 64
INSTRUCTIONS_PER_ROUND = 31


class SliceKernel(UniversalKernel):
    """Its D is the workspace, in which each slice has a matrix of its own."""

    source_and_output = "workspace", "workspace"

    @property
    def count(self) -> int:
        return self.tiling.tiles.k

    def emit_pointers(self, builder: Builder) -> None:
        declare_slice_buffers(self.gemm, builder, self.count)

    def emit_epilogue(self, builder: Builder, work: BlockWork, accumulators: list[Register]) -> None:
        self.emit_output(builder, work._replace(batch=work.slice), accumulators)


class SliceScheduler(TileScheduler):
    """The slices take the place of a batch, and D is the workspace."""

    outputs = ("workspace",)

    def __init__(self, gemm: Gemm, config: Config, slice_tiles: int) -> None:
        super().__init__(gemm, config)
        self.k_tiles, self.operand_batch = slice_tiles, 1

    def declare(self, builder: Builder) -> None:
        declare_slice_buffers(self.gemm, builder)

    def operands_of(self, corner: Tile) -> Tile:
        return corner._replace(batch=0, first_k_tile=corner.batch * self.k_tiles)


class SliceGrid(SliceScheduler, TileGrid):
    """Each slice of each tile has a block."""


class WgmmaSliceKernel(WarpSpecializedKernel):
    """Its slices are equal numbers of whole k-tiles, as cuBLAS's are. TMA fills up the last slice with zeros."""

    def __init__(self, gemm: Gemm) -> None:
        given, tile = gemm.scenario.kernel, configure(gemm)[0].threadblock
        self.slice_tiles = ceil_div(gemm.shape.tiles(tile).k, given.split_k or 1)
        self.count = ceil_div(gemm.shape.tiles(tile).k, self.slice_tiles)
        scenario = gemm.scenario.with_kernel_keys(threadblock=tile)
        super().__init__(replace(gemm, scenario=scenario, problem=BatchedGemmCoord(*gemm.shape, self.count)))

    def make_scheduler(self) -> TileScheduler:
        return (SliceScheduler if self.config.persistent else SliceGrid)(self.gemm, self.config, self.slice_tiles)


class ParallelSplitKernel:
    def __init__(self, gemm: Gemm, slices: type[SliceKernel | WgmmaSliceKernel] = SliceKernel) -> None:
        self.gemm, scenario = gemm, gemm.scenario
        check_output_type(gemm)
        self.workspace = FORMATS[scenario.kernel.workspace or gemm.accumulator.name]
        choices = [name for name in OUTPUT_TYPES[gemm.accumulator.name] if name not in ("s8", "tf32")]
        message = f"{gemm.accumulator} partial sums are kept as {' or '.join(choices)}, not {self.workspace}"
        gemm.require(self.workspace.name in choices, "kernel.workspace", message)
        plain = scenario.model_copy(update={"epilogue": Epilogue()})
        self.slices = slices(replace(gemm, scenario=plain, c=self.workspace))
        self.family, self.atom = self.slices.family, self.slices.atom
        self.launch, self.notes = self.slices.launch, self.slices.notes
        unswapped = scenario.with_kernel_keys(swap_ab=None)
        self.by_rows = gemm = Gemm.of(unswapped, gemm.gpu)
        """As the reduction sees it, with a row-major D."""
        self.vector = math.gcd(gemm.shape.n, VECTOR_BYTES // max(self.workspace.bytes, gemm.c.bytes))
        op = linear_combination(gemm, scenario.epilogue.beta, self.vector)
        self.op = op._replace(fuses_alpha=True, adds_zero=True)
        """ReduceSplitK takes zeros for a C that it doesn't read."""
        grid = ceil_div(gemm.shape.m, ROWS_PER_BLOCK), ceil_div(gemm.shape.n, WARP_SIZE * self.vector), 1
        self.reduction_launch: Launch = fit(gemm.gpu, ROWS_PER_BLOCK * WARP_SIZE, REGISTERS, 0, grid)

    @cached_property
    def scenario(self) -> Scenario:
        kernel = self.slices.scenario.kernel.model_copy(update={"workspace": self.workspace.name})
        return self.gemm.scenario.model_copy(update={"kernel": kernel})

    @property
    def program(self) -> Program:
        return self.slices.program

    @cached_property
    def recipe(self) -> Recipe:
        slices = self.slices.recipe
        parts = [one.k for one in slices.passes]
        split = SplitSums([SharedRegion(slice(None), slice(None), parts)], self.workspace, from_zero=True)
        return replace(
            slices, output=self.gemm.c, passes=[pass_of(self.gemm, np.concatenate(parts), self.op)], split=split
        )

    @cached_property
    def reduction(self) -> Program:
        """Each thread takes one vector of D."""
        gemm = self.by_rows
        builder = Builder(self.reduction_launch.threads)
        count = self.slices.count
        builder.phase = Phase.EPILOGUE
        slice_bytes = gemm.shape.mn * self.workspace.bytes
        partials, c, d = (
            self._vectors(builder, builder.pointer(name, size), element.bytes)
            for name, size, element in (
                ("workspace", count * slice_bytes, self.workspace),
                ("c", gemm.source_bytes, gemm.c),
                ("d", gemm.output_bytes, gemm.c),
            )
        )
        builder.extend(index_arithmetic(SETUP_INSTRUCTIONS, "offsets and scalars", chain_every=4))
        totals = self._sum_slices(builder, partials, slice_bytes)
        source = self._source(builder, c) if self.op.reads_source else []
        result = emit_linear_combination(builder, self.op, totals, source, self.vector)
        builder.emit(Instruction(Op.STORE, src=tuple(result), width=self.vector * d.unit, global_=d, note="D"))
        return builder.finish()

    def _sum_slices(self, builder: Builder, partials: Address, slice_bytes: int) -> list[Register]:
        """In order, from zero. Each round has all of its loads in flight at once."""
        gemm, count = self.gemm, self.slices.count
        totals = builder.registers(ceil_div(self.vector, gemm.accumulator.per_register))
        builder.extend(Instruction(Op.MOV, (total,), (builder.constant(0),)) for total in totals)
        for first in range(0, count, SLICES_IN_FLIGHT):
            builder.extend(index_arithmetic(INSTRUCTIONS_PER_ROUND, "pointers and predicates", chain_every=4))
            numbers = range(first, min(first + SLICES_IN_FLIGHT, count))
            places = (partials._replace(offset=partials.offset + number * slice_bytes) for number in numbers)
            for part in [self._load(builder, place, self.workspace, "partial sums") for place in places]:
                addends = convert(builder, part, self.vector, self.workspace.type, gemm.accumulator.type)
                builder.extend(accumulate(totals, addends, gemm.accumulator))
        return totals

    def _vectors(self, builder: Builder, array: Value, size: int) -> Address:
        """Where the block's threads point in a matrix of D's shape, whose elements are `size` bytes."""
        m, n, _ = self.by_rows.shape
        x, y, _ = builder.block
        row, column = x * ROWS_PER_BLOCK, y * (WARP_SIZE * self.vector)
        start = builder.dot(0, (row, n * size), (column, size))
        rows = m - row
        columns = n - column
        corner = Address(start.register, pitch=n * size, unit=size, array=array.register)
        warp, lane = np.divmod(np.arange(builder.threads), WARP_SIZE)
        bounded = corner._replace(row_limit=rows.register, column_limit=columns.register)
        return builder.tile_address(bounded, warp, lane * self.vector)

    def _source(self, builder: Builder, c: Address) -> list[Register]:
        if not self.gemm.has_bias:
            return self._load(builder, c, self.gemm.c, "C")
        x, y, _ = builder.block
        warp, lane = np.divmod(np.arange(builder.threads), WARP_SIZE)
        bias = Bias(builder, self.by_rows, x * ROWS_PER_BLOCK, y * (WARP_SIZE * self.vector))
        return bias.load(warp, lane * self.vector, self.vector)

    def _load(self, builder: Builder, place: Address, element: Format, note: str) -> list[Register]:
        registers = builder.registers(ceil_div(self.vector, element.per_register))
        builder.emit(Instruction(Op.LOAD, tuple(registers), width=self.vector * place.unit, global_=place, note=note))
        return registers
