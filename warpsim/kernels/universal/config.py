"""A 2.x kernel's template arguments: those that the scenario gives, and defaults for the rest."""

import math
from dataclasses import asdict, dataclass

from warpsim.hardware.tensor_cores import choices
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.formats import F64
from warpsim.kernels.gemm import Gemm
from warpsim.layout.gemm import GemmShape, round_up
from warpsim.scenario.schema import Kernel

VECTOR_BYTES = 16
LEAST_ASYNC_BYTES = 4
DEFAULT_TILES = ((128, 128), (128, 64), (64, 128), (64, 64))
DEFAULT_STAGES = (4, 3)


@dataclass(frozen=True)
class Config:
    op: str
    instruction: GemmShape
    threadblock: GemmShape
    warp: GemmShape
    stages: int
    alignment: int
    raster: int
    split_k: int
    shared_layout: str

    @property
    def warps(self) -> GemmShape:
        return self.threadblock.tiles(self.warp)

    @property
    def threads(self) -> int:
        return WARP_SIZE * self.warps.mn

    @property
    def steps(self) -> int:
        """Instructions along one k-tile."""
        return self.threadblock.k // self.instruction.k

    def as_scenario(self, given: Kernel) -> Kernel:
        return Kernel(**given.model_dump() | asdict(self))


def choose_atom(gemm: Gemm) -> Atom:
    """The scenario's instruction, or else the largest for its types. Integer sums saturate, as in CUTLASS."""
    atoms = choices(gemm.gpu, "mma", gemm.a.format, gemm.b.format, gemm.accumulator)
    shape = GemmShape(*gemm.scenario.kernel.instruction or max(atoms, key=lambda shape: shape.mnk))
    message = f"mma.sync has no {shape} for {gemm.a.format}; choose from {', '.join(map(str, atoms))}"
    gemm.require(shape in atoms, "kernel.instruction", message)
    return atoms[shape]


def configure(gemm: Gemm, atom: Atom) -> Config:
    given = gemm.scenario.kernel
    threadblock = GemmShape(*given.threadblock) if given.threadblock else _default_threadblock(gemm, atom)
    config = Config(
        op=given.op or "mma",
        instruction=atom.shape,
        threadblock=threadblock,
        warp=GemmShape(*given.warp) if given.warp else _default_warp(gemm, threadblock, atom.shape),
        stages=given.stages or _default_stages(gemm, threadblock),
        alignment=given.alignment or _widest_alignment(gemm),
        raster=given.raster or 1,
        split_k=given.split_k or 1,
        shared_layout=given.shared_layout or "swizzled",
    )
    _check_tiles(gemm, config)
    _check_alignment(gemm, config)
    gemm.require(config.split_k == 1 or gemm.batch == 1, "kernel.split_k", "a batch cannot be split: use split_k 1")
    return config


def _default_threadblock(gemm: Gemm, atom: Atom) -> GemmShape:
    """Four warps, on the tile that leaves the busiest SM the least to multiply and to load."""
    if warp := gemm.scenario.kernel.warp:
        return GemmShape(2 * warp[0], 2 * warp[1], warp[2])
    depth = max(16 if atom.a == F64 else 64 // atom.a.bytes, 2 * atom.shape.k)

    def busiest_sm(tile: GemmShape) -> float:
        blocks = gemm.shape.tiles(tile).mn * gemm.batch * (gemm.scenario.kernel.split_k or 1)
        return math.ceil(blocks / gemm.gpu.sm.count) * (tile.mn + 32 * (tile.m + tile.n))

    return min((GemmShape(m, n, depth) for m, n in DEFAULT_TILES), key=busiest_sm)


def _default_warp(gemm: Gemm, threadblock: GemmShape, instruction: GemmShape) -> GemmShape:
    """Halves the longer side until there are four warps, each with 128 accumulator registers at most."""
    m, n, k = threadblock
    while m * n * max(4, gemm.accumulator.bytes) > 128 * 128 or (threadblock.mn < 4 * m * n and m * n > 32 * 16):
        if m % (2 * instruction.m) == 0 and (m >= n or n % (2 * instruction.n)):
            m //= 2
        elif n % (2 * instruction.n) == 0:
            n //= 2
        else:
            break
    return GemmShape(m, n, k)


def _default_stages(gemm: Gemm, tile: GemmShape) -> int:
    stage_bytes = (tile.m + tile.n) * tile.k * gemm.a.format.bytes
    return next(
        (s for s in DEFAULT_STAGES if s * stage_bytes <= gemm.gpu.sm.shared_bytes_per_block), DEFAULT_STAGES[-1]
    )


def _widest_alignment(gemm: Gemm) -> int:
    alignment = math.gcd(
        1 if gemm.a.format == F64 else VECTOR_BYTES // gemm.a.format.bytes, gemm.a.contiguous, gemm.b.contiguous
    )
    while gemm.shape.n % output_vector(gemm, alignment):
        alignment //= 2
    return alignment


def output_vector(gemm: Gemm, alignment: int) -> int:
    """Elements in each access to C and D."""
    return min(alignment, VECTOR_BYTES // gemm.c.bytes)


def _check_tiles(gemm: Gemm, config: Config) -> None:
    block, warp, instruction = config.threadblock, config.warp, config.instruction
    gemm.require(warp.divides(block), "kernel.warp", f"the warp tile {warp} must divide the threadblock tile {block}")
    gemm.require(
        warp.k == block.k, "kernel.warp", f"the warp tile's k must be the threadblock's, {block.k}, not {warp.k}"
    )
    gemm.require(
        instruction.divides(warp), "kernel.warp", f"the instruction {instruction} must divide the warp tile {warp}"
    )
    message = f"fragments are double buffered, so k must be a multiple of {2 * instruction.k}, not {block.k}"
    gemm.require(config.steps % 2 == 0, "kernel.threadblock", message)
    for matrix in gemm.a, gemm.b:
        contiguous, vector = matrix.pitch_linear(matrix.side(block), block.k)[0], VECTOR_BYTES // matrix.format.bytes
        message = f"a tile's contiguous side must be a multiple of {vector} elements, not {contiguous}"
        gemm.require(contiguous % vector == 0, "kernel.threadblock", message)


def _check_alignment(gemm: Gemm, config: Config) -> None:
    alignment, size = config.alignment, gemm.a.format.bytes
    message = f"{gemm.a.format} takes a power of two up to {VECTOR_BYTES // size}, not {alignment}"
    gemm.require(VECTOR_BYTES % (alignment * size) == 0, "kernel.alignment", message)
    rows = (
        (gemm.a.contiguous, alignment),
        (gemm.b.contiguous, alignment),
        (gemm.shape.n, output_vector(gemm, alignment)),
    )
    for name, (length, vector) in zip("BAC" if gemm.transposed else "ABC", rows, strict=True):
        message = (
            f"{name}'s contiguous side, {length}, is not a multiple of {vector}: "
            f"use alignment {_widest_alignment(gemm)}, or pad it to {round_up(length, vector)}"
        )
        gemm.require(length % vector == 0, "kernel.alignment", message)
    gemm.require(config.stages > 2, "kernel.stages", "the cp.async pipeline needs 3 stages or more")
    message = (
        f"cp.async moves {LEAST_ASYNC_BYTES} bytes or more, so sizes must allow alignment {LEAST_ASYNC_BYTES // size}"
    )
    gemm.require(alignment * size >= LEAST_ASYNC_BYTES, "kernel.alignment", message)
