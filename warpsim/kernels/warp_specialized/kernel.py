"""The whole kernel: its resources, its program and its recipe."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from warpsim.hardware.occupancy import Launch
from warpsim.hardware.tensor_cores import summation
from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.isa.formats import F16, F32, TF32
from warpsim.kernels.block_scaling import scaled_promotion
from warpsim.kernels.buffers import buffer_contents
from warpsim.kernels.checks import check_epilogue_type, check_output_type
from warpsim.kernels.dequantization import dequantization
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.linear_combination import pass_of, scalars_of
from warpsim.kernels.warp_specialized.config import MAX_ACCUMULATORS, Config, accumulator_registers
from warpsim.kernels.warp_specialized.defaults import configure
from warpsim.kernels.warp_specialized.epilogue_layout import EpilogueLayout
from warpsim.kernels.warp_specialized.group_scheduler import GroupScheduler
from warpsim.kernels.warp_specialized.nonpersistent import NonPersistentRoles, TileGrid, estimated_registers
from warpsim.kernels.warp_specialized.operand_tiles import WIDEST_SWIZZLE, WeightTile
from warpsim.kernels.warp_specialized.roles import Roles
from warpsim.kernels.warp_specialized.shared_storage import SharedStorage
from warpsim.kernels.warp_specialized.side_tiles import ChunkTile, GroupTile, MetadataTile, ScaleTile
from warpsim.kernels.warp_specialized.tile_scheduler import TileScheduler
from warpsim.layout.gemm import ceil_div
from warpsim.program.program import Program
from warpsim.program.recipe import Broadcasts, LinearCombination, Recipe, SplitSums, k_tiles
from warpsim.scenario.schema import Scenario

MOST_STAGES, MOST_SWAPPED_STAGES = 8, 16
"""By default. Operands are swapped for thin tiles, whose stages are small."""


class WarpSpecializedKernel:
    family = "wgmma"

    def __init__(self, gemm: Gemm) -> None:
        config, self.atom = self.configure(gemm)
        self.gemm, self.batched = gemm, gemm.batched
        check_output_type(gemm)
        self.lay_out(config)
        self.scheduler = self.make_scheduler()
        self.output_op = self.linear_combination()
        self.launch = self.make_launch()

    @staticmethod
    def configure(gemm: Gemm) -> tuple[Config, Atom]:
        return configure(gemm)

    def lay_out(self, config: Config) -> None:
        self.epilogue = EpilogueLayout(self.batched, config, self.atom)
        self.fill_shared_memory(config, MOST_SWAPPED_STAGES if config.swap_ab else MOST_STAGES)

    def fill_shared_memory(self, config: Config, most_stages: int, start: int = 0) -> bool:
        """With the given stages, or as many as there is room for. Returns whether they fit."""
        for stages in [config.stages] if config.stages else range(most_stages, 1, -1):
            self.config = replace(config, stages=stages)
            self.storage = SharedStorage(self.batched, self.config, self.atom, self.epilogue, start)
            if self.storage.bytes <= self.gemm.gpu.sm.shared_bytes_per_block:
                return True
        return False

    def make_scheduler(self) -> TileScheduler:
        kind = GroupScheduler if self.gemm.groups else TileScheduler if self.config.persistent else TileGrid
        return kind(self.batched, self.config)

    @cached_property
    def scenario(self) -> Scenario:
        given = self.gemm.scenario
        return given.model_copy(update={"kernel": self.config.as_scenario(given.kernel)})

    @property
    def notes(self) -> tuple[str, ...]:
        return self._spills() + self._uneven_swizzle()

    def _uneven_swizzle(self) -> tuple[str, ...]:
        """CuTe cannot slice a stage out of such a layout, though the hardware has no objection."""
        _, n, k = self.config.threadblock
        element = self.gemm.b
        unit, stages = CORE_ROWS * element.format.bytes, self.config.stages
        if not element.k_major or n % unit == 0:
            return ()
        if n.bit_count() > 1:
            return (f"CUTLASS 4.2 would not compile this tile: its n must be a power of two or a multiple of {unit}.",)
        together = ceil_div(unit, n * ceil_div(k * element.format.bytes, WIDEST_SWIZZLE))
        note = f"CUTLASS 4.2 would not compile this kernel: with this tile, stages must be a multiple of {together}."
        return (note,) if stages % min(together, stages) else ()

    @property
    def _weight_registers(self) -> int:
        return self.config.slabs * self.config.steps * self.atom.registers("a") if self.gemm.weights else 0

    def _spills(self) -> tuple[str, ...]:
        needed = accumulator_registers(self.gemm, self.config.threadblock, self.config.warpgroups)
        spilled = self.gemm.accumulator_sets * needed - MAX_ACCUMULATORS
        culprit, cure = "Promotion's second set of accumulators", ", or promote_every 0 for fast accumulation"
        if self.gemm.weights:
            spilled += self._weight_registers
            culprit = "The converted weights"
        note = (
            f"{culprit} would spill about {spilled} registers a thread, which is not "
            f"timed: use a smaller tile{cure if self.gemm.promotes and not self.gemm.block_rows else ''}."
        )
        return (note,) if spilled > 0 else ()

    def slices_of(self, split_k: int) -> list[np.ndarray]:
        """The k of each slice, as its instructions take them. TMA fills the last k-tile with zeros."""
        tiles = k_tiles(self.gemm.shape.k, self.config.threadblock.k)
        step = ceil_div(len(tiles), split_k)
        return [tiles[first : first + step].ravel() for first in range(0, len(tiles), step)]

    @cached_property
    def recipe(self) -> Recipe:
        return self.recipe_of(self.slices_of(self.gemm.scenario.kernel.split_k or 1))

    def recipe_of(self, slices: list[np.ndarray], split: SplitSums | None = None) -> Recipe:
        gemm = self.gemm
        config = self.config
        rule = summation(self.gemm.gpu, self.atom)
        return Recipe(
            self.atom.a,
            self.atom.b,
            gemm.c,
            rule.with_zeros() if gemm.sparsity else rule,
            [pass_of(gemm, k, self.output_op) for k in slices],
            promotion_depth=(config.promote_every or 0) * config.instruction.k,
            tf32_rounding=gemm.tf32_rounding if self.atom.a == TF32 else "truncate",
            promotion=scaled_promotion(gemm.block_rows) if gemm.block_rows else None,
            sparsity=gemm.sparsity,
            split=split,
            dequantization=dequantization(gemm),
            scaling=self.atom.scaling,
        )

    def in_memory(self, a: np.ndarray, b: np.ndarray, c: np.ndarray, broadcasts: Broadcasts) -> dict[str, np.ndarray]:
        arrays = {}
        for tile in self.storage.side_tiles:
            if isinstance(tile, ScaleTile | ChunkTile | GroupTile):
                arrays[tile.name] = tile.in_memory(broadcasts[tile.name])
            elif isinstance(tile, MetadataTile) and self.atom.sparsity:
                a, metadata = self.atom.sparsity.compress(a)
                arrays[tile.name] = tile.in_memory(metadata)
        if isinstance(weights := self.storage.tiles[0], WeightTile):
            arrays["a"] = weights.in_memory(a, self.atom)
        return buffer_contents(self.gemm, a, b, c, broadcasts) | arrays

    @cached_property
    def program(self) -> Program:
        roles = Roles if self.config.persistent else NonPersistentRoles
        return roles(self.batched, self.config, self.atom, self.storage, self.scheduler, self.output_op).program()

    def make_launch(self) -> Launch:
        gemm, config = self.gemm, self.config
        needed = accumulator_registers(gemm, config.threadblock, config.warpgroups)
        message = (
            f"the accumulators need {needed} registers a thread, and a consumer can spare {MAX_ACCUMULATORS}: "
            f"it would spill, so use a smaller tile{' or the cooperative schedule' if config.warpgroups == 1 else ''}"
        )
        gemm.require(needed <= MAX_ACCUMULATORS, "kernel.threadblock", message)
        registers = config.registers
        if not config.persistent:
            registers = gemm.scenario.kernel.registers or estimated_registers(gemm, config, self._weight_registers)
        return gemm.fit(config.threads, registers, self.storage.bytes, self.scheduler.grid)

    def linear_combination(self) -> LinearCombination:
        """nvcc 13.0 fuses alpha's product, except for an f16 output, a tile of one piece, and stream-K.

        With a void C there is no sum to fuse it into.
        """
        gemm, given = self.gemm, self.gemm.scenario.epilogue
        is_stream_k = gemm.scenario.kernel.split_k_mode == "stream_k"
        compute = F32 if gemm.accumulator.is_float else gemm.accumulator
        check_epilogue_type(gemm, compute)
        scales = [vector for name, vector in gemm.broadcasts.items() if name != "bias"]
        op = LinearCombination(
            accumulator=gemm.accumulator.type,
            compute=compute.type,
            output=gemm.c.type,
            **scalars_of(gemm, given.beta, compute)._asdict(),
            fuses_alpha=gemm.c != F16 and len(self.epilogue.pieces) > 1 and not is_stream_k,
            wraps=False,
            adds_zero=True,
            activation=gemm.activation,
            scales_in_turn=any(scale.down or scale.across for scale in scales),
            fuses_bias=bool(given.bias_fma) or not (scales and given.bias_beside_c),
        )
        return op._replace(fuses_alpha=True, adds_zero=False) if self.config.void_c else op
