"""The kernels that the tuner considers. They are proposed here, and each family says which of them are legal.

A key that the scenario gives is pinned: a proposal that would change it keeps the scenario's value. No kernel is
offered that is less accurate than the one that the scenario runs as it stands.
"""

from collections.abc import Iterable, Iterator
from itertools import product, zip_longest

from warpsim.explore.legality import KernelKeys, keys_of, launchable
from warpsim.explore.tuning.blackwell_candidates import BLACKWELL_SHAPES
from warpsim.explore.tuning.estimates import MOST_SERIAL_SLICES, rough_cycles
from warpsim.explore.tuning.wgmma_candidates import wgmma_clusters, wgmma_rasters, wgmma_shapes
from warpsim.kernels.families import kernel_for
from warpsim.kernels.gemm import Gemm, GemmKernel, tile_of
from warpsim.kernels.precision import is_as_accurate
from warpsim.kernels.split.persistent_stream_k import WgmmaStreamKKernel
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel
from warpsim.layout.units import VECTOR_BYTES
from warpsim.scenario.loading import gpu_of
from warpsim.scenario.schema import OPS, Scenario

SIDES = (32, 64, 128, 256)
WARP_SIDES, WARP_COUNTS = (16, 32, 64), (2, 4, 8)
LARGEST_TILE = 256 * 128
RASTERS = (1, 8)
MOST_STAGES = 10
HANDICAP = 0.2
"""The share by which a kernel's estimate grows for each better kernel with the same tile."""

LEAST_SLICE = 4  # k-tiles
MOST_SPLIT_WAVES = 4  # with more, the last one hardly matters


class Candidates:
    """Never offers the same kernel twice."""

    def __init__(self, scenario: Scenario) -> None:
        """The types are settled first, since each family has defaults of its own."""
        self.scenario = Gemm.of(scenario, gpu_of(scenario)).scenario
        self.pinned = keys_of(scenario)
        self._reference = launchable(self.scenario, self.pinned)
        self._proposed: set[str] = set()
        self._offered: set[str] = set()

    def starting_points(self) -> list[GemmKernel]:
        """The default kernel, and then every shape of every family, with the promising ones first.

        Each tile's best goes before any tile's second best, so that the first few dozen differ.
        """
        default = list(self._legal([{}]))
        shapes = list(self._legal(keys for family in self._families() for keys in _shapes(family)))
        kernels = shapes + list(self._legal(keys for kernel in shapes for keys in _filling_split(kernel)))
        if not default and not kernels:
            return [kernel_for(self.scenario)]  # which says why, unless it only spills
        tiles: dict[tuple, list[GemmKernel]] = {}
        handicapped = []
        for cycles, kernel in sorted(((rough_cycles(k), k) for k in kernels), key=lambda pair: pair[0]):
            rivals = tiles.setdefault((kernel.family, *tile_of(kernel)[:2]), [])
            handicapped.append((cycles * (1 + len(rivals) * HANDICAP), kernel))
            rivals.append(kernel)
        return default + [kernel for _, kernel in sorted(handicapped, key=lambda pair: pair[0])]

    def variations(self, kernel: GemmKernel) -> Iterator[GemmKernel]:
        """Kernels that differ in their pipeline, their order of tiles or their split of k, each kind in turn."""
        keys = keys_of(kernel.scenario)
        kinds = (
            [{"cluster": cluster} for cluster in wgmma_clusters(kernel)] if "cluster" in keys else [],
            list(_splits(kernel)),
            [{"raster": raster} for raster in _rasters(kernel)] if "raster" in keys else [],
            [{"stages": stages} for stages in self._depths(keys)],
        )
        return self._legal(keys | change for turn in zip_longest(*kinds) for change in turn if change)

    def _families(self) -> list[GemmKernel]:
        """The default kernel of each. Two run only when asked for: tensor cores on f32 operands, which they would
        round, and WMMA, which is mma.sync without its swizzled layouts.
        """
        if "op" in self.pinned:
            ops = [self.pinned["op"]]
        elif "f32" in (self.scenario.types.a, self.scenario.types.b) and "tf32_rounding" not in self.pinned:
            ops = ["simt"]
        else:
            ops = [op for op in OPS if op != "wmma"]
        return [kernel for op in ops if (kernel := launchable(self.scenario, {"op": op}))]

    def _depths(self, keys: KernelKeys) -> list[int]:
        """A stage more, one fewer, and as many as fit."""
        stages = keys["stages"]
        deeper = (n for n in range(MOST_STAGES, stages + 2, -1) if launchable(self.scenario, keys | {"stages": n}))
        return [stages + 1, stages - 1, next(deeper, stages + 2)]

    def _legal(self, proposals: Iterable[KernelKeys]) -> Iterator[GemmKernel]:
        for proposal in proposals:
            keys = proposal | self.pinned
            kernel = launchable(self.scenario, keys) if _is_new(self._proposed, keys) else None
            if kernel and self._is_sound(kernel) and _is_new(self._offered, keys_of(kernel.scenario)):
                yield kernel

    def _is_sound(self, kernel: GemmKernel) -> bool:
        """Whether to offer it. One with notes spills, or would not compile.

        Accuracy is judged against the scenario's own kernel or, if that cannot launch, the first one that can.
        """
        self._reference = self._reference or kernel
        if isinstance(kernel, WgmmaStreamKKernel) and not kernel.shares_tiles and "split_k_mode" not in self.pinned:
            return False
        return not kernel.notes and _is_usual(kernel) and is_as_accurate(kernel, self._reference)


