"""Float arithmetic and functions. arithmetic.py hands over the instructions that also have integer forms."""

from warpsim.hardware.tensor_cores import BLACKWELL
from warpsim.isa.formats import BF16, F16, F32, F64
from warpsim.program.flags import Flag
from warpsim.program.instructions import Register
from warpsim.program.modes import MAGNITUDE, NEGATED, A, B, C, Function, Relation, Rounding
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.capabilities import require_capability
from warpsim.ptx.lowering.emitter import Emitter, lowers
from warpsim.ptx.lowering.words import HALVES, KINDS, SINGLE, Kind, Words, require_operands
from warpsim.ptx.syntax import Operand

_ALSO_APPROXIMATED = {Function.RCP: ("f64",), Function.RSQRT: ("f64",), Function.EX2: HALVES, Function.TANH: HALVES}
_LEAST_DIVISOR, _GREATEST_DIVISOR = 2.0**-126, 2.0**126
"""Outside these, a number or its reciprocal is subnormal."""
_SCALE_UP, _SCALE_DOWN = 2.0**24, 0.25


def flush(words: Words, kind: Kind) -> Flag:
    """.ftz, of the types that have it."""
    return words.flags("ftz") if kind.element in (F32, F16) else Flag.NONE


def arithmetic(e: Emitter, words: Words, op: Op, kind: Kind, d: Operand, *operands: Operand) -> None:
    """add, sub, mul and fma."""
    is_half, is_fma = kind.element.bits == 16, op == Op.FMA
    rounding = words.rounding(required=is_fma, only_nearest=is_half)
    flags = kind.flags | flush(words, kind)
    if kind == SINGLE or kind.element == F16:
        flags |= words.flags("sat")
    if is_half and is_fma:
        flags |= words.flags("relu", "oob")
    if rounding is None:
        flags |= Flag.MAY_FUSE
    if kind == KINDS["f32x2"]:
        require_capability(f"{words.name}.f32x2", BLACKWELL, e.gpu)
    sources = [e.value(operand, kind) for operand in operands]
    if kind == SINGLE and op != Op.MUL and (narrow := words.take("f16", "bf16")):
        require_capability(f"{words.name}.f32.{narrow}", BLACKWELL, e.gpu)
        widened = (e.compute(Op.CVT, x, kind=kind, source_type=KINDS[narrow].element.type) for x in sources[:-1])
        sources = [*widened, sources[-1]]
    if op == Op.MUL and not is_half and (flags & ~Flag.FLUSH) == Flag.MAY_FUSE:
        _fusable_product(e, kind, d, sources[0], sources[1], flags & Flag.FLUSH)
    else:
        e.emit(op, [e.target(d)], sources, kind, flags=flags, mode=rounding or Rounding.NEAREST)


def _fusable_product(e: Emitter, kind: Kind, d: Operand, a: Register, b: Register, flags: Flag) -> None:
    """To ptxas, a product by 1 or -1 is a copy or a negation, so it doesn't compete with others to be fused."""
    one, minus_one = kind.encode(1.0), kind.encode(-1.0)
    if e.literals.get(a) in (one, minus_one):
        a, b = b, a
    factor = e.literals.get(b)
    if factor == one and not flags:
        e.move(d, a, kind)
    elif factor == minus_one:
        e.emit(Op.LOGIC, [e.target(d)], [a, e.literal(kind.sign_bits)], kind, mode=NEGATED, flags=flags)
    else:
        e.emit(Op.MUL, [e.target(d)], [a, b], kind, flags=flags if factor == one else flags | Flag.MAY_FUSE)


def divide(e: Emitter, words: Words, kind: Kind, d: Operand, a: Operand, b: Operand) -> None:
    sources, flags = [e.value(a, kind), e.value(b, kind)], flush(words, kind)
    if kind == SINGLE and (method := words.take("approx", "full")):
        _approximate_quotient(e, d, sources[0], sources[1], flags, full_range=method == "full")
    else:
        e.emit(Op.DIV, [e.target(d)], sources, kind, flags=flags, mode=words.rounding(required=True))


