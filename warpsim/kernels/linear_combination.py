"""The epilogue's arithmetic, D = activation(alpha * scales * accumulator + bias + beta * C), as instructions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import F16, F32, Format, Type
from warpsim.kernels.activations import activate
from warpsim.kernels.elementwise import Elementwise, Vector, convert, packing
from warpsim.kernels.gemm import Gemm
from warpsim.program.builder import Builder
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Op
from warpsim.program.recipe import Activation, Formula, LinearCombination, Pass


class Scalars(NamedTuple):
    """As in a `LinearCombination`."""

    alpha: int
    beta: int
    reads_source: bool


def scalars_of(gemm: Gemm, beta: float, compute: Format) -> Scalars:
    """C is not read if beta is either zero, once it is rounded."""
    beta_bits, minus_zero = (_scalar_bits(gemm, "beta", value, compute) for value in (beta, -0.0))
    alpha_bits = _scalar_bits(gemm, "alpha", gemm.scenario.epilogue.alpha, compute)
    return Scalars(alpha_bits, beta_bits, beta_bits not in (0, minus_zero))


def _scalar_bits(gemm: Gemm, name: str, value: float, compute: Format) -> int:
    """alpha or beta in the compute type. It reaches f16 by way of f32."""
    if compute.is_float:
        with np.errstate(over="ignore"):
            scalar = np.array(value).astype(F32.dtype if compute == F16 else compute.dtype).astype(compute.dtype)
        fits = np.isfinite(scalar)
    else:
        fits = value == int(value) and abs(value) < 2**31
        scalar = np.array(int(value) if fits else 0, compute.dtype)
    gemm.require(fits, f"epilogue.{name}", f"the epilogue computes in {compute}, which cannot hold {value:g}")
    return int(compute.to_bits(scalar))


def emit_linear_combination(
    builder: Builder,
    op: LinearCombination,
    accumulators: Sequence[Register],
    source: Sequence[Register],
    count: int,
    broadcasts: Mapping[str, Vector] | None = None,
) -> list[Register]:
    """Combines one vector of `count` elements, and returns its registers in the output's type. Broadcasts are f32."""
    compute = op.compute.format
    packed = packing(compute)

    def constant(scalar: int) -> Register:
        return builder.constant((scalar << compute.bits) | scalar if packed else scalar)

    def each(operation: Op, scalar: int, *vectors: Sequence[Register], flags: Flag = Flag.NONE) -> list[Register]:
        factor, results = constant(scalar), builder.registers(len(vectors[0]))
        for result, *operands in zip(results, *vectors, strict=True):
            builder.emit(Instruction(operation, (result,), (factor, *operands), op.compute, flags=packed | flags))
        return results

    values = convert(builder, accumulators, count, op.accumulator, op.compute)
    if broadcasts:
        elementwise = Elementwise(builder, count)
        source = convert(builder, source, count, op.output, op.compute) if op.reads_source else []
        values = _plus_source(elementwise, op, _scaled_and_biased(elementwise, op, values, broadcasts), source)
    elif not op.reads_source and op.adds_zero:
        values = each(Op.FMA, op.alpha, values, [constant(op.beta)] * len(values))
    elif not op.reads_source:
        values = each(Op.MUL, op.alpha, values)
    else:
        source = convert(builder, source, count, op.output, op.compute)
        if op.fuses_alpha:
            values = each(Op.FMA, op.alpha, values, each(Op.MUL, op.beta, source))
        else:
            values = each(Op.FMA, op.beta, source, each(Op.MUL, op.alpha, values))
    if op.activation == Activation.RELU:
        values = each(Op.MAX, 0, values, flags=Flag.KEEP_NAN)
    elif op.activation != Activation.IDENTITY:
        values = activate(Elementwise(builder, count), op.activation, values)
    return convert(builder, values, count, op.compute, op.output, Flag.WRAP if op.wraps else Flag.NONE)


def _scaled_and_biased(each: Elementwise, op: LinearCombination, sums: Vector, given: Mapping[str, Vector]) -> Vector:
    factor: Vector | int = op.alpha
    if "scale_a" in given:
        factor = each(Op.MUL, factor, given["scale_a"])
        if op.scales_in_turn:
            sums = each(Op.MUL, given["scale_b"], sums)
        else:
            factor = each(Op.MUL, factor, given["scale_b"])
    if op.fuses_bias:
        return each(Op.FMA, factor, sums, given.get("bias", 0))
    return each(Op.ADD, each(Op.MUL, factor, sums), given["bias"])


def _plus_source(each: Elementwise, op: LinearCombination, term: Vector, source: Vector) -> Vector:
    """beta * C is rounded wherever it would be with no bias. Without C, beta is a zero, and so is its product."""
    if not source:
        return each(Op.ADD, term, op.beta) if op.adds_zero else term
    return each(Op.ADD, each(Op.MUL, op.beta, source), term) if op.fuses_alpha else each(Op.FMA, op.beta, source, term)


def pass_of(gemm: Gemm, k: np.ndarray, op: LinearCombination) -> Pass:
    """An epilogue with more than a ReLU gives the whole-matrix path its instructions, for one element."""
    if op.activation in (Activation.IDENTITY, Activation.RELU) and not gemm.broadcasts:
        return Pass(k, op)
    builder = Builder(WARP_SIZE)
    inputs = {name: builder.registers(1)[0] for name in ("sum", "source", *gemm.broadcasts)}
    broadcasts = {
        name: convert(builder, [inputs[name]], 1, x.format.type, Type.F32) for name, x in gemm.broadcasts.items()
    }
    (result,) = emit_linear_combination(builder, op, [inputs["sum"]], [inputs["source"]], 1, broadcasts)
    return Pass(k, op, Formula(builder.finish(), inputs, result))
