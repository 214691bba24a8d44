"""Why there is no wgmma kernel for a problem, or none with some template arguments."""

from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.isa.formats import F32, NARROW_FLOATS, S8
from warpsim.kernels.checks import check_precision_keys
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.config import SLAB, Config
from warpsim.kernels.warp_specialized.operand_tiles import operand_tile
from warpsim.layout.gemm import GemmShape, round_up
from warpsim.layout.units import LINE_BYTES
from warpsim.program.scalars import MAX_CLUSTER
from warpsim.program.tensor_map import GRANULE
from warpsim.scenario.broadcasts import BIAS_TYPES
from warpsim.scenario.scales import BLOCK

RASTERS = (1, 2, 4, 8)
HARMLESS = {"split_k": 1, "shared_layout": "swizzled"}
"""Keys of other kernels, with the one value that also describes these."""
WEIGHT_ROWS, WEIGHT_DEPTH = 16, 64
"""Narrow weights are stored in a warp's fragments, and CUTLASS's loop takes four or more steps."""


def check_problem(gemm: Gemm) -> None:
    _check_keys(gemm)
    check_features(gemm)
    if gemm.weights:
        _check_weights(gemm)
    if gemm.groups:
        _check_groups(gemm)
    if gemm.scenario.kernel.schedule == "nonpersistent":
        _check_nonpersistent(gemm)
    _check_operands(gemm)


def check_config(gemm: Gemm, config: Config, atom: Atom) -> None:
    _check_tiles(gemm, config)
    if config.abreast > 1:
        _check_consumers_abreast(gemm, config)
    if gemm.weights:
        _check_weight_tiles(gemm, config)
    check_cluster(gemm, config)
    check_precision_keys(gemm, atom)
    _check_promotion(gemm, config)
    if gemm.block_rows:
        _check_block_scales(gemm, config)


def holds_whole_blocks(gemm: Gemm, tile: GemmShape) -> bool:
    return all(side % rows == 0 for side, rows in zip(tile, gemm.block_rows, strict=False))


def _check_keys(gemm: Gemm) -> None:
    given, own = gemm.scenario.kernel, Config.keys()
    if given.split_k_mode in ("parallel", "stream_k"):
        own |= {"split_k", "split_k_mode"}
    if given.split_k_mode == "parallel":
        own.add("workspace")
    message = "wgmma kernels have no serial split-K: set split_k_mode to parallel or stream_k, or use op mma"
    gemm.require("split_k" in own or given.split_k in (None, 1), "kernel.split_k", message)
    gemm.require("split_k" in own or not given.split_k_mode, "kernel.split_k_mode", message)
    message = "a kernel with a void C can read none: leave it out, or make beta 0"
    gemm.require(not (given.void_c and gemm.scenario.epilogue.beta), "kernel.void_c", message)
    refuse_other_keys(gemm, "wgmma", Config, own | ({"registers"} if given.schedule == "nonpersistent" else set()))


def refuse_other_keys(gemm: Gemm, family: str, config: type[Config], own: set[str]) -> None:
    harmless = HARMLESS | {"registers": config.registers}
    other = ", or use op mma" if gemm.scenario.kernel.op != "mma" else ""
    for key, value in gemm.scenario.kernel.model_dump(exclude_defaults=True, exclude=own).items():
        cure = f"they always have {harmless[key]}" if key in harmless else f"leave it out{other}"
        gemm.require(value == harmless.get(key), f"kernel.{key}", f"it does not apply to {family} kernels: {cure}")


def check_features(gemm: Gemm) -> None:
    scenario = gemm.scenario
    cure = "; narrow weights have theirs under quantization" if gemm.weights else ""
    message = f"they are for fp6 and fp4 on Blackwell, and for e4m3 and e5m2 operands, not {gemm.a.format}{cure}"
    gemm.require(gemm.a.format in NARROW_FLOATS or not scenario.scales, "scales", message)
    message = f"it is for a B of 4 or 8 bits beside an A of 16, and these are {scenario.types.b} and {scenario.types.a}"
    gemm.require(gemm.weights or not scenario.quantization, "quantization", message)
    if (bias := gemm.broadcasts.get("bias")) and gemm.accumulator.is_float:
        gemm.require(bias.format in BIAS_TYPES, "types.bias", f"a bias is f16, bf16 or f32, not {bias.format}")
    if pattern := gemm.sparsity:
        gemm.require(not gemm.weights, "sparsity", "CUTLASS has no sparse kernel with narrow weights")
        key, cause = ("kernel.swap_ab", "a swap") if scenario.kernel.swap_ab else ("layouts.c", "a column-major C")
        gemm.require(not gemm.transposed, key, f"the sparse operand is the kernel's A, and {cause} would make that B")
        message = f"{gemm.a.format} operands are sparse in the pattern {pattern}, not {scenario.sparsity}"
        gemm.require(str(pattern) == scenario.sparsity, "sparsity", message)
        gemm.require(not gemm.block_rows, "sparsity", "CUTLASS has no sparse kernel with block scales")
        unit = 2 * GRANULE // gemm.a.format.bytes if gemm.a.k_major else pattern.chunk
        message = f"A's kept half needs k to be a multiple of {unit}: pad it to {round_up(gemm.shape.k, unit)}"
        gemm.require(gemm.shape.k % unit == 0, "sparsity", message)


