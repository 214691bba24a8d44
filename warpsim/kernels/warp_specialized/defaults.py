"""The kernel that a scenario asks for: the template arguments that it gives, and defaults for the rest."""

from warpsim.errors import LaunchError
from warpsim.hardware.tensor_cores import choices
from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.isa.formats import F32, TF32
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.checks import check_config, check_problem, holds_whole_blocks
from warpsim.kernels.warp_specialized.config import (
    MAX_ACCUMULATORS,
    SLAB,
    Config,
    accumulator_registers,
    consumers_abreast,
    consumers_of,
)
from warpsim.kernels.warp_specialized.operand_tiles import operand_formats
from warpsim.layout.gemm import GemmShape, ceil_div, round_up
from warpsim.program.tensor_map import GRANULE

PROMOTION_INTERVAL = 4  # CUTLASS's mma_promotion_interval
DEFAULT_TILES = ((128, 256), (128, 128), (64, 128), (64, 64))
DEFAULT_K_BYTES = 128
OPERANDS_SHARE = 0.85  # of shared memory, beside the epilogue's tiles


def configure(gemm: Gemm) -> tuple[Config, Atom]:
    """The kernel, or an error that says why there is none. Stages that are not given are 0, for the kernel to fill."""
    given, atoms = gemm.scenario.kernel, _atoms(gemm)
    check_problem(gemm)
    tile = GemmShape(*given.threadblock) if given.threadblock else _default_threadblock(gemm)
    schedule = given.schedule or _default_schedule(gemm, tile)
    atom = _choose_atom(gemm, atoms, tile, consumers_abreast(schedule, tile.m))
    config = Config(
        op="wgmma",
        instruction=atom.shape,
        threadblock=tile,
        stages=given.stages or 0,
        alignment=GRANULE // gemm.a.format.bytes,
        raster=given.raster or 1,
        schedule=schedule,
        cluster=given.cluster or _default_cluster(gemm, tile),
        promote_every=gemm.promotion_interval(round_up(PROMOTION_INTERVAL, tile.k // atom.shape.k)),
        tf32_rounding=given.tf32_rounding or ("nearest" if atom.a == TF32 else None),
        swap_ab=True if gemm.weights else given.swap_ab,
        void_c=given.void_c,
    )
    check_config(gemm, config, atom)
    return config, atom


def suits_wgmma(gemm: Gemm) -> bool:
    """Whether the GPU, the types, the alignment and the given keys all allow it. f32 is not rounded unasked."""
    given = gemm.scenario.kernel
    if not gemm.gpu.tensor.wgmma or given.split_k_mode or (gemm.a.format == F32 and not given.tf32_rounding):
        return False
    try:
        configure(gemm)
    except LaunchError:
        return False
    return True


def _atoms(gemm: Gemm) -> dict[GemmShape, Atom]:
    a, b = operand_formats(gemm)
    try:
        return choices(gemm.gpu, "wgmma", a, b, gemm.accumulator, sparse=bool(gemm.sparsity))
    except LaunchError as error:
        raise LaunchError(gemm.scenario.blame("kernel.op", str(error))) from None


def _default_threadblock(gemm: Gemm) -> GemmShape:
    """The tile that leaves the busiest SM the least to multiply and to load."""
    given = gemm.scenario.kernel
    schedule = given.schedule or ("cooperative" if given.split_k_mode == "stream_k" else "")
    depth = DEFAULT_K_BYTES // gemm.a.format.bytes
    warpgroups = consumers_of(schedule) if schedule else None
    sides = [(m, given.instruction[1] if given.instruction else _narrowed(gemm, n)) for m, n in DEFAULT_TILES]
    tiles = [GemmShape(m, n, depth) for m, n in sides if m >= SLAB * (warpgroups or 1)]

    def cost(tile: GemmShape) -> tuple[bool, bool, int]:
        registers = gemm.accumulator_sets * accumulator_registers(gemm, tile, warpgroups or tile.m // SLAB)
        spills = registers > MAX_ACCUMULATORS
        stage_bytes = (tile.m + tile.n) * DEFAULT_K_BYTES
        too_large = (given.stages or 2) * stage_bytes > OPERANDS_SHARE * gemm.gpu.sm.shared_bytes_per_block
        return not holds_whole_blocks(gemm, tile), spills or too_large, gemm.busiest_sm(tile)

    return min(tiles, key=cost)


def _narrowed(gemm: Gemm, n: int) -> int:
    """Operands are swapped so that a few rows of A need no wider a tile than the next power of two."""
    enough = max(CORE_ROWS, 1 << (gemm.batched.shape.n - 1).bit_length(), *gemm.block_rows[1:])
    return n if gemm.row_major else min(n, enough)


def _default_schedule(gemm: Gemm, tile: GemmShape) -> str:
    """An odd number of slabs goes to one consumer, if that has the registers and stream-K is not asked for."""
    fits = accumulator_registers(gemm, tile, 1) <= MAX_ACCUMULATORS and gemm.scenario.kernel.split_k_mode != "stream_k"
    return "pingpong" if tile.m % (2 * SLAB) and (fits or tile.m == SLAB) else "cooperative"


def _default_cluster(gemm: Gemm, tile: GemmShape) -> tuple[int, int]:
    """Pairs that share B, once there is more than a wave of tiles and they pair up."""
    heights = gemm.groups.heights if gemm.groups and not gemm.transposed else [gemm.shape.m]
    pair_up = all(ceil_div(rows, tile.m) % 2 == 0 for rows in heights) and tile.n % 16 == 0
    pairs = gemm.tiles(tile).mn * gemm.batch > gemm.gpu.sm.count and pair_up
    return (2, 1) if pairs else (1, 1)


def _choose_atom(gemm: Gemm, atoms: dict[GemmShape, Atom], tile: GemmShape, abreast: int) -> Atom:
    """The scenario's instruction, or else the widest that divides a consumer's part of the tile."""
    least = min(atoms)
    if given := gemm.scenario.kernel.instruction:
        shape = GemmShape(*given)
        widths = ", ".join(str(shape.n) for shape in sorted(atoms)[:5])
        message = (
            f"wgmma{'.sp' if gemm.sparsity else ''} on {gemm.a.format} is {least.m}xNx{least.k}, "
            f"with N = {widths} ... {max(atoms).n}, not {shape}"
        )
        gemm.require(shape in atoms, "kernel.instruction", message)
    else:
        shape = max((shape for shape in atoms if tile.n % (abreast * shape.n) == 0), default=least)
    gemm.require(shape.divides(tile), "kernel.threadblock", f"the instruction {shape} must divide the tile {tile}")
    return atoms[shape]
