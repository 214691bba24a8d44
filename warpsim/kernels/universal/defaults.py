"""Completing a kernel: what the scenario leaves out follows the GPU, the types and the sizes."""

import math

from warpsim.hardware.tensor_cores import AMPERE
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import F64, TF32
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.cores.core import MmaCore
from warpsim.layout.gemm import GemmShape

LEAST_ASYNC_BYTES = 4
FIRST_CP_ASYNC = AMPERE
DEFAULT_TILES = ((128, 128), (128, 64), (64, 128), (64, 64))
DEFAULT_STAGES = (4, 3)
DEEPER_PROMOTIONS = (4, 8)  # intervals for which the default k-tile is deepened
LEAST_WARP_TILE = 32 * 16
ROOMY_WARPS = 8  # the most whose threads can each have 255 registers


def configure(core: MmaCore) -> Config:
    given = core.gemm.scenario.kernel
    threadblock = GemmShape(*given.threadblock) if given.threadblock else _default_threadblock(core)
    alignment = given.alignment or widest_alignment(core)
    return Config(
        op=core.atom.op,
        instruction=core.atom.shape,
        threadblock=threadblock,
        warp=GemmShape(*given.warp) if given.warp else _default_warp(core, threadblock),
        stages=given.stages or _default_stages(core, threadblock, alignment),
        alignment=alignment,
        raster=given.raster or 1,
        split_k=given.split_k or 1,
        shared_layout=given.shared_layout or core.shared_layout,
        promote_every=core.gemm.promotion_interval(max(1, threadblock.k // core.atom.shape.k)),
        tf32_rounding=given.tf32_rounding or ("nearest" if core.atom.a == TF32 else None),
    )


def widest_alignment(core: MmaCore) -> int:
    gemm = core.gemm
    alignment = math.gcd(core.default_alignment, gemm.a.contiguous, gemm.b.contiguous)
    while gemm.shape.n % core.output_vector(alignment):
        alignment //= 2
    return alignment


def _default_threadblock(core: MmaCore) -> GemmShape:
    """The tile that leaves the busiest SM the least to multiply and to load."""
    gemm, atom = core.gemm, core.atom
    if warp := gemm.scenario.kernel.warp:
        return GemmShape(2 * warp[0], 2 * warp[1], warp[2])
    depth = max(core.depth_bytes // min(atom.a.bytes, 4), 2 * atom.shape.k)
    if gemm.is_fp8 and gemm.scenario.kernel.promote_every in DEEPER_PROMOTIONS:
        depth = gemm.scenario.kernel.promote_every * atom.shape.k
    # Two stages hold a tile in registers on its way, an element to a register at the lowest alignment.
    crowded = widest_alignment(core) * atom.b.bytes < LEAST_ASYNC_BYTES or (atom.a == F64 and atom.threads == 1)
    return min((GemmShape(m, n, depth) for m, n in DEFAULT_TILES[-1 if crowded else 0 :]), key=gemm.busiest_sm)


def _default_warp(core: MmaCore, threadblock: GemmShape) -> GemmShape:
    """Halves the longer side until there are enough warps, and each has few enough accumulators."""
    m, n, k = threadblock
    unit = core.warp_unit
    per_register = WARP_SIZE * 4 // max(4, core.atom.c.bytes)
    crowded = threadblock.mn > ROOMY_WARPS * per_register * core.accumulator_registers
    most = per_register * (MmaCore.accumulator_registers if crowded else core.accumulator_registers)
    if core.gemm.accumulator_sets * threadblock.mn <= ROOMY_WARPS * most:
        most //= core.gemm.accumulator_sets
    while m * n > most or (threadblock.mn < core.default_warps(threadblock) * m * n and m * n > LEAST_WARP_TILE):
        if m % (2 * unit.m) == 0 and (m >= n or n % (2 * unit.n)):
            m //= 2
        elif n % (2 * unit.n) == 0:
            n //= 2
        else:
            break
    return GemmShape(m, n, k)


def _default_stages(core: MmaCore, tile: GemmShape, alignment: int) -> int:
    gpu, size = core.gemm.gpu, core.atom.a.bytes
    copies = gpu.compute_capability >= FIRST_CP_ASYNC and alignment * size >= LEAST_ASYNC_BYTES
    if not (copies and core.has_multistage and core.atom.op == "mma"):
        return 2
    stage_bytes = (tile.mk + tile.kn) * size
    return next((stages for stages in DEFAULT_STAGES if stages * stage_bytes <= gpu.sm.shared_bytes_per_block), 2)
