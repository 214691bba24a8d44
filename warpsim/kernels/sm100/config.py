"""An sm100 kernel's template arguments: those that a scenario gives, defaults for the rest, and their rules."""

from dataclasses import dataclass
from typing import ClassVar

from warpsim.errors import LaunchError
from warpsim.hardware.tensor_cores import require
from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.isa.catalogue import find_atom
from warpsim.isa.formats import TF32
from warpsim.isa.kinds import MmaKind
from warpsim.isa.tcgen05 import LANES, MAX_N, example_of
from warpsim.kernels.checks import check_precision_keys
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.blackwell import check_instruction, check_problem, kind_of
from warpsim.kernels.warp_specialized.checks import check_cluster, check_raster, refuse_other_keys
from warpsim.kernels.warp_specialized.config import WARPGROUP_THREADS, Config
from warpsim.kernels.warp_specialized.defaults import DEFAULT_K_BYTES, OPERANDS_SHARE
from warpsim.kernels.warp_specialized.operand_tiles import WIDEST_SWIZZLE, operand_formats
from warpsim.layout.gemm import GemmShape
from warpsim.program.tensor_map import GRANULE

FAMILY = "tcgen05"
DEFAULT_TILES = ((128, 256), (128, 128), (128, 64), (64, 64))
ROUND_WIDTH = 64
"""An n that is a multiple of this suits every type, layout and scale, alone or in a pair."""


@dataclass(frozen=True)
class Sm100Config(Config):
    cta_group: int
    registers: ClassVar[int] = 91  # from ptxas 13.0, for a pair of 64x128 tiles

    @property
    def threads(self) -> int:
        return 2 * WARPGROUP_THREADS

    @property
    def blocks(self) -> int:
        return self.cta_group

    @property
    def releases(self) -> int:
        """One commit from each block or pair that reads what this block loads."""
        return self.cluster[0] // self.blocks + self.cluster[1] - 1

    @property
    def folds(self) -> int:
        """In a pair with 64 rows a block, the right half of a tile lies in the upper lanes of tensor memory."""
        return self.blocks if self.threadblock.m < LANES else 1

    @property
    def columns(self) -> int:
        """The columns of tensor memory that one tile takes."""
        return self.threadblock.n // self.folds


def configure(gemm: Gemm) -> tuple[Sm100Config, Atom]:
    """The kernel, or an error that says why there is none. Stages that are not given are 0, for the kernel to fill."""
    given = gemm.scenario.kernel
    check_problem(gemm, FAMILY)
    kind = kind_of(gemm)
    try:
        require(gemm.gpu, example_of(kind, gemm.accumulator))
    except LaunchError as error:
        raise LaunchError(gemm.scenario.blame("kernel.op", str(error))) from None
    refuse_other_keys(gemm, FAMILY, Sm100Config, Sm100Config.keys() - {"schedule", "void_c"})
    tile = GemmShape(*given.threadblock) if given.threadblock else _default_threadblock(gemm, kind)
    blocks = given.cta_group or _default_cta_group(gemm, tile)
    _check_tile(gemm, tile, blocks)
    atom = _atom(gemm, kind, GemmShape(blocks * tile.m, tile.n, kind.depth), blocks)
    check_instruction(gemm, tile, atom)
    config = Sm100Config(
        op=FAMILY,
        instruction=atom.shape,
        threadblock=tile,
        stages=given.stages or 0,
        alignment=gemm.a.vector,
        raster=given.raster or 1,
        schedule=None,
        cluster=given.cluster or (blocks, 1),
        promote_every=None,
        tf32_rounding=given.tf32_rounding or ("nearest" if atom.a == TF32 else None),
        swap_ab=given.swap_ab,
        void_c=None,
        cta_group=blocks,
    )
    message = f"the blocks of a pair are neighbours along m, so the cluster's m must be even, not {config.cluster[0]}"
    gemm.require(config.cluster[0] % blocks == 0, "kernel.cluster", message)
    check_cluster(gemm, config)
    check_raster(gemm, config)
    check_precision_keys(gemm, atom)
    return config, atom


def _default_threadblock(gemm: Gemm, kind: MmaKind) -> GemmShape:
    """The tile that leaves the busiest SM the least to multiply and to load."""
    given = gemm.scenario.kernel
    depth = 8 * DEFAULT_K_BYTES // kind.element_bits
    if given.instruction:
        m, n, _ = given.instruction
        return GemmShape(m // (given.cta_group or (2 if m > LANES else 1)), n, depth)

    has_wide_ring = bool(gemm.scale_format and gemm.scenario.epilogue.beta) and gemm.c.bytes > 2

    def cost(tile: GemmShape) -> tuple[bool, int]:
        stage_bytes = (tile.m + tile.n // (given.cta_group or _default_cta_group(gemm, tile))) * DEFAULT_K_BYTES
        too_large = (given.stages or 2) * stage_bytes > OPERANDS_SHARE * gemm.gpu.sm.shared_bytes_per_block
        return too_large or (has_wide_ring and tile.n == MAX_N), gemm.busiest_sm(tile)

    return min((GemmShape(m, n, depth) for m, n in DEFAULT_TILES if m == LANES or not gemm.scale_format), key=cost)


def _default_cta_group(gemm: Gemm, tile: GemmShape) -> int:
    """Pairs, wherever full tiles pair up."""
    given = gemm.scenario.kernel
    if given.instruction:
        return 2 if given.instruction[0] > tile.m else 1
    down = given.cluster[0] if given.cluster else gemm.tiles(tile).m
    return 2 if down % 2 == 0 and tile.m == LANES and tile.n % ROUND_WIDTH == 0 and gemm.gpu.sm.count > 1 else 1


def is_tile_of_a_pair(gemm: Gemm) -> bool:
    """Whether the given tile is as CUTLASS writes that of two blocks."""
    given = gemm.scenario.kernel
    return given.threadblock is not None and given.threadblock[0] == 2 * LANES


def _check_tile(gemm: Gemm, tile: GemmShape, blocks: int) -> None:
    rows = (LANES,) if gemm.scale_format else (LANES // 2, LANES)
    message = f"it is one block's tile, even in a pair, and its m is {' or '.join(map(str, rows))}, not {tile.m}"
    if is_tile_of_a_pair(gemm):
        message += f": give {LANES} rows and cta_group 2, or op mma for Ampere's kernel"
    gemm.require(tile.m in rows, "kernel.threadblock", message)
    row_bytes = WIDEST_SWIZZLE if gemm.b.format.bytes == TF32.bytes else GRANULE
    unit = max(
        ROUND_WIDTH if gemm.scale_format or (blocks, tile.m) == (2, LANES // 2) else CORE_ROWS * blocks * tile.m // 64,
        1 if gemm.b.k_major else blocks * row_bytes // gemm.b.format.bytes,
        GRANULE // gemm.c.bytes,
    )
    message = f"with this m, cta_group, types and layouts, n is a multiple of {unit} up to {MAX_N}, not {tile.n}"
    gemm.require(tile.n % unit == 0 and tile.n <= MAX_N, "kernel.threadblock", message)


def _atom(gemm: Gemm, kind: MmaKind, shape: GemmShape, blocks: int) -> Atom:
    words = ["tcgen05.mma", f"cta_group::{blocks}", f"kind::{kind.name}", f"m{shape.m}n{shape.n}k{shape.k}"]
    scale = [gemm.scale_format] if gemm.scale_format else []
    return find_atom(".".join(map(str, [*words, gemm.accumulator, *operand_formats(gemm), *scale])))
