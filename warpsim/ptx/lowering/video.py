"""The SIMD video instructions, which work on each byte or half of a word. Operands can't have selectors or masks."""

import functools

from warpsim.isa.formats import U8
from warpsim.program.flags import Flag
from warpsim.program.instructions import Register
from warpsim.program.modes import Relation
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.comparisons import ORDERED_RELATIONS
from warpsim.ptx.lowering.conversions import clamped
from warpsim.ptx.lowering.emitter import Emitter, lowers
from warpsim.ptx.lowering.words import SIGNED_WORD, WORD, Kind, Words
from warpsim.ptx.syntax import Operand

_OPERATIONS = {"vadd": Op.ADD, "vsub": Op.SUB, "vmin": Op.MIN, "vmax": Op.MAX}


@lowers(*(f"{name}{count}" for name in (*_OPERATIONS, "vabsdiff", "vavrg", "vset") for count in (2, 4)))
def video(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    name, bits = words.name[:-1], 32 // int(words.name[-1])
    relation = words.choose(ORDERED_RELATIONS) if name == "vset" else None
    result = WORD if name == "vset" else words.kind("s32", "u32")
    kinds = [words.kind("s32", "u32"), words.kind("s32", "u32")]
    ending = words.take("add", *(["sat"] if name != "vset" else []))
    sources = [e.value(a), e.value(b)]
    if words.name == "vabsdiff4" and kinds == [WORD, WORD] and ending != "sat":  # the one that is in the hardware
        if ending:
            e.emit(Op.SAD4, [e.target(d)], [*sources, e.value(c)])
        else:
            e.emit(Op.SAD, [e.target(d)], [*sources, e.literal(0)], Kind(U8, 4), flags=Flag.PACKED)
        return
    total, field = e.value(c), functools.partial(e.compute, Op.BFE)
    for start in range(0, 32, bits):
        place = e.literal(start), e.literal(bits)
        x, y = (field(source, *place, kind=kind) for source, kind in zip(sources, kinds, strict=True))
        part = e.compare(x, relation, y, SIGNED_WORD) if relation else _combined(e, name, x, y)
        if ending == "sat":
            part = clamped(e, part, bits, result.is_signed)
        total = e.compute(Op.ADD, total, part) if ending == "add" else e.compute(Op.BFI, part, total, *place)
    e.move(d, total, WORD)


def _combined(e: Emitter, name: str, x: Register, y: Register) -> Register:
    if name in _OPERATIONS:
        return e.compute(_OPERATIONS[name], x, y, kind=SIGNED_WORD)
    if name == "vabsdiff":
        return e.compute(Op.SAD, x, y, e.literal(0), kind=SIGNED_WORD)
    total = e.compute(Op.ADD, x, y)  # an average rounds away from zero
    upward = e.compare(total, Relation.GREATER, e.literal(0), SIGNED_WORD)
    return e.compute(Op.SHR, e.compute(Op.ADD, total, upward), e.literal(1), kind=SIGNED_WORD)
