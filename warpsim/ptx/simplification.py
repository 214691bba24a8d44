"""What ptxas works out for itself, where that changes the bits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from warpsim.isa.formats import Type
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, definitions, live_out
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.modes import NEGATED, Function
from warpsim.program.opcodes import Op, Unit
from warpsim.ptx.lowering.emitter import Emitter
from warpsim.ptx.lowering.words import SINGLE


def round_constants(blocks: list[Block], literals: Iterable[Register]) -> set[Register]:
    """An approximate f32 function of a constant is rounded correctly, and a product of constants is never fused.

    Returns the registers that are always constant. One that is written again is followed only within a block.
    """
    writes, everywhere = definitions(blocks), set(literals)
    for block in blocks:
        here: set[Register] = set()
        for place, i in enumerate(block.code):
            constant = i.unit == Unit.ARITHMETIC and all(source in everywhere or source in here for source in i.src)
            here.difference_update(i.dst)
            if constant:
                block.code[place] = _as_folded(i)
            if constant and i.guard is None:
                (everywhere if writes[i.dst[0]] == 1 else here).add(i.dst[0])
    return everywhere


def _as_folded(i: Instruction) -> Instruction:
    if i.op == Op.FUNCTION and i.type == Type.F32 and i.index != Function.TANH:
        flushes = i.index == Function.SIN
        return replace(i, flags=(i.flags & ~Flag.APPROXIMATE) | (Flag.FLUSH if flushes else Flag.NONE))
    return replace(i, flags=i.flags & ~Flag.MAY_FUSE) if Flag.MAY_FUSE in i.flags else i


def cancel_reciprocals(e: Emitter, blocks: list[Block]) -> None:
    """With .ftz, rcp(rcp(x)) is x, and rcp(ex2(x)) is ex2(-x) if nothing else needs ex2(x). It leaves dead code."""
    for block, live in live_out(blocks).items():
        before: dict[Instruction, Instruction] = {}
        instead: dict[Instruction, Instruction] = {}
        for i, readers, read_later in _functions(block, live):
            reciprocals = [reader for reader in readers if _is_bare(reader, Function.RCP)]
            if reciprocals and (i.index == Function.RCP or (len(readers) == 1 and not read_later)):
                before[i], inverse = _inverse(e, i)
                instead |= {old: replace(inverse, dst=old.dst, origin=old.origin) for old in reciprocals}
        block.code = [new for i in block.code for new in (before.get(i), instead.get(i, i)) if new]


def _functions(block: Block, live: int) -> Iterator[tuple[Instruction, list[Instruction], bool]]:
    """Each bare rcp and ex2, what reads its result in the block, and whether another block may."""
    readers: dict[Register, list[Instruction]] = defaultdict(list)
    overwritten: set[Register] = set()
    for i in reversed(block.code):
        if _is_bare(i, Function.RCP, Function.EX2):
            yield i, readers[i.dst[0]], i.dst[0] not in overwritten and bool((live >> i.dst[0]) & 1)
        for register in i.dst:
            readers[register] = [] if i.guard is None else [i]
            overwritten.add(register)
        for register in reads(i):
            readers[register].append(i)


def _is_bare(i: Instruction, *functions: Function) -> bool:
    """Whether it is one of these, by the special-function unit alone."""
    bare = i.type == Type.F32 and i.flags == (Flag.APPROXIMATE | Flag.FLUSH) and i.guard is None
    return i.op == Op.FUNCTION and i.index in functions and bare


def _inverse(e: Emitter, i: Instruction) -> tuple[Instruction, Instruction]:
    """What keeps the argument of an rcp or an ex2, and what then gives the reciprocal of its result."""
    kept = (e.new(),)
    copy = replace(i, op=Op.MOV, dst=kept, index=0, flags=Flag.NONE)
    if i.index == Function.RCP:
        return copy, replace(copy, src=kept)
    return replace(copy, op=Op.LOGIC, src=(*i.src, e.literal(SINGLE.sign_bits)), mode=NEGATED), replace(i, src=kept)
