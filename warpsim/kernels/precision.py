"""What limits a kernel's accuracy, so that the tuner and the suggestions never give any of it up unasked."""

import math
from typing import NamedTuple

from warpsim.hardware.tensor_cores import summation
from warpsim.isa.formats import FORMATS, Format
from warpsim.isa.summation import Method
from warpsim.kernels.gemm import GemmKernel


class Losses(NamedTuple):
    """Less is better in each. A different order of the same roundings counts as no loss."""

    operand_bits: int
    """The bits that are dropped from each operand, as tf32 drops them from f32."""
    sum_bits: int
    """The bits of the accumulator that the instruction doesn't keep."""
    narrow_products: float
    """How many products go into one such sum before it is promoted."""
    narrow_partial_sums: int
    """How many of split-K's partial sums pass through a type narrower than the accumulator."""


def is_as_accurate(kernel: GemmKernel, reference: GemmKernel) -> bool:
    """For two kernels of the same GEMM."""
    return all(loss <= allowed for loss, allowed in zip(losses(kernel), losses(reference), strict=True))


def losses(kernel: GemmKernel) -> Losses:
    gemm, keys, atom = kernel.gemm, kernel.scenario.kernel, kernel.atom
    rule = summation(gemm.gpu, atom)
    sum_bits = gemm.accumulator.fraction_bits - rule.result_bits if rule.method == Method.FUSED else 0
    run = keys.promote_every * atom.shape.k if keys.promote_every else math.inf
    truncates = keys.tf32_rounding == "truncate"  # which costs a bit more than rounding
    return Losses(
        operand_bits=gemm.a.format.fraction_bits - atom.a.fraction_bits + truncates,
        sum_bits=sum_bits,
        narrow_products=run if sum_bits else 0,
        narrow_partial_sums=_narrow_partial_sums(kernel),
    )


def _narrow_partial_sums(kernel: GemmKernel) -> int:
    """Serial split-K hands its sums on through D. Stream-K's stay in the accumulator's type."""
    gemm, keys = kernel.gemm, kernel.scenario.kernel
    slices = keys.split_k or 1
    if keys.split_k_mode in (None, "serial"):
        return slices - 1 if _is_narrower(gemm.c, gemm.accumulator) else 0
    return slices if keys.workspace and _is_narrower(FORMATS[keys.workspace], gemm.accumulator) else 0


def _is_narrower(one: Format, other: Format) -> bool:
    return (one.bits, one.fraction_bits) < (other.bits, other.fraction_bits)
