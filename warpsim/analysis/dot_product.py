"""One dp4a or dp2a, byte by byte."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from warpsim.isa.atoms import Atom
from warpsim.isa.formats import Format

REGISTER_BYTES = 4


class Field(NamedTuple):
    """An element that is packed into a register. Byte 0 is the lowest."""

    first_byte: int
    bytes: int
    value: int

    @property
    def hex(self) -> str:
        return hexadecimal(self.value, self.bytes)


def hexadecimal(value: int, size: int = REGISTER_BYTES) -> str:
    return f"0x{value % (1 << (8 * size)):0{2 * size}X}"


def fields(register: int, element: Format) -> list[Field]:
    data, size = register.to_bytes(REGISTER_BYTES, "little"), element.bytes
    return [
        Field(first, size, int.from_bytes(data[first : first + size], "little", signed=element.dtype.kind == "i"))
        for first in range(0, REGISTER_BYTES, size)
    ]


def factors(atom: Atom, a: int, b: int) -> Sequence[tuple[Field, Field]]:
    """What each product multiplies, given the registers' bits."""
    return list(zip(fields(a, atom.a), fields(b, atom.b)[atom.first_slot("b") :], strict=False))


@dataclass(frozen=True)
class DotProduct:
    """`a` and `b` are the registers' bits, and `c` and `d` are numbers."""

    atom: Atom
    a: int
    b: int
    c: int
    d: int

    @property
    def factors(self) -> Sequence[tuple[Field, Field]]:
        return factors(self.atom, self.a, self.b)

    @property
    def products(self) -> list[int]:
        return [left.value * right.value for left, right in self.factors]