def _check_weights(gemm: Gemm) -> None:
    message = "narrow weights are converted in registers, where wgmma takes only its A, so the operands must be swapped"
    gemm.require(gemm.transposed, "kernel.swap_ab", message)
    message = "narrow weights are reordered before the launch, so their layout makes no difference: leave it out"
    gemm.require(gemm.a.k_major, "layouts.b", message)
    gemm.require(gemm.b.k_major, "layouts.a", "beside narrow weights, CUTLASS needs a row-major A")
    for name, size, unit in ("n", gemm.shape.m, WEIGHT_ROWS), ("k", gemm.shape.k, WEIGHT_DEPTH):
        message = f"narrow weights need {name} to be a multiple of {unit}: pad it to {round_up(size, unit)}"
        gemm.require(size % unit == 0, "problem", message)


def _check_groups(gemm: Gemm) -> None:
    scenario = gemm.scenario
    assert gemm.groups
    assert scenario.problem
    message = f"they have {sum(gemm.groups.rows)} rows in all, and A has {scenario.problem.m}"
    gemm.require(sum(gemm.groups.rows) == scenario.problem.m, "groups", message)
    others = {
        "a batch": gemm.batch > 1,
        "a bias": scenario.epilogue.bias,
        "scales": scenario.scales,
        "sparsity": scenario.sparsity,
        "narrow weights": gemm.weights,
    }
    for name, asked in others.items():
        gemm.require(not asked, "groups", f"warpsim has no grouped kernel with {name}: run the groups one by one")
    for name in "ac":
        message = "a group is a stretch of rows, so A and C must be row-major"
        gemm.require(getattr(scenario.layouts, name) == "row", f"layouts.{name}", message)
    message = "the scheduler for groups does not swizzle: leave it out"
    gemm.require(scenario.kernel.raster in (None, 1), "kernel.raster", message)


def _check_nonpersistent(gemm: Gemm) -> None:
    given = gemm.scenario.kernel
    others = {"groups": gemm.groups, "block scales": gemm.block_rows, "stream-K": given.split_k_mode == "stream_k"}
    for name, asked in others.items():
        gemm.require(not asked, "kernel.schedule", f"CUTLASS has no nonpersistent kernel with {name}: leave it out")
    message = "a nonpersistent kernel has no tile scheduler to swizzle its tiles: leave it out"
    gemm.require(given.raster in (None, 1), "kernel.raster", message)


def _check_operands(gemm: Gemm) -> None:
    check_rows(gemm, "wgmma")
    message = f"wgmma transposes only 16-bit operands, so {gemm.a.format} needs a row-major A and a column-major B"
    gemm.require(gemm.a.format.bytes == 2 or (gemm.a.k_major and gemm.b.k_major), "layouts", message)


def check_rows(gemm: Gemm, family: str) -> None:
    """Refuses matrices whose rows TMA cannot move."""
    rows = (gemm.a.contiguous, gemm.a.format), (gemm.b.contiguous, gemm.b.format), (gemm.shape[gemm.row_major], gemm.c)
    message = f"where the kernel's own D is column-major, it needs a D of 16 bits or more, not {gemm.c}: set it to"
    message += f" {str(not gemm.transposed).lower()}"
    gemm.require(gemm.row_major or gemm.c != S8, "kernel.swap_ab", message)
    scenario = gemm.scenario
    only_here = scenario.scales or scenario.sparsity or scenario.groups or scenario.epilogue.bias_beside_c
    has_other_op = family != "sm120" and not (only_here or gemm.weights)
    for name, (length, element) in zip("BAC" if gemm.transposed else "ABC", rows, strict=True):
        message = (
            f"TMA needs rows that are a multiple of {GRANULE} bytes, and {name}'s have {length} elements: "
            f"pad them to {round_up(length, GRANULE // element.bytes)}{', or use op mma' if has_other_op else ''}"
        )
        gemm.require(length * element.bytes % GRANULE == 0, "kernel.op", message)
    alignment, vector = gemm.scenario.kernel.alignment, gemm.a.vector
    message = f"TMA moves {GRANULE} bytes at a time, so {family} kernels have alignment {vector}, not {alignment}"
    gemm.require(alignment in (None, vector), "kernel.alignment", message)