def _approximate_quotient(e: Emitter, d: Operand, a: Register, b: Register, flags: Flag, full_range: bool) -> None:
    """a times the reciprocal of b. That product may be fused with a sum, like any other."""
    if (scale := _divisor_scale(e, b, Flag.FLUSH not in flags, full_range)) is not None:
        one = e.literals.get(a) == SINGLE.encode(1.0)
        a = scale if one else e.compute(Op.MUL, a, scale, kind=SINGLE, flags=flags)
        b = e.compute(Op.MUL, b, scale, kind=SINGLE, flags=flags)
    if e.literals.get(b) != SINGLE.encode(1.0):
        b = e.compute(Op.FUNCTION, b, kind=SINGLE, index=Function.RCP, flags=Flag.APPROXIMATE | Flag.FLUSH)
    _fusable_product(e, SINGLE, d, a, b, flags)


def _divisor_scale(e: Emitter, b: Register, scales_up: bool, scales_down: bool) -> Register | None:
    """The power of two that keeps b and its reciprocal normal, unless none can be needed."""
    least = SINGLE.encode(_LEAST_DIVISOR)
    greatest = SINGLE.encode(_GREATEST_DIVISOR)
    if not (scales_up or scales_down) or least <= (e.literals.get(b, 0) & ~SINGLE.sign_bits) <= greatest:
        return None
    size = e.logic(MAGNITUDE, b, e.literal(SINGLE.sign_bits), kind=SINGLE.untyped)
    scale = e.literal(SINGLE.encode(1.0))
    steps = [(Relation.LESS, least, _SCALE_UP)] * scales_up + [(Relation.GREATER, greatest, _SCALE_DOWN)] * scales_down
    for relation, bound, factor in steps:
        outside = e.compare(size, relation, e.literal(bound), SINGLE)
        scale = e.compute(Op.SELECT, e.literal(SINGLE.encode(factor)), scale, outside, kind=SINGLE)
    return scale


@lowers(*(function.name.lower() for function in Function))
def function(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    index = Function[words.name.upper()]
    if index in (Function.RCP, Function.SQRT) and (rounding := words.rounding()) is not None:
        kind = words.kind("f32", "f64")
        flags = flush(words, kind)
        if index == Function.RCP:
            words.skip("ftz")  # ptxas takes it for f64, and ignores it
        e.emit(Op.FUNCTION, [e.target(d)], [e.value(a, kind)], kind, index=index, flags=flags, mode=rounding)
        return
    words.need("approx")
    kind = words.kind("f32", *_ALSO_APPROXIMATED.get(index, ()))
    if (index, kind.element) in ((Function.RCP, F64), (Function.EX2, BF16)):
        words.need("ftz")
        flags = Flag.FLUSH
    else:
        flags = Flag.NONE if index == Function.TANH or kind.element == F16 else words.flags("ftz")
    if index == Function.RCP and not flags:
        _approximate_quotient(e, d, e.literal(kind.encode(1.0)), e.value(a, kind), flags, full_range=True)
    else:
        flags |= kind.flags | Flag.APPROXIMATE
        e.emit(Op.FUNCTION, [e.target(d)], [e.value(a, kind)], kind, index=index, flags=flags)


def extreme(e: Emitter, words: Words, op: Op, kind: Kind, d: Operand, *operands: Operand) -> None:
    """min and max."""
    sources = [e.value(operand, kind) for operand in operands]
    flags = kind.flags | flush(words, kind)
    if kind.element != F64:
        flags |= words.flags("NaN")
    if len(sources) == 3:
        require_operands(kind == SINGLE)
        require_capability(f"{words.name} of three", BLACKWELL, e.gpu)
        if words.take("abs"):
            sources = [e.logic(MAGNITUDE, x, e.literal(kind.sign_bits), kind=kind.untyped) for x in sources]
        sources = [e.compute(op, *sources[:2], kind=kind, flags=flags), sources[2]]
    elif kind.element != F64 and words.take("xorsign"):
        words.need("abs")
        flags |= Flag.XOR_SIGN
    e.emit(op, [e.target(d)], sources, kind, flags=flags)


def change_sign(e: Emitter, words: Words, kind: Kind, d: Operand, a: Operand) -> None:
    """neg and abs."""
    sources = [e.value(a, kind), e.literal(kind.sign_bits)]
    table = NEGATED if words.name == "neg" else MAGNITUDE
    e.emit(Op.LOGIC, [e.target(d)], sources, kind, mode=table, flags=kind.flags | flush(words, kind))


@lowers("copysign")
def copy_sign(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand) -> None:
    kind = words.kind("f32", "f64")
    sources = [e.value(a, kind), e.value(b, kind), e.literal(kind.sign_bits)]
    e.emit(Op.LOGIC, [e.target(d)], sources, kind.untyped, mode=(A & C) | (B & ~C))
