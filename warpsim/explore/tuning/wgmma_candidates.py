"""The tiles and clusters that the tuner proposes for wgmma. Tiles are cut to fit the problem into whole waves."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from warpsim.explore.legality import KernelKeys
from warpsim.isa.atoms import CORE_ROWS
from warpsim.kernels.gemm import Gemm, GemmKernel, tile_of
from warpsim.kernels.warp_specialized.config import MAX_ACCUMULATORS, accumulator_registers, consumers_of
from warpsim.kernels.warp_specialized.kernel import MOST_SWAPPED_STAGES, WarpSpecializedKernel
from warpsim.kernels.warp_specialized.tile_scheduler import TileScheduler, clusters_that_fit
from warpsim.layout.gemm import GemmShape, ceil_div

ROWS = {"pingpong": (64, 128, 192), "cooperative": (128, 192, 256)}
USUAL_COLUMNS = (16, 32, 64, 128, 256)
STEPS = (8, 16, 32)
"""A tile's n is tried in multiples of each. The epilogue takes wider pieces of a rounder tile."""
FITTED_WAVES = 2
"""The narrowest tile is tried for this many wave counts, starting from the smallest."""
SMALL_SIDES = 256
"""A tile whose m and n add up to no more is also tried twice as deep."""
CLUSTERS = ((1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4), (4, 2), (2, 4))
RASTERS = (4, 8, 2, 1)
"""With 4, a GPC's tiles make a square, and so the most of its reads can merge."""
OPERANDS_SHARE = 0.9  # of shared memory, for a small tile


def wgmma_shapes(default: Gemm, depth: int) -> Iterator[KernelKeys]:
    """As the problem stands, and with its operands swapped. Leaving out an unused C never costs time."""
    void_c = None if default.scenario.epilogue.beta else True
    for swap_ab in dict.fromkeys((default.scenario.kernel.swap_ab, not default.transposed)):
        kernel = default.scenario.kernel.model_copy(update={"swap_ab": swap_ab})
        gemm = Gemm.of(default.scenario.model_copy(update={"kernel": kernel}), default.gpu)
        for schedule, rows in ROWS.items():
            for m, n in [(side, n) for side in rows for n in _widths(gemm, side, schedule)]:
                for k in (depth, 2 * depth) if m + n <= SMALL_SIDES else (depth,):
                    tile = GemmShape(m, n, k)
                    keys = {"op": "wgmma", "threadblock": tile, "swap_ab": swap_ab, "void_c": void_c}
                    yield keys | {"schedule": _lightest(gemm, tile, schedule), "stages": _stages(gemm, tile)}


def _lightest(gemm: Gemm, tile: GemmShape, schedule: str) -> str:
    """In a single wave, ping-pong's second consumer has no tile, and its scheduler nothing to decide."""
    given = gemm.scenario.kernel
    must_persist = gemm.groups or gemm.block_rows or (given.raster or 1) > 1
    is_one_wave = gemm.tiles(tile).mn * gemm.batch * (given.split_k or 1) <= gemm.gpu.sm.count
    return "nonpersistent" if schedule == "pingpong" and is_one_wave and not must_persist else schedule


def _widths(gemm: Gemm, m: int, schedule: str) -> list[int]:
    warpgroups, found = consumers_of(schedule), set()
    tiles = (GemmShape(m, n, 1) for n in range(CORE_ROWS, USUAL_COLUMNS[-1] + 1, CORE_ROWS))
    waves = {
        tile.n: ceil_div(gemm.tiles(tile).mn * gemm.batch, gemm.gpu.sm.count)
        for tile in tiles
        if gemm.accumulator_sets * accumulator_registers(gemm, tile, warpgroups) <= MAX_ACCUMULATORS
    }
    for most, step in product(sorted(set(waves.values()))[:FITTED_WAVES], STEPS):
        found |= set([n for n, count in waves.items() if count <= most and n % step == 0][:1])
    return sorted(found | {n for n in USUAL_COLUMNS if n in waves and n < 2 * gemm.batched.shape.n})


def _stages(gemm: Gemm, tile: GemmShape) -> int | None:
    """Small stages hide the latency of memory only if there are more than by default."""
    stage_bytes = (tile.m + tile.n) * tile.k * gemm.a.format.bytes
    fit = int(OPERANDS_SHARE * gemm.gpu.sm.shared_bytes_per_block // stage_bytes)
    return min(fit, MOST_SWAPPED_STAGES) if fit > MOST_SWAPPED_STAGES // 2 else None


def wgmma_clusters(kernel: GemmKernel) -> list[tuple[int, int]]:
    """Other cluster shapes that take no more waves, starting with the one that reads least from L2."""
    gemm, tile, keys = kernel.gemm, tile_of(kernel), kernel.scenario.kernel

    def waves(cluster: tuple[int, int]) -> int:
        count = gemm.tiles(GemmShape(tile.m * cluster[0], tile.n * cluster[1], 1)).mn * gemm.batch * (keys.split_k or 1)
        return ceil_div(count, max(1, clusters_that_fit(gemm.gpu, cluster)))

    def is_whole(cluster: tuple[int, int]) -> bool:
        return all(
            count % side == 0 or count > 4 * side for count, side in zip(gemm.tiles(tile), cluster, strict=False)
        )

    others = (x for x in CLUSTERS if x != keys.cluster and waves(x) <= waves((1, 1)) and is_whole(x))
    return sorted(others, key=lambda cluster: tile.m / cluster[1] + tile.n / cluster[0])


def wgmma_rasters(kernel: WarpSpecializedKernel) -> list[int]:
    """Other raster widths that take effect, and whose padding takes no more waves."""
    if not kernel.config.persistent:
        return []

    def scheduler(raster: int) -> TileScheduler:
        return TileScheduler(kernel.batched, replace(kernel.config, raster=raster))

    waves = ceil_div((plain := scheduler(1)).total, plain.room)
    others = (scheduler(raster) for raster in RASTERS if raster != kernel.scheduler.swizzle)
    return [x.swizzle for x in others if x.swizzle == x.config.raster and ceil_div(x.total, x.room) <= waves]
