"""CUTLASS's GemmUniversalStreamk: the usual main loop and epilogue, in a loop over a block's iterations."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from warpsim.hardware.occupancy import Launch
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.split.stream_k_plan import StreamKPlan
from warpsim.kernels.split.stream_k_program import BlockProgram
from warpsim.kernels.universal.kernel import PARAMETER_LINES, UniversalKernel
from warpsim.program.builder import Builder
from warpsim.program.program import Program
from warpsim.program.recipe import Recipe, SharedRegion, SplitSums
from warpsim.scenario.schema import Scenario


class StreamKKernel(UniversalKernel):
    scheduling_registers = 24  # by which nvcc 13.0's counts exceed those of the plain kernels

    def __init__(self, gemm: Gemm) -> None:
        super().__init__(gemm)
        given, config = gemm.scenario.kernel, self.config
        gemm.require(config.raster == 1, "kernel.raster", "stream-K orders the tiles in its own way: leave raster out")
        gemm.require(
            not self.tiling.interleaves, "kernel.k_order", "stream-K's blocks take k in stretches: leave it out"
        )
        message = f"stream-K keeps partial sums in the accumulators' type, {gemm.accumulator}"
        gemm.require(given.workspace in (None, gemm.accumulator.name), "kernel.workspace", message)
        tiles = gemm.shape.tiles(config.threadblock)
        fragments = len(self.epilogue.iterator.output_rows)
        self.plan = StreamKPlan(tiles, gemm.gpu.sm.count, self.launch.blocks_per_sm, config.split_k, fragments)
        self.launch: Launch = replace(self.launch, grid=(self.plan.blocks, 1, 1))

    @cached_property
    def scenario(self) -> Scenario:
        return super().scenario.with_kernel_keys(raster=None)

    @cached_property
    def recipe(self) -> Recipe:
        plan = self.plan
        m, n, depth = self.config.threadblock
        k = self.gemm.shape.k
        regions = []
        for tile, cuts in enumerate(plan.cuts() if plan.shared_tiles else ()):
            row, column = plan.place(tile)
            parts = [self.tiling.k_order(range(a * depth, min(b * depth, k))) for a, b in pairwise(cuts)]
            regions.append(SharedRegion(slice(row * m, (row + 1) * m), slice(column * n, (column + 1) * n), parts))
        split = SplitSums(regions, self.gemm.accumulator, atomic=not plan.reducing_blocks)
        return self.recipe_of([self.tiling.k_order(range(k))], split)

    @cached_property
    def program(self) -> Program:
        builder = Builder(self.config.threads)
        self.emit_pointers(builder)
        BlockProgram(self, self.plan, builder).emit()
        program = builder.finish(PARAMETER_LINES)
        return (
            replace(program, blocks_alike=False, uneven_trips=self.plan.tiles.mnk)
            if self.plan.shared_tiles
            else program
        )
