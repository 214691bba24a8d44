"""What takes several machine instructions. The sequences have the length, pipes and dependences of ptxas 13's."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from warpsim.codegen.values import NewRegister, is_integer
from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import is_emulated_m8n8k4
from warpsim.isa.formats import Type
from warpsim.isa.scalar import BITS
from warpsim.program.flags import Flag
from warpsim.program.flow import Block
from warpsim.program.instructions import Instruction, Register
from warpsim.program.integers import three
from warpsim.program.modes import Function
from warpsim.program.opcodes import Op, Queue, Unit


class _Source(Enum):
    """What a step reads: a source of the instruction that is being expanded, or the result of the step before."""

    A = auto()
    B = auto()
    C = auto()
    PREVIOUS = auto()


A, B, C, PREVIOUS = _Source


class _Step(NamedTuple):
    """One machine instruction of a sequence. It stands for any that has the same pipe and latency."""

    op: Op
    type: Type
    sources: tuple[_Source, ...] = (PREVIOUS,)

    def of(self, *sources: _Source) -> "_Step":
        return self._replace(sources=sources)


MUFU = _Step(Op.FUNCTION, Type.F32)
FFMA = _Step(Op.FMA, Type.F32)
DFMA = _Step(Op.FMA, Type.F64)
FSETP = _Step(Op.COMPARE, Type.F32)
IMAD = _Step(Op.FMA, Type.U32)
IMAD_HI = _Step(Op.MUL_HIGH, Type.U32)
SHFL = _Step(Op.SHUFFLE, Type.U32)
ALU = _Step(Op.LOGIC, Type.U32)
RECONVERGE = _Step(Op.SELECT, Type.U32)  # stands for what joins the lanes again after a slow path
SLOW_PATH = _Step(Op.SLOW_PATH, Type.B1)

# A step reads the one before it, unless `of` gives its sources. So [MUFU.of(B), FFMA.of(PREVIOUS, A)] is a special
# function of b, and then the product of that and a.
_INTEGER_RECIPROCAL = [MUFU.of(B), MUFU, ALU, MUFU, ALU.of(B), IMAD, IMAD, IMAD_HI]
_DIVISION = [*_INTEGER_RECIPROCAL, IMAD_HI.of(PREVIOUS, A), ALU, IMAD, *[ALU] * 5, ALU.of(B)]
_IF_64_BITS = [ALU.of(A, B), ALU, ALU]  # what this adds to a division
_IF_SIGNED = [ALU.of(A), ALU, ALU, ALU]
_DIVISION_BY_CONSTANT = [IMAD_HI.of(A), ALU, ALU]
_IF_REMAINDER = [IMAD]
_LONG_PRODUCT = [IMAD.of(A, B), IMAD.of(PREVIOUS, C), IMAD, ALU]
_LONG_HIGH_PRODUCT = [IMAD.of(A, B), IMAD, IMAD, IMAD, ALU, ALU, IMAD]
_BIT_FIELD = [ALU.of(A), ALU]
_SIZE_TEST = [ALU.of(A)]

_PAST_SLOW_PATH = [RECONVERGE, SLOW_PATH, RECONVERGE]
_FLOAT_DIVISION = [MUFU.of(B), FFMA, FFMA, FSETP.of(A, B), FFMA.of(PREVIOUS, A), FFMA, FFMA, *_PAST_SLOW_PATH]
_DOUBLE_RECIPROCAL = [MUFU.of(B), ALU, *[DFMA] * 5]
_DOUBLE_DIVISION = [*_DOUBLE_RECIPROCAL, DFMA.of(PREVIOUS, A), DFMA, DFMA, FFMA, FSETP, FSETP, *_PAST_SLOW_PATH]
_ROOT = [ALU.of(A), FSETP, RECONVERGE, SLOW_PATH, MUFU.of(A), *[FFMA] * 4, RECONVERGE]
_SINE = [FFMA.of(A), MUFU]
_SCALED_FUNCTION = [FSETP.of(A), FFMA, MUFU, FFMA]  # approximate, but keeping subnormals

_QUAD_PAIR_MMA = [SHFL.of(A), *([SHFL.of(B)] * 13 + [ALU] * 26) * 2, *[FFMA] * 108]
"""From Ampere on, m8n8k4 is a subroutine that shuffles its operands into place and multiplies them as floats."""
_EMPTY_LOADS = 3


def expand(
    blocks: list[Block], literals: dict[Register, int], free: set[Instruction], new_register: NewRegister
) -> None:
    """Replaces each instruction by its sequence, if it has one and is not `free`."""
    _replace_each(blocks, lambda i: [i] if i in free else _expanded(i, literals, new_register))


def has_slow_path(i: Instruction) -> bool:
    """A correctly rounded quotient or root branches to a subroutine for awkward operands."""
    return i.op in (Op.DIV, Op.FUNCTION) and not is_integer(i) and Flag.APPROXIMATE not in i.flags


def emulate_quad_pairs(blocks: list[Block], gpu: Gpu, new_register: NewRegister) -> None:
    def steps(i: Instruction) -> list[Instruction]:
        return _spelt_out(i, _QUAD_PAIR_MMA, new_register) if i.atom and is_emulated_m8n8k4(gpu, i.atom) else [i]

    _replace_each(blocks, steps)


def drain_before_copies(blocks: list[Block]) -> None:
    """Copies to shared memory could overtake its loads, so three empty loads lead those that follow a barrier."""
    is_drained = False

    def steps(i: Instruction) -> list[Instruction]:
        nonlocal is_drained
        leads = i.op == Op.CP_ASYNC and not is_drained
        is_drained = i.op == Op.CP_ASYNC or (is_drained and i.op != Op.BARRIER)
        return [*(Instruction(Op.EMPTY_LOAD, origin=i.origin) for _ in range(_EMPTY_LOADS)), i] if leads else [i]

    _replace_each(blocks, steps)


def serialise_wgmmas(blocks: list[Block]) -> None:
    """Where ptxas can't keep several in flight, it waits for each."""

    def steps(i: Instruction) -> list[Instruction]:
        after = (Op.COMMIT, Op.WAIT) if i.op == Op.WGMMA else ()
        return [i, *(Instruction(op, index=Queue.WGMMA, origin=i.origin) for op in after)]

    _replace_each(blocks, steps)


