"""Loops of one block that count in constant steps up to a fixed bound."""

from dataclasses import dataclass
from typing import Self

from warpsim.codegen.values import is_integer
from warpsim.isa.scalar import SIGNED
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, needed_by
from warpsim.program.instructions import Instruction, Register
from warpsim.program.integers import FORMULAS
from warpsim.program.modes import Relation
from warpsim.program.opcodes import Op

MOST_TRIPS = 1024
"""A longer loop is taken to have an unknown count."""
_COUNTING = (Op.MOV, Op.CVT, Op.ADD, Op.SUB, Op.COMPARE)

Known = dict[Register, int]


@dataclass(frozen=True)
class Count:
    control: list[Instruction]
    """The instructions that decide whether there is another trip. They need none of the others."""
    guard: Register
    again: bool
    """The guard's value for another trip."""

    @classmethod
    def of(cls, loop: Block, literals: Known) -> Self | None:
        assert loop.branch
        assert loop.branch.guard is not None
        deciding = needed_by([loop], lambda _: False)
        control = [i for i in loop.code if i in deciding]
        changing = {register for i in control for register in i.dst}
        if Op.COMPARE not in (i.op for i in control) or not all(_counts(i, changing, literals) for i in control):
            return None
        is_negated = Flag.NEGATE_GUARD in loop.branch.flags
        return cls(control, loop.branch.guard, again=is_negated != (loop.taken is loop))

    def trips(self, known: Known) -> int | None:
        """From what is known as the loop starts."""
        for trips in range(1, MOST_TRIPS + 1):
            if self.guard not in run(self.control, known):
                return None
            if bool(known[self.guard]) != self.again:
                return trips
        return None


def _counts(i: Instruction, changing: set[Register], literals: Known) -> bool:
    """Whether it moves or tests a counter, or adds a literal to one."""
    others = [register for register in i.src if register not in changing]
    is_constant = i.op == Op.COMPARE or all(register in literals for register in others)
    return _is_plain(i) and len(others) == len(i.src) - 1 and is_constant


def _is_plain(i: Instruction) -> bool:
    """A read of the clock is not: a loop that waits for it has to go round."""
    on_integers = is_integer(i) and not i.source_type.format.is_float
    flags = Flag.WRAP if i.op == Op.CVT else Flag.NONE
    return i.op in _COUNTING and on_integers and i.guard is None and i.flags == flags


def run(code: list[Instruction], known: Known) -> Known:
    """Runs it on the values that are known, and returns them."""
    for i in code:
        result = _result(i, known) if _is_plain(i) and all(source in known for source in i.src) else None
        for register in i.dst:
            known.pop(register, None)
        if result is not None:
            known[i.dst[0]] = result
    return known


def _result(i: Instruction, known: Known) -> int | None:
    size = 1 << i.source_type.format.bits
    lowest = -size // 2 if SIGNED[i.source_type] else 0
    a, *others = ((known[source] - lowest) % size + lowest for source in i.src)
    if i.op == Op.COMPARE:
        relation = Relation.LESS if a < others[0] else Relation.GREATER if a > others[0] else Relation.EQUAL
        return int(bool(i.mode & relation)) if len(others) == 1 else None
    return (FORMULAS[i.op](a, *others) if others else a) % (1 << i.type.format.bits)
