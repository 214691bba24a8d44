"""Moves, logic, shifts and bit fields."""

from warpsim.program.instructions import Register
from warpsim.program.modes import A, B, Relation
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.emitter import ALWAYS, Emitter, elements, lowers
from warpsim.ptx.lowering.words import (
    INTEGERS,
    KINDS,
    LONG,
    PREDICATE,
    SIGNED_WORD,
    TRUTH_TABLES,
    UNTYPED,
    WIDE_INTEGERS,
    WORD,
    Kind,
    Words,
)
from warpsim.ptx.syntax import Operand, Vector

_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}
"""The selectors that each of prmt's modes has for the low two bits of c."""


@lowers("mov")
def move(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    kind = words.kind()
    if isinstance(a, Vector):
        e.move(d, _pack(e, a, kind), kind)
    elif isinstance(d, Vector):
        _unpack(e, d, a, kind)
    else:
        e.move(d, e.value(a, kind), kind)


def _pack(e: Emitter, a: Vector, kind: Kind) -> Register:
    parts, untyped = elements(a, 1, 2, 4), kind.untyped
    bits = kind.bits // len(parts)
    packed, *rest = (e.value(part, KINDS.get(f"b{bits}", WORD)) for part in parts)
    for place, field in enumerate(rest, start=1):
        packed = e.compute(Op.BFI, field, packed, e.literal(place * bits), e.literal(bits), kind=untyped)
    return packed


def _unpack(e: Emitter, d: Vector, a: Operand, kind: Kind) -> None:
    parts = elements(d, 1, 2, 4)
    packed = e.value(a, kind)
    untyped = kind.untyped
    bits = kind.bits // len(parts)
    for place, part in enumerate(parts):
        e.emit(Op.BFE, [e.target(part)], [packed, e.literal(place * bits), e.literal(bits)], untyped)


@lowers(*TRUTH_TABLES)
def logic(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand) -> None:
    kind = words.kind("pred", *UNTYPED)
    e.emit(Op.LOGIC, [e.target(d)], [e.value(a, kind), e.value(b, kind)], kind, mode=TRUTH_TABLES[words.name])


@lowers("not", "cnot")
def invert(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    kind = words.kind("pred", *UNTYPED)
    if words.name == "not":
        e.emit(Op.LOGIC, [e.target(d)], [e.value(a, kind)], kind, mode=ALWAYS ^ A)
    else:
        e.emit(Op.COMPARE, [e.target(d)], [e.value(a, kind), e.literal(0)], kind, mode=Relation.EQUAL)


@lowers("lop3")
def logic_of_three(
    e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand, table: Operand, q: Operand | None = None
) -> None:
    """With `q`, a second result says whether the first is not 0, and or or `q`."""
    kind = words.kind("b32")
    sources = [e.value(x) for x in (a, b, c)]
    mode = e.number(table, range(ALWAYS + 1))
    if q is None:
        e.emit(Op.LOGIC, [e.target(d)], sources, kind, mode=mode)
        return
    word, predicate = elements(d, 2)
    result = e.logic(mode, *sources, kind=kind)
    is_set = e.compare(result, Relation.GREATER, e.literal(0))
    e.move(word, result, kind)
    e.move(predicate, e.logic(TRUTH_TABLES[words.need("and", "or")], is_set, e.value(q, PREDICATE)), PREDICATE)


@lowers("shl", "shr")
def shift(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand) -> None:
    kind = words.kind(*UNTYPED, *INTEGERS)
    e.emit(Op[words.name.upper()], [e.target(d)], [e.value(a, kind), e.value(b)], kind)


@lowers("shf")
def funnel_shift(e: Emitter, words: Words, d: Operand, low: Operand, high: Operand, amount: Operand) -> None:
    words.need("b32")
    both = e.compute(Op.BFI, e.value(high), e.value(low), e.literal(32), e.literal(32), kind=LONG)
    places = _within_word(e, words.need("wrap", "clamp"), amount)
    start = e.compute(Op.SUB, e.literal(32), places) if words.need("l", "r") == "l" else places
    e.emit(Op.BFE, [e.target(d)], [both, start, e.literal(32)], LONG)


def _within_word(e: Emitter, mode: str, count: Operand) -> Register:
    if mode == "wrap":
        return e.logic(A & B, e.value(count), e.literal(31), kind=WORD)
    return e.compute(Op.MIN, e.value(count), e.literal(32))


@lowers("bmsk")
def mask(e: Emitter, words: Words, d: Operand, start: Operand, length: Operand) -> None:
    mode = words.need("wrap", "clamp")
    field = [_within_word(e, mode, count) for count in (start, length)]
    e.emit(Op.BFI, [e.target(d)], [e.literal(0xFFFFFFFF), e.literal(0), *field], words.kind("b32"))


@lowers("szext")
def extend(e: Emitter, words: Words, d: Operand, a: Operand, length: Operand) -> None:
    kind = words.kind("s32", "u32")
    bits = _within_word(e, words.need("wrap", "clamp"), length)
    e.emit(Op.BFE, [e.target(d)], [e.value(a, kind), e.literal(0), bits], kind)


@lowers("bfe")
def extract(e: Emitter, words: Words, d: Operand, a: Operand, start: Operand, length: Operand) -> None:
    kind = words.kind(*WIDE_INTEGERS)
    e.emit(Op.BFE, [e.target(d)], [e.value(a, kind), e.value(start), e.value(length)], kind)


@lowers("bfi")
def insert(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, start: Operand, length: Operand) -> None:
    kind = words.kind("b32", "b64")
    e.emit(Op.BFI, [e.target(d)], [e.value(a, kind), e.value(b, kind), e.value(start), e.value(length)], kind)


@lowers("prmt")
def permute(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    selectors = e.value(c)
    if mode := words.take(*_PERMUTATIONS):
        choices = e.literal(sum(choice << (16 * place) for place, choice in enumerate(_PERMUTATIONS[mode])))
        start = e.compute(Op.SHL, e.logic(A & B, selectors, e.literal(3), kind=WORD), e.literal(4))
        selectors = e.compute(Op.BFE, choices, start, e.literal(16), kind=LONG)
    e.emit(Op.PRMT, [e.target(d)], [e.value(a), e.value(b), selectors], words.kind("b32"))


@lowers("fns")
def find_set_bit(e: Emitter, words: Words, d: Operand, bits: Operand, base: Operand, offset: Operand) -> None:
    e.emit(Op.FNS, [e.target(d)], map(e.value, (bits, base, offset)), words.kind("b32"))


@lowers("popc", "brev")
def count_or_reverse(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    kind = words.kind("b32", "b64")
    e.emit(Op[words.name.upper()], [e.target(d)], [e.value(a, kind)], kind)


@lowers("clz", "bfind")
def find_bit(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    kind = words.kind("b32", "b64", *WIDE_INTEGERS)
    place = e.compute(Op.BFIND, e.value(a, kind), kind=kind)
    result = e.compute(Op.SUB, e.literal(kind.bits - 1), place) if words.name == "clz" else place
    if words.take("shiftamt"):
        none = e.compare(place, Relation.LESS, e.literal(0), SIGNED_WORD)
        result = e.compute(Op.SELECT, place, e.compute(Op.SUB, e.literal(kind.bits - 1), place), none)
    e.move(d, result, WORD)
