"""CUTLASS's GELU, GELU_taylor and SiLu in f32, with the operations and constants of CUDA 13.0's erff and expf."""

from dataclasses import replace
from typing import Any

import numpy as np

from warpsim.isa.bits import F32_FIELD
from warpsim.isa.formats import Type
from warpsim.kernels.elementwise import Elementwise, Vector
from warpsim.program.builder import index_arithmetic
from warpsim.program.flags import Flag
from warpsim.program.modes import A, B, C, Function, Relation, Rounding
from warpsim.program.opcodes import Op
from warpsim.program.recipe import Activation

SIGN = 1 << 31
EXP2: dict[str, Any] = {"index": Function.EX2, "flags": Flag.APPROXIMATE | Flag.FLUSH}

ERF_THRESHOLD = 0x3F8060FE  # 1.00296
ERF_SMALL = (0x38B1E96A, 0xBA574D20, 0x3BAAD5EA, 0xBCDC1BE7, 0x3DE718AF, 0xBEC093AC, 0x3E0375D3)
"""Below the threshold, erf(t) = t + t p(t^2). The coefficients of p are f32 bits, the highest first."""
ERF_LARGE = (0x38EB4C3A, 0xBAAE005B, 0x3C09919F, 0xBD24D99A, 0x3E235519, 0x3F69B4F9, 0x3F210A14)
"""From there on, erf(|t|) = 1 - 2^(-|t| - |t| p(|t|))."""

LOG2_E = (0x3FB8AA3B, 0x32A57060)
"""Its leading bits, and the rest."""
EXP_BINADES = 252.0
LOG2_E_BY_BINADES = 0x3BBB989D
ROUNDER = 1.5 * 2.0**F32_FIELD  # its last place is 1
# Around the MUFU of each rcp.rn, as nvcc 13.0 compiles it.
RANGE_TEST = 7  # its predicate takes as long as three more to reach the branch
SLOW_PATH = 5
NEWTON_STEP = 3


def activate(each: Elementwise, activation: Activation, x: Vector) -> Vector:
    return {Activation.GELU: _gelu, Activation.GELU_TANH: _gelu_tanh, Activation.SILU: _silu}[activation](each, x)


def _gelu(each: Elementwise, x: Vector) -> Vector:
    erf = _erf(each, each(Op.MUL, x, 0.5**0.5))
    return each(Op.MUL, each(Op.MUL, x, 0.5), each(Op.ADD, erf, 1.0))


def _erf(each: Elementwise, t: Vector) -> Vector:
    """The GPU takes |t| and -|t| for nothing. Here -|t| serves for both, with the odd powers' coefficients negated."""
    below = each(Op.LOGIC, t, SIGN, kind=Type.U32, mode=A | B)
    large = each(Op.COMPARE, below, ERF_THRESHOLD | SIGN, mode=Relation.LESS | Relation.EQUAL)

    def either(if_large: Vector | int, if_small: Vector | int) -> Vector:
        return each(Op.SELECT, if_large, if_small, large, kind=Type.U32)

    argument = either(below, each(Op.MUL, t, t))
    (high, low), *others = zip((bits ^ (SIGN * (n % 2)) for n, bits in enumerate(ERF_LARGE)), ERF_SMALL, strict=True)
    polynomial = either(high, low)
    for high, low in others:
        polynomial = each(Op.FMA, polynomial, argument, either(high, low))
    factor = either(below, t)
    result = each(Op.FMA, polynomial, factor, factor)
    magnitude = each(Op.SUB, 1.0, each(Op.FUNCTION, result, **EXP2))
    each.overwrite(result, large, Op.LOGIC, magnitude, t, SIGN, kind=Type.U32, mode=(A & ~C) | (B & C))
    return result


def _gelu_tanh(each: Elementwise, x: Vector) -> Vector:
    linear = np.float32((2 / np.pi) ** 0.5)
    slope = each(Op.FMA, each(Op.MUL, float(linear * np.float32(0.044715)), x), x, float(linear))
    tanh = each(Op.FUNCTION, each(Op.MUL, x, slope), index=Function.TANH, flags=Flag.APPROXIMATE)
    return each(Op.MUL, 0.5, each(Op.FMA, x, tanh, x))


def _silu(each: Elementwise, x: Vector) -> Vector:
    """x / (1 + exp(-x)). The whole part of -x log2(e) is made in the low bits of a sum, and becomes an exponent."""
    share = each(Op.FMA, x, LOG2_E_BY_BINADES | SIGN, 0.5, flags=Flag.SATURATE)
    whole = each(Op.FMA, share, EXP_BINADES, ROUNDER + 1, mode=Rounding.DOWN)
    fraction = each(Op.SUB, ROUNDER + 1 + EXP_BINADES / 2, whole)
    for part in LOG2_E:
        fraction = each(Op.FMA, x, part | SIGN, fraction)
    power = each(Op.SHL, whole, F32_FIELD, kind=Type.U32)
    denominators = each(Op.FMA, each(Op.FUNCTION, fraction, **EXP2), power, 1.0)
    return each(Op.MUL, x, [result for denominator in denominators for result in _reciprocal(each, [denominator])])


def _reciprocal(each: Elementwise, value: Vector) -> Vector:
    """Each has a branch to a slow path, so ptxas leaves them one after another."""
    builder = each.builder
    builder.extend(index_arithmetic(RANGE_TEST, "rcp.rn's range", chain_every=1))
    with builder.unless(1):
        builder.extend(index_arithmetic(SLOW_PATH, "the call of its slow path"))
    result = Elementwise(builder, 1)(Op.FUNCTION, value, index=Function.RCP)
    first, *others = index_arithmetic(NEWTON_STEP, "Newton's step", chain_every=1)
    builder.emit(replace(first, src=tuple(result)), *others)
    with builder.unless(1):  # the lanes reconverge
        pass
    return result
