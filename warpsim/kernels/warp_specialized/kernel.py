"""The whole kernel: its resources, its program and its recipe."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from warpsim.hardware.occupancy import Launch
from warpsim.hardware.tensor_cores import summation
from warpsim.isa.formats import F16, F32, TF32
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.linear_combination import pass_of, scalars_of, scaled_promotion
from warpsim.kernels.warp_specialized.config import (
    LAUNCH_REGISTERS,
    MAX_ACCUMULATORS,
    THREADS,
    accumulator_registers,
    configure,
)
from warpsim.kernels.warp_specialized.epilogue import EpilogueLayout
from warpsim.kernels.warp_specialized.roles import Roles
from warpsim.kernels.warp_specialized.shared_storage import SharedStorage
from warpsim.kernels.warp_specialized.side_tiles import MetadataTile, ScaleTile
from warpsim.kernels.warp_specialized.tile_scheduler import TileScheduler
from warpsim.layout.gemm import ceil_div
from warpsim.program.program import Program
from warpsim.program.recipe import Broadcasts, LinearCombination, Recipe, k_tiles
from warpsim.scenario.schema import Scenario

DEFAULT_STAGES = range(8, 1, -1)


class WarpSpecializedKernel:
    family = "wgmma"
    slice_tiles = 0
    """With split-K: the k-tiles of each slice. The slices then take the place of a batch, and D is the workspace."""

    def __init__(self, gemm: Gemm) -> None:
        self.gemm = gemm
        config, self.atom = configure(gemm)
        gemm.check_output_type()
        self.epilogue = EpilogueLayout(gemm, config, self.atom)
        for stages in [config.stages] if config.stages else DEFAULT_STAGES:
            self.config = replace(config, stages=stages)
            self.storage = SharedStorage(gemm, self.config, self.atom, self.epilogue)
            if self.storage.bytes <= gemm.gpu.sm.shared_bytes_per_block:
                break
        self.scheduler = TileScheduler(gemm, self.config)
        self.output_op = self._linear_combination()
        self.launch = self._launch()

    @property
    def scenario(self) -> Scenario:
        given = self.gemm.scenario
        return given.model_copy(update={"kernel": self.config.as_scenario(given.kernel)})

    @property
    def notes(self) -> tuple[str, ...]:
        needed = accumulator_registers(self.gemm, self.config.threadblock, self.config.warpgroups)
        spilled = self.gemm.accumulator_sets * needed - MAX_ACCUMULATORS
        note = (
            f"Promotion's second set of accumulators would spill about {spilled} registers a thread, which is not "
            f"timed: use a smaller tile{', or promote_every 0 for fast accumulation' * (not self.gemm.block_rows)}."
        )
        return (note,) if spilled > 0 else ()

    def slices_of(self, split_k: int) -> list[np.ndarray]:
        """The k of each slice, as its instructions take them. TMA fills the last k-tile with zeros."""
        tiles = k_tiles(self.gemm.shape.k, self.config.threadblock.k)
        step = ceil_div(len(tiles), split_k)
        return [tiles[first : first + step].ravel() for first in range(0, len(tiles), step)]

    @cached_property
    def recipe(self) -> Recipe:
        gemm, config, rule = self.gemm, self.config, summation(self.gemm.gpu, self.atom)
        return Recipe(
            self.atom.a,
            self.atom.b,
            gemm.c,
            rule.with_zeros() if gemm.sparsity else rule,
            [pass_of(gemm, k, self.output_op) for k in self.slices_of(gemm.scenario.kernel.split_k or 1)],
            promotion_depth=(config.promote_every or 0) * config.instruction.k,
            tf32_rounding=gemm.tf32_rounding if self.atom.a == TF32 else "truncate",
            promotion=scaled_promotion(gemm.block_rows) if gemm.block_rows else None,
            sparsity=gemm.sparsity,
        )

    def in_memory(self, a: np.ndarray, b: np.ndarray, c: np.ndarray, broadcasts: Broadcasts) -> dict[str, np.ndarray]:
        arrays = {}
        for tile in self.storage.side_tiles:
            if isinstance(tile, ScaleTile):
                arrays[tile.name] = tile.in_memory(broadcasts[tile.name])
            elif isinstance(tile, MetadataTile) and self.atom.sparsity:
                a, metadata = self.atom.sparsity.compress(a)
                arrays[tile.name] = tile.in_memory(metadata)
        return arrays | self.gemm.in_memory(a, b, c, broadcasts)

    @cached_property
    def program(self) -> Program:
        parts = self.gemm, self.config, self.atom, self.storage, self.scheduler, self.output_op
        return Roles(*parts, self.slice_tiles).program()

    def _launch(self) -> Launch:
        gemm, config = self.gemm, self.config
        needed = accumulator_registers(gemm, config.threadblock, config.warpgroups)
        message = (
            f"the accumulators need {needed} registers a thread, and a consumer can spare {MAX_ACCUMULATORS}: "
            f"it would spill, so use a smaller tile{' or the cooperative schedule' * config.pingpong}"
        )
        gemm.require(needed <= MAX_ACCUMULATORS, "kernel.threadblock", message)
        return gemm.fit(THREADS, LAUNCH_REGISTERS, self.storage.bytes, self.scheduler.grid)

    def _linear_combination(self) -> LinearCombination:
        """nvcc 13.0 fuses alpha's product, unless the output is f16."""
        gemm, given = self.gemm, self.gemm.scenario.epilogue
        compute = F32 if gemm.accumulator.is_float else gemm.accumulator
        gemm.check_epilogue_type(compute)
        scales = [vector for name, vector in gemm.broadcasts.items() if name != "bias"]
        return LinearCombination(
            accumulator=gemm.accumulator.type,
            compute=compute.type,
            output=gemm.c.type,
            **scalars_of(gemm, given.beta, compute)._asdict(),
            fuses_alpha=gemm.c != F16,
            wraps=False,
            adds_zero=True,
            activation=gemm.activation,
            scales_in_turn=any(scale.down or scale.across for scale in scales),
            fuses_bias=bool(given.bias_fma) or not (scales and given.bias_beside_c),
        )
