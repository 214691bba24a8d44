"""A 3.x kernel's template arguments: those that the scenario gives, and defaults for the rest."""

from dataclasses import asdict, dataclass, fields

from warpsim.errors import LaunchError
from warpsim.hardware.tensor_cores import choices
from warpsim.isa.atoms import Atom
from warpsim.isa.formats import F32, TF32
from warpsim.kernels.gemm import Gemm
from warpsim.layout.gemm import GemmShape, round_up
from warpsim.program.scalars import MAX_CLUSTER
from warpsim.program.tensor_map import GRANULE
from warpsim.scenario.broadcasts import BIAS_TYPES
from warpsim.scenario.scales import BLOCK
from warpsim.scenario.schema import Kernel

SLAB = 64
"""The rows of one wgmma."""
WARPGROUP_THREADS = 128
THREADS = 3 * WARPGROUP_THREADS
LAUNCH_REGISTERS = 168
MAX_ACCUMULATORS = 216  # registers a thread, beside which the epilogue still fits in 240
PROMOTION_INTERVAL = 4  # CUTLASS's mma_promotion_interval
RASTERS = (1, 2, 4, 8)
DEFAULT_TILES = ((128, 256), (128, 128), (64, 128), (64, 64))
DEFAULT_K_BYTES = 128
OPERANDS_SHARE = 0.85  # of shared memory, beside the epilogue's tiles
HARMLESS = {"split_k": 1, "shared_layout": "swizzled", "registers": LAUNCH_REGISTERS}
"""Keys of other kernels, with the one value that also describes these."""


@dataclass(frozen=True)
class Config:
    op: str
    instruction: GemmShape
    threadblock: GemmShape
    stages: int
    alignment: int
    raster: int
    schedule: str
    cluster: tuple[int, int]
    promote_every: int | None
    tf32_rounding: str | None

    @property
    def pingpong(self) -> bool:
        return self.schedule == "pingpong"

    @property
    def warpgroups(self) -> int:
        """The consumers that work on one tile."""
        return 1 if self.pingpong else 2

    @property
    def slabs(self) -> int:
        """Of a tile, for each of those."""
        return self.threadblock.m // (SLAB * self.warpgroups)

    @property
    def steps(self) -> int:
        """Instructions along one k-tile."""
        return self.threadblock.k // self.instruction.k

    def as_scenario(self, given: Kernel) -> Kernel:
        return Kernel(**given.model_dump() | asdict(self))


