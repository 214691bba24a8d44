"""Integer arithmetic. An instruction that also has float forms leaves those to floats.py."""

import warpsim.ptx.lowering.floats as floats
from warpsim.program.instructions import Register
from warpsim.program.modes import A, B, Relation
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.emitter import ALWAYS, Emitter, lowers
from warpsim.ptx.lowering.words import (
    FLOATS,
    INTEGERS,
    KINDS,
    PREDICATE,
    SIGNED_WORD,
    WIDE_INTEGERS,
    WORD,
    Kind,
    Words,
    require_operands,
)
from warpsim.ptx.syntax import Operand

_PAIRS = ("s16x2", "u16x2")


@lowers("add", "sub", "addc", "subc")
def add(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand) -> None:
    op = Op[words.name[:3].upper()]
    kind = words.kind(*WIDE_INTEGERS) if _carries(words) else words.kind(*INTEGERS, *_PAIRS, *FLOATS, "f32x2")
    if kind.is_float:
        floats.arithmetic(e, words, op, kind, d, a, b)
    else:
        _add_integers(e, words, op, kind, d, e.value(a, kind), e.value(b, kind))


def _carries(words: Words) -> bool:
    return words.name.endswith("c") or "cc" in words.left


def _add_integers(e: Emitter, words: Words, op: Op, kind: Kind, d: Operand, a: Register, b: Register) -> None:
    """The carry of a subtraction means "no borrow", as on the GPU. nvcc's 128-bit division reads it with addc."""
    carry_in, carry_out = words.name.endswith("c"), words.take("cc")
    if not carry_in and not carry_out:
        e.emit(op, [e.target(d)], [a, b], kind, flags=kind.flags | (words.flags("sat") if kind == SIGNED_WORD else 0))
        return
    unsigned = kind.untyped
    wraps = Relation.LESS if op == Op.ADD else Relation.GREATER
    partial = e.compute(op, a, b, kind=kind)
    total = partial
    if carry_in:
        total = e.compute(op, partial, e.carry if op == Op.ADD else e.logic(~A, e.carry), kind=kind)
    if carry_out:
        carries = e.compare(partial, wraps, a, unsigned), e.compare(total, wraps, partial, unsigned)
        e.emit(Op.LOGIC, [e.carry], carries, PREDICATE, mode=A | B if op == Op.ADD else ALWAYS ^ (A | B))
    e.move(d, total, kind)


@lowers("mul", "mad", "madc", "fma")
def multiply(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand | None = None) -> None:
    require_operands((c is None) == (words.name == "mul"))
    op, addend = (Op.MUL, []) if c is None else (Op.FMA, [c])
    kind = words.kind(*WIDE_INTEGERS) if _carries(words) else words.kind(*INTEGERS, *FLOATS, "f32x2")
    if kind.is_float:
        floats.arithmetic(e, words, op, kind, d, a, b, *addend)
        return
    part = words.need("lo", "hi", *(["wide"] if kind.bits < 64 else []))
    factors = [e.value(a, kind), e.value(b, kind)]
    result = KINDS[f"{kind.element.name[0]}{2 * kind.bits}"] if part == "wide" else kind
    if c is not None and (part == "hi" or _carries(words)):
        product = e.compute(Op.MUL_HIGH if part == "hi" else Op.MUL, *factors, kind=kind)
        _add_integers(e, words, Op.ADD, kind, d, product, e.value(c, kind))
    else:
        sources = factors + [e.value(operand, result) for operand in addend]
        e.emit(Op.MUL_HIGH if part == "hi" else op, [e.target(d)], sources, result, source_type=kind.element.type)


@lowers("mul24", "mad24")
def multiply_24(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand | None = None) -> None:
    require_operands((c is None) == (words.name == "mul24"))
    kind = words.kind("s32", "u32")
    addend = e.literal(0) if c is None else e.value(c)
    if words.need("lo", "hi") == "lo":
        factors = [e.compute(Op.BFE, e.value(x), e.literal(0), e.literal(24), kind=kind) for x in (a, b)]
        e.emit(Op.FMA, [e.target(d)], [*factors, addend], kind)
    else:  # bits 16 to 47 of the product are the high word once both factors are a byte higher
        factors = [e.compute(Op.SHL, e.value(x), e.literal(8), kind=WORD) for x in (a, b)]
        _add_integers(e, words, Op.ADD, kind, d, e.compute(Op.MUL_HIGH, *factors, kind=kind), addend)


@lowers("sad")
def sum_of_differences(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    kind = words.kind(*INTEGERS)
    e.emit(Op.SAD, [e.target(d)], [e.value(operand, kind) for operand in (a, b, c)], kind)


@lowers("div", "rem")
def divide(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand) -> None:
    kind = words.kind(*INTEGERS, *(["f32", "f64"] if words.name == "div" else []))
    if kind.is_float:
        floats.divide(e, words, kind, d, a, b)
    else:
        e.emit(Op[words.name.upper()], [e.target(d)], [e.value(a, kind), e.value(b, kind)], kind)


@lowers("min", "max")
def extreme(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand | None = None) -> None:
    op, kind = Op[words.name.upper()], words.kind(*INTEGERS, *_PAIRS, *FLOATS)
    if kind.is_float:
        floats.extreme(e, words, op, kind, d, a, b, *[] if c is None else [c])
        return
    require_operands(c is None)
    sources = [e.value(a, kind), e.value(b, kind)]
    if kind.is_signed and kind.bits == 32 and words.take("relu"):
        op, sources = Op.MAX, [e.compute(op, *sources, kind=kind, flags=kind.flags), e.literal(0)]
    e.emit(op, [e.target(d)], sources, kind, flags=kind.flags)


@lowers("neg", "abs")
def change_sign(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    kind = words.kind("s16", "s32", "s64", *FLOATS)
    if kind.is_float:
        floats.change_sign(e, words, kind, d, a)
    elif words.name == "neg":
        e.emit(Op.SUB, [e.target(d)], [e.literal(0), e.value(a, kind)], kind)
    else:
        value = e.value(a, kind)
        e.emit(Op.MAX, [e.target(d)], [value, e.compute(Op.SUB, e.literal(0), value, kind=kind)], kind)