def _is_new(seen: set[str], keys: KernelKeys) -> bool:
    count = len(seen)
    seen.add(repr(sorted(item for item in keys.items() if item[1] is not None and item != ("split_k", 1))))
    return len(seen) > count


def _shapes(default: GemmKernel) -> Iterator[KernelKeys]:
    op, depth = default.scenario.kernel.op, tile_of(default).k
    if op == "wgmma":
        yield from wgmma_shapes(default.gemm, depth)
        return
    if default.family in BLACKWELL_SHAPES:
        yield from BLACKWELL_SHAPES[default.family](depth)
        return
    for m, n, k, rows, columns in product(SIDES, SIDES, (depth, 2 * depth), WARP_SIDES, WARP_SIDES):
        squarish = max(rows, columns) <= 2 * min(rows, columns)
        if squarish and m * n <= LARGEST_TILE and m * n / (rows * columns) in WARP_COUNTS:
            yield {"op": op, "threadblock": (m, n, k), "warp": (rows, columns, k)}


def _rasters(kernel: GemmKernel) -> list[int]:
    if isinstance(kernel, WarpSpecializedKernel):
        return wgmma_rasters(kernel)
    return [raster for raster in RASTERS if raster != kernel.scenario.kernel.raster]


def _is_usual(kernel: GemmKernel) -> bool:
    """CUTLASS 2.x compiles only tiles that give every thread a vector of each operand to load."""
    keys = kernel.scenario.kernel
    m, n, k = tile_of(kernel)
    vector = kernel.gemm.a.format.bytes if keys.op == "simt" else VECTOR_BYTES
    return not keys.warp or min(m, n) * k * kernel.gemm.a.format.bytes >= kernel.launch.threads * vector


def _split(slices: int, mode: str | None) -> KernelKeys:
    return {"split_k": slices, "split_k_mode": mode, "workspace": None} | (
        {"raster": None} if mode == "stream_k" else {}
    )


def _slices_to_fill(kernel: GemmKernel, blocks_per_sm: int) -> int:
    tiles = kernel.gemm.shape.tiles(tile_of(kernel))
    return min(blocks_per_sm * kernel.gemm.gpu.sm.count // tiles.mn, tiles.k // LEAST_SLICE)


def _filling_split(kernel: GemmKernel) -> Iterator[KernelKeys]:
    """The split that gives every SM a block, where the tiles alone leave half of them idle."""
    if (slices := _slices_to_fill(kernel, 1)) > 1:
        serial = slices <= MOST_SERIAL_SLICES and kernel.gemm.c.bits >= kernel.gemm.accumulator.bits
        yield keys_of(kernel.scenario) | _split(slices, None if serial and kernel.family != "wgmma" else "parallel")


def _splits(kernel: GemmKernel) -> Iterator[KernelKeys]:
    if kernel.gemm.shape.tiles(tile_of(kernel)).mn > MOST_SPLIT_WAVES * kernel.gemm.gpu.sm.count:
        return
    yield _split(1, "stream_k")
    now = kernel.scenario.kernel.split_k or 1
    for slices in sorted({now // 2, now, 2 * now, _slices_to_fill(kernel, kernel.launch.blocks_per_sm)} - {0}):
        if slices <= MOST_SERIAL_SLICES:
            yield _split(slices, "stream_k" if kernel.family == "wgmma" and slices > 1 else None)
        if slices > 1:
            yield _split(slices, "parallel")
