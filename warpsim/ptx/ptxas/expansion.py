"""What takes several machine instructions. The sequences have the length, pipes and dependences of ptxas 13's."""

from collections.abc import Callable
from dataclasses import replace

from warpsim.isa.formats import Type
from warpsim.isa.scalar import BITS
from warpsim.program.instructions import Instruction, Register
from warpsim.program.modes import Function
from warpsim.program.opcodes import Flag, Group, Op
from warpsim.ptx.flow import Block
from warpsim.ptx.ptxas.folding import is_integer

_STEPS = {
    "x": (Op.FUNCTION, Type.F32),
    "f": (Op.FMA, Type.F32),
    "d": (Op.FMA, Type.F64),
    "t": (Op.COMPARE, Type.F32),
    "m": (Op.FMA, Type.U32),
    "i": (Op.LOGIC, Type.U32),
}
"""A sequence is words. Each is one of these letters, and then what it reads: a source, or ^ for the step before."""
_RECIPROCAL = "xb x^ i^ x^ ib m^ m^ m^"
_DIVISION = f"{_RECIPROCAL} m^a i^ m^ i^ i^ i^ i^ i^ ib"
_FLOAT_DIVISION = "xb f^ f^ xab f^a f^ f^ i^ i^"
_DOUBLE_DIVISION = "xb d^ d^ d^ d^ d^ d^a d^ d^ t^ t^ i^"
_ROOT = "xa ia i^ f^ f^ f^ f^ i^"


def expand(blocks: list[Block], literals: dict[Register, int], new_register: Callable[[], Register]) -> None:
    for block in blocks:
        code = []
        for i in block.code:
            if sequence := _sequence(i, literals) if i.group == Group.ARITHMETIC else "":
                code += _spelt_out(i, sequence.split(), new_register)
            elif i.group == Group.ARITHMETIC and _is_two_words(i):
                low = replace(i, dst=(new_register(),), type=Type.U32, source_type=Type.U32, guard=None)
                code += [low, replace(low, dst=i.dst, src=(*i.src, *low.dst), guard=i.guard, type=i.type)]
            elif i.op == Op.CP_ASYNC and i.src and i.src[0] not in literals:
                code += _spelt_out(replace(i, dst=(reads := new_register(),), guard=None), ["ia"], new_register)
                i.src = (reads,)
                code.append(i)
            else:
                code.append(i)
        block.code = code


def _is_two_words(i: Instruction) -> bool:
    widening = BITS[i.source_type] < 64 and i.op in (Op.MUL, Op.FMA, Op.CVT)
    return BITS[i.type] == 64 and (is_integer(i) or i.op == Op.SELECT) and not widening and i.op != Op.MOV


def _sequence(i: Instruction, literals: dict[Register, int]) -> str:
    by_constant = i.src[-1] in literals
    if is_integer(i):
        if i.op in (Op.DIV, Op.REM):
            checks = " iab i^ i^" * (i.type in (Type.S64, Type.U64)) + " ia i^ i^ i^" * (i.type in (Type.S32, Type.S64))
            return "ma i^ m^" if by_constant else _DIVISION + checks
        if i.op in (Op.MUL, Op.FMA, Op.MUL_HIGH) and BITS[i.source_type] == 64:
            return "mab m^c m^ i^" if i.op != Op.MUL_HIGH else "mab m^ m^ m^ i^ i^ m^"
        return "ia i^" if i.op == Op.BFE else ""
    approximate, scaled = Flag.APPROXIMATE in i.flags, Flag.FLUSH not in i.flags and i.type == Type.F32
    if i.op == Op.DIV and approximate:
        return "tb tb f^ x^ fa f^ f^" if scaled else "xb f^a"
    if i.op == Op.FUNCTION and approximate:
        if i.index in (Function.SIN, Function.COS):
            return "fa x^"
        return "ta f^ x^ f^" if scaled and i.index != Function.TANH else ""
    if i.op in (Op.DIV, Op.FUNCTION):
        return _DOUBLE_DIVISION if i.type == Type.F64 else _FLOAT_DIVISION if i.op == Op.DIV else _ROOT
    return ""


def _spelt_out(i: Instruction, words: list[str], new_register: Callable[[], Register]) -> list[Instruction]:
    """The last step also reads every result that no other step has."""
    named = dict(zip("abc", (*i.src, i.src[-1], i.src[-1]), strict=False))
    code, unread = [], list[Register]()
    for number, word in enumerate(words):
        (op, kind), last = _STEPS[word[0]], number == len(words) - 1
        sources = [named[operand] for operand in word[1:]]
        unread = [register for register in unread if register not in sources]
        dst, guard = (i.dst, i.guard) if last else ((new_register(),), None)
        src = tuple(sources + unread * last)
        code.append(Instruction(op, dst, src, kind, kind, guard=guard, count=number, origin=i.origin))
        named["^"] = dst[0]
        unread.append(dst[0])
    return code
