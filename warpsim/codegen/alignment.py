"""Proves the alignment of addresses, by following the low bits of every integer."""

import functools
from itertools import product

from warpsim.codegen.values import is_integer
from warpsim.isa.formats import Type
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, instructions_of
from warpsim.program.instructions import Instruction, Register
from warpsim.program.integers import FORMULAS, logic
from warpsim.program.opcodes import Op

MODULUS = VECTOR_BYTES
LOW_BITS = MODULUS.bit_length() - 1
Residues = frozenset[int]
"""The values that a register can have, modulo MODULUS."""
ANY: Residues = frozenset(range(MODULUS))
_MODULAR = (Op.MOV, Op.ADD, Op.SUB, Op.MUL, Op.FMA, Op.SELECT, Op.LOGIC)
"""The low bits of their results follow from those of their sources."""


class Alignment:
    def __init__(self, blocks: list[Block], literals: dict[Register, int]) -> None:
        """Starts from no values, and adds what each instruction can give until nothing changes."""
        code = [i for i in instructions_of(blocks) if i.dst]
        self._literals = literals
        self._known = {register: frozenset([bits % MODULUS]) for register, bits in literals.items()}
        self._known |= {register: frozenset() for i in code for register in i.dst}
        changed = True
        while changed:
            changed = False
            for i in code:
                found = self._results(i)
                for register in i.dst:
                    changed |= not found <= self._known[register]
                    self._known[register] |= found

    def is_aligned(self, register: Register, offset: int, width: int) -> bool:
        return all((residue + offset) % width == 0 for residue in self._known.get(register) or ANY)

    def _results(self, i: Instruction) -> Residues:
        op = Op.MOV if i.op == Op.CVT and Flag.WRAP in i.flags else i.op
        shift = self._literals.get(i.src[-1]) if op == Op.SHL else None
        wraps = is_integer(i) and i.type != Type.B1 and not i.flags & ~(Flag.NEGATE_GUARD | Flag.WRAP)
        if wraps and (op in _MODULAR or shift is not None):
            return _outcomes(op, i.mode, shift, *(self._known.get(register, ANY) for register in i.src))
        return ANY


@functools.lru_cache(maxsize=4096)
def _outcomes(op: Op, table: int, shift: int | None, *sources: Residues) -> Residues:
    if shift is not None:
        return frozenset((a << min(shift, LOW_BITS)) % MODULUS for a in sources[0])
    formula = functools.partial(logic, table) if op == Op.LOGIC else FORMULAS[op]
    return frozenset(formula(*values) % MODULUS for values in product(*sources))
