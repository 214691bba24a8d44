"""Accesses whose addresses differ by a constant share one register, and have that constant as their offset."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from warpsim.codegen.values import is_integer, is_pure
from warpsim.isa.scalar import BITS
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, definitions
from warpsim.program.instructions import Address, Instruction, Register
from warpsim.program.opcodes import Op

LONGEST_OFFSET = 1 << 23
"""An instruction has 24 bits for it."""
MOST_TERMS = 8


class Sum(NamedTuple):
    """Multiples of some unknown values, and a constant."""

    terms: frozenset[tuple[Hashable, int]]
    constant: int = 0

    def plus(self, other: "Sum") -> "Sum":
        terms = Counter(dict(self.terms))
        terms.update(dict(other.terms))
        return Sum(frozenset(term for term in terms.items() if term[1]), self.constant + other.constant)

    def times(self, other: "Sum") -> "Sum | None":
        unknown, factor = (other, self) if other.terms else (self, other)
        scaled = frozenset((value, multiple * factor.constant) for value, multiple in unknown.terms)
        return None if factor.terms else Sum(scaled, unknown.constant * factor.constant)


def share_bases(blocks: list[Block], literals: dict[Register, int]) -> None:
    sums = _Sums(blocks, literals)
    for block in blocks:
        bases: dict[Hashable, tuple[Register, int]] = {}
        for i in block.code:
            i.shared, i.global_ = (address and _rebased(address, sums, bases) for address in (i.shared, i.global_))
            sums.note(i)
        sums.leave_block()


def _rebased(address: Address, sums: "_Sums", bases: dict[Hashable, tuple[Register, int]]) -> Address:
    """On the register that holds the unknown part alone, if there is one, or else on the first access's."""
    terms, constant = sums.of(address.lanes)
    base, start = bases.setdefault(terms, sums.holders.get(terms) or (address.lanes, constant))
    offset = address.offset + constant - start
    return address._replace(lanes=base, offset=offset) if abs(offset) < LONGEST_OFFSET else address


class _Sums:
    """What each register holds. A widened value is a new unknown, since what it came from may have wrapped."""

    def __init__(self, blocks: list[Block], literals: dict[Register, int]) -> None:
        self.literals, self.writes = literals, definitions(blocks)
        self.known: dict[Register, Sum] = {}
        self.holders: dict[Hashable, tuple[Register, int]] = {}
        """By its terms, a register to which the latest instruction has added no more than a constant."""

    def of(self, register: Register, bits: int = 64) -> Sum:
        if register in self.literals:
            return Sum(frozenset(), (self.literals[register] + (1 << (bits - 1))) % (1 << bits) - (1 << (bits - 1)))
        if register not in self.known:
            self.known[register] = Sum(frozenset([(object(), 1)]))
        return self.known[register]

    def note(self, i: Instruction) -> None:
        found = self._result(i) if i.dst and is_pure(i, self.writes) else None
        for register in i.dst:
            self.known.pop(register, None)
        if found and len(found.terms) <= MOST_TERMS:
            self.known[i.dst[0]] = found
            if i.op == Op.ADD and i.src[-1] in self.literals:
                self.holders.setdefault(found.terms, (i.src[0], self.of(i.src[0]).constant))

    def leave_block(self) -> None:
        """Another path may have written a register that has several writers."""
        self.known = {register: known for register, known in self.known.items() if self.writes[register] <= 1}

    def _result(self, i: Instruction) -> Sum | None:
        if not is_integer(i) or BITS[i.type] != BITS[i.source_type] or i.flags & ~Flag.WRAP:
            return None
        match i.op, [self.of(register, i.type.format.bits) for register in i.src]:
            case Op.ADD, [a, b]:
                return a.plus(b)
            case Op.SUB, [a, b]:
                return (negated := b.times(Sum(frozenset(), -1))) and a.plus(negated)
            case Op.SHL, [a, b] if not b.terms and 0 <= b.constant < BITS[i.type]:
                return a.times(Sum(frozenset(), 1 << b.constant))
            case Op.MUL, [a, b]:
                return a.times(b)
            case Op.FMA, [a, b, c]:
                return (product := a.times(b)) and product.plus(c)
        return None
