"""The whole-matrix path's epilogue: from accumulators to D."""

import numpy as np

from warpsim.execute.alu.whole_warp import as_f32, narrowed
from warpsim.execute.matrix.formulas import evaluate
from warpsim.isa.formats import TF32, Type, to_tf32
from warpsim.isa.scalar import convert, decode, encode, multiply, multiply_add
from warpsim.jit import Record, entry, inline, record
from warpsim.jit.intrinsics import f32_from_bits
from warpsim.jit.vectors import WIDTH, fma, load, store, view, where_less
from warpsim.program.recipe import Activation, Broadcasts, LinearCombination, Recipe

OUTPUT_OP = record(**dict.fromkeys(LinearCombination._fields, np.int64))
LEAST_F32 = 2.0**-149

Place = tuple[slice, slice, slice]
"""Some batches, rows and columns of D."""


def finish(
    recipe: Recipe,
    number: int,
    c: np.ndarray,
    broadcasts: Broadcasts,
    d: np.ndarray,
    place: Place,
    accumulators: np.ndarray,
) -> None:
    """Writes one place of D from the accumulators of pass `number`."""
    _, op, formula = recipe.passes[number]
    source = (d if number else c)[place]
    with np.errstate(invalid="ignore"):
        if formula:
            inputs = {"sum": accumulators.astype(op.accumulator.format.dtype), "source": source}
            bits = evaluate(formula, inputs | {name: array[place] for name, array in broadcasts.items()})
        else:
            ops = np.array([tuple(np.array(op, np.uint64).view(np.int64))], OUTPUT_OP)
            in_f32 = op.accumulator == op.compute == Type.F32 and op.output in (Type.F32, Type.F16, Type.BF16)
            if in_f32 and not source.size % WIDTH:
                bits = recipe.output.to_bits(source).astype(np.uint32, order="C")
                combine_f32(ops, accumulators.astype(np.float32, order="C").ravel(), bits.view(np.int32).ravel())
            else:
                bits = recipe.output.to_bits(source).astype(np.uint64, order="C")
                combine(ops, accumulators.astype(np.float64, order="C").ravel(), bits.view(np.int64).ravel())
    if recipe.output == TF32:  # cvt clears a NaN's low bits too
        bits = to_tf32(bits.astype(np.uint32), "truncate")
    recipe.output.to_bits(d[place])[...] = bits


@entry
def combine(ops: np.ndarray, accumulators: np.ndarray, bits: np.ndarray) -> None:
    """The epilogue. `bits` holds the source, and then the output."""
    op = ops[0]
    for index in range(len(bits)):
        accumulator = convert(encode(accumulators[index], op.accumulator), op.accumulator, op.compute, False)
        value = _linear_combination(op, accumulator, bits[index])
        if op.activation == Activation.RELU and decode(value, op.compute) <= 0:
            value = 0
        bits[index] = convert(value, op.compute, op.output, op.wraps != 0)


@inline
def _linear_combination(op: Record, accumulator: int, source: int) -> int:
    if not op.reads_source and not op.adds_zero:
        return multiply(op.alpha, accumulator, op.compute)
    source = convert(source, op.output, op.compute, False) if op.reads_source else 0
    if op.fuses_alpha:
        return multiply_add(op.alpha, accumulator, multiply(op.beta, source, op.compute), op.compute)
    return multiply_add(op.beta, source, multiply(op.alpha, accumulator, op.compute), op.compute)


@entry
def combine_f32(ops: np.ndarray, accumulators: np.ndarray, bits: np.ndarray) -> None:
    """The usual epilogue, for a whole number of vectors: in f32, with an output of f32, f16 or bf16."""
    op = ops[0]
    alpha, beta = f32_from_bits(op.alpha), f32_from_bits(op.beta)
    for first in range(0, len(bits), WIDTH):
        sums = load(accumulators[first:])
        source = load(bits[first:]) & -op.reads_source
        addend = view(source if op.output == Type.F32 else as_f32(source, op.output), np.float32)
        value = sums * alpha
        if op.reads_source or op.adds_zero:
            value = fma(sums, alpha, addend * beta) if op.fuses_alpha else fma(addend, beta, value)
        if op.activation == Activation.RELU:
            value = where_less(value, LEAST_F32, 0, value)
        store(bits[first:], narrowed(view(value, np.int32), op.output))