def _replace_each(blocks: list[Block], steps: Callable[[Instruction], list[Instruction]]) -> None:
    for block in blocks:
        block.code = [step for i in block.code for step in steps(i)]


def load_literals(blocks: list[Block], literals: dict[Register, int], new_register: NewRegister) -> None:
    """An instruction has room for one literal of 32 bits, which may be a double's high word.

    Any other takes a move for each word, once in each block that reads it.
    """
    for block in blocks:
        code, loaded = [], dict[int, tuple[Register, ...]]()
        for i in block.code:
            for value in _extra_literals(i, literals):
                if value not in loaded:
                    loaded[value] = tuple(new_register() for _ in range(BITS[i.type] // 32))
                    flags = Flag.UNIFORM if i.type == Type.F64 else Flag.NONE
                    code += [Instruction(Op.MOV, (word,), flags=flags, origin=i.origin) for word in loaded[value]]
                i.src += loaded[value]
            code.append(i)
        block.code = code


def _extra_literals(i: Instruction, literals: dict[Register, int]) -> list[int]:
    if i.unit != Unit.ARITHMETIC or i.type not in (Type.F32, Type.F64) or i.op == Op.MOV:
        return []
    values = [literals[register] for register in i.src if literals.get(register)]
    short = [value for value in values if i.type == Type.F32 or not value % (1 << 32)]
    return [value for value in values if value not in short[:1]]


def _expanded(i: Instruction, literals: dict[Register, int], new_register: NewRegister) -> list[Instruction]:
    if i.op == Op.CP_ASYNC and i.src and i.src[0] not in literals:  # its source size becomes a predicate
        test = replace(i, dst=(new_register(),), guard=None)
        i.src = test.dst
        return [*_spelt_out(test, _SIZE_TEST, new_register), i]
    if i.unit != Unit.ARITHMETIC:
        return [i]
    if sequence := _integer_sequence(i, literals) if is_integer(i) else _float_sequence(i):
        return _spelt_out(i, sequence, new_register)
    if _is_two_words(i):
        low = replace(i, dst=(new_register(),), type=Type.U32, source_type=Type.U32, guard=None)
        return [low, replace(low, dst=i.dst, src=(*i.src, *low.dst), guard=i.guard, type=i.type)]
    return [i]


def _is_two_words(i: Instruction) -> bool:
    widening = BITS[i.source_type] < 64 and i.op in (Op.MUL, Op.FMA, Op.CVT)
    return BITS[i.type] == 64 and (is_integer(i) or i.op == Op.SELECT) and not widening and i.op != Op.MOV


def _integer_sequence(i: Instruction, literals: dict[Register, int]) -> list[_Step]:
    if i.op in (Op.DIV, Op.REM):
        if i.src[-1] in literals:
            return _DIVISION_BY_CONSTANT + (_IF_REMAINDER if i.op == Op.REM else [])
        for_width = _IF_64_BITS if i.type in (Type.S64, Type.U64) else []
        for_sign = _IF_SIGNED if i.type in (Type.S32, Type.S64) else []
        return _DIVISION + for_width + for_sign
    if i.op in (Op.MUL, Op.FMA, Op.MUL_HIGH) and BITS[i.source_type] == 64:
        return _LONG_HIGH_PRODUCT if i.op == Op.MUL_HIGH else _LONG_PRODUCT
    is_half = [literals.get(register) for register in i.src[1:]] == [16, 16]  # PRMT
    return _BIT_FIELD if i.op == Op.BFE and not is_half else []


def _float_sequence(i: Instruction) -> list[_Step]:
    if i.op not in (Op.DIV, Op.FUNCTION):
        return []
    if Flag.APPROXIMATE in i.flags:
        return _approximate_sequence(i)
    if i.type == Type.F64:
        return _DOUBLE_DIVISION
    return _FLOAT_DIVISION if i.op == Op.DIV else _ROOT


def _approximate_sequence(i: Instruction) -> list[_Step]:
    scaled = Flag.FLUSH not in i.flags and i.type == Type.F32
    if i.index in (Function.SIN, Function.COS):
        return _SINE
    return _SCALED_FUNCTION if scaled and i.index != Function.TANH else []


def _spelt_out(i: Instruction, sequence: list[_Step], new_register: NewRegister) -> list[Instruction]:
    """The last step also reads every result that no other step has. `count` keeps like steps from being shared."""
    registers = dict(zip((A, B, C), three(i.src), strict=True))
    code, unread = [], list[Register]()
    for number, step in enumerate(sequence):
        is_last = number == len(sequence) - 1
        sources = [registers[source] for source in step.sources]
        unread = [register for register in unread if register not in sources]
        dst, guard = (i.dst, i.guard) if is_last else ((new_register(),), None)
        src = tuple(sources + unread if is_last else sources)
        code.append(Instruction(step.op, dst, src, step.type, step.type, guard=guard, count=number, origin=i.origin))
        registers[PREVIOUS] = dst[0]
        unread.append(dst[0])
    return code
