"""What kind of value an instruction computes, and which registers hold the same one."""

from collections import Counter
from collections.abc import Callable

from warpsim.isa.formats import Type
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, instructions_of
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.opcodes import Op, Unit

DIVISION_COST = 12
NewRegister = Callable[[], Register]


def is_integer(i: Instruction) -> bool:
    """Predicates count too."""
    return not i.type.format.is_float


def gives_a_predicate(i: Instruction) -> bool:
    return i.op == Op.COMPARE or i.type == Type.B1


def is_pure(i: Instruction, writes: Counter[Register]) -> bool:
    """Whether its result depends on its sources alone, and nothing else writes it."""
    computes = i.unit == Unit.ARITHMETIC or i.op in (Op.FROM_PATTERN, Op.FROM_UNIFORM)
    return computes and i.guard is None and writes[i.dst[0]] == 1


def cost_of(code: list[Instruction]) -> int:
    """As ptxas weighs it before it is compiled. The sum in an address with an offset counts too."""
    offsets = [address for i in code for address in (i.shared, i.global_) if address and address.offset]
    return len(offsets) + sum(map(_cost, code))


def _cost(i: Instruction) -> int:
    if i.op == Op.DIV and not is_integer(i):
        return DIVISION_COST
    return 0 if i.op == Op.MOV else 1


def is_global_load(i: Instruction) -> bool:
    return i.op == Op.LOAD and i.global_ is not None and not i.flags & (Flag.LOCAL | Flag.CONSTANT_BANK)


class Aliases:
    """Registers that turn out to be one."""

    def __init__(self) -> None:
        self._same: dict[Register, Register] = {}

    def find(self, register: Register) -> Register:
        while register in self._same:
            register = self._same[register]
        return register

    def join(self, register: Register, other: Register) -> None:
        """`other` gives its name to both."""
        if self.find(register) != self.find(other):
            self._same[self.find(register)] = self.find(other)

    def apply(self, blocks: list[Block]) -> None:
        for i in instructions_of(blocks):
            if not self._same.keys().isdisjoint((*i.dst, *reads(i))):
                rename(i, self.find)


def rename(i: Instruction, name: Callable[[Register], Register]) -> None:
    i.dst, i.src = tuple(map(name, i.dst)), tuple(map(name, i.src))
    i.guard = None if i.guard is None else name(i.guard)
    i.shared, i.global_ = (a and a._replace(lanes=name(a.lanes)) for a in (i.shared, i.global_))
    i.scalars = tuple(scalar._replace(lanes=name(scalar.lanes)) for scalar in i.scalars)
