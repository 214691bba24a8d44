"""Registers of 128 bits, each of which is two of 64."""

from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.flags import Flag
from warpsim.program.instructions import Register
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.emitter import Emitter, elements, lowers
from warpsim.ptx.lowering.memory import access, cache_flags, take_space
from warpsim.ptx.lowering.words import LONG, RefusalError, Words, order_of, require_operands
from warpsim.ptx.syntax import Operand, Vector


def halves(e: Emitter, operand: Operand) -> tuple[Register, ...]:
    if len(words := e.declared(operand).words) != 2:
        raise RefusalError("it needs a .b128 register")
    return words


@lowers("mov.b128")
def move(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    targets = [e.target(half) for half in elements(d, 2)] if isinstance(d, Vector) else halves(e, d)
    sources = [e.value(half, LONG) for half in elements(a, 2)] if isinstance(a, Vector) else halves(e, a)
    for target, source in zip(targets, sources, strict=True):
        e.emit(Op.MOV, [target], [source], LONG)


@lowers("ld.b128")
def load(e: Emitter, words: Words, d: Operand, a: Operand, policy: Operand | None = None) -> None:
    order = order_of(words)
    space = take_space(e, words)
    flags = cache_flags(words)
    access(e, Op.LOAD, space, e.address(a), halves(e, d), (), LONG, width=VECTOR_BYTES, flags=flags, order=order)


@lowers("st.b128")
def store(e: Emitter, words: Words, a: Operand, b: Operand, policy: Operand | None = None) -> None:
    order = order_of(words)
    space = take_space(e, words)
    flags = cache_flags(words)
    access(e, Op.STORE, space, e.address(a), (), halves(e, b), LONG, width=VECTOR_BYTES, flags=flags, order=order)


@lowers("atom.b128")
def exchange(e: Emitter, words: Words, d: Operand, a: Operand, *operands: Operand) -> None:
    mode = words.member((Reduction.EXCH, Reduction.CAS))
    order = order_of(words)
    space = take_space(e, words)
    count = 1 + (mode == Reduction.CAS)
    require_operands(len(operands) == count + words.skip_hints())
    registers = halves(e, d), [half for operand in operands[:count] for half in halves(e, operand)]
    flags = cache_flags(words) | Flag.VOLATILE | Flag.BYPASS_L1
    access(e, Op.ATOMIC, space, e.address(a), *registers, LONG, width=VECTOR_BYTES, flags=flags, mode=mode, order=order)
