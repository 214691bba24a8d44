"""Counts the 32-bit registers that live values take."""

from collections import Counter

from warpsim.codegen.values import gives_a_predicate
from warpsim.isa.scalar import BITS
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, instructions_of, live_out
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.opcodes import Op


class Pressure:
    """With the instructions in the order in which they were written."""

    def __init__(self, blocks: list[Block], only_data: bool = False) -> None:
        """Data is what is loaded, and floats. The other integers are mostly addresses."""
        self.live_out = live_out(blocks)
        counted = (i for i in instructions_of(blocks) if not only_data or i.op == Op.LOAD or _gives_floats(i))
        self._sizes = {register: _result_size(i) for i in counted for register in i.dst}
        # A pair is in both masks, and so counts twice.
        self._masks = [sum(1 << r for r, size in self._sizes.items() if size >= least) for least in (1, 2)]

    def through(self, block: Block) -> list[int]:
        """Before each instruction, and after the last."""
        live = self.live_out[block]
        counts = [sum((live & mask).bit_count() for mask in self._masks)]
        for i in reversed(block.code):
            count = counts[-1]
            for register in i.dst:
                if i.guard is None and (live >> register) & 1:
                    live, count = live ^ (1 << register), count - self.size(register)
            for register in reads(i):
                if not (live >> register) & 1:
                    live, count = live | (1 << register), count + self.size(register)
            counts.append(count)
        return counts[::-1]

    def size(self, register: Register) -> int:
        return self._sizes.get(register, 0)


class LiveRegisters:
    """As one block's instructions issue, in any order."""

    def __init__(self, block: Block, pressure: Pressure) -> None:
        self.count = pressure.through(block)[0]
        self._size, self._live_out = pressure.size, pressure.live_out[block]
        self._uses_left = Counter(register for i in block.code for register in set(reads(i)))
        self._unborn: set[Register] = set()
        seen: set[Register] = set()
        for i in block.code:
            seen.update(reads(i))
            self._unborn.update(register for register in i.dst if register not in seen)

    def growth(self, i: Instruction) -> int:
        born = [r for r in i.dst if r in self._unborn]
        dying = [r for r in set(reads(i)) if self._uses_left[r] == 1 and not (self._live_out >> r) & 1]
        return sum(map(self._size, born)) - sum(map(self._size, dying))

    def issue(self, i: Instruction) -> None:
        self.count += self.growth(i)
        self._unborn.difference_update(i.dst)
        self._uses_left.subtract(set(reads(i)))


def _gives_floats(i: Instruction) -> bool:
    return i.atom is not None or i.type.format.is_float


def _result_size(i: Instruction) -> int:
    """Predicates and uniform values have register files of their own."""
    if gives_a_predicate(i) or Flag.UNIFORM in i.flags:
        return 0
    return 2 if (i.atom.d.bits if i.atom else BITS[i.type]) == 64 else 1
