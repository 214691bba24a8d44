"""Comparisons, and choices between two values."""

from warpsim.program.instructions import Register
from warpsim.program.modes import MAGNITUDE, A, B, Relation
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.emitter import Emitter, elements, lowers
from warpsim.ptx.lowering.floats import flush
from warpsim.ptx.lowering.words import FLOATS, HALVES, INTEGERS, PREDICATE, TRUTH_TABLES, UNTYPED, WORD, Kind, Words
from warpsim.ptx.syntax import Operand

LESS, EQUAL, GREATER, UNORDERED = Relation
_EQUALITIES = {"eq": EQUAL, "ne": LESS | GREATER}
ORDERED_RELATIONS = _EQUALITIES | {"lt": LESS, "le": LESS | EQUAL, "gt": GREATER, "ge": GREATER | EQUAL}
_OF_UNSIGNED = ORDERED_RELATIONS | {"lo": LESS, "ls": LESS | EQUAL, "hi": GREATER, "hs": GREATER | EQUAL}
_OF_FLOATS = ORDERED_RELATIONS | {f"{name}u": relation | UNORDERED for name, relation in ORDERED_RELATIONS.items()}
_OF_FLOATS |= {"num": LESS | EQUAL | GREATER, "nan": UNORDERED}
_CLASSES = {"finite": LESS, "infinite": EQUAL, "number": LESS | EQUAL, "notanumber": UNORDERED}
"""How a magnitude of each class stands to infinity."""
_ONES = {"f16": 0x3C00, "bf16": 0x3F80, "f32": 0x3F800000}


def _relation(words: Words, kind: Kind) -> Relation:
    return words.choose(_OF_FLOATS if kind.is_float else ORDERED_RELATIONS if kind.is_signed else _OF_UNSIGNED)


@lowers("testp")
def classify(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    """Zero counts as normal."""
    kind = words.kind("f32", "f64")
    wanted = words.need(*_CLASSES, "normal", "subnormal")
    size = e.logic(MAGNITUDE, e.value(a, kind), e.literal(kind.sign_bits), kind=kind.untyped)
    infinity = e.literal(kind.encode(float("inf")))
    least_normal = e.literal(1 << kind.element.fraction_bits)
    if wanted in _CLASSES:
        e.emit(Op.COMPARE, [e.target(d)], [size, infinity], kind, mode=_CLASSES[wanted])
        return
    result = e.logic(A & B, e.compare(size, GREATER, e.literal(0), kind), e.compare(size, LESS, least_normal, kind))
    e.move(
        d, e.logic(~A & B, result, e.compare(size, LESS, infinity, kind)) if wanted == "normal" else result, PREDICATE
    )


def _comparisons(
    e: Emitter, words: Words, kind: Kind, a: Operand, b: Operand, c: Operand | None, count: int
) -> list[Register]:
    """The result and its opposite, or of packed halves the result for each."""
    relation, flags, results = _relation(words, kind), words.flags("ftz"), []
    table = None if c is None else words.choose(TRUTH_TABLES)
    for second in range(count):
        sources = [e.value(a, kind), e.value(b, kind)]
        if second and kind.parts > 1:
            sources = [e.compute(Op.SHR, source, e.literal(16)) for source in sources]
        elif second:
            relation = ~relation
        result = e.compute(Op.COMPARE, *sources, kind=kind, mode=relation, flags=flags)
        results.append(e.logic(table, result, e.value(c, PREDICATE)) if table and c is not None else result)
    return results


@lowers("setp")
def set_predicate(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand | None = None) -> None:
    kind, targets = words.kind(*INTEGERS, *UNTYPED, *FLOATS), elements(d, 1, 2)
    if c is None and len(targets) == 1:
        sources = [e.value(a, kind), e.value(b, kind)]
        e.emit(Op.COMPARE, [e.target(d)], sources, kind, mode=_relation(words, kind), flags=words.flags("ftz"))
        return
    for target, result in zip(targets, _comparisons(e, words, kind, a, b, c, len(targets)), strict=True):
        e.move(target, result, PREDICATE)


@lowers("set")
def set_value(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand | None = None) -> None:
    result = words.kind("u16", "s16", "u32", "s32", "f32", *HALVES)
    kind = words.kind(*INTEGERS, *UNTYPED, *FLOATS)
    true = e.literal(_ONES.get(result.element.name, (1 << (result.bits // kind.parts)) - 1))
    parts = [e.compute(Op.SELECT, true, e.literal(0), p) for p in _comparisons(e, words, kind, a, b, c, kind.parts)]
    e.move(d, e.compute(Op.BFI, parts[1], parts[0], e.literal(16), e.literal(16)) if parts[1:] else parts[0], WORD)


@lowers("selp")
def select(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    kind = words.kind(*INTEGERS, *UNTYPED, "f32", "f64")
    e.emit(Op.SELECT, [e.target(d)], [e.value(a, kind), e.value(b, kind), e.value(c, PREDICATE)], kind)


@lowers("slct")
def select_by_sign(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    kind = words.kind(*INTEGERS, *UNTYPED, "f32", "f64")
    sign = words.kind("s32", "f32")
    sources, flags = (e.value(c, sign), e.literal(0)), flush(words, sign)
    positive = e.compute(Op.COMPARE, *sources, kind=sign, mode=GREATER | EQUAL, flags=flags)
    e.emit(Op.SELECT, [e.target(d)], [e.value(a, kind), e.value(b, kind), positive], kind)