def configure(gemm: Gemm) -> tuple[Config, Atom]:
    """The kernel, or an error that says why there is none. Stages that are not given are 0, for the kernel to fill."""
    given, atoms = gemm.scenario.kernel, _atoms(gemm)
    _refuse_other_keys(gemm)
    _check_features(gemm)
    _check_operands(gemm)
    tile = GemmShape(*given.threadblock) if given.threadblock else _default_threadblock(gemm)
    atom = _choose_atom(gemm, atoms, tile)
    config = Config(
        op="wgmma",
        instruction=atom.shape,
        threadblock=tile,
        stages=given.stages or 0,
        alignment=GRANULE // gemm.a.format.bytes,
        raster=given.raster or 1,
        schedule=given.schedule or ("pingpong" if tile.m % (2 * SLAB) else "cooperative"),
        cluster=given.cluster or _default_cluster(gemm, tile),
        promote_every=gemm.promotion_interval(round_up(PROMOTION_INTERVAL, tile.k // atom.shape.k)),
        tf32_rounding=given.tf32_rounding or ("nearest" if atom.a == TF32 else None),
    )
    _check_tiles(gemm, config)
    gemm.check_precision_keys(atom)
    _check_promotion(gemm, config)
    if gemm.block_rows:
        _check_block_scales(gemm, config)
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


def accumulator_registers(gemm: Gemm, tile: GemmShape, warpgroups: int) -> int:
    """One set of a thread's."""
    return tile.mn // (warpgroups * WARPGROUP_THREADS * gemm.accumulator.per_register)


def _atoms(gemm: Gemm) -> dict[GemmShape, Atom]:
    """TMA rounds f32 operands to tf32."""
    a, b = (TF32 if matrix.format == F32 else matrix.format for matrix in (gemm.a, gemm.b))
    try:
        return choices(gemm.gpu, "wgmma", a, b, gemm.accumulator, sparse=bool(gemm.sparsity))
    except LaunchError as error:
        raise LaunchError(gemm.scenario.blame("kernel.op", str(error))) from None


def _refuse_other_keys(gemm: Gemm) -> None:
    given, own = gemm.scenario.kernel, {field.name for field in fields(Config)}
    if given.split_k_mode == "parallel":
        own |= {"split_k", "split_k_mode", "workspace"}
    message = "wgmma kernels split k only in parallel: set split_k_mode to parallel, or use op mma"
    gemm.require("split_k" in own or given.split_k in (None, 1), "kernel.split_k", message)
    gemm.require("split_k" in own or not given.split_k_mode, "kernel.split_k_mode", message)
    for key, value in given.model_dump(exclude_defaults=True, exclude=own).items():
        cure = f"they always have {HARMLESS[key]}" if key in HARMLESS else "leave it out, or use op mma"
        gemm.require(value == HARMLESS.get(key), f"kernel.{key}", f"it does not apply to wgmma kernels: {cure}")


def _check_features(gemm: Gemm) -> None:
    scenario = gemm.scenario
    gemm.require(
        gemm.is_fp8 or not scenario.scales, "scales", f"they are for e4m3 and e5m2 operands, not {gemm.a.format}"
    )
    if (bias := gemm.broadcasts.get("bias")) and gemm.accumulator.is_float:
        gemm.require(bias.format in BIAS_TYPES, "types.bias", f"a bias is f16, bf16 or f32, not {bias.format}")
    if pattern := gemm.sparsity:
        message = "the sparse operand is the kernel's A, and a column-major C would make that B"
        gemm.require(not gemm.transposed, "layouts.c", message)
        message = f"{gemm.a.format} operands are sparse in the pattern {pattern}, not {scenario.sparsity}"
        gemm.require(str(pattern) == scenario.sparsity, "sparsity", message)
        gemm.require(not gemm.block_rows, "sparsity", "CUTLASS has no sparse kernel with block scales")
        unit = 2 * GRANULE // gemm.a.format.bytes if gemm.a.k_major else pattern.chunk
        message = f"A's kept half needs k to be a multiple of {unit}: pad it to {round_up(gemm.shape.k, unit)}"
        gemm.require(gemm.shape.k % unit == 0, "sparsity", message)


def _check_operands(gemm: Gemm) -> None:
    names, size = "BAC" if gemm.transposed else "ABC", gemm.a.format.bytes
    rows = (gemm.a.contiguous, size), (gemm.b.contiguous, gemm.b.format.bytes), (gemm.shape.n, gemm.c.bytes)
    for name, (length, element) in zip(names, rows, strict=True):
        message = (
            f"TMA needs rows that are a multiple of {GRANULE} bytes, and {name}'s have {length} elements: "
            f"pad them to {round_up(length, GRANULE // element)}, or use op mma"
        )
        gemm.require(length * element % GRANULE == 0, "kernel.op", message)
    alignment = gemm.scenario.kernel.alignment
    message = f"TMA moves {GRANULE} bytes at a time, so wgmma kernels have alignment {GRANULE // size}, not {alignment}"
    gemm.require(alignment in (None, GRANULE // size), "kernel.alignment", message)
    message = f"wgmma transposes only 16-bit operands, so {gemm.a.format} needs a row-major A and a column-major B"
    gemm.require(size == 2 or (gemm.a.k_major and gemm.b.k_major), "layouts", message)


def _default_threadblock(gemm: Gemm) -> GemmShape:
    """The tile that leaves the busiest SM the least to multiply and to load."""
    given = gemm.scenario.kernel
    depth, warpgroups = (
        DEFAULT_K_BYTES // gemm.a.format.bytes,
        {"cooperative": 2, "pingpong": 1}.get(given.schedule or ""),
    )
    sides = [(m, given.instruction[1] if given.instruction else n) for m, n in DEFAULT_TILES]
    tiles = [GemmShape(m, n, depth) for m, n in sides if m >= SLAB * (warpgroups or 1)]

    def cost(tile: GemmShape) -> tuple[bool, bool, int]:
        registers = gemm.accumulator_sets * accumulator_registers(gemm, tile, warpgroups or tile.m // SLAB)
        spills = registers > MAX_ACCUMULATORS
        stage_bytes = (tile.m + tile.n) * DEFAULT_K_BYTES
        too_large = (given.stages or 2) * stage_bytes > OPERANDS_SHARE * gemm.gpu.sm.shared_bytes_per_block
        return not _holds_whole_blocks(gemm, tile), spills or too_large, gemm.busiest_sm(tile)

    return min(tiles, key=cost)


def _holds_whole_blocks(gemm: Gemm, tile: GemmShape) -> bool:
    return all(side % rows == 0 for side, rows in zip(tile, gemm.block_rows, strict=False))


def _default_cluster(gemm: Gemm, tile: GemmShape) -> tuple[int, int]:
    """Pairs that share B, once there is more than a wave of tiles and they pair up."""
    tiles = gemm.shape.tiles(tile)
    pairs = tiles.m * tiles.n * gemm.batch > gemm.gpu.sm.count and tiles.m % 2 == 0 and tile.n % 16 == 0
    return (2, 1) if pairs else (1, 1)


def _choose_atom(gemm: Gemm, atoms: dict[GemmShape, Atom], tile: GemmShape) -> Atom:
    """The scenario's instruction, or else the widest that divides the tile."""
    least = min(atoms)
    if given := gemm.scenario.kernel.instruction:
        shape = GemmShape(*given)
        widths = ", ".join(str(shape.n) for shape in sorted(atoms)[:5])
        message = (
            f"wgmma{'.sp' * bool(gemm.sparsity)} on {gemm.a.format} is {least.m}xNx{least.k}, "
            f"with N = {widths} ... {max(atoms).n}, not {shape}"
        )
        gemm.require(shape in atoms, "kernel.instruction", message)
    else:
        shape = max((shape for shape in atoms if tile.n % shape.n == 0), default=least)
    gemm.require(shape.divides(tile), "kernel.threadblock", f"the instruction {shape} must divide the tile {tile}")
    return atoms[shape]


def _check_tiles(gemm: Gemm, config: Config) -> None:
    tile, (down, across) = config.threadblock, config.cluster
    message = (
        f"cooperative consumers take {SLAB} rows each in turn, so m must be a multiple of {2 * SLAB}: use pingpong"
    )
    gemm.require(tile.m % (SLAB * config.warpgroups) == 0, "kernel.threadblock", message)
    message = f"TMA stores D in rows of {GRANULE} bytes or more, so n must be a multiple of {GRANULE // gemm.c.bytes}"
    gemm.require(config.instruction.n * gemm.c.bytes % GRANULE == 0, "kernel.threadblock", message)
    message = f"a cluster has up to {MAX_CLUSTER} blocks, and each side is a power of two, so not {down}x{across}"
    gemm.require(MAX_CLUSTER % (down * across) == 0, "kernel.cluster", message)
    message = f"a cluster of {down * across} blocks needs as many SMs, and {gemm.gpu.name} has {gemm.gpu.sm.count}"
    gemm.require(down * across <= gemm.gpu.sm.count, "kernel.cluster", message)
    message = f"the tile scheduler swizzles by {', '.join(map(str, RASTERS))}, not {config.raster}"
    gemm.require(config.raster in RASTERS, "kernel.raster", message)
    for matrix, sharers in (gemm.a, across), (gemm.b, down):
        rows = matrix.pitch_linear(matrix.side(tile), tile.k * matrix.k // gemm.shape.k)[1]
        message = f"{sharers} blocks cannot each load a multiple of 8 of a tile's {rows} rows: use a smaller cluster"
        gemm.require(rows % (8 * sharers) == 0, "kernel.cluster", message)


def _check_promotion(gemm: Gemm, config: Config) -> None:
    if every := config.promote_every:
        message = f"promotion comes after whole k-tiles, so it must be a multiple of {config.steps}, not {every}"
        gemm.require(every % config.steps == 0, "kernel.promote_every", message)


def _check_block_scales(gemm: Gemm, config: Config) -> None:
    tile, (rows, columns) = config.threadblock, gemm.block_rows
    message = f"block scales are applied to f32 sums, not {gemm.accumulator}"
    gemm.require(gemm.accumulator == F32, "types.accumulator", message)
    message = f"a tile holds whole blocks, so it must be a multiple of {rows}x{columns} with a k of {BLOCK}, not {tile}"
    gemm.require(_holds_whole_blocks(gemm, tile) and tile.k == BLOCK, "kernel.threadblock", message)
    message = f"each block's sums are scaled as they are promoted, so it must be {config.steps}"
    gemm.require(config.promote_every == config.steps, "kernel.promote_every", message)
