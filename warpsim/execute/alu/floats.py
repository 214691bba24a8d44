"""Float arithmetic, for one lane, in every format and rounding mode. No NaN that the host makes gets into a result."""

import numpy as np

from warpsim.execute.alu.rounding import lost_by_fma, operand, rounded, sign_lost_by_fma
from warpsim.isa.bits import F64_INVALID, F64_QUIET_BIT, TOP_BIT
from warpsim.isa.formats import Type
from warpsim.isa.scalar import low_bits
from warpsim.jit import i64, inline, routine
from warpsim.jit.intrinsics import f64_bits, f64_from_bits, fma
from warpsim.program.flags import EQUAL, FLUSH, GREATER, KEEP_NAN, LESS, OUT_OF_BOUNDS, UNORDERED, XOR_SIGN
from warpsim.program.modes import NEGATED, Function, Reduction, Rounding
from warpsim.program.opcodes import Op
from warpsim.program.tensor_map import NAN_FILL


@routine
def float_operation(op: int, kind: int, mode: int, flags: int, function: int, a: int, b: int, c: int) -> int:
    x, y = operand(a, kind, flags), operand(b, kind, flags)
    if op == Op.COMPARE:
        return i64((mode & _relation(x, y)) != 0)
    if flags & OUT_OF_BOUNDS and (low_bits(a, 15) == NAN_FILL or low_bits(b, 15) == NAN_FILL):
        return 0
    if op == Op.LOGIC:
        value = -x if mode == NEGATED else abs(x)
        lost = 0.0
        mode = Rounding.NEAREST.value
    elif op == Op.MIN or op == Op.MAX:
        value, lost = _extreme(x, y, op == Op.MAX, flags), 0.0
    elif op == Op.DIV:
        value, lost = _quotient(x, y, mode)
    elif op == Op.FUNCTION:
        value, lost = _function(function, x, mode)
    elif op == Op.MUL:
        value, lost = _fused(x, y, 0.0 if mode == Rounding.DOWN else -0.0, kind, mode)  # a zero that keeps any sign
    elif op == Op.FMA:
        value, lost = _fused(x, y, operand(c, kind, flags), kind, mode)
    else:
        value, lost = _fused(x, 1.0, y if op == Op.ADD else -y, kind, mode)
    if kind == Type.F64 and np.isnan(value):
        return _first_nan(a, b, b) if op == Op.DIV else _first_nan(b, c, a)
    return rounded(value, lost, kind, mode, flags)


@inline
def _relation(x: float, y: float) -> int:
    if x == y:
        return EQUAL
    return LESS if x < y else GREATER if x > y else UNORDERED


@inline
def _is_f64_nan(bits: int) -> bool:
    return np.isnan(f64_from_bits(bits))


@inline
def _first_nan(a: int, b: int, c: int) -> int:
    """An f64 NaN passes through, made quiet. Narrower ones don't."""
    for bits in (a, b, c):
        if _is_f64_nan(bits):
            return bits | F64_QUIET_BIT
    return F64_INVALID


@inline
def _fused(x: float, y: float, z: float, kind: int, mode: int) -> tuple[float, float]:
    value = fma(x, y, z)
    if value == 0 and mode == Rounding.DOWN:
        value = -fma(-x, y, -z)
    if kind != Type.F64:
        return value, lost_by_fma(x, y, z, value)
    return value, 0.0 if mode == Rounding.NEAREST else sign_lost_by_fma(x, y, z, value)


@inline
def _quotient(x: float, y: float, mode: int) -> tuple[float, float]:
    """To nearest, no quotient or root is harmed by being rounded twice."""
    value = x / y
    if mode == Rounding.NEAREST or y == 0 or np.isinf(x):
        return value, 0.0
    return value, -value if np.isinf(value) else sign_lost_by_fma(-value, y, x, 0.0) * np.sign(y)


@routine
def _function(function: int, x: float, mode: int) -> tuple[float, float]:
    """Past RCP and SQRT, these are only for the constants that ptxas works out in f64."""
    if function == Function.RCP:
        return _quotient(1.0, x, mode)
    if function == Function.SQRT:
        root = np.sqrt(x)
        return root, 0.0 if mode == Rounding.NEAREST else sign_lost_by_fma(-root, root, x, 0.0)
    if function == Function.RSQRT:
        return 1 / np.sqrt(x), 0.0
    if function == Function.EX2 or function == Function.LG2:
        return np.exp2(x) if function == Function.EX2 else np.log2(x), 0.0
    return np.sin(x) if function == Function.SIN else np.cos(x), 0.0


@inline
def _extreme(x: float, y: float, largest: bool, flags: int) -> float:
    """-0 is less than +0."""
    sign = 0
    if flags & XOR_SIGN:
        x, y, sign = abs(x), abs(y), (f64_bits(x) ^ f64_bits(y)) & TOP_BIT
    if np.isnan(x) or np.isnan(y):
        chosen = x if np.isnan(x) == ((flags & KEEP_NAN) != 0) else y
    else:
        chosen = x if (x > y or (x == y and f64_bits(y) < 0)) == largest else y
    return f64_from_bits(f64_bits(chosen) | sign)


@inline
def reduce_floats(mode: int, kind: int, in_l2: bool, old: int, b: int) -> int:
    """One step of an atomic. L2 flushes f32 subnormals, and passes an f64 NaN on as it is."""
    if in_l2 and kind == Type.F64 and (_is_f64_nan(old) or _is_f64_nan(b)):
        return b if _is_f64_nan(b) else old
    op = Op.ADD.value if mode == Reduction.ADD else Op.MIN.value if mode == Reduction.MIN else Op.MAX.value
    return float_operation(op, kind, i64(0), FLUSH if in_l2 and kind == Type.F32 else 0, i64(0), b, old, old)
