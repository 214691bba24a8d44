"""What the kernels of sm_100 and sm_120 have in common: their kinds of instruction, their rules and their rounding."""

from warpsim.isa.atoms import Atom
from warpsim.isa.formats import E2M1, UE4M3
from warpsim.isa.kinds import MMA_KINDS, MmaKind
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.checks import check_features, check_rows
from warpsim.kernels.warp_specialized.operand_tiles import operand_formats
from warpsim.kernels.warp_specialized.side_tiles import CHUNK_SCALES
from warpsim.layout.gemm import GemmShape, round_up
from warpsim.program.recipe import LinearCombination
from warpsim.program.tensor_map import GRANULE, PADDED_ROW


def kind_of(gemm: Gemm) -> MmaKind:
    """The fastest that takes the types and the scales. Call it once the features have been checked."""
    a, b = operand_formats(gemm)
    scale = gemm.scale_format
    message = f"1x16 scales are NVFP4's, for e2m1 by e2m1, and not {a} by {b}: use 1x32"
    gemm.require(scale != UE4M3 or a == b == E2M1, "scales", message)
    kinds = [
        kind
        for kind in MMA_KINDS.values()
        if kind.takes(a, b, gemm.accumulator) and scale in [each and each.format for each in kind.scalings]
    ]
    message = f"no instruction multiplies {a} by {b} into {gemm.accumulator}{' with block scales' if scale else ''}"
    gemm.require(kinds, "types", message)
    return max(kinds, key=lambda kind: kind.depth)


def as_compiled(gemm: Gemm, op: LinearCombination) -> LinearCombination:
    """nvcc 13.0 fuses beta's product. A kernel that reads no C has `void` for it, and then only multiplies.

    The operations with a bias or scales still add beta's zero.
    """
    return op._replace(fuses_alpha=not op.reads_source, adds_zero=bool(gemm.broadcasts))


def check_problem(gemm: Gemm, family: str) -> None:
    scenario = gemm.scenario
    lacking = {
        "sparsity": ("a sparse A", scenario.sparsity),
        "groups": ("groups", scenario.groups),
        "types.b": ("narrow weights", gemm.weights),
        "quantization": ("narrow weights", scenario.quantization),
        "scales": ("1x128 or 128x128 scales", gemm.block_rows),
    }
    for key, (name, asked) in lacking.items():
        message = f"warpsim builds no {family} kernel with {name}: run CUTLASS's own under warpsim profile"
        gemm.require(not asked, key, message)
    message = f"{family} kernels add fp8 products at full width, so they promote nothing: leave it out"
    gemm.require(not scenario.kernel.promote_every, "kernel.promote_every", message)
    for key in "split_k", "split_k_mode":
        message = f"warpsim has no split of k in {family} kernels: leave it out"
        gemm.require(getattr(scenario.kernel, key) in (None, 1), f"kernel.{key}", message)
    check_features(gemm)
    _check_narrow_operands(gemm, kind_of(gemm))
    check_rows(gemm, family)


def _check_narrow_operands(gemm: Gemm, kind: MmaKind) -> None:
    """Unless fp4 is packed, TMA gives each fp6 or fp4 a byte of shared memory, a whole row of a box at a time."""
    for matrix in gemm.a, gemm.b:
        if matrix.format.bits < 8:
            message = f"{matrix.format} needs k to be contiguous: a row-major A, and a column-major B"
            gemm.require(matrix.k_major, "layouts", message)
            unit = PADDED_ROW if kind.element_bits == 8 else 2 * GRANULE
            message = f"TMA loads this {matrix.format} {unit} at a time: pad k to {round_up(matrix.k, unit)}"
            gemm.require(matrix.k % unit == 0, "problem", message)


def check_instruction(gemm: Gemm, tile: GemmShape, atom: Atom) -> None:
    is_padded = atom.container_bits > min(atom.a.bits, atom.b.bits)
    unit = max(atom.shape.k, PADDED_ROW if is_padded else CHUNK_SCALES * gemm.scale_depth)
    message = f"with these types a tile's k is a multiple of {unit}, not {tile.k}"
    gemm.require(tile.k % unit == 0, "kernel.threadblock", message)
    given = gemm.scenario.kernel.instruction
    message = f"with a tile of {tile} it is {atom.shape}: leave it out"
    gemm.require(given in (None, tuple(atom.shape)), "kernel.instruction", message)
