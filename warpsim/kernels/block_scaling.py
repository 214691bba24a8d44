"""Hopper's block scales: the sums of each block of k are scaled as they are promoted to the totals."""

from collections.abc import Sequence

from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import Type
from warpsim.kernels.elementwise import Elementwise, Vector
from warpsim.program.builder import Builder
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op
from warpsim.program.recipe import BLOCK_SCALES, Formula


def scale_products(builder: Builder, scales: list[Vector], block_rows: Sequence[int]) -> list[Vector]:
    """What a block's sums are multiplied by, in turn. If either scale serves many rows, it is the two's product."""
    return scales if max(block_rows) == 1 else [Elementwise(builder, len(scales[0]))(Op.MUL, *scales)]


def emit_scaled_promotion(builder: Builder, totals: Vector, sums: Vector, factors: list[Vector]) -> None:
    if len(factors) > 1:
        sums = Elementwise(builder, len(sums))(Op.MUL, sums, factors[0])
    rows = zip(sums, factors[-1], totals, strict=True)
    builder.extend(Instruction(Op.FMA, row[-1:], row, Type.F32) for row in rows)


def scaled_promotion(block_rows: Sequence[int]) -> Formula:
    builder = Builder(WARP_SIZE)
    inputs = {name: builder.registers(1)[0] for name in ("total", "sum", *BLOCK_SCALES)}
    factors = scale_products(builder, [[inputs[name]] for name in BLOCK_SCALES], block_rows)
    emit_scaled_promotion(builder, [inputs["total"]], [inputs["sum"]], factors)
    return Formula(builder.finish(), inputs, inputs["total"])
