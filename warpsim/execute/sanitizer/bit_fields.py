"""Tells the setting of a bit field from a read: it loads the whole word, which nothing may have written yet."""

from warpsim.program.opcodes import Op, Unit
from warpsim.program.program import Program

_MERGING = (Op.LOGIC, Op.BFI, Op.PRMT, Op.MOV)


def sets_bit_field(program: Program, pc: int) -> bool:
    """Whether the load's word has some fixed bits replaced, and is then stored back."""
    load = program.instructions[pc]
    words = set(load.dst)
    is_masked = False
    for i in program.instructions[pc + 1 :]:
        if i.unit == Unit.CONTROL:
            break
        if words.isdisjoint(i.src):
            continue
        if i.op == Op.STORE and (i.global_, i.shared) == (load.global_, load.shared):
            return is_masked
        if i.op not in (*_MERGING, Op.STORE):
            break
        is_masked |= i.op != Op.MOV and any(source in program.constants for source in i.src)
        words.update(i.dst)
    return False
