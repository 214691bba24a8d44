"""Which of a kernel's pointers each register is derived from. An access may not leave what that one points into."""

from collections import defaultdict
from collections.abc import Iterable

from warpsim.isa.scalar import BITS
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Op, Unit
from warpsim.program.program import LOCAL_MEMORY, PARAMETERS, POINTER_BYTES, Given, Parameter, Program, Symbol

_UNKNOWN = Register(-1)
"""Stands for a pointer that was loaded, or put together from its halves."""
_CARRIERS = dict.fromkeys((Op.MOV, Op.ADD, Op.LOGIC, Op.MIN, Op.MAX), slice(None))
_CARRIERS |= {Op.SUB: slice(1), Op.CVT: slice(1), Op.BFE: slice(1), Op.BFI: slice(2), Op.SELECT: slice(2)}
_CARRIERS |= {Op.FMA: slice(2, 3)}
"""The sources from which a pointer passes to the result."""


class Pointers:
    def __init__(self, code: Iterable[Instruction], outline: Program) -> None:
        self._bases = defaultdict(set, {r: {r} for r, given in outline.givens.items() if _may_point(given, outline)})
        users = defaultdict(list)
        for i in code:
            if i.op in _CARRIERS and i.dst:
                for source in i.src[_CARRIERS[i.op]]:
                    users[source].append(i.dst[0])
            if _hides_a_pointer(i, outline):
                for register in i.dst:
                    self._bases[register].add(_UNKNOWN)
        pending = list(self._bases)
        while pending:
            bases = self._bases[register := pending.pop()]
            for user in users[register]:
                if not bases <= self._bases[user]:
                    self._bases[user] |= bases
                    pending.append(user)

    def bases(self, register: Register) -> frozenset[Register]:
        """The given registers that it may be derived from. With none, it may point anywhere."""
        bases = self._bases[register]
        return frozenset(() if _UNKNOWN in bases else bases)


def _may_point(given: Given, outline: Program) -> bool:
    if isinstance(given, Symbol):
        return given.name in (PARAMETERS, LOCAL_MEMORY) or given.name in outline.variables
    return isinstance(given, Parameter) and given.size == POINTER_BYTES


def _hides_a_pointer(i: Instruction, outline: Program) -> bool:
    if BITS[i.type] < 8 * POINTER_BYTES:
        return False
    return i.unit != Unit.ARITHMETIC or (i.op == Op.BFI and outline.constants.get(i.src[-1]) != 8 * POINTER_BYTES)