def _check_tiles(gemm: Gemm, config: Config) -> None:
    message = f"cooperative consumers need a tile with {2 * SLAB} rows or more: use pingpong"
    gemm.require(config.threadblock.m >= SLAB * config.warpgroups, "kernel.threadblock", message)
    message = f"TMA stores D in rows of {GRANULE} bytes or more, so n must be a multiple of {GRANULE // gemm.c.bytes}"
    gemm.require(config.instruction.n * gemm.c.bytes % GRANULE == 0, "kernel.threadblock", message)
    check_raster(gemm, config)


def check_raster(gemm: Gemm, config: Config) -> None:
    message = f"the tile scheduler swizzles by {', '.join(map(str, RASTERS))}, not {config.raster}"
    gemm.require(config.raster in RASTERS, "kernel.raster", message)


def _check_consumers_abreast(gemm: Gemm, config: Config) -> None:
    tile = config.threadblock
    cause = f"with an m of {tile.m}, cooperative consumers take alternate columns"
    message = f"{cause}, so n must be twice the instruction's {config.instruction.n}"
    gemm.require(tile.n == 2 * config.instruction.n, "kernel.threadblock", message)
    message = f"{cause}, which needs the operand along n to have k contiguous: make m a multiple of {2 * SLAB}"
    gemm.require(gemm.b.k_major, "kernel.threadblock", message)
    message = f"{cause}, which block scales, sparsity, narrow weights and groups don't allow"
    gemm.require(not (gemm.block_rows or gemm.sparsity or gemm.weights or gemm.groups), "kernel.threadblock", message)


def _check_weight_tiles(gemm: Gemm, config: Config) -> None:
    depth, k = config.threadblock.k, gemm.shape.k
    message = (
        f"with narrow weights a tile's k is a multiple of {WEIGHT_DEPTH} that divides the problem's {k}, not {depth}"
    )
    gemm.require(depth % WEIGHT_DEPTH == 0 and k % depth == 0, "kernel.threadblock", message)
    size = gemm.scenario.quantization.group_size if gemm.scenario.quantization else k
    message = f"a k-tile has one scale for each column, so it must be a multiple of {depth}, not {size}"
    gemm.require(size % depth == 0, "quantization.group_size", message)


def check_cluster(gemm: Gemm, config: Config) -> None:
    down, across = config.cluster
    message = f"a cluster has up to {MAX_CLUSTER} blocks, and each side is a power of two, so not {down}x{across}"
    gemm.require(MAX_CLUSTER % (down * across) == 0, "kernel.cluster", message)
    message = f"a cluster of {down * across} blocks needs as many SMs, and {gemm.gpu.name} has {gemm.gpu.sm.count}"
    gemm.require(down * across <= gemm.gpu.sm.count, "kernel.cluster", message)
    for matrix, sharers in (gemm.a, across), (gemm.b, down // config.blocks):
        tile = operand_tile(gemm, matrix, config, 1, 0)
        unit = min(CORE_ROWS, max(1, LINE_BYTES // tile.width))
        message = f"{sharers} blocks cannot each load a multiple of {unit} of {tile.rows} rows: use a smaller cluster"
        gemm.require(tile.rows % (unit * sharers) == 0, "kernel.cluster", message)


def _check_promotion(gemm: Gemm, config: Config) -> None:
    if every := config.promote_every:
        message = f"promotion comes after whole k-tiles, so it must be a multiple of {config.steps}, not {every}"
        gemm.require(every % config.steps == 0, "kernel.promote_every", message)


def _check_block_scales(gemm: Gemm, config: Config) -> None:
    tile = config.threadblock
    rows, columns = gemm.block_rows
    message = f"block scales are applied to f32 sums, not {gemm.accumulator}"
    gemm.require(gemm.accumulator == F32, "types.accumulator", message)
    message = f"a tile holds whole blocks, so it must be a multiple of {rows}x{columns} with a k of {BLOCK}, not {tile}"
    gemm.require(holds_whole_blocks(gemm, tile) and tile.k == BLOCK, "kernel.threadblock", message)
    message = f"each block's sums are scaled as they are promoted, so it must be {config.steps}"
    gemm.require(config.promote_every == config.steps, "kernel.promote_every", message)
